"""The vendors' repositories, and a cloud's own GPU driver. tests/cluster/test_vendors.py resolves them with apt."""

import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from condor_mesos.errors import SetupError
from condor_mesos.node.sources import Software, Source
from condor_mesos.provision import agent, apt, gpu, host, software

KERNEL = "6.1.0-40-cloud-amd64"
TOOLKIT = "nvidia"


def run_on(monkeypatch, system, codename):
    release = {"ID": system, "VERSION_CODENAME": codename, "PRETTY_NAME": f"{system} {codename}"}
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: release)


def test_debian_13_is_supported_and_named_to_those_on_another_system(monkeypatch):
    run_on(monkeypatch, "debian", "trixie")
    assert apt.system() == ("debian", "trixie")
    run_on(monkeypatch, "debian", "bullseye")
    with pytest.raises(SetupError, match=r"debian bullseye.*Debian 13"):
        apt.system()


def test_debian_13_has_its_own_nvidia_repository_and_key():
    source = Software().source("cuda", "debian", "trixie")
    assert source.repository.endswith("/debian13/x86_64 /")
    assert source.key_url.endswith(f"/debian13/x86_64/{source.fingerprint[-8:]}.pub")


@pytest.mark.parametrize("codename", ["bookworm", "trixie"])
def test_clusterd_on_debian_is_refused_before_anything_is_installed(monkeypatch, codename):
    run_on(monkeypatch, "debian", codename)
    monkeypatch.setattr(host, "attempt", lambda *command: pytest.fail(f"ran {command}"))
    with pytest.raises(SetupError, match=f"no known repository for debian {codename}.*mesos_source: apache.*Ubuntu"):
        apt.install_from("clusterd", Software(), ["aventer-mesos"])


def test_an_expired_key_is_refused_with_its_date(tmp_path):
    with tempfile.TemporaryDirectory() as home:  # Its name is short, since it holds the agent's socket.
        gpg = ["gpg", f"--homedir={home}", "--batch", "--passphrase=", "--faked-system-time=20200928T120000"]
        try:
            subprocess.run([*gpg, "--quick-generate-key", "vendor", "ed25519", "sign", "10d"], check=True)
            subprocess.run([*gpg, f"--output={tmp_path}/key", "--export"], check=True)
        finally:
            subprocess.run(["gpgconf", f"--homedir={home}", "--kill", "all"], check=True)
    with pytest.raises(SetupError, match=r"expired on 2020-10-08.*mesos_source: apache"):
        apt.signing_key("clusterd", Source(key_url=(tmp_path / "key").as_uri()))


class Machine:
    """A GPU agent, which records what is installed and run."""

    def __init__(self, root):
        self.root, self.installed, self.commands, self.failing = root, [], [], set()

    def add(self, *files):
        for file in files:
            (self.root / file).parent.mkdir(parents=True, exist_ok=True)
            (self.root / file).touch()

    def install(self, name, *_):
        self.installed.append(name)
        if name in self.failing:
            raise SetupError(f"{name} failed")

    def attempt(self, *command):
        self.commands.append(command)
        return subprocess.CompletedProcess(command, int(command in self.failing), "GPU-1\nGPU-2\n", "")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    run_on(monkeypatch, "debian", "bookworm")
    monkeypatch.setattr(platform, "release", lambda: KERNEL)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setattr(agent, "has_gpu", lambda: True)
    monkeypatch.setattr(gpu, "ROOT", tmp_path)
    monkeypatch.setattr(gpu, "INSTALLING", tmp_path / "installing")
    monkeypatch.setattr(host, "write", Path.write_text)
    monkeypatch.setattr(host, "attempt", machine.attempt)
    monkeypatch.setattr(apt, "install", machine.install)
    monkeypatch.setattr(apt, "install_from", machine.install)
    return machine


@pytest.mark.parametrize(
    "file",
    [
        "sys/module/nvidia/version",
        f"lib/modules/{KERNEL}/kernel/drivers/video/nvidia.ko",
        f"lib/modules/{KERNEL}/updates/dkms/nvidia-current.ko.xz",
        "usr/src/nvidia-535.230.02/dkms.conf",
        "usr/local/nvidia/bin/nvidia-smi",
        "usr/lib/nvidia/current/nvidia-smi",
    ],
)
def test_an_image_with_a_driver_gets_only_the_toolkit(machine, file):
    machine.add(file)
    software.install_gpu_support(Software())
    assert machine.installed == [TOOLKIT]


def test_a_stock_kernels_modules_are_no_driver_and_an_interrupted_install_is_finished(machine):
    machine.add(*(f"lib/modules/{KERNEL}/kernel/{name}.ko" for name in ("nvidiafb", "nvidia-wmi-ec-backlight")))
    machine.failing = {"cuda"}
    with pytest.raises(SetupError, match="cuda failed"):
        software.install_gpu_support(Software())
    machine.add("usr/src/nvidia-580.95.05/dkms.conf")
    machine.failing, machine.installed = set(), []
    software.install_gpu_support(Software())
    software.install_gpu_support(Software())
    assert machine.installed == [f"linux-headers-{KERNEL}", "cuda", TOOLKIT, TOOLKIT]


def test_withdrawn_kernel_headers_are_blamed_on_the_image(machine):
    machine.failing = {f"linux-headers-{KERNEL}"}
    with pytest.raises(SetupError, match="a newer image"):
        software.install_gpu_support(Software())


def test_a_loaded_driver_is_only_asked_for_its_gpus(machine):
    machine.add("sys/module/nvidia/version")
    with pytest.raises(SetupError, match="has no nvidia-smi"):
        agent.gpu_ids()
    machine.add("opt/nvidia/bin/nvidia-smi")
    assert agent.gpu_ids() == ["GPU-1", "GPU-2"]
    assert [command[0] for command in machine.commands] == [str(machine.root / "opt/nvidia/bin/nvidia-smi")]


def test_a_driver_that_does_not_load_is_explained(machine):
    machine.failing = {("modprobe", "nvidia")}
    with pytest.raises(SetupError, match=rf"(?s)does not load on kernel {KERNEL}.*server_image"):
        agent.gpu_ids()
