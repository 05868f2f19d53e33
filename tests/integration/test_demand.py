"""What starts a worker and what does not."""

import time

import pytest

from tests.harness import HELD, IDLE, wait_for


def reasons(pool):
    return {int(one["job_ids"].partition(".")[0]): one for one in pool.status()["waiting"]}


def test_jobs_that_could_not_run_start_nothing_and_name_their_clause(pool_of):
    pool = pool_of(agent_cpus=8)
    hopeless = {
        pool.submit(request_cpus=64): "TARGET.Cpus >= RequestCpus",
        pool.submit(request_gpus=1): "TARGET.GPUs >= RequestGPUs",
        pool.submit(requirements='Machine == "north-1" || Machine == "north-2"'): '"north-1"',
    }
    wait_for(lambda: len(reasons(pool)) == 3)
    assert pool.launched() == []

    hopeless[old := pool.submit(requirements='OpSysAndVer == "CentOS7"')] = 'OpSysAndVer == "CentOS7"'
    wait_for(lambda: pool.launched() and reasons(pool).get(old, {}).get("code") == "no_match" and not pool.workers())
    pool.let_passes_go_by(3)
    assert len(pool.launched()) == 1

    pool.finished(pool.submit())
    pool.wait_until_empty()
    assert len(pool.launched()) == 2
    found = reasons(pool)
    for cluster, clause in hopeless.items():
        assert found[cluster]["code"] == "no_match"
        assert clause in found[cluster]["reason"]
    assert {job["JobStatus"] for job in pool.queue()} == {IDLE}


def test_a_job_that_the_old_ad_refused_runs_once_the_attributes_change(pool_of):
    pool = pool_of(worker_attributes={"Site": "north"})
    cluster = pool.submit(requirements="HasData =?= true")
    wait_for(lambda: pool.launched() and not pool.workers() and reasons(pool)[cluster]["code"] == "no_match")

    pool.up(worker_attributes={"Site": "north", "HasData": True})
    pool.finished(cluster)
    assert len(pool.launched()) == 2


def test_the_free_cores_of_retiring_workers_are_not_supply(pool_of):
    pool = pool_of(agents=3, agent_cpus=12, cpu_x_wn=6, ram_x_wn=1000)
    long = pool.submit("gate", jobs=4, request_memory=600)
    wait_for(lambda: len(pool.starts()) == 4)
    old = set(pool.workers())
    for name in old:
        pool.run("condor-mesos", "drain", name)
    assert set(pool.workers("retiring")) == old
    assert wait_for(lambda: sum(slot["Cpus"] for slot in pool.slots()) == 20)

    short = pool.submit("gate short", jobs=10)
    new = wait_for(lambda: pool.workers("starting", "running"))
    assert len(new) == 2
    wait_for(lambda: len(pool.starts()) == 14)
    pool.open_gate("short")
    pool.finished(short, 10)
    assert old <= set(pool.workers("retiring"))
    pool.open_gate()
    pool.finished(long, 4)


def test_held_jobs_and_a_concurrency_limit_do_not_fill_the_cluster_and_a_dag_runs(pool_of):
    pool = pool_of(agent_cpus=8, cpu_x_wn=1, ram_x_wn=256)
    with pool.pool.condor_config.open("a") as config:
        config.write("LICENCE_LIMIT = 2\n")
    pool.process("negotiator").send_signal(1)
    wait_for(lambda: pool.attempt("condor_config_val", "-negotiator", "LICENCE_LIMIT").stdout.strip() == "2")
    held = pool.submit(jobs=20, hold=True)
    limited = pool.submit("gate", jobs=500, concurrency_limits="licence")
    wait_for(lambda: len(pool.starts()) == 2)
    wait_for(lambda: "licence" in reasons(pool)[limited]["reason"])

    (pool.folder / "stage.sub").write_text(pool.description())
    (pool.folder / "between.sh").write_text(f"#!/bin/sh\nuntil [ -e {pool.shared}/next ]; do sleep 0.2; done\n")
    (pool.folder / "between.sh").chmod(0o755)
    (pool.folder / "two.dag").write_text(
        "JOB A stage.sub\nJOB B stage.sub\nSCRIPT PRE B between.sh\nPARENT A CHILD B\n"
    )
    quick = {"_CONDOR_DAGMAN_USER_LOG_SCAN_INTERVAL": "1"}
    pool.run("condor_submit_dag", "-import_env", "two.dag", env=quick)
    wait_for(lambda: len(pool.starts()) == 3)
    wait_for(lambda: len(pool.workers()) == 2)  # DAGMan itself keeps no worker.
    pool.open_gate("next")
    wait_for(lambda: len(pool.starts()) == 4)
    assert len(pool.launched()) == 4
    assert {job["JobStatus"] for job in pool.queue(held)} == {HELD}


def test_a_job_factory_gets_room_for_what_it_would_run_at_once(pool_of):
    pool = pool_of(agents=4, agent_cpus=10, cpu_x_wn=10, ram_x_wn=2000)
    bounded = pool.submit("gate", jobs=1000, max_materialize=10)
    wait_for(lambda: len(pool.starts()) == 10)
    pool.let_passes_go_by(2)
    assert len(pool.launched()) == 1

    pool.submit("gate", jobs=1000, max_idle=10)
    assert len(wait_for(lambda: pool.workers("starting"), interval=0.05)) == 3  # Before any of them has joined.
    wait_for(lambda: len(pool.starts()) == 40)
    assert len(pool.queue(bounded)) == 10


def test_a_job_whose_request_grows_after_a_hold_gets_a_larger_worker(pool_of):
    pool = pool_of(cpu_x_wn=1, ram_x_wn=256)
    body = "python3 -c 'import time; kept = b\"x\" * 200 * 2**20; time.sleep(9)'"
    cluster = pool.submit(body, request_memory="ifThenElse((NumHolds ?: 0) > 0, 700, 128)")
    (job,) = wait_for(lambda: [job for job in pool.queue(cluster) if job["JobStatus"] == HELD])
    assert job["HoldReasonCode"] == 34

    pool.run("condor_release", cluster)
    wait_for(lambda: any(worker["memory"] >= 700 for worker in pool.workers().values()))
    (job,) = wait_for(lambda: pool.history(cluster))
    assert (job["ExitCode"], job["MemoryProvisioned"]) == (0, 768)


@pytest.mark.long
def test_a_cron_job_runs_on_time_from_an_empty_pool(pool_of):
    pool = pool_of()
    due = (time.time() + 25) // 60 * 60 + 60
    distant = pool.submit(cron_minute=time.localtime(due + 1800).tm_min)
    wait_for(lambda: "not their time" in reasons(pool).get(distant, {}).get("reason", ""))
    assert pool.launched() == []

    cluster = pool.submit(cron_minute=time.localtime(due).tm_min, cron_prep_time=20)
    pool.finished(cluster)
    ((_, began),) = pool.start_times()
    assert began >= due  # HTCondor holds a cron job that misses its minute, so this one did not.


def test_a_pools_rule_and_a_jobs_refusal_of_preemption_hold_even_beside_a_free_slot(pool_of):
    spot = {"flavor": "any", "preemptible": True, "takes": 'TARGET.Project == "a b"'}
    pool = pool_of(agents=1, agent_cpus=4, pools={"default": spot})
    pool.submit(**{"+Project": '"other"'})
    pool.submit(requirements="TARGET.Preemptible =!= true", **{"+Project": '"a b"'})
    welcome = pool.submit("sleep 5", **{"+Project": '"a b"'})
    pool.finished(welcome)
    assert list(pool.starts()) == [f"{welcome}.0"]
    clauses = " ".join(one["clause"] for one in pool.status()["waiting"])
    assert "TARGET.Project" in clauses and "TARGET.Preemptible" in clauses
