"""Jobs flow through a real local pool while a random control service is killed or frozen every 20 s.

Usage: python -m tests.soak [MINUTES [SEED]]
"""

import contextlib
import random
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass, field

import psutil

from condor_mesos.local import processes
from tests.harness import COMPLETED, LocalPool, wait_for

PERIOD, JOBS_PER_PERIOD = 20, 26
SETTLED_AFTER = 180
POOL = {"agents": 2, "agent_cpus": 8, "schedulers": 2, "cpu_x_wn": 2, "ram_x_wn": 512, "worker_runtime": "docker"}
TIMERS = {"worker_idle_timeout": 2, "zookeeper_session_timeout": 4}
WATCHED = "scheduler-1"  # It is frozen but never killed, so that its memory can be followed.
SERVICES = [WATCHED, "scheduler-2", "mesos-master", "agent-1", "agent-2", "zookeeper", "consul"]
SERVICES += ["schedd", "collector", "negotiator", "dockerd"]


@dataclass
class Result:
    jobs: int = 0
    faults: int = 0
    faults_under_jobs: int = 0
    memory: list[int] = field(default_factory=list)  # The watched daemon's, once it has settled.

    @property
    def growth(self):
        return max(self.memory) / self.memory[0] - 1


def faults(pool, chance):
    """Every kind of fault, in a new order each round. A user's own Docker engine is left alone."""
    services = [name for name in SERVICES if name != "dockerd" or pool.pool.docker_host]
    kinds = [(name, how) for name in services for how in ("freeze", "kill") if (name, how) != (WATCHED, "kill")]
    while True:
        yield from chance.sample(kinds, len(kinds))


def healed(pool):
    """A service can fail late: Mesos's master exits some time after it has lost ZooKeeper."""
    with contextlib.suppress(AssertionError):
        return pool.up()
    return None


def revived(pool, name):
    """The service's process. It may have failed late, after the pool last healed."""
    if not processes.find(pool.pool, name):
        healed(pool)
    return processes.find(pool.pool, name)


def running(pool):
    return len(pool.start_times()) - len(list(pool.shared.glob("ended-*")))


def soak(pool, minutes, seed):
    chance, result, began = random.Random(seed), Result(), time.monotonic()
    watched = pool.process(WATCHED)
    for period, (name, how) in enumerate(faults(pool, chance)):
        if max(period * PERIOD, time.monotonic() - began) >= 60 * minutes:
            break
        wait_for(lambda: time.monotonic() - began >= period * PERIOD)  # noqa: B023
        body = f'sleep $((2 + ${{JOB#*.}} % 7)); touch "{pool.shared}/ended-$JOB"'
        description = pool.description(body, JOBS_PER_PERIOD)
        wait_for(lambda: not pool.attempt("condor_submit", stdin=description).returncode, interval=1)  # noqa: B023
        result.jobs += JOBS_PER_PERIOD

        time.sleep(chance.uniform(0, 9))  # Faults land while workers start, as well as while jobs run.
        victim = wait_for(lambda: revived(pool, name), timeout=200)  # noqa: B023
        busy, seconds = running(pool), chance.uniform(1, 12 if how == "freeze" else 4)
        print(
            f"{time.monotonic() - began:4.0f} s: {how} {name} for {seconds:.0f} s, with {busy} jobs running", flush=True
        )
        with contextlib.suppress(psutil.NoSuchProcess):
            victim.suspend() if how == "freeze" else victim.kill()
            time.sleep(seconds)
            victim.resume()
        wait_for(lambda: healed(pool), timeout=200)
        result.faults += 1
        result.faults_under_jobs += busy > 0
        if time.monotonic() - began > SETTLED_AFTER:
            result.memory.append(watched.memory_info().rss)

    wait_for(lambda: healed(pool) and len(pool.starts()) == result.jobs and not pool.queue(), timeout=240, interval=2)
    pool.wait_until_empty()
    history = pool.run("condor_history", "-af", "JobStatus", "ExitCode").splitlines()
    assert history == [f"{COMPLETED} 0"] * result.jobs, f"{len(history)} of {result.jobs} jobs ended: {set(history)}"
    again = {job: starts for job, starts in pool.starts().items() if starts != 1}
    assert not again, f"Started more than once: {again}"
    return result


def main(minutes="15", seed="1"):
    pool = LocalPool(tempfile.mkdtemp(prefix="condor-mesos-soak-"))
    print(f"If this fails, the logs stay in {pool.directory}")
    try:
        result = soak(pool.up(**POOL, **TIMERS), float(minutes), int(seed))
    finally:
        pool.down()
    shutil.rmtree(pool.folder)
    print(f"{result.jobs} jobs finished, each on its first start, and nothing is left.")
    print(f"{result.faults} faults, {result.faults_under_jobs} of them while jobs ran.")
    if result.memory:
        print(f"The daemon's memory grew by {result.growth:.1%} after minute 3, from {result.memory[0] / 1e6:.0f} MB.")
        assert result.growth < 0.1
    if float(minutes) >= 15:
        assert result.jobs >= 1000 and result.faults >= 40 and result.faults_under_jobs >= 30


if __name__ == "__main__":
    main(*sys.argv[1:])
