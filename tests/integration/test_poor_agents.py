"""Jobs on an agent whose disk is full, and on one that can give them no cgroups."""

import contextlib
import os
import shutil
import subprocess

import pytest

from condor_mesos.local.pool import Pool
from tests import programs
from tests.harness import HELD, LocalPool, wait_for
from tests.integration.conftest import QUICK


@pytest.fixture
def small(root, docker, tmp_path_factory):
    """A pool whose containers and workers' folders are on a disk of 1 GiB, at `disk` in its folder."""
    pool = LocalPool(tmp_path_factory.mktemp("local"))
    (disk := pool.folder / "disk").mkdir()
    Pool.create(pool.directory).save()
    with contextlib.ExitStack() as stack:

        def mount(*arguments):
            subprocess.run(["mount", *arguments], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", arguments[-1]], check=True)

        mount("-t", "tmpfs", "-o", "size=1g", "small", disk)
        for name in ("docker", "workers"):
            (disk / name).mkdir()
            (place := pool.directory / "state" / name).mkdir(parents=True)
            mount("--bind", disk / name, place)
        stack.callback(pool.down)
        yield pool.up(**QUICK, worker_runtime="docker", agents=1)


def fill(folder):
    with (folder / "filler").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(folder).free - 2**20)
    top_up(folder)


def top_up(folder):
    subprocess.run(f"cat /dev/zero >>{folder}/filler", shell=True, capture_output=True)


def test_a_full_disk_ends_no_job_shows_in_the_status_and_takes_no_new_one(small):
    neighbour = small.submit("gate; echo fine")
    wait_for(small.starts)
    fill(disk := small.folder / "disk")
    assert "agent-1" in wait_for(lambda: small.problems().get("disk_full"))
    later = small.submit()
    for _ in range(20):  # Each makes the job's starter write to its log.
        top_up(disk)
        small.attempt("condor_tail", f"{neighbour}.0")
    small.let_passes_go_by(3)
    assert list(small.starts()) == [f"{neighbour}.0"]

    (disk / "filler").unlink()
    small.finished(later)
    assert "disk_full" not in small.problems()

    hog = small.submit("cat /dev/zero >large; gate never", request_memory=1200, request_disk="50 MB")
    assert "request_disk" in wait_for(lambda: small.queue(hog)[0].get("HoldReason"))
    small.open_gate()
    small.finished(neighbour)
    assert (small.output(neighbour), len(small.launched())) == ("fine\n", 1)


def test_with_no_cgroups_the_status_says_so_no_sum_holds_a_job_and_a_kill_for_memory_loses_none(root, pool_of):
    pool = pool_of(agents=1, cpu_x_wn=2, ram_x_wn=1024)
    pool.up(executor_command=f"setpriv --bounding-set=-sys_admin {pool.settings.executor_command}")
    shares = pool.submit(programs.forks(300, children=8, seconds=6), request_memory=512)
    assert "agent-1" in wait_for(lambda: pool.problems().get("no_cgroups"))
    pool.finished(shares)
    hog = pool.submit(programs.holds(2000))
    (job,) = wait_for(lambda: [job for job in pool.queue(hog) if job["JobStatus"] == HELD])
    assert "most likely for using too much memory" in job["HoldReason"]
