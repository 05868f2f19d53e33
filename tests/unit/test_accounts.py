"""The journal, the core-hours and the history: what they say, how large they get, and what a failover keeps."""

import json

import pytest

from condor_mesos.planner import plan
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Cloud, Vm
from condor_mesos.report import accounts
from condor_mesos.report.records import Sample, Usage
from condor_mesos.scheduler import events, journal, meter
from condor_mesos.scheduler.store.encoding import encode
from condor_mesos.settings import MAX_MACHINES, Settings
from tests.unit.builders import NOW, agent, snapshot
from tests.unit.fake_stack import ElasticPool, FakeHeat
from tests.unit.fakes import FakePool, Leader


def run(pool, ticks, seconds=1):
    for _ in range(ticks):
        pool.tick(seconds)
    return pool


def busy_pool():
    pool = FakePool(Settings(cpu_x_wn=1, worker_idle_timeout=10), [agent("a", 4)])
    pool.submit()
    return run(pool, 10)


def told(pool, after=0, limit=100):
    return accounts.describe_events(pool.leader.report.events, after, limit)["events"]


def hours(pool):
    return accounts.describe_usage(pool.leader.core.meter.usage)


def test_a_workers_life_is_told_with_its_reasons_and_outlives_the_leader():
    pool = busy_pool()
    (name,) = pool.containers
    pool.finish(pool.containers[name])
    before = told(run(pool, 30))
    assert [(one["kind"], one["subject"]) for one in before] == [(kind, name) for kind in ("launch", "retire", "ended")]
    assert before[0]["message"] == f"{name} starts on a.example: job 1.0 is waiting."
    pool.leader = Leader(pool)
    pool.leader.inbox += [events.Request("pause"), events.Request("pause"), events.Request("drain", "nobody")]
    *kept, lever = told(run(pool, 3))
    assert (kept, lever["kind"], lever["id"]) == (before, "lever", 4)
    assert [[one["id"] for one in told(pool, *asked)] for asked in [(2,), (0, 1), (4,), (0, 0)]] == [
        [3, 4],
        [4],
        [],
        [],
    ]


def test_a_vms_life_is_told():
    heat = FakeHeat()
    pool = ElasticPool(Settings(pools={"cpu": {"flavor": "m1.medium"}}, spare_cores=0), heat, heat.running)
    pool.submit()
    for _ in range(40):
        heat.work()
        pool.finish_on(*pool.vms)
        pool.tick(10)
    kinds = [one["kind"] for one in told(pool) if one["subject"].startswith("cpu-")]
    assert kinds == ["order", "joined", "drain", "remove"]


def test_a_problem_is_told_once_when_it_lasts_and_again_when_it_is_over():
    pool = busy_pool()
    for seconds in (2, 60):
        pool.silent = True
        run(pool, seconds)
        pool.silent = False
        run(pool, 3)
    assert [(one["kind"], one["subject"]) for one in told(pool, 1)] == [("problem", "stale"), ("recovery", "stale")]


def test_a_repeat_is_dropped():
    book = journal.Journal()
    for now in (NOW + 0.0004, NOW + 1):
        book.note("lever", "", "Paused", now)
    book.close(NOW + 1)
    assert len(book.entries) == 1


def test_a_burst_is_counted_and_hides_no_other_kind():
    book = journal.Journal()
    for number in range(5000):
        book.note("launch", f"wn-{number}", f"wn-{number} starts", NOW + number / 1000)
    book.note("lever", "", "x" * 100_000, NOW + 5)
    book.close(NOW + journal.WINDOW)
    *launches, lever, rest = book.entries
    assert (len(launches), len(lever.message)) == (journal.PER_WINDOW, journal.MAX_MESSAGE + 1)
    assert rest.kind == "launch" and "4,980 more" in rest.message


def test_core_hours_count_neither_stale_nor_leaderless_time_and_outlive_the_leader():
    pool = busy_pool()
    start = hours(pool)["pools"][0]
    run(pool, 36, seconds=10)
    pool.silent = True
    run(pool, 10, seconds=10)
    pool.silent, pool.user = False, "bob"
    pool.mesos.now += 1000
    pool.leader = Leader(pool)
    usage = hours(run(pool, 37, seconds=10))
    ada = pytest.approx(start["used_core_hours"] + 370 / 3600)  # With the step in which HTCondor fell silent.
    assert usage["by_user_and_pool"] == [
        {"user": "ada", "pool": "default", "used_core_hours": ada},
        {"user": "bob", "pool": "default", "used_core_hours": pytest.approx(0.1)},
    ]
    assert usage["users"][0] == {"name": "ada", "used_core_hours": ada} and usage["since"] == NOW + 1
    assert usage["pools"][0]["idle_core_hours"] == pytest.approx(start["idle_core_hours"] + 3 * 730 / 3600)


def test_a_clean_stop_loses_no_core_hour_and_no_sample():
    pool = busy_pool()
    before = pool.leader.core.meter
    pool.leader.core.finish()
    after = Leader(pool).core.meter
    assert (after.usage, after.history) == (before.usage, before.history)
    last = accounts.describe_history(after.history)["samples"][-1]
    assert last | {"at": 0} == {"at": 0, "idle_jobs": 0, "running_jobs": 1, "held_jobs": 0, "cores": 4, "used_cores": 1}


def test_the_records_stay_small():
    history = tuple(Sample(at, 0, 0, 0, 0, 0) for at in range(0, 2 * meter.SPAN, meter.FINE_STEP))
    history = meter.thinned(history, Sample(2 * meter.SPAN, 0, 0, 0, 0, 0))
    assert len(history) <= 1500 and list(history) == sorted(history)
    assert (history[1].at - history[0].at, history[-1].at - history[-2].at) <= (meter.STEP, meter.FINE_STEP)
    assert history[-1].at - history[0].at > meter.SPAN - meter.STEP
    usage = meter.accrue(Usage(0), {"p": 8}, {("p", f"user{number}"): 1 for number in range(3000)}, 1)
    assert (len(usage.used["p"]), sum(usage.used["p"].values()), usage.idle) == (meter.MAX_USERS + 1, 3000, {"p": 0})


@pytest.mark.parametrize(
    "error", ["No valid host was found. " * 200, "找不到有效主机。" * 100], ids=["long", "escaped"]
)
def test_a_full_stack_of_failed_vms_fits_in_one_record(error):
    vms = [Vm(f"cpu-{number}", "cpu", "spec", "", Quota(), NOW, error=error) for number in range(MAX_MACHINES)]
    memory = plan(snapshot([], cloud=Cloud(NOW, vms)), Settings(), NOW).memory
    assert error[:100] in memory.notes["cpu-0"].reason and len(encode("memory", memory)) < 2**19


@pytest.mark.parametrize("path", ["events", "usage", "history", "boots"])
def test_a_damaged_account_does_not_stop_a_leader(path):
    pool = busy_pool()
    workers = pool.zookeeper.state().workers
    pool.zookeeper.records[path] = json.dumps({"format": 1, "value": 7}).encode()
    pool.leader = Leader(pool)
    assert run(pool, 3).zookeeper.state().workers == workers
