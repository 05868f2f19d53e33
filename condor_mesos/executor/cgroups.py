"""The part of a container's cgroup in which each of its jobs gets one.

Docker shows a container its cgroup read-only. The executor adds a cgroup named `worker` below it, and mounts only that
for writing. So the container cannot change its own limits, and needs no privilege. In there, starter.sh makes
`job-PID` for each starter, and HTCondor makes the cgroup that limits the job's memory below that.
"""

import contextlib
import ctypes
import os
import re
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOP, WORKER = Path("/sys/fs/cgroup"), "worker"
V1_HIERARCHIES = ("memory", "cpu", "cpuacct", "pids", "freezer", "devices")
V2_CONTROLLERS = "+cpu +memory +pids"
CLONE_FS, CLONE_NEWNS = 0x200, 0x20000
MS_RDONLY, MS_NOSUID_NODEV_NOEXEC, MS_REMOUNT, MS_BIND = 0x1, 0xE, 0x20, 0x1000

libc = ctypes.CDLL(None, use_errno=True)


class JobCgroups:
    """Each job's cgroup is named by the pid that its starter has in the container."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders  # One for each hierarchy. The first counts memory.

    def starters(self) -> set[int]:
        return {int(name[4:]) for name in os.listdir(self._folders[0]) if name.startswith("job-")}  # noqa: PTH208

    def numbers(self, starter: int) -> set[int]:
        """The inodes by which the kernel names the job's cgroups."""
        found = set()
        for cgroup in below(self._folders[0], starter):
            with contextlib.suppress(FileNotFoundError):
                found.add(cgroup.stat().st_ino)
        return found

    def processes(self, starter: int) -> set[int]:
        """By their pids outside the container. The starter is among them."""
        return {pid for cgroup in below(self._folders[0], starter) for pid in members(cgroup)}

    @property
    def unified(self) -> bool:
        return len(self._folders) == 1

    def gather(self, starter: int) -> None:
        """On v1, HTCondor moves a job into its cgroup only once it runs, and misses what it has started by then."""
        if len(pids := members(f"{self._folders[0]}/job-{starter}")) < 2:
            return  # Only the starter is there. This runs many times a second, so it is kept cheap.
        own = self._folders[0] / f"job-{starter}"
        for pid in filter(is_a_jobs, pids):
            for cgroup in [one for one in own.glob("*/condor_*") if members(one)]:
                for folder in self._folders:
                    with contextlib.suppress(OSError):  # It has ended, or HTCondor does not use this hierarchy.
                        (folder / cgroup.relative_to(own.parent) / "cgroup.procs").write_bytes(b"%d" % pid)

    def prune(self, starter: int) -> None:
        """On v1, each restart from a checkpoint leaves an empty cgroup. The newest may be about to be used."""
        for folder in self._folders:
            with contextlib.suppress(FileNotFoundError):
                if (own := folder / f"job-{starter}").stat().st_nlink > 3:
                    for cgroup in sorted(own.glob("[0-9]*"), key=lambda one: one.stat().st_ino)[:-1]:
                        with contextlib.suppress(OSError):  # It is in use.
                            cgroup.rmdir()

    def kill(self, starter: int) -> None:
        for pid in self.processes(starter):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def remove(self, starter: int) -> None:
        """It fails while a process is left, and the job is then still listed."""
        for folder in reversed(self._folders):
            for cgroup in below(folder, starter):
                cgroup.rmdir()


def below(folder: Path, starter: int) -> list[Path]:
    return list(deepest_first(folder / f"job-{starter}"))


def deepest_first(cgroup: Path) -> Iterator[Path]:
    """Most cgroups have none below them, which their number of links shows without a listing of their many files."""
    with contextlib.suppress(FileNotFoundError):
        if cgroup.stat().st_nlink > 2:
            with os.scandir(cgroup) as listing:
                names = [entry.name for entry in listing if entry.is_dir()]
            for name in names:
                yield from deepest_first(cgroup / name)
        yield cgroup


def is_a_jobs(pid: int) -> bool:
    """A starter's real user is root, whichever it acts as."""
    try:
        return bool(re.search(rb"^Uid:\s+[1-9]", Path(f"/proc/{pid}/status").read_bytes(), re.MULTILINE))
    except OSError:
        return False


def members(cgroup: Path | str) -> list[int]:
    try:
        with open(f"{cgroup}/cgroup.procs", "rb", buffering=0) as file:  # noqa: PTH123
            return list(map(int, file.read().split()))
    except OSError:  # HTCondor has just removed it.
        return []


def delegate(process: Path, pid: int, container_id: str) -> JobCgroups:
    """`process` is the folder in /proc of the container's first process."""
    if container_id not in (process / "cgroup").read_text():
        raise OSError("Docker gives its containers no cgroup")
    # Entering a mount namespace lasts as long as the thread does.
    with (process / "ns/mnt").open("rb") as namespace, ThreadPoolExecutor(1) as thread:
        folders = thread.submit(open_from_within, namespace.fileno(), pid).result()
    return JobCgroups([process / "root" / folder.relative_to("/") for folder in folders])


def open_from_within(namespace: int, pid: int) -> list[Path]:
    check(libc.unshare(CLONE_FS))
    check(libc.setns(namespace, CLONE_NEWNS))
    unified = (TOP / "cgroup.procs").exists()
    tops = [TOP] if unified else list(dict.fromkeys((TOP / name).resolve() for name in V1_HIERARCHIES))
    if foreign := [top for top in tops if pid not in members(top)]:
        raise OSError(f"{foreign[0]} in the container is not the container's own cgroup")
    for top in tops:
        with writable(top):
            (worker := top / WORKER).mkdir()
            if unified:
                enable_controllers(top, worker)
            check(libc.mount(bytes(worker), bytes(worker), None, ctypes.c_ulong(MS_BIND), None))
    if not unified:
        (tops[0] / WORKER / "memory.swappiness").write_bytes(b"0")  # Or a job would swap, and pass its limit.
        if not (joint := TOP / "cpu,cpuacct").exists():  # HTCondor reads a job's CPU time under this name only.
            with writable(TOP):
                joint.symlink_to("cpuacct")
    return [top / WORKER for top in tops]


def enable_controllers(top: Path, worker: Path) -> None:
    """On v2, only a cgroup with no process of its own can hand controllers down."""
    (daemons := worker / "daemons").mkdir()
    while pids := members(top):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                (daemons / "cgroup.procs").write_bytes(b"%d" % pid)
    for cgroup in (top, worker):
        (cgroup / "cgroup.subtree_control").write_bytes(V2_CONTROLLERS.encode())


@contextlib.contextmanager
def writable(mount: Path) -> Iterator[None]:
    flags = MS_REMOUNT | MS_BIND | MS_NOSUID_NODEV_NOEXEC
    check(libc.mount(None, bytes(mount), None, ctypes.c_ulong(flags), None))
    try:
        yield
    finally:
        check(libc.mount(None, bytes(mount), None, ctypes.c_ulong(flags | MS_RDONLY), None))


def check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
