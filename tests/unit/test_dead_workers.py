"""The jobs of a worker that has died: what `why` says of them, and how they are spared the wait for their leases."""

import shutil
import signal
import subprocess

from classad2 import ClassAd

from condor_mesos.condor.inquiry import RECONNECTING, describe
from condor_mesos.condor.messages import Findings, Jobs
from condor_mesos.ledger import shadows
from condor_mesos.report import why
from tests.unit.test_why import elastic, fixed, run, submitted


def busy():
    pool = run(submitted(fixed(worker_idle_timeout=10)), 10)
    return pool, *pool.containers


def state_of(pool, worker):
    findings = Findings("1.0", [Jobs("1.0", 1, "running", worker)])
    return why.explain(pool.leader.report, "1.0", findings)["answers"][0]["state"]


def test_a_worker_counts_as_dead_only_once_its_container_is_known_to_be_gone():
    pool, name = busy()
    pool.crash_executor(pool.mesos.tasks[name])
    assert (run(pool, 20).leader.core.records.died_at, state_of(pool, name)) == ({}, "running")
    del pool.containers[name]
    assert ([*run(pool, 5).leader.core.records.died_at], state_of(pool, name)) == ([name], "disconnected")
    assert run(pool, 2, pool.settings.job_lease).leader.core.records.died_at == {}


def test_a_worker_that_is_cut_off_or_retires_is_not_dead():
    pool, name = busy()
    pool.unlisted.add(pool.containers[name].hostname)
    pool.mesos.cut_off(agent_id := pool.mesos.tasks[name].agent_id)
    assert (run(pool, 60).leader.core.records.died_at, state_of(pool, name)) == ({}, "disconnected")
    pool.unlisted.clear()
    pool.mesos.reconnect(agent_id)
    pool.finish(pool.containers[name])
    assert (run(pool, 60).containers, pool.leader.core.records.died_at) == ({}, {})


def test_the_workers_of_a_vm_that_is_gone_are_dead_though_mesos_says_nothing_of_them():
    pool = run(submitted(elastic()), 15)
    (name,), (vm,) = pool.containers, pool.busy()
    pool.mesos.tasks.clear()
    pool.preempted.add(vm)
    pool.cloud.preempt(vm)
    records = run(pool, 15).leader.core.records
    assert (name in records.workers, [*records.died_at]) == (False, [name])


def job(process=0, worker="wn-1", **more):
    own = {"ClusterId": 1, "ProcId": process, "JobStatus": 2, "JobUniverse": 5, "JobCurrentStartDate": 50}
    return ClassAd(own | {"RemoteHost": f"slot1_1@{worker}@pool"} | more)


def test_a_job_whose_shadow_is_reconnecting_is_not_called_running():
    assert [describe(one).state for one in (job(), job(**{RECONNECTING: 1}))] == ["running", "disconnected"]


def test_only_single_jobs_that_began_before_their_workers_death_are_stranded():
    jobs = [job(0), job(1, "wn-2"), job(2, JobCurrentStartDate=100), job(3, JobUniverse=11), job(4, RemoteHost=7)]
    assert shadows.stranded(jobs, {"wn-1": 100}) == {"1.0"}


def test_only_that_jobs_shadow_of_our_own_schedd_is_killed():
    def stand_in(job, port):
        words = ["condor_shadow", "-c", "echo; read line", job, f"--schedd=<127.0.0.1:{port}?sock=schedd>"]
        process = subprocess.Popen(words, executable=shutil.which("sh"), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process.stdout.readline()
        return process

    # No schedd can have these ports.
    processes = [stand_in("1.0", 70001), stand_in("11.0", 70001), stand_in("1.0", 70002)]
    shadows.kill({"1.0"}, "70001")
    for process in processes:
        process.communicate()
    assert [process.returncode == -signal.SIGKILL for process in processes] == [True, False, False]
