"""How jobs have fared on each agent, from the schedd's history and queue."""

import time
from typing import Any

from classad2 import ClassAd

from condor_mesos.condor.ads import text, whole
from condor_mesos.condor.black_holes import MEMORY, Evidence, Outcome

HOST = "MachineAttrMachine0"  # The head node's configuration has the schedd record it.
JOB = ["ClusterId", "ProcId", "Owner", "Cmd", HOST, "JobStatus", "JobCurrentStartDate", "EnteredCurrentStatus"]
COMPLETED, HELD = 4, 5
# Holds for a job that could not start or move its files, as on a full disk.
FAILED_TO_RUN = f"JobStatus == {HELD} && member(HoldReasonCode, {{6, 7, 8, 9, 10, 12, 13, 14}})"
INTERVAL = 1


class Outcomes:
    def __init__(self) -> None:
        self._evidence = Evidence()
        self._last_job: str | None = None
        self._since = int(time.time())
        self._held: set[tuple[str, int]] = set()
        self._counts, self._read_at = (0, 0), 0.0

    def black_holes(self, schedd: Any, queued: int, held: int, now: float) -> frozenset[str]:
        """Looks only when jobs have left the queue or been held, since reading the history starts a process."""
        if now - self._read_at < INTERVAL:
            return frozenset()
        before, self._counts, self._read_at = self._counts, (queued, held), now
        if before == self._counts or not before[0]:
            return frozenset()
        jobs = [*self._finished(schedd), *(self._newly_held(schedd) if held > before[1] else ())]
        jobs = sorted((job for job in jobs if text(job, HOST)), key=changed_at)
        self._evidence.add(outcome(job, changed_at(job)) for job in jobs)
        return self._evidence.convict(
            lambda: [outcome(job, now) for job in schedd.query(f"JobStatus == 2 && isString({HOST})", JOB)]
        )

    def _finished(self, schedd: Any) -> list[ClassAd]:
        """The history is read backwards, up to the last job seen."""
        stop = f"EnteredCurrentStatus < {self._since}{self._last_job or ''}"
        jobs = schedd.history(None, [*JOB, "ExitCode"], MEMORY, since=stop)
        if jobs:
            self._last_job = f" || (ClusterId == {jobs[0]['ClusterId']} && ProcId == {jobs[0]['ProcId']})"
        return [job for job in reversed(jobs) if whole(job, "JobStatus") == COMPLETED]

    def _newly_held(self, schedd: Any) -> list[ClassAd]:
        jobs = schedd.query(
            f"{FAILED_TO_RUN} && EnteredCurrentStatus >= {max(self._since, self._read_at - 60):.0f}", JOB
        )
        holds = {(f"{job['ClusterId']}.{job['ProcId']}", changed_at(job)): job for job in jobs}
        known, self._held = self._held, set(holds)
        return [job for hold, job in holds.items() if hold not in known]


def changed_at(job: ClassAd) -> int:
    return whole(job, "EnteredCurrentStatus")


def outcome(job: ClassAd, end: float) -> Outcome:
    status = whole(job, "JobStatus")
    failed = status == HELD or (status == COMPLETED and whole(job, "ExitCode", default=-1) != 0)
    program = f"{text(job, 'Owner')} {text(job, 'Cmd')}"
    seconds = end - whole(job, "JobCurrentStartDate", default=int(end))
    return Outcome(text(job, HOST), program, failed, seconds, (whole(job, "ClusterId"), whole(job, "ProcId")))
