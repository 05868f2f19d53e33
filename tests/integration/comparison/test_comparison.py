"""The same submit files on our pool and on a personal HTCondor.

A job that runs in place is compared with plain HTCondor on a shared file system. One that gets a sandbox, from a shared
home too, is compared with plain HTCondor on none, since only there do its commands for transfer mean anything.
Set COMPARE to a pattern to run only the rows whose names match.
"""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.harness import LocalPool
from tests.integration.comparison import differences, files, lives
from tests.integration.comparison.personal import Personal
from tests.integration.comparison.runs import Run, run_all
from tests.integration.conftest import require

CASES = [*files.CASES, *lives.CASES, *differences.CASES]
SLOTS, TIMEOUT = 24, 420
TIMERS = "PERIODIC_EXPR_INTERVAL = 1\nDAGMAN_USER_LOG_SCAN_INTERVAL = 1\n"
IN_PLACE, SANDBOX = "plain in place", "plain in a sandbox"
HOMES, NO_HOMES, CONTAINER = "with shared homes", "without shared homes", "in a container"
TOOLS = "sh", "cat", "wc", "sleep"


def ways_of(case):
    """Each way in which our pool runs a row, and the way of plain HTCondor that it must match."""
    from_home = SANDBOX if case.transfers else IN_PLACE
    if case.ours and case.contained:
        return {CONTAINER: from_home}
    return (
        {HOMES: from_home}
        | ({} if case.needs_homes else {NO_HOMES: SANDBOX})
        | ({CONTAINER: from_home} if case.contained else {})
    )


def make_image(folder):
    """A folder with this machine's shell and a few tools."""
    programs = [f"/bin/{tool}" for tool in TOOLS]
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs], text=True))
    for name in ("etc", "dev", "proc", "sys", "tmp"):
        (folder / name).mkdir(parents=True)
    subprocess.run(["cp", "-L", "--parents", *programs, *set(libraries), folder], check=True)
    return folder


def on_plain(folder, cases):
    # A job would otherwise get the slot of a larger one now and then, and find its number of cores in the environment.
    exact = "requirements = TARGET.PartitionableSlot =?= true || TARGET.Cpus == RequestCpus"
    lines = {IN_PLACE: exact, SANDBOX: f'{exact}\nMY.FileSystemDomain = "elsewhere"'}
    with Personal(folder).running(SLOTS, TIMERS) as site:
        runs = [Run(site, case, way, lines[way]) for case in cases for way in set(ways_of(case).values())]
        return run_all(site, runs, TIMEOUT)


def on_ours(folder, cases, homes):
    site = LocalPool(folder)
    try:
        options = {"shared_homes": homes, "container_jobs": homes, "extra_schedd_config": TIMERS}
        site.up(worker_runtime="docker", agents=1, agent_cpus=SLOTS, **options)
        lines = {NO_HOMES: ""}
        if homes:
            lines = {HOMES: "", CONTAINER: f"container_image = {make_image(site.pool.home / 'image')}"}
        runs = [Run(site, case, way, lines[way]) for case in cases for way in ways_of(case) if way in lines]
        return run_all(site, runs, TIMEOUT)
    finally:
        site.down()


def complaints(case, outcomes):
    for way, reference in ways_of(case).items():
        ours, plain, sandbox = outcomes[case.name, way], outcomes[case.name, reference], reference == SANDBOX
        for fault in plain.faults(case.expected(sandbox)):
            yield f"{case.name}, {reference}: {fault} {plain.remarks}"
        for fault in ours.faults(case.expected(sandbox, ours=True)) if case.ours else ours.departures(plain):
            yield f"{case.name}, {way}: {fault} {ours.remarks}"
        if case.ours and not ours.departures(plain):
            yield f"{case.name}, {way}: it is no difference"


# One test, so that the pools are built once however the tests are spread.
@pytest.mark.timeout(TIMEOUT + 180)
def test_a_job_does_here_what_it_does_on_plain_htcondor(docker, tmp_path_factory):
    require(shutil.which("micromamba"), "needs micromamba, for Apptainer")
    cases = [case for case in CASES if re.search(os.environ.get("COMPARE", ""), case.name)]
    with ThreadPoolExecutor() as threads:
        pools = [threads.submit(on_ours, tmp_path_factory.mktemp("local"), cases, homes) for homes in (True, False)]
        outcomes = on_plain(tmp_path_factory.mktemp("plain"), cases) | pools[0].result() | pools[1].result()
    found = dict.fromkeys(complaint for case in cases for complaint in complaints(case, outcomes))
    assert not found, "\n".join(found)


def test_the_guide_has_a_row_for_each_intended_difference():
    guide = (Path(__file__).parents[3] / "docs/submit.md").read_text()
    section = guide.partition("\n## Differences from plain HTCondor\n")[2].partition("\n## ")[0]
    documented = re.findall(r"^\| (.+?) \|", section, re.MULTILINE)[2:]
    assert documented == [case.name for case in CASES if case.ours] == [case.name for case in differences.CASES]
    assert len(documented) <= 10
    assert len({case.name for case in CASES}) == len(CASES) >= 80
