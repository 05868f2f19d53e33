"""The Debian packages that the rig needs on the machine, and OpenStack with its seeded databases."""

import os
import subprocess
import sys
from pathlib import Path

from condor_mesos.software.cache import Component, ensure, locked, scratch

from . import system
from .plane import launch

PACKAGES = (
    *("mariadb-server-core", "systemd-container", "mmdebstrap", "debian-archive-keyring"),
    *("nftables", "iproute2", "openssh-client", "openssl"),
)
LOCK = Path(__file__).with_name("openstack.lock")
UV = "uv==0.13.15"


def install_packages(packages=PACKAGES):
    with locked("rig-packages"):
        if missing := [name for name in packages if not _is_installed(name)]:
            apt = ("apt-get", "--quiet", "--yes", "--option=DPkg::Lock::Timeout=300")
            environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            system.run(*apt, "update", env=environment)
            system.run(*apt, "install", "--no-install-recommends", *missing, env=environment)


def _is_installed(package):
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout == "installed"


def openstack_component():
    return Component("rig-openstack", [sys.version, sys.base_prefix, LOCK.read_text()], _build)


def openstack():
    """The virtual environment's folder."""
    ensure(component := openstack_component())
    return component.folder / "venv"


def _build(folder):
    log, python = folder / "build.log", folder / "venv/bin/python"
    system.run_logged(log, sys.executable, "-m", "venv", folder / "venv")
    with scratch(folder) as work:
        system.run_logged(log, python, "-m", "pip", "install", f"--target={work}", UV)
        options = ("--native-tls", "--no-config", "--no-deps", f"--cache-dir={work / 'cache'}", f"--python={python}")
        system.run_logged(log, *system.WITH_PARENT, work / "bin/uv", "pip", "install", *options, "-r", LOCK)
    # A folder for PATH that brings no second Python with it.
    (folder / "cli").mkdir()
    (folder / "cli/openstack").symlink_to(folder / "venv/bin/openstack")


def seed():
    """A folder with the databases and keys that every cloud starts from."""
    venv = openstack()
    recipe = [Path(__file__).with_name("plane").joinpath(name).read_text() for name in ("layout.py", "seed.py")]

    def build(folder):
        command = (*system.in_hub(folder), *launch.module(venv, "seed"))
        system.run_logged(folder / "build.log", *system.WITH_PARENT, *command, env=system.ENVIRONMENT)

    ensure(component := Component("rig-seed", [openstack_component().key, *recipe], build))
    return component.folder / "state"
