"""A container's devices, and its end when the Docker client or engine misbehaves."""

import subprocess
from unittest import mock

import pytest

from condor_mesos.executor import docker
from condor_mesos.executor.spec import Spec
from condor_mesos.executor.workdir import Workdir
from condor_mesos.executor.worker import Worker
from condor_mesos.scheduler.workers import tasks
from condor_mesos.settings import Settings
from tests.unit.builders import agent, worker
from tests.unit.fakes import FakeSigner

DOWN = 1, ""


@pytest.fixture
def spec(tmp_path):
    return Spec("wn-1", "test", str(tmp_path), "docker", "", None, "workers", cpus=1, memory=128, image="image:1")


def scripted(monkeypatch, *answers):
    """Each answer is an exception, or a status and an output. Returns the calls as they are made."""
    calls, left = [], list(answers)

    def run(command, **_):
        calls.append(command[1:])
        if isinstance(answer := left.pop(0), Exception):
            raise answer
        return subprocess.CompletedProcess(command, *answer, "")

    monkeypatch.setattr(docker.subprocess, "run", run)
    monkeypatch.setattr(docker, "RETRY_SECONDS", 0)
    return calls


def test_waiting_outlasts_a_failed_fork_and_a_wait_that_ends_early(monkeypatch, spec):
    no_fork = BlockingIOError(11, "Resource temporarily unavailable")
    scripted(monkeypatch, no_fork, no_fork, (0, "0"), (0, "running"), (0, "3"), (0, "exited"))
    assert docker.Container(spec, Workdir(spec)).wait() == 3


def test_removal_waits_for_the_engine_and_never_uses_force(monkeypatch, spec):
    calls = scripted(monkeypatch, (0, "id"), DOWN, DOWN, DOWN, (0, "running"), (0, "wn-1"))
    container = docker.Container(spec, Workdir(spec))
    container.start()
    container.remove()
    assert [call for call in calls if call[0] == "rm"] == [["rm", "--volumes", "wn-1"]] * 3


def test_with_no_docker_the_task_fails_with_the_cause_and_leaves_no_token(monkeypatch, spec, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    state, message = Worker(spec).live(on_ready=pytest.fail)
    assert (state, list(tmp_path.iterdir())) == ("TASK_FAILED", [])
    assert "cannot run docker" in message


@pytest.mark.parametrize("made", [False, True])
def test_no_worker_starts_on_a_shared_folder_that_is_not_mounted(spec, tmp_path, made):
    if made:
        (tmp_path / "data").mkdir()
    state, message = Worker(spec._replace(shared=(f"{tmp_path}/data:/data",))).live(on_ready=pytest.fail)
    assert state == "TASK_FAILED" and "is not mounted" in message


@pytest.mark.parametrize(("vnic_type", "devices"), [("direct", ["uverbs0"]), ("direct", []), ("normal", ["uverbs0"])])
def test_a_pool_with_a_vnic_type_passes_on_the_infiniband_devices_that_it_has(
    monkeypatch, tmp_path, vnic_type, devices
):
    monkeypatch.setattr(docker, "INFINIBAND", tmp_path)
    for device in devices:
        (tmp_path / device).touch()
    settings = Settings(pools={"fast": {"flavor": "m1.large", "vnic_type": vnic_type}}, cluster_document="/node.json")
    offers = mock.Mock(**{"address.return_value": "192.0.2.1"})
    task = tasks.launch(worker("wn-1", agent(pool="fast"), settings), offers, settings, FakeSigner())
    arguments = docker.Container(spec := Spec.decode(task["data"]), Workdir(spec)).run_arguments()
    expected = [f"--device={tmp_path}", "--ulimit=memlock=-1"] if vnic_type == "direct" and devices else []
    assert [one for one in arguments if one.startswith(("--device", "--ulimit"))] == expected
