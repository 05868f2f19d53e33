"""A `worker_image` like HTCondor's own, under the local pool's older head node."""

import shutil

import pytest

from tests.harness import LocalPool, wait_for
from tests.integration import later_image
from tests.integration.conftest import QUICK, require


@pytest.fixture(scope="module")
def pool(docker, tmp_path_factory):
    pool = LocalPool(tmp_path_factory.mktemp("local"))
    try:
        pool.up(**QUICK, worker_runtime="docker", agents=1, agent_gpus=1, cpu_x_wn=2, ram_x_wn=600)
        pool.docker("import", later_image.root_file_system(), image := f"{pool.settings.cluster_name}:later")
        try:
            yield pool.up(worker_image=image, worker_idle_timeout="1m")
        finally:
            pool.docker("rmi", "--force", image)
    finally:
        pool.down()


def hold_reason(pool, cluster):
    def fate():
        assert not pool.history(cluster), "The job left the queue."
        return [job["HoldReason"] for job in pool.queue(cluster) if "HoldReason" in job]

    return wait_for(fate)[0]


def test_jobs_run_as_their_owner_with_and_without_transfer(pool):
    body = 'echo "$(id -un) $HOME $(readlink /bin/sh) $CUDA_VISIBLE_DEVICES"'
    sent, in_place = (
        pool.submit(body, request_gpus=1),
        pool.submit(
            executable="/usr/bin/touch", transfer_executable=False, arguments="made", initialdir=pool.pool.home
        ),
    )
    pool.finished(sent)
    assert pool.output(sent).startswith(f"{pool.run('id', '-un').strip()} {pool.pool.home} bash GPU-1")
    wait_for(lambda: pool.history(in_place))
    assert (pool.pool.home / "made").exists()
    assert all(int(slot["CondorVersion"].split()[1].split(".")[0]) >= 25 for slot in pool.slots())


def test_a_program_that_cannot_start_and_a_memory_hog_are_held(root, pool):
    (script := pool.folder / "foreign").write_text("#!/usr/bin/no-such-interpreter\n")
    assert "foreign" in hold_reason(pool, pool.submit(executable=script))
    hog = pool.submit("python3 -c 'kept = [b\"x\" * 2**24 for _ in range(1000)]'")
    assert "limit of 128 megabytes" in hold_reason(pool, hog)


def test_ssh_reaches_a_job(pool):
    require(shutil.which("ssh"), "needs OpenSSH's client")
    job = pool.submit("gate ssh")
    wait_for(lambda: f"{job}.0" in pool.starts())
    assert pool.run("condor_ssh_to_job", "-auto-retry", f"{job}.0", "readlink /bin/sh").endswith("bash\n")
    pool.open_gate("ssh")
    pool.finished(job)
