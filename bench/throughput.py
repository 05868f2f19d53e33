"""Short jobs on workers that are already up, beside a personal HTCondor with as many slots on the same cores."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.results import Row
from tests.harness import LocalPool, wait_for
from tests.integration.comparison.personal import Personal

TRIES, SLOTS, TARGET = 3, 8, 0.95
LOADS = {"400 jobs of /bin/true": (400, "/bin/true", ""), "48 jobs of 5 s": (48, "/bin/sleep", "5")}
JOBS = """
executable = {program}
arguments = {arguments}
transfer_executable = false
request_memory = 128
initialdir = {log.parent}
log = {log}
queue {count}
"""
SUCCESS = "Normal termination (return value 0)"

Site = LocalPool | Personal


@contextmanager
def sites() -> Iterator[tuple[Personal, LocalPool]]:
    with tempfile.TemporaryDirectory(prefix="condor-mesos-bench-") as folder:
        ours = LocalPool(folder)
        try:
            ours.up(worker_runtime="docker", agents=1, agent_cpus=SLOTS, worker_idle_timeout=3600)
            with Personal(f"{folder}/plain").running(SLOTS) as plain:
                yield plain, ours
        finally:
            ours.down()


def run(site: Site, count: int, program: str, arguments: str) -> float:
    """Seconds from the submit to the last job's end. It watches the log, since asking the schedd would slow it."""
    log = site.pool.home / f"{time.monotonic_ns()}.log"
    began = time.monotonic()
    result = site.attempt(
        "condor_submit", stdin=JOBS.format(count=count, program=program, arguments=arguments, log=log)
    )
    assert result.returncode == 0, result.stderr
    wait_for(lambda: log.read_text().count(SUCCESS) == count, timeout=600, interval=0.1)
    return time.monotonic() - began


def settle(site: Site) -> None:
    """Until no claim is left, so that each try starts alike and has the cores to itself."""
    free = "condor_status", "-constraint", "PartitionableSlot", "-af", "Cpus"
    wait_for(lambda: site.attempt(*free).stdout.split() == [str(SLOTS)], interval=0.5)


def throughput() -> list[Row]:
    rows = []
    with sites() as both:
        for site in both:
            run(site, SLOTS, "/bin/true", "")
            settle(site)
        for name, load in LOADS.items():
            plain, ours = Row(f"{name}, {SLOTS} slots: plain HTCondor"), Row(f"{name}, {SLOTS} slots: condor-mesos")
            for _ in range(TRIES):
                for site, row in zip(both, (plain, ours), strict=True):
                    with row.counting_cpu():
                        row.values.append(run(site, *load))
                    settle(site)
            share = plain.median / ours.median
            rows += plain, ours.must(f"{TARGET:.0%} of plain's throughput ({share:.0%})", share >= TARGET)
    return rows
