"""System V shared memory, semaphores and message queues, which a worker's jobs share.

The kernel keeps them after their job has ended, and a segment's memory would then be missing for the next job.
"""

from collections.abc import Callable, Collection
from pathlib import Path

from condor_mesos.executor import pages
from condor_mesos.executor.cgroups import check, libc
from condor_mesos.executor.temporary import Job

CLONE_NEWIPC, IPC_RMID = 0x8000000, 0
REMOVE: dict[str, Callable[[int], int]] = {
    "shm": lambda number: libc.shmctl(number, IPC_RMID, None),
    "sem": lambda number: libc.semctl(number, 0, IPC_RMID),
    "msg": lambda number: libc.msgctl(number, IPC_RMID, None),
}


class IpcObjects:
    def __init__(self, process: Path) -> None:
        """Moves the calling thread into the namespace of a container's `process`. Only that thread may `sweep`."""
        with (process / "ns/ipc").open("rb") as namespace:
            check(libc.setns(namespace.fileno(), CLONE_NEWIPC))
        self._makers: dict[tuple[str, int], set[Job]] = {}

    def sweep(self, jobs: Collection[Job]) -> None:
        """Removes each object once every job that could have made it has ended."""
        known, self._makers = self._makers, {}
        for kind, remove in REMOVE.items():
            header, *rows = (line.split() for line in Path("/proc/sysvipc", kind).read_text().splitlines())
            for row in rows:
                number, fields = int(row[1]), dict(zip(header, map(int, row), strict=True))
                makers = self._makers[kind, number] = known.get((kind, number), set())
                if not makers:
                    # The kernel gives the time in whole seconds.
                    makers |= {
                        job for job in jobs if job.uid in (None, fields["cuid"]) and job.began < fields["ctime"] + 1
                    }
                if kind == "shm" and len(makers) > 1 and fields["rss"]:
                    cgroup = pages.segment_writer(number)
                    makers &= {job for job in jobs if cgroup in job.cgroups} or makers
                if makers and all(job.ended for job in makers) and not fields.get("nattch"):
                    remove(number)
