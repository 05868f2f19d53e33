"""From `condor_submit` to the job's first instruction, beside the floor, HTCondor's defaults and TARDIS."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

from bench import rig, tardis
from bench.results import TRIES, Row, core_share, megabytes
from tests.harness import LocalPool, wait_for

DEFAULT_TIMERS = """
NEGOTIATOR_INTERVAL = 60
NEGOTIATOR_CYCLE_DELAY = 20
NEGOTIATOR_MIN_INTERVAL = 5
SCHEDD_MIN_INTERVAL = 5
SCHEDD_INTERVAL = 300
"""
EMPTY_SECONDS = 200


def through_mesos(pool: LocalPool, row: Row, jobs: int, workers: int) -> float:
    pool.run("condor-mesos", "resume")
    with row.counting_cpu():
        began, seconds = rig.time_to_start(pool, jobs, workers)
    row.values.append(seconds)
    return began


def by_hand(pool: LocalPool, row: Row, jobs: int, workers: int) -> None:
    pool.run("condor-mesos", "pause")
    with rig.by_hand(pool, workers) as start:
        with row.counting_cpu():
            row.values.append(rig.time_to_start(pool, jobs, workers, start)[1])
        rig.clear_queue(pool)


def single() -> list[Row]:
    floor, ours = Row("One job: the container started by hand at the submit"), Row("One job: condor-mesos")
    to_docker, executor = Row("  of which submit to `docker run`"), Row("An executor: its start to `docker run`", "ms")
    memory = Row("An executor: memory", "MB")
    with rig.local_pool() as pool:
        stamp = rig.stamp_executors(pool)
        for _ in range(TRIES + 2):
            by_hand(pool, floor, 1, 1)
            began = through_mesos(pool, ours, 1, 1)
            to_docker.values.append(stamp("docker-run") - began)
            executor.values.append(1000 * (stamp("docker-run") - stamp("executor-start")))
            (name,) = wait_for(pool.services)
            memory.values.append(megabytes([pool.executor(name)]))
            rig.clear_queue(pool)
            pool.wait_until_empty()
    return [floor, near_floor(ours, floor), to_docker, executor.under(150), memory.under(35)]


def single_container() -> list[Row]:
    floor, ours = Row("One container job: its worker started by hand"), Row("One container job: condor-mesos")
    with rig.local_pool(container_jobs=True) as pool:
        for _ in range(TRIES + 2):
            by_hand(pool, floor, 1, 1)
            through_mesos(pool, ours, 1, 1)
            rig.clear_queue(pool)
            pool.wait_until_empty()
    return [floor, near_floor(ours, floor)]


def near_floor(ours: Row, floor: Row) -> Row:
    gap = ours.median - floor.median
    return ours.must(f"at most 0.5 s above by hand ({gap:+.2f} s)", gap <= 0.5)


def ramp() -> list[Row]:
    floor, ours = Row("200 jobs, 32 workers, none to all busy: by hand"), Row("200 jobs, 32 workers: condor-mesos")
    with rig.local_pool(agents=4, agent_cpus=8) as pool:
        for _ in range(TRIES):
            by_hand(pool, floor, 200, 32)
            through_mesos(pool, ours, 200, 32)
            rig.clear_queue(pool)
            pool.wait_until_empty()
    ratio = ours.median / floor.median
    return [floor, ours.must(f"at most 1.3 times by hand ({ratio:.2f})", ratio <= 1.3)]


def empty_queue() -> list[Row]:
    quiet = Row("Empty queue: the daemon and its child", "% of a core")
    with rig.local_pool() as pool, tardis.Census(pool) as census:
        daemon = [scheduler := pool.process("scheduler-1"), *scheduler.children()]
        quiet.values = [core_share(daemon, EMPTY_SECONDS / TRIES) for _ in range(TRIES)]
    spent = Row(f"Empty queue for {EMPTY_SECONDS} s: condor-mesos", "worker-s", [census.worker_seconds])
    return [spent.must("none", not spent.median), quiet.under(2)]


def default_timers() -> Row:
    slow = Row("One job: HTCondor's default timers, by hand")
    with rig.local_pool() as pool:
        with pool.pool.condor_config.open("a") as config:
            config.write(DEFAULT_TIMERS)
        pool.process("condor-master").send_signal(signal.SIGHUP)
        for attempt in range(TRIES):
            time.sleep(60 * (attempt + 0.5) / TRIES)  # The submits fall evenly over the negotiator's minute.
            by_hand(pool, slow, 1, 1)
    return slow


def peers() -> list[Row]:
    """The runs that are nearly all waiting go side by side, each on a pool of its own."""
    ours = Row("One job: condor-mesos, on TARDIS's pool")
    with rig.local_pool() as pool, ThreadPoolExecutor() as threads:
        for _ in range(TRIES):
            through_mesos(pool, ours, 1, 1)
            rig.clear_queue(pool)
            pool.wait_until_empty()
        pool.run("condor-mesos", "pause")
        slow, empty = threads.submit(default_timers), threads.submit(empty_queue)
        rival, rival_spent = tardis.measure(pool, EMPTY_SECONDS)
    for row, factor in ((slow.result(), 8), (rival, 3)):
        ratio = row.median / ours.median
        row.must(f"condor-mesos is {factor} times faster ({ratio:.1f})", ratio >= factor)
    return [ours, slow.result(), rival, rival_spent, *empty.result()]
