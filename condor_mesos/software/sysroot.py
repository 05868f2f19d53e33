"""Runs unpacked Debian programs on any host, by giving them Debian's own loader and libc."""

import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from condor_mesos.errors import InstallError


def run(*command: str | Path, env: Mapping[str, str] | None = None) -> str:
    """The command's output. It gets only the environment given, so the user's LD_PRELOAD or CPATH cannot break it."""
    result = subprocess.run(command, env=env or {}, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise InstallError(
            f"`{shlex.join(map(str, command))}` ended with status {result.returncode}:\n{result.stderr[-2000:]}\n"
            "If that does not name the cause, check that the disk is not full, then try again."
        )
    return result.stdout


@dataclass(frozen=True)
class Sysroot:
    """A folder of unpacked packages, with libc6 among them."""

    root: Path

    @property
    def libraries(self) -> Path:
        return self.root / "usr/lib/x86_64-linux-gnu"

    @property
    def loader(self) -> Path:
        return self.libraries / "ld-linux-x86-64.so.2"

    def run(self, program: str, *arguments: str | Path) -> str:
        return run(self.loader, "--library-path", self.libraries, self.root / program, *arguments)

    def patchelf(self, *arguments: str | Path) -> None:
        self.run("usr/bin/patchelf", *arguments)

    def adopt(self, programs: list[Path], *more_libraries: Path) -> None:
        """Makes the programs use this loader and these libraries, with no variable for their children to inherit.

        RPATH, unlike RUNPATH, also holds for the libraries that their libraries load.
        """
        search = ":".join(map(str, (self.libraries, *more_libraries)))
        self.patchelf("--set-interpreter", self.loader, "--force-rpath", "--set-rpath", search, *programs)
