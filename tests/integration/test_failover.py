"""Schedulers come and go, and the workers do not notice."""

import json
import signal
import subprocess
from pathlib import Path

import pytest
import requests

from tests.harness import CLI, wait_for


def leader(pool):
    return pool.status()["leader"]["name"]


def route(pool, scheduler, path):
    return requests.get(f"http://{pool.pool.address(scheduler)}{path}", timeout=10).status_code


def test_each_new_leader_adopts_every_worker_and_the_levers(pool_of):
    pool = pool_of(schedulers=3, cpu_x_wn=1, ram_x_wn=256)
    cluster = pool.submit("gate", jobs=3)
    wait_for(lambda: len(pool.starts()) == 3)
    workers, framework = set(pool.workers()), pool.framework_ids()
    assert sorted(route(pool, name, "/leader") for name in pool.pool.schedulers) == [200, 503, 503]
    assert {route(pool, name, "/health") for name in pool.pool.schedulers} == {200}
    pool.run("condor-mesos", "drain", "agent-2")
    pool.run("condor-mesos", "pause")

    for number in (signal.SIGTERM, signal.SIGKILL):
        pool.kill(old := leader(pool), number)
        wait_for(lambda: not pool.problems())
        status = pool.status()
        assert status["leader"]["name"] != old
        assert {(one["name"], one["jobs"]) for one in status["workers"]} == {(name, 1) for name in workers}
        assert (status["paused"], status["machines"][1]["state"]) == (True, "drained")
        assert pool.framework_ids() == framework

    late = pool.submit(requirements='Machine == "agent-2"')
    wait_for(lambda: [one["code"] for one in pool.status()["waiting"]] == ["paused"])
    pool.run("condor-mesos", "pause", "--scale-down")
    wait_for(lambda: [one["code"] for one in pool.status()["waiting"]] == ["drained"])
    pool.run("condor-mesos", "undrain", "agent-2")
    pool.open_gate()
    pool.finished(cluster, 3), pool.finished(late)
    pool.let_passes_go_by(5)
    assert len(pool.workers("running")) == len(pool.launched()) == 4
    pool.run("condor-mesos", "resume")
    pool.wait_until_empty()


def test_an_exception_in_an_offer_callback_harms_no_worker(pool_of):
    pool = pool_of(cpu_x_wn=1, ram_x_wn=256)
    first = pool.submit("gate")
    wait_for(pool.starts)
    (worker,) = pool.workers()
    pool.kill("scheduler-1", signal.SIGTERM)
    with pool.scheduler(Path(__file__).with_name("faulty_scheduler.py")):
        second = pool.submit("gate")
        wait_for(lambda: len(pool.starts()) == 2)
        assert "a fault in the offer callback" in pool.log()
        assert worker in pool.workers("running")
        pool.open_gate()
        pool.finished(first), pool.finished(second)
        pool.wait_until_empty()


def test_the_framework_registers_anew_after_a_teardown(pool_of):
    pool = pool_of()
    before = pool.submit("gate")
    wait_for(pool.starts)
    (old,) = pool.framework_ids()
    pool.mesos("TEARDOWN", teardown={"framework_id": {"value": old}})
    wait_for(lambda: set(pool.framework_ids()) - {old})
    pool.finished(pool.submit())
    pool.open_gate()
    pool.finished(before)
    pool.wait_until_empty()


def test_a_leader_that_wakes_after_its_session_changes_nothing(pool_of):
    pool = pool_of(schedulers=2, cpu_x_wn=1, ram_x_wn=256)
    frozen = leader(pool)
    pool.process(frozen).suspend()
    cluster = pool.submit("gate", jobs=2)
    wait_for(lambda: len(pool.starts()) == 2)
    successor, workers = leader(pool), set(pool.workers())
    pool.let_passes_go_by(6)  # Its HTCondor child is not frozen, and sees two workers that it does not know.
    assert "INVALIDATE_STARTD_ADS" not in (pool.directory / "log/CollectorLog").read_text()

    pool.process(frozen).resume()
    wait_for(lambda: "Standing by" in pool.log(frozen).partition("Not leading")[2])
    pool.let_passes_go_by(3)
    assert (leader(pool), route(pool, frozen, "/leader")) == (successor, 503)
    assert set(pool.launched()) == pool.stored_workers() == set(pool.tasks()) == workers
    assert pool.log(successor).count("Subscribed") == pool.log(frozen).count("Subscribed") == 1
    pool.open_gate()
    pool.finished(cluster, 2)


@pytest.mark.parametrize(("record", "error"), [({"format": 2, "value": {}}, "upgrade this one"), ([], "is damaged")])
def test_state_that_cannot_be_read_is_refused_and_left_alone(new_pool, record, error):
    pool = new_pool(worker_runtime="process", agents=0)
    pool.kill("scheduler-1", signal.SIGTERM)
    path, data = f"/condor-mesos/{pool.settings.cluster_name}/levers", json.dumps(record).encode()
    with pool.zookeeper() as client:
        client.set(path, data)
        flags = ["--config", pool.pool.settings_file, "--api-port", str(pool.pool.port("scheduler-1"))]
        result = subprocess.run([*CLI, "run", *flags], capture_output=True, text=True, timeout=60)
        assert (result.returncode, client.get(path)[0]) == (1, data)
    assert error in result.stderr
    assert "Traceback" not in result.stderr
