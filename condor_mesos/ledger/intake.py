"""HTCondor's own records of the jobs, which it writes as one file for each job, and so never rotates away.

A shadow appends the job's ad to `runs/job.runs.CLUSTER.PROCESS.ads` at the end of each run. The schedd writes
`jobs/history.CLUSTER.PROCESS` when the job leaves the queue. Both files are deleted once the ledger has them.
"""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import classad2
from classad2 import ClassAd

from condor_mesos.condor.ads import has, text, value, whole
from condor_mesos.condor.gangs import slots_of
from condor_mesos.ledger.database import Database, Run
from condor_mesos.planner.snapshot import is_for_images
from condor_mesos.scheduler.accounting.rows import IMAGES

POOL = "MachineAttrCondorMesosPool0"
ON_WORKERS = (5, 10, 11, 13)  # Universes. Other jobs run beside the schedd, and hold no worker's core.
ATTRIBUTES = (
    *("ClusterId", "ProcId", "QDate", "JobUniverse", "Owner", "AcctGroupUser", "JobBatchName", "Cmd", "DAGManJobId"),
    *(POOL, "JobCurrentStartDate", "EpochWriteDate", "RemoteWallClockTime", "RemoteHost"),
    *("CpusProvisioned", "RequestCpus", "MaxHosts", "RemoteUserCpu", "RemoteSysCpu", "SuccessCheckpointExitCode"),
    *("MemoryProvisioned", "MemoryUsage", "ResidentSetSize", "RequestDisk", "DiskUsage", "ScratchDirFileCount"),
    *("LastVacateTime", "VacateReasonCode", "VacateReasonSubCode"),
)
OF_HOLDS = ("ClusterId", "ProcId", "Owner", "EnteredCurrentStatus", "HoldReason", "NotifyUser")
WANTED = re.compile(rf"^({'|'.join(ATTRIBUTES + OF_HOLDS)}) = (.{{1,4096}})$", re.IGNORECASE | re.MULTILINE)
OUT_OF_MEMORY, OUT_OF_DISK = 34, (21, 104)  # The codes of holds.
BATCH, MAX_NAME = 2000, 100
STALE_DRAFT = 5  # Seconds.


def parse(lines: str) -> ClassAd:
    """Only the attributes that are needed, and each by itself, so that an odd one spoils no other."""
    ad = ClassAd()
    for name, expression in WANTED.findall(lines):
        with contextlib.suppress(Exception):  # The bindings raise errors of many types.
            ad.update(classad2.parseOne(f"{name} = {expression}", classad2.Parser.Old))
    return ad


def amount(ad: ClassAd, *names: str) -> float:
    """The first that is a positive number of a sane size, or else 0."""
    found = (value(ad, name) for name in names)
    return next((float(one) for one in found if type(one) in (int, float) and 0 < one < 1e12), 0)  # type: ignore


def run_of(ad: ClassAd, seconds: float | None, now: float) -> Run | None:
    """The job's latest run, which with no `seconds` lasts until `now`. None if it has not run on a worker."""
    submitted, started = whole(ad, "QDate"), whole(ad, "JobCurrentStartDate")
    if whole(ad, "JobUniverse") not in ON_WORKERS or not 0 < submitted <= started <= now:
        return None
    owner, pool = text(ad, "Owner"), text(ad, POOL)[:MAX_NAME] or "(unknown)"
    dag, members = whole(ad, "DAGManJobId"), min(slots_of(ad), 4096)
    # HTCondor forgets the CPU time at each checkpoint, and measures the sandbox only if it transfers files.
    # Of a parallel job's CPU time, version 23.9 has little more than that of one member.
    checkpoints, transfers = has(ad, "SuccessCheckpointExitCode"), has(ad, "ScratchDirFileCount")
    return Run(
        cluster=whole(ad, "ClusterId"),
        process=whole(ad, "ProcId"),
        submitted=submitted,
        started=started,
        seconds=now - started if seconds is None else min(seconds, now - submitted),
        owner=owner,
        user=text(ad, "AcctGroupUser")[:MAX_NAME] or owner,
        pool=IMAGES if is_for_images(pool) else pool,
        program=((not dag and text(ad, "JobBatchName")) or PurePosixPath(text(ad, "Cmd")).name)[:MAX_NAME],
        cores=min(amount(ad, "CpusProvisioned", "RequestCpus") or 1, 4096) * members,
        memory=amount(ad, "MemoryProvisioned"),
        disk=amount(ad, "RequestDisk") / 1024,
        cpu_seconds=-1 if checkpoints or members > 1 else amount(ad, "RemoteUserCpu") + amount(ad, "RemoteSysCpu"),
        peak_memory=amount(ad, "MemoryUsage"),
        peak_disk=amount(ad, "DiskUsage") / 1024 if transfers else 0,
        outgrew=outgrew(ad) if whole(ad, "LastVacateTime") >= started else "",
        dag=dag if 0 < dag < 2**31 else 0,
        members=members,
    )


def outgrew(ad: ClassAd) -> str:
    """A hold by the worker ends the run as an eviction with the hold's codes."""
    codes = whole(ad, "VacateReasonCode"), whole(ad, "VacateReasonSubCode")
    return "memory" if codes[0] == OUT_OF_MEMORY else "disk" if codes == OUT_OF_DISK else ""


def content(file: Path) -> str:
    try:
        return file.read_bytes().decode(errors="replace")
    except FileNotFoundError:
        return ""


def ended_runs(file: Path) -> Iterator[Run]:
    """Each ad ends with a line of stars and its kind. Those of other kinds describe file transfers."""
    parts = re.split(r"^\*\*\* (\w+).*\n", content(file), flags=re.MULTILINE)
    for ad in (parse(lines) for lines, kind in zip(parts[::2], parts[1::2], strict=False) if kind == "EPOCH"):
        if run := run_of(ad, None, min(whole(ad, "EpochWriteDate"), time.time())):
            yield run


class Intake:
    def __init__(self, folder: Path, database: Database) -> None:
        self._runs, self._jobs, self._database = folder / "runs", folder / "jobs", database
        self._sizes: dict[str, int] = {}  # Of the files of runs, when they were read.

    def take(self) -> bool:
        """Returns whether more is waiting."""
        with os.scandir(self._jobs) as entries:
            finished = [Path(entry) for entry in itertools.islice(filter(is_record, entries), BATCH)]
        theirs = {f"job.runs{file.name.removeprefix('history')}.ads" for file in finished}
        sizes = {} if len(finished) == BATCH else {one.name: one.stat().st_size for one in os.scandir(self._runs)}
        grown = [name for name, size in sizes.items() if size != self._sizes.get(name)][:BATCH]
        runs = [run for name in {*theirs, *grown} for run in ended_runs(self._runs / name)]
        ads = [parse(content(file)) for file in finished]
        last_runs = [run for ad in ads if (run := run_of(ad, amount(ad, "RemoteWallClockTime"), time.time()))]
        if runs or last_runs:
            self._database.add_runs(runs, last_runs)
        self._sizes |= {name: sizes[name] for name in grown}
        for name in theirs:
            (self._runs / name).unlink(missing_ok=True)
            self._sizes.pop(name, None)
        for file in finished:
            file.unlink()
        return BATCH in (len(finished), len(grown))


def is_record(entry: os.DirEntry[str]) -> bool:
    """A schedd that was killed while it wrote a draft would fail at each start on finding it, so an old one goes."""
    with contextlib.suppress(FileNotFoundError):
        if entry.name.endswith(".tmp") and entry.stat().st_mtime < time.time() - STALE_DRAFT:
            Path(entry).unlink()
    return entry.name.startswith("history.")
