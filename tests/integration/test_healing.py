"""Workers that do not start, and agents that fail jobs."""

import json
import shutil
import sys

import pytest

from tests.harness import wait_for

SMALL = {"cpu_x_wn": 1, "ram_x_wn": 256}


def with_master(pool, script):
    """Volumes that put a script before the image's condor_master."""
    (path := pool.shared / "condor_master").write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return [*pool.settings.worker_volumes, f"{path}:/usr/local/sbin/condor_master:ro"]


@pytest.mark.long
def test_a_broken_image_backs_off_and_work_resumes_after_the_repair(pool_of):
    pool = pool_of(**SMALL)
    script = f"""[ -e {pool.shared}/repaired ] || {{ sleep 2; echo "libfoo.so is missing" >&2; exit 1; }}
sed -i 's,^RELEASE_DIR.*,RELEASE_DIR = /usr,' "$CONDOR_CONFIG"
exec /usr/sbin/condor_master "$@"
"""
    pool.up(worker_volumes=with_master(pool, script))
    pool.submit("gate", jobs=500)
    problem = wait_for(lambda: "3 failures" in (found := pool.problems().get("backoff", "")) and found)
    assert "libfoo.so is missing" in problem
    assert len(pool.launched()) <= 8 + 2 * 3  # One round that fills both agents, then one worker on each at a time.

    pool.open_gate("repaired")
    wait_for(lambda: len(pool.starts()) == 8, timeout=120)
    wait_for(lambda: not pool.problems())


@pytest.mark.long
def test_a_worker_that_never_starts_is_killed_at_its_deadline(pool_of):
    pool = pool_of(agents=1, worker_start_timeout=3)
    healthy = list(pool.settings.worker_volumes)
    pool.up(worker_volumes=with_master(pool, "trap '' TERM; sleep 1000"))
    cluster = pool.submit()
    assert "has not joined the pool in 3s" in wait_for(lambda: pool.problems().get("backoff"))
    stuck = pool.launched()[0]
    wait_for(lambda: stuck not in {*pool.containers(), *pool.workers()})

    pool.up(worker_volumes=healthy, worker_start_timeout="5m")
    pool.finished(cluster)


def test_a_slow_pull_gets_no_second_launch_and_its_login_stays_private(pool_of):
    """No registry is at hand, so a stand-in for the `pull` command waits, then tags the local image."""
    pool = pool_of(**SMALL)
    image, docker = (
        f"registry.example.org/{pool.settings.cluster_name}:1",
        shutil.which("docker", path=pool.pool.environment()["PATH"]),
    )
    (pool.folder / "docker").write_text(f"""#!/bin/sh
[ "$3" = pull ] || exec {docker} "$@"
cp "$2/config.json" {pool.shared}/login.json
until [ -e {pool.shared}/pulled ]; do sleep 0.2; done
exec {docker} tag {pool.settings.worker_image} "$5"
""")
    (pool.folder / "docker").chmod(0o755)
    command = f'env PATH="{pool.folder}:$PATH" {sys.executable} -m condor_mesos.executor'
    pool.up(worker_image=image, registry_username="robot", registry_password="s3cret", executor_command=command)
    cluster = pool.submit()
    wait_for((pool.shared / "login.json").exists)
    pool.let_passes_go_by(8)
    assert list(pool.workers("starting")) == pool.launched()
    pool.open_gate("pulled")
    pool.finished(cluster)
    assert len(pool.launched()) == 1
    assert json.loads((pool.shared / "login.json").read_text()) == {
        "auths": {"registry.example.org": {"auth": "cm9ib3Q6czNjcmV0"}}
    }
    pool.wait_until_empty()
    pool.docker("rmi", image)


def test_an_agent_that_fails_every_job_is_set_aside_and_nothing_else_is(pool_of):
    pool = pool_of(agents=4, agent_cpus=1, **SMALL)
    pool.finished(pool.submit("sleep 1", jobs=28), 28)
    broken = pool.submit("exit 1", jobs=32)
    wait_for(lambda: len(pool.history(broken)) == 32, interval=1)
    pool.let_passes_go_by(2)
    assert pool.problems() == {}

    cluster = pool.submit("sleep 1; ! grep -q '^Machine = \"agent-3\"' $_CONDOR_MACHINE_AD", jobs=100)
    assert "agent-3" in wait_for(lambda: pool.problems().get("black_hole"))
    wait_for(lambda: all(one["machine"] != "agent-3" for one in pool.workers().values()))
    assert 6 <= sum(job["ExitCode"] != 0 for job in pool.history(cluster)) <= 10
    assert [one["state"] for one in pool.status()["machines"]] == ["ready", "ready", "set aside", "ready"]

    pool.run("condor_rm", cluster)
    pool.run("condor-mesos", "undrain", "agent-3")
    assert pool.problems() == {}
