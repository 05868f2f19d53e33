"""Whose are the files in /tmp, /var/tmp and /dev/shm, which a worker's jobs share.

The owner does not say, since one user has many jobs. A file goes when every job that wrote it has ended. Where the
kernel no longer knows which one did, that is every job of its owner that had begun by then. Nor does the kernel say who
has read a file, so one on disk that was read stays for the owner's other jobs: it may be their cache or database.
"""

import contextlib
import os
import stat
import struct
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from condor_mesos.executor import folders, pages
from condor_mesos.executor.folders import Entry

IN_MEMORY = "/dev/shm"
PLACES = ("/tmp", "/var/tmp", IN_MEMORY)
# A default ACL in the kernel's format, version 2: all rights for a new file's owner, and none for its group or others.
PRIVATE = struct.pack("<I" + 3 * "HHi", 2, 0x01, 7, -1, 0x04, 0, -1, 0x20, 0, -1)


@dataclass(eq=False)
class Job:
    starter: int
    began: float  # It began no earlier than this.
    uid: int | None = None
    cgroups: set[int] = field(default_factory=set)
    ended: bool = False

    def may_own(self, status: os.stat_result) -> bool:
        return self.uid in (None, status.st_uid)


@dataclass
class File:
    changed: int = 0
    authors: set[Job] = field(default_factory=set)
    suspects: set[Job] = field(default_factory=set)  # They count as authors until a later look can tell.
    kept: int = 0  # Its size, if its jobs have ended and it stays for others.

    def look(self, entry: Entry, jobs: Collection[Job], listed_at: float) -> None:
        """Notes who has changed it. It is too early to tell while it is empty, or newer than the list of jobs."""
        status = entry.status
        possible = {job for job in jobs if job.may_own(status) and job.began <= status.st_ctime}
        settled = status.st_ctime < listed_at
        doubtful = len(possible) > 1 or not settled
        cgroups = pages.writers(entry) if doubtful else set()
        if proven := {job for job in possible if job.cgroups & cgroups}:
            self.authors, self.suspects = self.authors | proven, set()
        elif doubtful and not (settled and status.st_size):
            self.suspects = possible
        else:
            self.authors, self.suspects = self.authors | possible, set()
        self.changed = status.st_ctime_ns if settled else 0


class TemporaryFiles:
    def __init__(self, root: Path, mounts: Iterable[str]) -> None:
        """A place that is one of the `mounts`, or below one, belongs to the agent and is left alone."""
        mounts = list(mounts)
        self._root, self._began = root, time.time()
        self._places = [place for place in PLACES if not any(map(PurePath(place).is_relative_to, mounts))]
        self._files: dict[tuple[int, int], File] = {}

    def make_private(self) -> bool:
        """Closes new files to other users, whatever the job's umask. False if a file system has no ACLs."""
        try:
            for _, folder in self._folders():
                os.setxattr(folder, "system.posix_acl_default", PRIVATE)
        except OSError:
            return False
        return True

    def sweep(self, jobs: Collection[Job], listed_at: float, spare: int) -> dict[Job, int]:
        """Deletes what ended jobs left. Returns the bytes that each other job holds on disk.

        `jobs` were listed at `listed_at`, so what has changed since may be of a job that they lack. The files
        that stay for other jobs may take `spare` bytes together.
        """
        known, self._files = self._files, {}
        held = dict.fromkeys(jobs, 0)
        room = spare - sum(file.kept for file in known.values())
        for place, folder in self._folders():
            for entry in folders.walk(folder):
                status = entry.status
                if status.st_uid == 0 or status.st_ctime < self._began:
                    continue
                owner_is_here = any(job.may_own(status) for job in jobs if not job.ended)
                if stat.S_ISDIR(status.st_mode):
                    # A running job may have found it there, and count on it.
                    if status.st_ctime < listed_at and not owner_is_here:
                        with contextlib.suppress(OSError):
                            os.rmdir(entry.name, dir_fd=entry.folder)
                    continue
                file = self._files[status.st_dev, status.st_ino] = known.get((status.st_dev, status.st_ino), File())
                if file.changed != status.st_ctime_ns:
                    file.look(entry, jobs, listed_at)
                writers = file.authors | file.suspects
                running = [job for job in writers if not job.ended]
                if file.changed and writers and not running:
                    # A file that has stayed before keeps its room against those that come after it.
                    room, size = room + file.kept, folders.size(status)
                    if owner_is_here and place != IN_MEMORY and size <= room and folders.was_read(entry):
                        room, file.kept = room - size, size
                    else:
                        file.kept = 0
                        with contextlib.suppress(OSError):
                            os.unlink(entry.name, dir_fd=entry.folder)
                elif len(running) == 1 and place != IN_MEMORY:
                    held[running[0]] += folders.size(status)
        return held

    def _folders(self) -> Iterator[tuple[str, int]]:
        for place in self._places:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError), folders.inside(self._root, place) as one:
                yield place, one
