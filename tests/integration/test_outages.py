"""Each control service fails in turn under running jobs."""

import signal

import requests

from condor_mesos.local import processes
from tests.harness import wait_for

SMALL = {"cpu_x_wn": 1, "ram_x_wn": 256}


def busy(pool, jobs):
    """Returns the cluster, once each job runs on a worker that the scheduler knows to be busy."""
    cluster = pool.submit("gate", jobs=jobs)
    wait_for(lambda: len(pool.starts()) == jobs and [one["jobs"] for one in pool.workers().values()] == [1] * jobs)
    return cluster


def ends_well(pool, cluster, jobs):
    pool.open_gate()
    pool.finished(cluster, jobs)
    pool.wait_until_empty()


def test_nothing_is_removed_while_htcondor_is_away_or_comes_back_empty(pool_of):
    pool = pool_of(agent_cpus=5, **SMALL)
    cluster, workers = busy(pool, 10), set(pool.workers())
    head = pool.process("condor-master")
    processes.end([head, *head.children(recursive=True)])
    assert "stale" in wait_for(lambda: pool.problems().get("stale"))
    pool.let_passes_go_by(5)
    assert set(pool.workers("running")) == workers

    pool.up()
    wait_for(lambda: [one["jobs"] for one in pool.workers("running").values()] == [1] * 10)
    assert set(pool.launched()) == workers
    assert "Retiring" not in pool.log()
    ends_well(pool, cluster, 10)


def test_a_frozen_schedd_leaves_the_daemon_its_lock_its_api_and_its_events(pool_of):
    pool = pool_of(number_of_wn_instances=2, **SMALL)
    cluster = pool.submit("gate")
    wait_for(lambda: {one["jobs"] for one in pool.workers().values()} == {0, 1})
    (idle,) = [name for name, one in pool.workers().items() if not one["jobs"]]
    pool.process("schedd").suspend()
    wait_for(lambda: "stale" in pool.problems())

    pool.docker("kill", idle)
    wait_for(lambda: idle not in pool.workers() and len(pool.tasks()) == 2)
    assert pool.log().count("Leading") == 1
    pool.process("schedd").resume()
    wait_for(lambda: "stale" not in pool.problems())
    pool.open_gate()
    pool.finished(cluster)


def test_jobs_outlive_a_silent_agent_an_agents_restart_and_the_mesos_leader(pool_of):
    pool = pool_of(masters=3, agent_cpus=1, **SMALL)
    cluster, workers = busy(pool, 2), set(pool.workers())

    pool.process("agent-1").suspend()
    assert "agent-1" in wait_for(lambda: pool.problems().get("unreachable"))
    pool.process("agent-1").resume()
    wait_for(lambda: set(pool.workers("running")) == workers)

    pool.kill("agent-2")
    pool.up()
    wait_for(lambda: set(pool.tasks()) == workers)

    port = pool.mesos("GET_MASTER")["master_info"]["port"]
    pool.kill(next(name for name in pool.pool.masters if pool.pool.port(name) == port))
    wait_for(lambda: pool.mesos("GET_MASTER")["master_info"]["port"] != port and set(pool.tasks()) == workers)
    wait_for(lambda: not pool.problems())
    assert set(pool.workers("running")) == set(pool.launched()) == workers
    ends_well(pool, cluster, 2)


def test_jobs_outlive_zookeeper_and_consul(pool_of):
    pool = pool_of(**SMALL)
    cluster = busy(pool, 2)

    pool.kill("consul")
    later = pool.submit("gate")
    wait_for(lambda: len(pool.starts()) == 3)
    workers = set(pool.workers())

    pool.kill("zookeeper")
    wait_for(lambda: requests.get(f"{pool.settings.api_urls[0]}/health", timeout=10).status_code == 503)
    wait_for(lambda: not processes.find(pool.pool, "mesos-master"))  # It exits when it cannot prove that it leads.

    pool.up()
    wait_for(lambda: set(pool.workers("running")) == pool.services(passing=True) == set(pool.tasks()) == workers)
    assert set(pool.launched()) == workers
    ends_well(pool, cluster, 2)
    pool.finished(later)


def test_a_killed_workers_ad_goes_at_once_and_its_job_runs_again_after_the_lease(pool_of):
    pool = pool_of(cpu_x_wn=2, ram_x_wn=512, job_lease=15)
    cluster, (victim,) = busy(pool, 1), pool.workers()
    pool.docker("kill", victim)
    wait_for(lambda: victim not in [slot["CondorMesosWorker"] for slot in pool.slots()], timeout=20)
    pool.finished(pool.submit())

    wait_for(lambda: pool.starts()[f"{cluster}.0"] == 2, timeout=150)
    pool.open_gate()
    assert wait_for(lambda: pool.history(cluster))[0]["ExitCode"] == 0
    pool.wait_until_empty()


def test_jobs_outlive_their_executor_and_dockerd(root, new_pool, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")  # So that the engine is the pool's own.
    pool = new_pool(worker_runtime="docker", agents=1, agent_cpus=3, **SMALL)
    cluster, orphans = busy(pool, 2), set(pool.workers())  # Launched together, they share an executor.
    other = pool.submit("gate")
    wait_for(lambda: len(pool.starts()) == 3)
    workers = set(pool.workers())

    pool.executor(min(orphans)).kill()
    waiting = pool.submit()
    wait_for(lambda: set(pool.tasks()) == {*(workers - orphans), *(f"{name}.sweep1" for name in orphans)})
    pool.kill("dockerd", signal.SIGTERM)
    pool.let_passes_go_by(2)
    pool.up()
    pool.let_passes_go_by(3)
    assert pool.containers() == set(pool.workers()) == set(pool.launched()) == workers

    ends_well(pool, cluster, 2)
    pool.finished(other), pool.finished(waiting)


def test_jobs_that_start_and_end_under_a_frozen_schedd_are_not_run_again(pool_of):
    pool = pool_of(agents=1)
    cluster = pool.submit("sleep 1", jobs=4)
    wait_for(pool.starts, interval=0.005)
    pool.process("schedd").suspend()
    pool.let_passes_go_by(12)
    pool.process("schedd").resume()
    pool.finished(cluster, 4)
    assert "forcing disconnect" not in (pool.directory / "log/ShadowLog").read_text()


def test_a_silent_negotiator_is_not_taken_for_a_refusal(pool_of):
    pool = pool_of(claim_timeout=5)
    pool.process("negotiator").suspend()
    cluster = pool.submit()
    wait_for(lambda: "negotiator" in pool.problems() and pool.workers("running"))
    pool.let_passes_go_by(3)
    assert ([one["code"] for one in pool.status()["waiting"]], len(pool.workers("running"))) == (["matching"], 1)
    pool.process("negotiator").resume()
    pool.finished(cluster)


def test_a_new_leader_removes_the_ads_of_a_worker_that_it_has_no_record_of(pool_of):
    pool = pool_of(number_of_wn_instances=1)
    (name,) = wait_for(lambda: pool.workers("running"))
    pool.kill("scheduler-1", signal.SIGTERM)
    pool.docker("kill", name)
    with pool.zookeeper() as client:
        client.delete(f"/condor-mesos/{pool.settings.cluster_name}/workers/{name}")
    assert pool.slots()
    pool.up(number_of_wn_instances=0)
    pool.wait_until_empty()


def test_a_schedd_that_is_killed_just_after_jobs_start_finds_them_again(pool_of):
    pool = pool_of(agents=1)
    cluster = pool.submit("gate", jobs=4)
    wait_for(lambda: len(pool.starts()) == 4, interval=0.005)
    pool.kill("schedd")
    wait_for(lambda: [job["NumShadowStarts"] for job in pool.queue() if "NumShadowStarts" in job] == [2] * 4)
    ends_well(pool, cluster, 4)
