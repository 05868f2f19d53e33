"""One worker's life on its agent, with a fake driver and a fake runtime."""

import os
import socket
import threading
import time

import classad2
import pytest

from condor_mesos.executor import worker as worker_module
from condor_mesos.executor.docker import Container
from condor_mesos.executor.executor import WorkerExecutor
from condor_mesos.executor.runtime import StartError
from condor_mesos.executor.spec import Spec
from condor_mesos.executor.workdir import Workdir
from condor_mesos.node.condor import literal, worker_config
from condor_mesos.settings import Settings
from tests.unit import builders
from tests.unit.fakes import FakeExecutorDriver

SPEC = Spec("wn-1", "test", "/workers", "docker", "", "secret-consul", "workers", cpus=1, memory=2000, image="image:1")
SPEC = SPEC._replace(token="secret-token", registry_login=("robot", "secret-login"), environment=(("A", "secret-a"),))


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


class FakeRuntime:
    def __init__(self):
        self.calls, self.status, self.error, self.slow = [], None, None, False
        self._ended, self._cancelled = threading.Event(), threading.Event()

    def start(self):
        self.calls.append("start")
        if self.slow and self._cancelled.wait(30):
            raise StartError("the pull was interrupted")
        if self.error:
            raise self.error

    def cancel(self):
        self._cancelled.set()

    def wait(self):
        self.calls.append("wait")
        self._ended.wait(30)
        return self.status

    def end(self, status):
        self.status = status
        self._ended.set()

    def kill(self):
        self.calls.append("kill")
        self.end(137)

    def output(self):
        return "libfoo.so is missing\n"

    def remove(self):
        self.calls.append("remove")


class Rig:
    def __init__(self, spec):
        self.spec, self.runtime, self.folder, self.looks = spec, FakeRuntime(), Workdir(spec).path, 0
        self.driver, self.executor = FakeExecutorDriver(self._note), WorkerExecutor(self._make_worker)

    def _make_worker(self, spec):
        worker = worker_module.Worker(spec)
        look = worker.workdir.address

        def counted():
            self.looks += 1
            return look()

        worker.runtime, worker.workdir.address = self.runtime, counted
        return worker

    def _note(self, update):
        self.clean_at_last_update = "remove" in self.runtime.calls and not self.folder.exists()

    def launch(self, **fields):
        self.executor.launchTask(
            self.driver, {"task_id": {"value": "t"}, "data": self.spec._replace(**fields).encode()}
        )
        wait_for(lambda: self.runtime.calls)

    def come_up(self):
        (self.folder / "log/.startd_address").write_text("<127.0.0.1:4321?sock=startd>\n")
        wait_for(lambda: "TASK_RUNNING" in self.driver.states())

    def last_update(self):
        wait_for(lambda: self.driver.stopped)
        assert self.clean_at_last_update
        return self.driver.updates[-1]["state"], self.driver.updates[-1]["message"]


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """Its Consul is down: the port is ours, and nothing listens on it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(worker_module, "POLL_SECONDS", 0.002)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        made = Rig(SPEC._replace(worker_dir=str(tmp_path / "workers"), consul_address=address))
        yield made
        made.runtime.end(0)
        wait_for(lambda: made.driver.stopped)


def test_it_runs_once_the_startd_listens_and_consul_being_down_stops_nothing(rig, tmp_path, caplog):
    rig.launch()
    wait_for(lambda: rig.looks > 3)
    assert rig.driver.states() == ["TASK_STARTING"]
    assert rig.folder.stat().st_mode & 0o777 == 0o700 and (rig.folder / "token").read_text() == "secret-token\n"
    rig.come_up()
    wait_for(lambda: f"Consul at {rig.spec.consul_address}" in caplog.text)
    (rig.folder / "log/StartLog").write_text("last words")
    rig.runtime.end(0)
    assert rig.last_update()[0] == "TASK_FINISHED"
    assert (tmp_path / "wn-1/StartLog").read_text() == "last words" and "secret-" not in caplog.text


@pytest.mark.parametrize("call", ["kill", "shutdown"])
def test_retiring_a_started_worker_only_closes_its_life_pipe(rig, monkeypatch, call):
    monkeypatch.setattr(worker_module, "STILLBORN_GRACE", 0)
    rig.launch()
    rig.come_up()
    wait_for(lambda: "wait" in rig.runtime.calls)
    life = os.open(rig.folder / "life", os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(BlockingIOError):
        os.read(life, 1)
    for _ in range(2):
        rig.executor.killTask(rig.driver, {"value": "t"}) if call == "kill" else rig.executor.shutdown(rig.driver)
    assert os.read(life, 1) == b"" and rig.runtime.calls == ["start", "wait"] and not rig.driver.stopped
    os.close(life)
    rig.runtime.end(0)
    rig.last_update()
    assert rig.driver.states() == ["TASK_STARTING", "TASK_RUNNING", "TASK_KILLING", "TASK_KILLED"]
    assert "kill" not in rig.runtime.calls


def test_a_retired_worker_whose_startd_never_came_up_is_killed(rig, monkeypatch):
    monkeypatch.setattr(worker_module, "STILLBORN_GRACE", 0)
    rig.launch()
    rig.executor.shutdown(rig.driver)
    rig.last_update()
    assert rig.runtime.calls == ["start", "wait", "kill", "remove"]


def test_a_kill_gives_up_a_slow_start(rig):
    rig.runtime.slow = True
    rig.launch()
    rig.executor.killTask(rig.driver, {"value": "t"})
    assert rig.last_update() == ("TASK_KILLED", "retired")


@pytest.mark.parametrize("error", [StartError("no such image"), OSError("the disk is full")])
def test_a_failed_start_says_why(rig, error):
    rig.runtime.error = error
    rig.launch()
    assert rig.last_update() == ("TASK_FAILED", str(error))


def test_a_failed_worker_reports_its_status_and_last_output(rig):
    rig.launch()
    rig.runtime.end(127)
    assert rig.last_update() == ("TASK_FAILED", "it exited with status 127: libfoo.so is missing")


def test_a_sweep_waits_for_the_orphan_and_then_removes_it(rig):
    rig.folder.mkdir(parents=True)
    rig.launch(sweep=True)
    rig.executor.killTask(rig.driver, {"value": "t"})
    assert rig.runtime.calls == ["wait"] and rig.folder.exists()
    rig.runtime.end(None)
    rig.last_update()
    assert rig.driver.states() == ["TASK_KILLING", "TASK_FINISHED"] and rig.runtime.calls == ["wait", "remove"]


def test_a_shutdown_before_any_task_ends_the_executor():
    WorkerExecutor().shutdown(driver := FakeExecutorDriver())
    assert driver.stopped and not driver.updates


def run_arguments(**fields):
    spec = Spec.decode(SPEC._replace(**fields).encode())
    return Container(spec, Workdir(spec)).run_arguments()


def test_a_container_has_limits_no_privilege_and_no_secret_on_its_command_line():
    arguments = run_arguments(volumes=("/data:/data:ro",))
    limits = {"--cpus=1", "--memory=2256m", "--memory-swap=2256m", "--shm-size=2000m"}
    assert {*limits, "--cap-drop=ALL", "--security-opt=no-new-privileges", "--volume=/data:/data:ro"} <= set(arguments)
    added = {one.removeprefix("--cap-add=") for one in arguments if one.startswith("--cap-add")}
    assert added <= {"CHOWN", "DAC_OVERRIDE", "SETUID", "SETGID", "KILL"}
    assert not [one for one in arguments if one.startswith(("--privileged", "--rm", "--gpus")) or "secret-" in one]


def test_a_container_gets_only_its_own_gpus():
    assert '--gpus="device=GPU-1,GPU-3"' in run_arguments(devices=("GPU-1", "GPU-3"))


def evaluated(text):
    """HTCondor reads its configuration's values in the old ClassAd syntax."""
    return classad2.parseOne(f"Value = {text}\n", classad2.ParserType.Old).eval("Value")


def configuration(settings, on=None, **fields):
    worker = builders.worker("wn-1", on or builders.agent(), settings, **fields)
    lines = worker_config(settings, worker, "192.0.2.1").splitlines()
    return dict(line.split(" = ", 1) for line in lines if " = " in line)


def test_a_workers_configuration_has_its_size_and_only_a_standing_one_waits_for_ever():
    settings = Settings(cpu_x_wn=2, ram_x_wn=2000, worker_orphan_timeout="30m", gpu_driver="none")
    values = configuration(settings, gpu_ids=("g0", "g 1"))
    assert (values["NUM_CPUS"], values["MEMORY"], values["MACHINE_RESOURCE_GPUs"]) == ("2", "2000", "g0, g-1")
    assert values["STARTD_NOCLAIM_SHUTDOWN"] == "1800"
    assert configuration(settings, standing=True)["STARTD_NOCLAIM_SHUTDOWN"] == "0"


def test_names_and_attributes_add_no_line_to_the_configuration():
    text = "x\nINJECTED = $(HOME)"
    values = configuration(Settings(worker_attributes={"Site": text}), builders.agent(text))
    assert "INJECTED" not in values and evaluated(values["SLOT_TYPE_1_Site"]) == text


@pytest.mark.parametrize("value", [True, 7, -2.5, "", "north", 'a "b"', "$(HOME)", "a\nb", "end\\", "Tromsø #1"])
def test_a_literal_means_its_value_and_holds_nothing_to_expand(value):
    text = literal(value)
    assert evaluated(text) == value and not set(text) & set("$\n#")


def test_workers_that_share_an_executor_retire_and_fail_one_by_one(rig):
    rig.launch()
    first, rig.runtime = rig.runtime, FakeRuntime()
    rig.runtime.error = RuntimeError("a fault of our own")
    rig.executor.launchTask(rig.driver, {"task_id": {"value": "u"}, "data": rig.spec._replace(name="wn-2").encode()})
    wait_for(lambda: "TASK_LOST" in rig.driver.states())
    rig.executor.killTask(rig.driver, {"value": "u"})
    assert not rig.driver.stopped

    first.end(0)
    wait_for(lambda: rig.driver.stopped)
    own = [update["state"] for update in rig.driver.updates if update["task_id"]["value"] == "t"]
    assert own == ["TASK_STARTING", "TASK_FINISHED"]
