"""Docker 20.10 from Debian 12, for hosts that have no engine. It runs on the host's libc."""

import platform
import re
from pathlib import Path

from condor_mesos.errors import InstallError

from . import debian
from .cache import Component, scratch
from .sysroot import Sysroot, run

REVISION = "1"
OLDEST_GLIBC = (2, 34)
PROGRAMS = {
    "containerd": "usr/bin/containerd",
    "containerd-shim-runc-v2": "usr/bin/containerd-shim-runc-v2",
    "docker": "usr/bin/docker",
    "docker-init": "usr/bin/tini-static",
    "docker-proxy": "usr/sbin/docker-proxy",
    "dockerd": "usr/sbin/dockerd",
    "runc": "usr/sbin/runc",
}
LIBRARY = re.compile(r"(usr/)?lib/x86_64-linux-gnu/[^/]+")


def component() -> Component:
    return Component("docker", [REVISION, *debian.pins(debian.group("docker", "bookworm"))], _build)


def _build(folder: Path) -> None:
    _check_libc()
    programs, libraries = folder / "bin", folder / "lib"
    programs.mkdir()
    libraries.mkdir()
    with scratch(folder) as work:
        packages = debian.group("docker", "bookworm")
        debian.unpack(packages, work, lambda name: name in PROGRAMS.values() or LIBRARY.fullmatch(name))
        for name, source in PROGRAMS.items():
            (work / source).rename(programs / name)
        for library in list(work.glob("**/x86_64-linux-gnu/*")):
            library.rename(libraries / library.name)
        debian.unpack(debian.group("patchelf"), work)
        Sysroot(work).patchelf("--force-rpath", "--set-rpath", libraries, programs / "dockerd", programs / "runc")
    for name in ("dockerd", "runc"):
        run(programs / name, "--version")


def _check_libc() -> None:
    name, version = platform.libc_ver()
    if name != "glibc" or tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC:
        raise InstallError("Debian's Docker needs glibc 2.34 or newer. Install your distribution's Docker instead.")
