"""Looks after a container's jobs from outside: it clears away what ended ones left, and holds those that fill the disk.

A worker outlives its executor, and so this. It then takes no new job, and its running jobs keep their cgroups.
"""

import contextlib
import logging
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path

from condor_mesos.executor import disk, folders, starters
from condor_mesos.executor.cgroups import JobCgroups, is_a_jobs
from condor_mesos.executor.disk import MIB, Space, Use
from condor_mesos.executor.ipc import IpcObjects
from condor_mesos.executor.policy import Policy
from condor_mesos.executor.spec import Spec
from condor_mesos.executor.temporary import Job, TemporaryFiles

ROUND_SECONDS = 0.2
GATHER_SECONDS, IDLE_GATHER_SECONDS, YOUNG_SECONDS = 0.025, 0.1, 3
SURVEY_SECONDS = 10  # Files are counted at least this often, and at once when a job has ended or the disk loses room.
SURVEY_SHARE = 0.05  # But unless the disk loses room, that takes no more than this share of the time.
STRANDED_SECONDS = 1  # A starter counts as stranded when two looks this far apart find it so.
CLOCK_SLACK = 0.05  # Files are stamped by a coarser clock.
CONDOR_UID = 60000  # As in entry.sh.
MAX_AD = 2 * MIB

log = logging.getLogger(__name__)


class Warden:
    def __init__(
        self, spec: Spec, root: Path, execute: str, cgroups: JobCgroups, files: TemporaryFiles, policy: Policy
    ) -> None:
        """`root` leads into the container, and `execute` is the folder of the sandboxes in there."""
        self._spec, self._root, self._execute = spec, root, execute
        self._cgroups, self._files, self._policy = cgroups, files, policy
        self._disk = spec.disk * MIB or sys.maxsize
        self._jobs: dict[int, Job] = {}
        self._dues: dict[Job, Use] = {}
        self._held: set[Job] = set()
        self._leaving: set[Job] = set()  # Their starters are gone.
        self._listed_at = time.time() - CLOCK_SLACK
        self._survey_at, self._rest_until, self._survey_below = 0.0, 0.0, 0
        self._stranded: set[Job] = set()
        self._look_at = 0.0

    def watch(self, ended: threading.Event) -> None:
        last_error, objects = "", None
        while not ended.wait(ROUND_SECONDS):
            try:
                objects = objects or IpcObjects(self._root.parent)
                self._round(objects)
            except OSError as error:
                if self._root.exists() and str(error) != last_error:
                    log.warning("Cannot look after the jobs of %s: %s", self._spec.name, last_error := str(error))

    def gather(self, ended: threading.Event) -> None:
        """For v1. What a process takes before it is in its job's cgroup is never counted, so this looks often."""
        first_seen: dict[int, float] = {}
        while not ended.wait(GATHER_SECONDS if first_seen else IDLE_GATHER_SECONDS):
            with contextlib.suppress(OSError):
                now = time.monotonic()
                first_seen = {starter: first_seen.get(starter, now) for starter in self._cgroups.starters()}
                for starter in [starter for starter, at in first_seen.items() if now - at < YOUNG_SECONDS]:
                    self._cgroups.gather(starter)

    def _round(self, objects: IpcObjects) -> None:
        self._list_jobs()
        over = [job for job in self._jobs.values() if job.ended]
        with folders.inside(self._root, self._execute) as execute:
            status = os.statvfs(execute)
            space = Space(status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize, self._disk)
            self._policy.report_disk(space.full)
            now = time.monotonic()
            due = (over or now > self._survey_at) and now > self._rest_until
            if self._jobs and (due or space.free < self._survey_below):
                self._survey(execute, space, over, objects)
                self._survey_at = time.monotonic() + SURVEY_SECONDS
                self._rest_until = now + (time.monotonic() - now) / SURVEY_SHARE
        for job in self._held:
            self._stop(job)
        if now > self._look_at:
            self._report_stranded()
            self._look_at = now + STRANDED_SECONDS

    def _report_stranded(self) -> None:
        before, older = self._stranded, (job for job in self._dues if job.began < self._listed_at - YOUNG_SECONDS)
        self._stranded = {job for job in older if starters.is_stranded(self._cgroups.processes(job.starter))}
        slots = (starters.slot_of(self._root, job.starter) for job in self._stranded & before)
        self._policy.report_stranded(filter(None, slots))

    def _list_jobs(self) -> None:
        before, self._listed_at = self._listed_at, time.time() - CLOCK_SLACK
        for starter in self._cgroups.starters():
            job = self._jobs.setdefault(starter, Job(starter, before))
            if job.ended:
                continue
            if not (self._root / f"proc/{starter}").exists():
                if job not in self._leaving:
                    self._cgroups.kill(starter)
                # It counts as ended a round later, when the kernel charges its pages to the cgroup that is left of it.
                job.ended = job in self._leaving
                self._leaving.add(job)
                continue
            # A job may start late, and starts anew after each checkpoint.
            if not self._cgroups.unified and job.began < before - YOUNG_SECONDS:
                self._cgroups.gather(starter)
            if job not in self._dues:
                with contextlib.suppress(OSError):  # The starter has yet to make the sandbox.
                    self._learn(job)

    def _learn(self, job: Job) -> None:
        with folders.inside(self._root, f"{self._execute}/dir_{job.starter}") as sandbox:
            if (uid := os.fstat(sandbox).st_uid) in (0, CONDOR_UID):
                return
            job.uid = uid
            ad, slot = read_ad(sandbox, ".job.ad"), read_ad(sandbox, ".machine.ad")
        if not {"Cpus", "Disk"} <= slot.keys():
            return
        # The request has been evaluated by now. HTCondor's default is the job's DiskUsage.
        asked = ad.get("RequestDisk") not in (None, ad.get("DiskUsage"))
        given = 1024 * ad.get("RequestDisk", slot["Disk"])
        due = given if asked else max(given, self._share(slot["Cpus"]))
        self._dues[job] = Use(0, min(due, self._disk), asked)
        self._survey_at = 0

    def _share(self, cores: int) -> int:
        return self._disk * cores // self._spec.cpus

    def _survey(self, execute: int, space: Space, over: list[Job], objects: IpcObjects) -> None:
        jobs, held_before = list(self._jobs.values()), bool(self._held)
        for job in jobs:
            self._cgroups.prune(job.starter)
            job.cgroups |= self._cgroups.numbers(job.starter)
        objects.sweep(jobs)
        used = self._files.sweep(jobs, self._listed_at, self._share(1) if space.free > space.reserve else 0)
        for job in over:
            try:
                self._cgroups.remove(job.starter)
            except OSError:
                self._cgroups.kill(job.starter)
                continue
            del self._jobs[job.starter]
            self._dues.pop(job, None)
            self._held.discard(job)
            self._leaving.discard(job)
        uses = {}
        for job in jobs:
            if job not in self._leaving and job not in self._held:
                due = self._dues.get(job, Use(0, self._share(1), False))
                uses[job] = due._replace(used=used[job] + self._sandbox_size(execute, job) + self._unlinked(job))
        # The files of a held job are about to go, and no other job is held for the room that they take.
        for job, reason in disk.to_hold(uses, space._replace(free=space.size) if held_before else space).items():
            self._hold(job, reason)
        self._survey_below = space.free - disk.headroom(uses, space)

    def _sandbox_size(self, execute: int, job: Job) -> int:
        with contextlib.suppress(OSError), folders.opened(f"dir_{job.starter}", execute) as sandbox:
            return sum({one.status.st_ino: folders.size(one.status) for one in folders.walk(sandbox)}.values())
        return 0

    def _unlinked(self, job: Job) -> int:
        """The size of the deleted files that it holds open."""
        sizes = {}
        for pid in self._cgroups.processes(job.starter):
            with contextlib.suppress(OSError):
                for link in Path(f"/proc/{pid}/fd").iterdir():
                    with contextlib.suppress(OSError):
                        name = str(link.readlink())
                        if name.endswith(" (deleted)") and name.startswith((self._execute, "/tmp/", "/var/tmp/")):
                            status = link.stat()
                            sizes[status.st_ino] = folders.size(status)
        return sum(sizes.values())

    def _hold(self, job: Job, reason: str) -> None:
        if slot := starters.slot_of(self._root, job.starter):
            log.info("Holding a job of %s. %s", self._spec.name, reason)
            self._policy.hold(slot, reason)
            self._held.add(job)

    def _stop(self, job: Job) -> None:
        """It writes no more while the startd gets round to holding it."""
        for pid in filter(is_a_jobs, self._cgroups.processes(job.starter)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)


def read_ad(sandbox: int, name: str) -> dict[str, int]:
    """Empty if the job has put another file in its place."""
    with folders.opened(name, sandbox, 0) as file:
        text = os.read(file, MAX_AD).decode(errors="replace") if os.fstat(file).st_uid == CONDOR_UID else ""
    found = re.findall(r"^(RequestDisk|DiskUsage|Disk|Cpus) = ([0-9]+)(?:\.[0-9]*)?\n", text, re.MULTILINE)
    return {name: int(number) for name, number in found}
