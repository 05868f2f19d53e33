"""A pool's processes. No supervisor stays behind: a mark in their environment says whose they are."""

import contextlib
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from condor_mesos.errors import LocalPoolError
from condor_mesos.local.pool import Pool

MARK = "CONDOR_MESOS_LOCAL_POOL"
START_TIMEOUT = 90
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Service:
    name: str
    command: Sequence[str | Path]
    ready: Callable[[], object]
    environment: Mapping[str, str] = field(default_factory=dict)


def mark(pool: Pool) -> dict[str, str]:
    return {MARK: pool.id}


def pid_file(pool: Pool, name: str) -> Path:
    return pool.directory / "run" / f"{name}.pid"


def log_file(pool: Pool, name: str) -> Path:
    return pool.directory / "log" / f"{name}.log"


def mark_of(process: psutil.Process) -> str:
    try:
        return process.environ().get(MARK, "")
    except psutil.Error:
        return ""


def find(pool: Pool, name: str) -> psutil.Process | None:
    """The service's process if it runs, and never a stranger that now has its pid."""
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        if mark_of(process := psutil.Process(int(pid_file(pool, name).read_text()))).startswith(pool.id):
            return process
    return None


def launch(pool: Pool, services: Iterable[Service]) -> None:
    """Start those that do not run."""
    for service in services:
        if not find(pool, service.name):
            spawn(pool, service)


def wait(pool: Pool, services: Sequence[Service]) -> None:
    """Until each is ready, or any has ended."""
    deadline = time.monotonic() + START_TIMEOUT
    for service in services:
        while not service.ready():
            for name in (one.name for one in services):
                if not alive(int(pid_file(pool, name).read_text())):
                    raise failure(pool, name, "ended as it started")
            if time.monotonic() > deadline:
                raise failure(pool, service.name, f"was not ready in {START_TIMEOUT} s")
            time.sleep(POLL_SECONDS)


def spawn(pool: Pool, service: Service) -> None:
    log, pid = log_file(pool, service.name), pid_file(pool, service.name)
    for folder in (log.parent, pid.parent):
        folder.mkdir(0o700, exist_ok=True)
    try:
        with log.open("ab") as output:
            child = subprocess.Popen(
                service.command,
                cwd=pool.directory,
                env=pool.environment() | mark(pool) | dict(service.environment),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
    except OSError as error:
        raise LocalPoolError(f"Cannot start {service.command[0]}: {error.strerror}. Install it.") from None
    pid.write_text(f"{child.pid}\n")


def failure(pool: Pool, name: str, what: str) -> LocalPoolError:
    log = log_file(pool, name)
    lines = log.read_text(errors="replace").splitlines()
    # A stack trace of Mesos or ZooKeeper comes after the cause, and would crowd it out.
    told = [line for line in lines if not line.startswith(("    @ ", "\tat "))]
    tail = "\n".join(f"  {line}" for line in told[-8:])
    return LocalPoolError(f"{name} {what}. The end of {log}:\n{tail}")


def members(mark: str) -> set[psutil.Process]:
    """Jobs and containers have no mark, but their ancestors do."""
    marked = {process for process in psutil.process_iter() if mark_of(process) == mark}
    found = set(marked)
    for process in marked:
        with contextlib.suppress(psutil.Error):
            if process.parent() not in marked:
                found.update(process.children(recursive=True))
    return found - {psutil.Process(), *psutil.Process().parents()}


def end_all(mark: str) -> None:
    """Again if need be, since a process may have started another meanwhile."""
    for _ in range(3):
        end(members(mark))


def end(processes: Iterable[psutil.Process | None], grace: float = 0) -> None:
    """SIGTERM if there is a grace period, then SIGKILL."""
    living = [process for process in processes if process]
    for method, seconds in ((psutil.Process.terminate, grace), (psutil.Process.kill, 10)):
        deadline = time.monotonic() + seconds
        for process in living if seconds else ():
            with contextlib.suppress(psutil.Error):
                process.resume()
                method(process)
        while (living := [process for process in living if alive(process.pid)]) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)


def alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
