"""The cache: one folder per component, built once however many processes ask for it."""

import fcntl
import hashlib
import os
import platform
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from condor_mesos.errors import InstallError

from . import progress
from .parallel import in_parallel


def cache_dir() -> Path:
    if chosen := os.environ.get("CONDOR_MESOS_CACHE"):
        return Path(chosen).expanduser().resolve()
    return (Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "condor-mesos").resolve()


@dataclass(frozen=True)
class Component:
    name: str
    pins: Sequence[str]
    """All that decides the content: checksums, and a revision to raise when `build` changes its result."""
    build: Callable[[Path], None]
    """Fills the empty folder. It is built in place, because programs get their libraries' paths written in."""

    @property
    def key(self) -> str:
        return hashlib.sha256("\n".join(self.pins).encode()).hexdigest()[:12]

    @property
    def folder(self) -> Path:
        return cache_dir() / f"{self.name}-{self.key}"

    @property
    def receipt(self) -> Path:
        """Written last. It names the folder, so that a cache that was moved is built again."""
        return self.folder / ".installed"

    def is_installed(self) -> bool:
        try:
            return self.receipt.read_bytes() == bytes(self.folder)
        except OSError:
            return False


@dataclass(frozen=True)
class Program:
    """A program that the host may have already, in which case it needs nothing."""

    path: Path
    needs: Sequence[Component] = ()


def ensure(*components: Component) -> None:
    """Builds, side by side, those components that are not installed yet."""
    missing = [component for component in components if not component.is_installed()]
    if not missing:
        return
    if (host := f"{platform.machine()} {platform.system()}") != "x86_64 Linux":
        raise InstallError(f"The local pool's software exists only for x86_64 Linux, not {host}. Use such a machine.")
    if ":" in str(cache_dir()):
        raise InstallError(f"The colon in {cache_dir()} would split search paths. Set CONDOR_MESOS_CACHE elsewhere.")
    progress.say(f"Installing {', '.join(component.name for component in missing)} into {cache_dir()}")
    with progress.display():
        in_parallel(_install, missing)


def _install(component: Component) -> None:
    try:
        with locked(component.folder.name, waiting=f"Waiting for another process that installs {component.name}"):
            if component.is_installed():
                return
            with progress.step(component.name):
                if component.folder.exists():
                    shutil.rmtree(component.folder)
                component.folder.mkdir()
                component.build(component.folder)
                component.receipt.write_bytes(bytes(component.folder))
    except OSError as error:
        raise InstallError(
            f"Cannot install {component.name} into {cache_dir()}: {error}. "
            "Set CONDOR_MESOS_CACHE to a folder with 1.5 GB free, where you may write and run programs."
        ) from error


@contextmanager
def locked(name: str, waiting: str = "") -> Iterator[None]:
    """Keeps out other threads and processes. The kernel frees the lock if its holder dies."""
    path = cache_dir() / "locks" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if waiting:
                progress.say(waiting)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """A temporary folder inside a component's, so that the next try clears what a killed build left."""
    path = folder / "scratch"
    path.mkdir()
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
