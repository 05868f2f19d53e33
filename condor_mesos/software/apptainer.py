"""Apptainer, for container jobs: added to the local pool's worker image, or on its own for a node."""

import re
import shutil
import tarfile
from pathlib import Path

from . import conda, image
from .cache import Component

REVISION = "1"
LOCK = Path(__file__).with_name("apptainer.lock")
PREFIX = "opt/apptainer"
PROGRAMS = ("apptainer", "unsquashfs", "mksquashfs")
LEFT_OUT = re.compile(rf"{PREFIX}/(conda-meta|include|share|lib/cni|lib/.*\.a$)")


def component() -> Component:
    return Component("worker-image-apptainer", [REVISION, image.component().key, *conda.pins(LOCK)], _build)


def programs() -> Component:
    """They are in env/bin."""
    return Component("apptainer", [REVISION, *conda.pins(LOCK)], _build_programs)


def _build_programs(folder: Path) -> None:
    (copies := folder / "packages").mkdir()
    conda.create(folder / "env", conda.fetched(conda.pins(LOCK), copies), "--offline", "--always-copy")
    shutil.rmtree(copies)


def _build(folder: Path) -> None:
    conda.create(files := folder / "files", conda.pins(LOCK), "--relocate-prefix", f"/{PREFIX}", "--always-copy")
    shutil.copyfile(image.component().folder / image.FILE_NAME, folder / image.FILE_NAME)
    with tarfile.open(folder / image.FILE_NAME, "a", format=tarfile.GNU_FORMAT) as tar:
        tar.add(files, PREFIX, filter=_as_roots)
        for program in PROGRAMS:
            tar.addfile(image.link(f"usr/bin/{program}", f"/{PREFIX}/bin/{program}")[0])
    shutil.rmtree(files)


def _as_roots(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return None if LEFT_OUT.match(member.name) else member
