"""Installing the updates that the node's apt sources offer, and finding whether they need a reboot."""

import contextlib
import re
import shutil
from pathlib import Path

import psutil

from condor_mesos.provision import apt, host

# Unlike `dist-upgrade`, this removes nothing. A new kernel is a new package. A changed configuration file is kept.
UPGRADE = (*apt.APT, "-o", "Dpkg::Options::=--force-confold", "upgrade", "--with-new-pkgs", "--no-install-recommends")
REPLACED = re.compile(r" /(usr|lib|lib64|bin|sbin)/.* \(deleted\)$", re.MULTILINE)
SERVICE = re.compile(r":/(system\.slice/.*\.service|init\.scope)\b")  # Not a container, nor a user's login.


def download() -> bool:
    """Returns whether there is anything to install."""
    apt.update()
    apt.download(*UPGRADE, "--download-only")
    return any(line.startswith(("Inst ", "Conf ")) for line in host.run(*UPGRADE, "--simulate").splitlines())


def install() -> None:
    before = kernels()
    host.attempt("dpkg", "--force-confold", "--configure", "--pending")  # After a power cut, or an install that failed.
    download()
    host.run(*UPGRADE, "-o", "APT::Keep-Downloaded-Packages=false")
    if shutil.which("dkms") and (new := kernels() - before):  # A GPU's driver is built when these arrive.
        apt.install(*(kernel.name.replace("vmlinuz", "linux-headers") for kernel in sorted(new)))


def kernels(root: Path = Path("/")) -> set[Path]:
    return set(root.glob("boot/vmlinuz-*"))


def needs_reboot(root: Path = Path("/")) -> bool:
    """Debian leaves no mark for a new kernel, and no distribution does for every library that a service has loaded."""
    return (
        (root / "run/reboot-required").exists()
        or any(kernel.stat().st_ctime > psutil.boot_time() for kernel in kernels(root))
        or any(map(uses_replaced_file, root.glob("proc/[0-9]*")))
    )


def uses_replaced_file(process: Path) -> bool:
    """Java does not map its libraries, but keeps them open."""
    with contextlib.suppress(OSError):  # The process has ended.
        if SERVICE.search((process / "cgroup").read_text()):
            mapped = REPLACED.search((process / "maps").read_text(errors="replace"))
            return bool(mapped) or any(REPLACED.search(f" {file.readlink()}") for file in process.glob("fd/*"))
    return False
