"""NVIDIA's driver, whether it came with the image or was installed here."""

import platform
import re
import shutil
from pathlib import Path

from condor_mesos.errors import SetupError
from condor_mesos.provision import host

ROOT = Path("/")
# This file tells an interrupted install of ours, which must be finished, from a driver that came with the image.
INSTALLING = host.STATE / "installing-gpu-driver"
# Debian renames the module. Stock kernels have others with such names, such as nvidiafb, which are not the driver.
MODULE = re.compile(r"nvidia(-(current|tesla|legacy|open)[\w-]*)?\.ko(\.\w+)?")
DKMS_SOURCES = ("usr/src/nvidia*/dkms.conf", "var/lib/dkms/nvidia*/*/source/dkms.conf")
TOOL_FOLDERS = ("usr/bin", "usr/lib/nvidia*/*", "usr/local/*/bin", "opt/*/bin", "run/nvidia/driver/usr/bin")


def is_loaded() -> bool:
    return (ROOT / "sys/module/nvidia").exists()


def nvidia_smi() -> str | None:
    elsewhere = (str(tool) for folder in TOOL_FOLDERS for tool in sorted(ROOT.glob(f"{folder}/nvidia-smi")))
    return shutil.which("nvidia-smi") or next(elsewhere, None)


def has_driver() -> bool:
    modules = (ROOT / "lib/modules" / platform.release()).rglob("nvidia*")
    return (
        is_loaded()
        or nvidia_smi() is not None
        or any(MODULE.fullmatch(module.name) for module in modules)
        or any(any(ROOT.glob(pattern)) for pattern in DKMS_SOURCES)
    )


def load_driver() -> None:
    if is_loaded():
        return
    host.attempt("modprobe", "--remove", "nouveau")  # The kernel's own driver would hold the card.
    try:
        host.run("modprobe", "nvidia")
    except SetupError as error:
        raise SetupError(
            f"NVIDIA's driver does not load on kernel {platform.release()}: {error}\n"
            "Set server_image to an image whose driver suits this flavor. A vGPU needs the cloud's own"
        ) from None


def ids() -> list[str]:
    if not (tool := nvidia_smi()):
        raise SetupError("The image's NVIDIA driver has no nvidia-smi. Add the one of the same version to the image")
    return host.run(tool, "--query-gpu=uuid", "--format=csv,noheader").split()
