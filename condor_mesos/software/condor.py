"""HTCondor's daemons and tools, from Debian 13, made to run on the host."""

import re
from pathlib import Path

from . import debian
from .cache import Component
from .sysroot import Sysroot, run

REVISION = "2"
WANTED = re.compile(r"usr/(s?bin/condor_|bin/patchelf|lib(exec)?/condor/|lib/lib|lib/x86_64-linux-gnu/(?!gconv/))")


def component() -> Component:
    return Component("htcondor", [REVISION, *debian.pins(debian.group("condor"))], _build)


def _build(folder: Path) -> None:
    debian.unpack(debian.group("condor"), folder, WANTED.match)
    release = folder / "usr"
    files = [*release.glob("*bin/condor_*"), *release.glob("libexec/condor/*")]
    Sysroot(folder).adopt([file for file in files if _is_dynamic_program(file)], release / "lib")
    (release / "bin/patchelf").unlink()
    run(release / "bin/condor_version", env={"CONDOR_CONFIG": "/dev/null"})


def _is_dynamic_program(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(4096)
    return head.startswith(b"\x7fELF") and b"/lib64/ld-linux-x86-64.so.2\0" in head
