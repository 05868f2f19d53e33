"""`demo` and `local`, as a user runs them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from condor_mesos.local import processes
from condor_mesos.local.pool import Pool
from tests.harness import CLI, LocalPool, wait_for


def traces(pool_id):
    """Whatever on this machine still bears the pool's id."""
    running = [process for process in psutil.process_iter() if processes.mark_of(process).startswith(pool_id)]
    folders = [folder for root in ("/sys/fs/cgroup", "/run") for folder, _, _ in os.walk(root) if pool_id in folder]
    mounts = [line for line in Path("/proc/self/mounts").read_text().splitlines() if pool_id in line]
    return running + folders + mounts


@pytest.fixture
def wheel(tmp_path_factory):
    """The package as built for users, installed in a folder that comes before the checkout on Python's path."""
    source, installed = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(Path(__file__).parents[2], source, symlinks=True, ignore=ignored, dirs_exist_ok=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", installed, source], check=True
    )
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == {"bin", "condor_mesos"}
    return installed


def start_demo(tmp_path, **variables):
    environment = os.environ | {"TMPDIR": str(tmp_path), **variables}
    demo = subprocess.Popen(
        [*CLI, "demo"], cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    (record,) = wait_for(lambda: list(tmp_path.glob("*/pool/pool.json")), timeout=280)
    return demo, Pool.open(record.parent)


def test_the_installed_demo_grows_shrinks_prints_the_output_and_leaves_nothing(wheel, tmp_path):
    demo, pool = start_demo(tmp_path, PYTHONPATH=str(wheel))
    wait_for(pool.settings_file.exists, timeout=200)
    assert str(wheel) in pool.settings_file.read_text()
    output = demo.communicate()[0]
    assert demo.returncode == 0, output
    assert re.search(r"Workers: \d+ starting.*Workers: \d+ running.*Workers: none", output, re.DOTALL)
    assert re.findall(r"Hello from job (\d), run by \S+ on worker wn-", output) == list("01234567")
    assert (traces(pool.id), list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize("moment", ["run/mesos-master.pid", "state/workers/*/log/StartLog"])
def test_ctrl_c_leaves_nothing(tmp_path, moment):
    demo, pool = start_demo(tmp_path)
    wait_for(lambda: list(pool.directory.glob(moment)), interval=0.02)
    assert traces(pool.id)
    demo.send_signal(signal.SIGINT)
    output = demo.communicate()[0]
    assert (demo.returncode, "Traceback" in output) == (1, False), output
    assert (traces(pool.id), list(tmp_path.iterdir())) == ([], [])


def test_a_failed_start_names_the_service_and_leaves_nothing_running(tmp_path):
    (broken := tmp_path / "consul").write_text("#!/bin/sh\necho 'this consul is broken' >&2; exit 1\n")
    broken.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = [*CLI, "local", "up", "--dir", tmp_path / "pool"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert re.search(r"Error: consul ended .*this consul is broken", result.stderr, re.DOTALL)
    assert traces(Pool.open(tmp_path / "pool").id) == []


def test_a_pool_in_a_folder_with_spaces_keeps_its_queue_and_listens_on_loopback_only(tmp_path):
    pool = LocalPool(tmp_path, "my pool é").up(worker_idle_timeout=2)
    try:
        pids = {file.stem: int(file.read_text()) for file in pool.directory.glob("run/*.pid")}
        assert psutil.Process(pids["schedd"]).name() == "condor_schedd"
        assert {"scheduler-1", "mesos-master", "agent-2", "zookeeper", "consul", "collector", "negotiator"} <= set(pids)
        cluster = pool.submit("gate", getenv=True)
        wait_for(pool.starts)
        assert pool.pool.password("consul-admin") not in pool.queue()[0]["Environment"]
        with pool.pool.settings_file.open("a") as file:
            file.write("# A note.\n")
        pool.up(worker_idle_timeout=2, zookeeper_session_timeout="10")
        assert pool.pool.settings_file.read_text().endswith("# A note.\n")
        assert pool.run("consul", "catalog", "services").split() == ["condor-worker", "consul"]
        pool.down()
        assert traces(pool.pool.id) == []

        pool.up()
        through_cli = [*CLI, "local", "exec", "--dir", pool.directory, "--"]
        wait_for(lambda: pool.starts()[f"{cluster}.0"] == 2)  # At once, and not after its lease.
        sockets = [one for process in processes.members(pool.pool.id) for one in listening(process)]
        assert {address.removeprefix("::ffff:") for address in sockets} == {"127.0.0.1"}
        pool.open_gate()
        assert wait_for(lambda: pool.history(cluster))[0]["ExitCode"] == 0
        status = subprocess.run([*through_cli, "condor-mesos", "status", "--json"], capture_output=True, check=True)
        assert {"leader", "workers", "machines", "pools", "waiting", "problems"} <= json.loads(status.stdout).keys()
        assert subprocess.run([*through_cli, "sh", "-c", "exit 7"]).returncode == 7
    finally:
        pool.down()


def listening(process):
    try:
        return [one.laddr.ip for one in process.net_connections() if one.status == psutil.CONN_LISTEN]
    except psutil.NoSuchProcess:
        return []


def test_a_pool_uses_an_engine_that_answers_and_leaves_it_running(pool_of, monkeypatch):
    first = pool_of(agents=1, number_of_wn_instances=1)
    if first.pool.docker_host:
        monkeypatch.setenv("DOCKER_HOST", first.pool.docker_host)
        monkeypatch.setenv("PATH", first.pool.environment()["PATH"])
    second = pool_of(agents=1)
    second.submit("gate")
    wait_for(second.starts)
    assert second.pool.docker_host is None
    assert set(first.docker("ps", "--format={{.Names}}").split()) >= {*first.workers(), *second.workers()}

    second.down()
    assert (second.containers(), first.containers()) == (set(), set(first.workers("running")))


def test_with_no_engine_workers_run_as_processes_and_it_says_so(tmp_path, monkeypatch):
    for program in ("docker", "nsenter"):  # Neither the user's engine nor one of the pool's own can be had.
        (tmp_path / program).write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    pool = LocalPool(tmp_path)
    try:
        assert "Workers will run as plain processes" in pool.up().said
        pool.finished(pool.submit())
    finally:
        pool.down()
    assert traces(pool.pool.id) == []
