"""Short jobs on workers that are already up, beside a personal HTCondor with as many slots on the same cores."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.results import TRIES, Row
from bench.rig import image_folder
from condor_mesos.software import apptainer
from condor_mesos.software.cache import ensure
from tests.harness import LocalPool, wait_for
from tests.integration.comparison.personal import Personal

SLOTS, TARGET = 8, 0.95
# The shortest load varies by a quarter between tries, so five are too few. Each load is repeated for this long.
LEAST_SECONDS = 300
LOADS = {"400 jobs of /bin/true": (400, "/bin/true", ""), "48 jobs of 5 s": (48, "/bin/sleep", "5")}
JOBS = """
executable = {program}
arguments = {arguments}
transfer_executable = false
request_memory = 128
initialdir = {log.parent}
log = {log}
{container}
queue {count}
"""
SUCCESS = "Normal termination (return value 0)"
CONTAINER = "container_image = {folder}/\ntransfer_container = false"
# Our workers have the same Apptainer, and leave out the same two steps.
APPTAINER = """
SINGULARITY = {program}
SINGULARITY_USE_PID_NAMESPACES = false
SINGULARITY_RUN_TEST_BEFORE_JOB = false
"""
# Debian's HTCondor lacks the sample images with which it tests Apptainer as it starts, and expects status 37 of them.
PASSES_THE_TEST = '#!/bin/sh\ncase "$*" in *exit_37*) exit 37 ;; esac\nexec {folder}/env/bin/apptainer "$@"\n'

Site = LocalPool | Personal


def with_apptainer(folder: Path) -> str:
    """The personal HTCondor's configuration for container jobs."""
    ensure(programs := apptainer.programs())
    shutil.copytree(programs.folder / "env", folder / "env", symlinks=True)  # The cache may be closed to the account.
    (program := folder / "apptainer").write_text(PASSES_THE_TEST.format(folder=folder))
    program.chmod(0o755)
    return APPTAINER.format(program=program)


@contextmanager
def sites(containers: bool) -> Iterator[tuple[Personal, LocalPool]]:
    with tempfile.TemporaryDirectory(prefix="condor-mesos-bench-") as folder:
        ours, config = LocalPool(folder), with_apptainer(Path(folder)) if containers else ""
        try:
            ours.up(
                worker_runtime="docker", agents=1, agent_cpus=SLOTS, worker_idle_timeout=3600, container_jobs=containers
            )
            with Personal(f"{folder}/plain").running(SLOTS, config) as plain:
                # In a container, the account loses its right to pass through root's folders.
                for parent in [one for one in plain.pool.folder("condor").parents if one.is_relative_to(folder)]:
                    parent.chmod(0o711)
                yield plain, ours
        finally:
            ours.down()


def run(site: Site, count: int, program: str, arguments: str, contained: bool) -> float:
    """Seconds from the submit to the last job's end. It watches the log, since asking the schedd would slow it."""
    log = site.pool.home / f"{time.monotonic_ns()}.log"
    container = CONTAINER.format(folder=image_folder(site.pool.home)) if contained else ""
    description = JOBS.format(count=count, program=program, arguments=arguments, log=log, container=container)
    began = time.monotonic()
    result = site.attempt("condor_submit", stdin=description)
    assert result.returncode == 0, result.stderr
    wait_for(lambda: log.read_text().count(SUCCESS) == count, timeout=600, interval=0.1)
    return time.monotonic() - began


def settle(site: Site) -> None:
    """Until no claim is left, so that each try starts alike and has the cores to itself."""
    free = "condor_status", "-constraint", "PartitionableSlot", "-af", "Cpus"
    wait_for(lambda: site.attempt(*free).stdout.split() == [str(SLOTS)], interval=0.5)


def container_throughput() -> list[Row]:
    return throughput(contained=True)


def throughput(contained: bool = False) -> list[Row]:
    rows = []
    with sites(contained) as both:
        for site in both:
            run(site, SLOTS, "/bin/true", "", contained)
            settle(site)
        for name, load in LOADS.items():
            title = f"{name}{' in a container' if contained else ''}, {SLOTS} slots"
            plain, ours = Row(f"{title}: plain HTCondor"), Row(f"{title}: condor-mesos")
            while len(ours.values) < TRIES or sum(plain.values + ours.values) < LEAST_SECONDS:
                for site, row in zip(both, (plain, ours), strict=True):
                    with row.counting_cpu():
                        row.values.append(run(site, *load, contained))
                    settle(site)
            share = plain.median / ours.median
            rows += plain, ours.must(f"{TARGET:.0%} of plain's throughput ({share:.0%})", share >= TARGET)
    return rows
