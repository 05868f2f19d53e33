"""Each reason to wait, provoked through the real core and planner, and the answer that it gets."""

import json
import math
from dataclasses import replace

import pytest

from condor_mesos.cloud import login
from condor_mesos.condor.messages import Findings, Jobs
from condor_mesos.errors import CloudError, UnknownNameError
from condor_mesos.node.document import Document
from condor_mesos.report import why
from condor_mesos.report.problems import problems
from condor_mesos.scheduler import events
from condor_mesos.settings import Settings
from tests.unit.builders import agent
from tests.unit.fake_stack import ElasticPool, FakeHeat
from tests.unit.fakes import FakePool
from tests.unit.test_reconciler import MASTER


def fixed(agents=None, **settings):
    return run(FakePool(Settings(cpu_x_wn=1, **settings), [agent("a", 2)] if agents is None else agents), 3)


def elastic(pools=None, **settings):
    heat, pools = FakeHeat(), pools or {"cpu": {"flavor": "m1.medium"}}
    return run(ElasticPool(Settings(pools=pools, spare_cores=0, **settings), heat, heat.running), 3)


def run(pool, ticks, seconds=1):
    for _ in range(ticks):
        if isinstance(pool, ElasticPool):
            pool.cloud.work()
        pool.tick(seconds)
    return pool


def answers(pool):
    return {one["code"]: one for one in why.explain(pool.leader.report, "", None)["answers"]}


def said(pool, code):
    """The answer with this code, as soon as there is one."""
    for _ in range(60):
        if answer := answers(pool).get(code):
            return f"{answer['cause']}\n{answer['advice']}"
        run(pool, 1)
    raise AssertionError(f"no {code} among {answers(pool)}")


def submitted(pool, jobs=1, cpus=1):
    pool.submit(jobs, cpus)
    return pool


def alter_readings(pool, **changes):
    """Of the view, or else of each shape."""
    read = pool.reading

    def altered():
        view = (reading := read()).view
        if changes.keys() <= set(view.__slots__):
            return replace(reading, view=replace(view, **changes))
        return replace(reading, view=replace(view, shapes=[replace(shape, **changes) for shape in view.shapes]))

    pool.reading = altered


def test_a_job_on_its_way_is_told_to_wait():
    pool = submitted(fixed())
    assert "Mesos is about to offer it.\nJust wait" in said(pool, "offers")
    assert said(pool, "starting").startswith("Jobs like 1.0 wait because workers are starting for them.\nJust wait")


def test_a_full_pool():
    pool = run(submitted(fixed(), 5), 10)
    assert said(pool, "full").startswith("3 jobs (1.0) wait because every agent that fits them is full.\nWait for")


def test_one_job_among_several_fates_gets_the_longest_wait_and_its_share():
    pool = submitted(fixed(), 5)
    said(pool, "starting")
    findings = Findings("1.4", [Jobs("1.4", 1, "idle", shape="1")])
    (answer,) = why.explain(pool.leader.report, "1.4", findings)["answers"]
    assert (answer["code"], answer["jobs"]) == ("full", 1)
    assert answer["cause"].startswith("3 of the 5 jobs like 1.4 wait because")


def test_max_workers():
    text = said(submitted(fixed(max_workers=1), 2), "max_workers")
    assert "because the pool is at its limit.\n" in text and text.endswith("raise max_workers (1).")


def test_no_agent():
    assert said(submitted(fixed(())), "no_agents").startswith("Job 1.0 waits because Mesos has no agent.\nAsk the")


def test_an_inactive_agent():
    assert "a.example is not active in Mesos.\nWait" in said(submitted(fixed([agent(active=False)])), "inactive")


@pytest.mark.parametrize(
    ("lever", "code", "cause", "command"),
    [("pause", "paused", "scaling is paused", "resume"), ("drain", "drained", "a.example is drained", "undrain")],
)
def test_an_operators_lever(lever, code, cause, command):
    pool = fixed()
    pool.leader.inbox.append(events.Request(lever, "a.example"))
    text = said(submitted(pool), code)
    assert f"{cause}.\n" in text and text.endswith(f"run `condor-mesos {command}`.")


def test_workers_that_fail():
    pool = submitted(fixed())
    pool.start_error = "docker run failed;\nno space left"
    text = said(pool, "backoff")
    assert "docker run failed; no space left.\n" in text and "`condor-mesos logs`" in text


def test_a_concurrency_limit():
    pool = submitted(fixed())
    alter_readings(pool, demand=0, held_back="the concurrency limit db (2) is reached")
    assert said(pool, "limit").startswith("Job 1.0 waits because the concurrency limit db (2) is reached.\nWait for")


def test_a_users_cap():
    pool = submitted(fixed())
    alter_readings(pool, demand=0, held_back="their owner has reached max_cores_per_user (2)", at_user_limit=True)
    assert said(pool, "user_limit").endswith("ask the operator to raise max_cores_per_user.")


def test_fair_share_names_the_user_who_comes_first():
    pool = run(submitted(fixed(), 2), 10)
    read = pool.reading

    def two_users():
        (shape,) = (reading := read()).view.shapes
        ada = replace(shape, user="ada", user_priority=900)
        bob = replace(shape, key="2", job_ids="2.0", user="bob", user_priority=500)
        return replace(reading, view=replace(reading.view, shapes=[ada, bob]))

    submitted(pool).reading = two_users
    text = said(pool, "fair_share")
    assert text.startswith("Jobs like 1.0 wait because room that frees goes first to bob") and "your turn" in text
    assert answers(pool)["full"]["job_ids"] == "2.0"


def test_a_large_job_for_which_a_machine_is_emptied():
    pool = FakePool(Settings(starvation_timeout=5), [agent("a", 2)])
    submitted(run(submitted(pool, 9), 10), cpus=2)
    assert "because a.example is being emptied for them.\nJust wait" in said(pool, "making_room")


def test_a_silent_moment_does_not_give_the_emptied_machine_back_to_small_jobs():
    pool = FakePool(Settings(cpu_x_wn=1, starvation_timeout=60), [agent("a", 2)])
    said(run(submitted(run(submitted(pool, 9), 10), cpus=2), 30), "making_room")
    pool.silent = True
    run(pool, 2).silent = False
    pool.finish(next(iter(pool.containers.values())))
    assert "making_room" in answers(run(pool, 10)) and len(pool.containers) == 1


@pytest.mark.parametrize(
    ("negotiated_at", "code", "expected"),
    [
        (math.inf, "matching", "HTCondor is about to match them.\nJust wait"),
        (math.inf, "unclaimed", "HTCondor holds them back.\n`condor_q -better-analyze 1.0` shows"),
        (0, "negotiator", "HTCondor's negotiator is not matching jobs.\nTell the operator"),
    ],
)
def test_a_free_slot_that_htcondor_does_not_use(negotiated_at, code, expected):
    pool = submitted(fixed(claim_timeout=10))
    pool._match = lambda container: None
    alter_readings(pool, negotiated_at=negotiated_at)
    assert expected in said(pool, code)


def test_no_offer_comes_while_mesos_is_away():
    pool = submitted(fixed())
    pool.mesos.subscribe = lambda *_: None
    pool.mesos.disconnect()
    assert "cut off from Mesos.\nTell the operator" in said(pool, "mesos")
    assert any("normal while a master restarts" in one.message for one in problems(pool.leader.report))


@pytest.mark.parametrize("jobs", [0, 1])
def test_a_silent_schedd_never_reads_as_an_empty_queue(jobs):
    pool = run(submitted(fixed(()), jobs), 1)
    pool.silent = True
    assert "HTCondor does not answer, so the queue is not known.\nAsk again" in said(pool, "stale")
    assert not why.needs_findings(pool.leader.report, "1")
    assert why.explain(pool.leader.report, "1", None)["answers"][0]["code"] == "stale"


def test_attributes_that_no_worker_has_shown():
    pool = submitted(fixed())
    ((key, verdict),) = pool.reading().view.shapes[0].verdicts.items()
    doubt = replace(verdict, refusal="no worker has shown yet whether it meets HasData", clause="HasData", unknown=True)
    alter_readings(pool, verdicts={key: doubt})
    assert "whether it meets HasData.\nAsk again" in said(pool, "learning")


def test_a_request_too_large_names_the_largest_that_fits():
    pools = {"small": {"flavor": "m1.small"}, "large": {"flavor": "m1.large"}}
    advice = said(submitted(elastic(pools), cpus=16), "no_match").splitlines()[1]
    assert "the largest that fits, which is 4 cores, 16,384 MiB" in advice
    assert "(pool large)" in advice and "small" not in advice


def test_a_boot_is_timed_by_the_pools_last_ones_even_after_a_failover():
    pool = submitted(elastic(), cpus=2)
    pool.never_join = {"cpu"}
    assert "VMs are starting for them.\nJust wait: a boot usually takes minutes" in said(pool, "booting")
    run(pool, 17, seconds=10)
    (name,) = pool.vms
    pool.mesos.agents[name] = replace(agent(name, 2, pool="cpu"), hostname=name)
    run(pool, 10).restart()
    said(submitted(run(pool, 3), cpus=2), "booting")
    assert "expected in about 2 minutes, as recent boots took 3 minutes" in said(run(pool, 6, seconds=10), "booting")
    assert answers(pool)["booting"]["expected_seconds"] == 171 - 60
    assert "the usual 3 minutes are over" in said(run(pool, 12, seconds=10), "booting")
    assert answers(pool)["booting"]["expected_seconds"] is None


def test_an_order_that_cannot_reach_the_cloud_is_not_a_boot():
    def fail(*_):
        raise CloudError("Heat does not answer")

    pool = elastic()
    pool.cloud.groups = fail
    assert "no VM can be ordered: Heat does not answer.\nTell the operator" in said(submitted(pool), "cloud")
    assert pool.leader.report.snapshot.cloud.vms


def test_no_vm_joins_while_mesos_is_away():
    pool = submitted(elastic())
    pool.never_join = {"cpu"}
    said(pool, "booting")
    pool.mesos.subscribe = lambda *_: None
    pool.mesos.disconnect()
    assert "cut off from Mesos" in said(pool, "mesos")


def test_the_quota():
    pool = elastic()
    pool.cloud.cores = 1
    text = said(submitted(run(pool, 2)), "quota")
    assert "the project's quota of cores has no room for another VM of cpu.\n" in text and "raise the project's" in text


@pytest.mark.parametrize(
    ("settings", "code", "cause", "advice"),
    [
        ({"pools": {"cpu": {"flavor": "m1.small", "max": 1}}}, "max_machines", "at its max of 1 VM", "the pool's max"),
        ({"max_cores": 2}, "max_cores", "would exceed max_cores (2)", "max_cores"),
    ],
)
def test_a_cap_on_vms(settings, code, cause, advice):
    text = said(submitted(elastic(**settings), 4), code)
    assert f"{cause}.\n" in text and text.endswith(f"raise {advice}.")


def test_a_back_off_gives_the_clouds_error():
    pool = submitted(elastic())
    pool.cloud.no_capacity = {"cpu"}
    text = said(pool, "pool_backoff")
    assert "pool cpu is backing off" in text and "No valid host was found.\nIt is tried again" in text


def test_a_draining_vm():
    pool = run(submitted(elastic(), cpus=2), 12)
    pool.configure(Settings(spare_cores=0))
    assert "takes no new job: pool cpu has been removed.\nWait" in said(submitted(pool), "draining")


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_rejected_credential(from_the_start, monkeypatch):
    def reject(_):
        raise login.LoginError("401")

    pool, document = elastic(), Document.parse(MASTER | {"code": {"auth_url": "http://keystone.invalid"}})
    monkeypatch.setattr(login.openstack, "connect", lambda **_: None)
    monkeypatch.setattr(login, "Session", reject)
    pool.cloud.groups = lambda: login.as_master(document, None)
    if from_the_start:
        pool.restart()
    assert said(submitted(run(pool, 3)), "cloud") == (
        "Job 1.0 waits because no VM can be ordered: The cloud rejects the stack's application credential.\n"
        "Tell the operator: `condor-mesos credential rotate` gives it a new one."
    )


@pytest.mark.parametrize(
    ("jobs", "code", "expected"),
    [
        (Jobs("3.0", 1, "idle", shape=""), "new", "Job 3.0 has only just become idle. Ask again"),
        (Jobs("3.0 4.0", 2, "held", "Disk full.", hold_code=13), "held", "are held: Disk full. Mend that"),
        (Jobs("3.0 4.0", 2, "held", "by ada", hold_code=1), "held", "`condor_release JOB` ends"),
        (Jobs("3.0", 1, "held", "Spooling", hold_code=16), "held", "Just wait: the hold ends"),
        (Jobs("3.0 3.1", 2, "suspended"), "suspended", "2 jobs (3.0 3.1) are suspended. `condor_continue 3`"),
        (Jobs("3.0", 1, "finished", "signal 9"), "finished", "Job 3.0 has finished with signal 9."),
    ],
)
def test_what_the_schedd_says_of_a_job(jobs, code, expected):
    (answer,) = json.loads(json.dumps(why.explain(fixed().leader.report, "3", Findings("3", [jobs]))))["answers"]
    assert answer["code"] == code and expected in f"{answer['cause']} {answer['advice']}"


def test_held_jobs_past_those_listed_are_counted():
    report = fixed().leader.report
    report = replace(report, reading=replace(report.reading, held=500))
    rest = why.explain(report, "", Findings("", [Jobs("3.0", 1, "held", "x")]))["answers"][-1]
    assert (rest["jobs"], rest["cause"]) == (499, "499 further jobs are held.")


def test_an_unknown_job():
    with pytest.raises(UnknownNameError, match="Job 7 is neither in the queue"):
        why.explain(fixed().leader.report, "7", Findings("7"))
