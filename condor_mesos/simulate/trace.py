"""Jobs from a Standard Workload Format log, or from what `condor_history` or `sacct` prints. Each may be gzipped."""

import gzip
import io
import json
import math
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from condor_mesos.errors import TraceError
from condor_mesos.planner.resources import MEMORY_QUANTUM, SMALLEST_JOB, Resources
from condor_mesos.settings.units import count
from condor_mesos.simulate import sacct

MAX_BYTES = 256 * 1024**2
MAX_JOBS = 1_000_000
LARGEST_NUMBER = 1e11
SWF_FIELDS = 18
SWF_MEMORY_PER_CORE = 1024
WORKER_UNIVERSES = (5, 10, 11, 13)
# Each amount's attributes, the best first. A request is often an expression, and then what the job got stands in.
AMOUNTS = {
    "submit": ("QDate",),
    "run": ("RemoteWallClockTime",),
    "cluster": ("ClusterId",),
    "process": ("ProcId",),
    "universe": ("JobUniverse",),
    "cpus": ("RequestCpus", "CpusProvisioned"),
    "memory": ("RequestMemory", "MemoryProvisioned", "MemoryUsage"),
    "disk": ("RequestDisk", "DiskUsage"),
    "gpus": ("RequestGPUs", "GPUsProvisioned"),
}
USERS = ("AcctGroupUser", "Owner")
ATTRIBUTES = {name.lower() for names in (*AMOUNTS.values(), USERS) for name in names}
ASSIGNMENT = re.compile(r"[A-Za-z_][\w.]*\s*=")
NUMBER_LIKE = re.compile(r"[\d\s.,'\"]+")
WRITE_A_NUMBER = "Write a number such as 1200.5, of at most 11 digits, with times in seconds"
FORMATS = "Give an SWF log, or the output of `condor_history -long`, `condor_history -json` or `sacct --parsable2`"
TOO_LONG = "Cut it to a shorter period; for condor_history, use -limit, or -attributes as docs/scaling.md shows"


class Job(NamedTuple):
    submit: float
    run: float
    request: Resources
    id: tuple[float, float] = 0, 0  # A history is in the order of completion; this orders the jobs of one second.


class UsersJob(Job):
    """Its user is no field, so that it unpacks and compares as any other job does."""

    user: str


def user_of(job: Job) -> str:
    return job.user if isinstance(job, UsersJob) else ""


class Trace(NamedTuple):
    jobs: list[Job]  # In the order of their submission.
    skipped: int  # Records of jobs that never ran on a worker.


def read(file: Path) -> Trace:
    try:
        found = []
        for job in parse(text_of(file)):
            found.append(job)
            if len(found) > MAX_JOBS:
                raise TraceError(f"it has more than the limit of {MAX_JOBS:,} jobs. {TOO_LONG}")
        if not any(found):
            raise TraceError(f"it holds no job that ran. {FORMATS}")
    except TraceError as error:
        raise TraceError(f"Cannot replay {file}: {error}.") from None
    jobs = sorted(filter(None, found), key=lambda job: (job.submit, job.id))
    return Trace(jobs, len(found) - len(jobs))


def text_of(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            source = gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
            content = b"" if (large := file.stat().st_size > MAX_BYTES) else source.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise TraceError("its gzip data is damaged or cut short. Copy it again") from None
    except OSError as error:
        raise TraceError(f"{error.strerror}. {FORMATS}") from None
    if large or len(content) > MAX_BYTES:
        raise TraceError(f"it is larger than the limit of {MAX_BYTES // 1024**2} MiB, unpacked. {TOO_LONG}")
    return content.decode(json.detect_encoding(content), errors="replace")


def parse(text: str) -> Iterator[Job | None]:
    """None for a record of a job that never ran on a worker."""
    plain = (line for _, line in lines(text) if line and not line.startswith((";", "#", "--")))
    first = next((line for line in plain if not sacct.REMARK.match(line)), "")
    if first.startswith(("[", "{")):
        return (from_ad(ad, f"job {number}") for number, ad in enumerate(json_ads(text), 1))
    if ASSIGNMENT.match(first):
        return long_jobs(text)
    if sacct.HEADER.match(first):
        records = sacct.records(text)
        return (one and job(one.submit, one.run, one.cpus, one.memory, 0, one.gpus, user=one.user) for one in records)
    return swf_jobs(text)


def lines(text: str) -> Iterator[tuple[int, str]]:
    return enumerate((line.strip().strip("\ufeff\x1a") for line in io.StringIO(text, newline=None)), 1)


def number(value: object) -> float | None:
    try:
        amount = float(str(value).strip("\"'"))
    except ValueError:
        return None
    return amount if abs(amount) < LARGEST_NUMBER else None


def job(submit: float, run: float, *request: float, user: str = "", id: tuple[float, float] = (0, 0)) -> Job:
    made = UsersJob(submit, run, Resources(*map(math.ceil, request)).at_least(SMALLEST_JOB), id)
    made.user = sys.intern(user)
    return made


def swf_jobs(text: str) -> Iterator[Job | None]:
    start = 0.0
    for at, line in lines(text):
        if found := re.match(r";\s*UnixStartTime:\s*(\d{1,10})\b", line):
            start = float(found[1])
        if not (fields := re.split("[;#]", line, maxsplit=1)[0].split()):
            continue
        if len(fields) != SWF_FIELDS:
            problem = f"line {at} has {count(len(fields), 'field')} between spaces, and an SWF job has {SWF_FIELDS}"
            if not all(number(field) is not None for field in fields[:2]):
                problem = f"line {at} is in none of the formats, or sacct's header is missing"
            raise TraceError(f"{problem}: {line[:60]!r}. {FORMATS}")
        values = []
        for place in (2, 4, 5, 8, 10):
            if (value := number(fields[place - 1])) is None:
                problem = f"line {at}, field {place} is {fields[place - 1][:30]!r}"
                raise TraceError(f"{problem}. {WRITE_A_NUMBER}, or -1 for unknown")
            values.append(value)
        submit, run, given, asked, kilobytes = values
        cores = asked if asked > 0 else given
        memory = cores * (kilobytes / 1024 if kilobytes > 0 else SWF_MEMORY_PER_CORE)
        user = "" if fields[11] == "-1" else fields[11]
        yield job(start + submit, run, cores, memory, user=user) if submit >= 0 and run > 0 and given > 0 else None


def long_jobs(text: str) -> Iterator[Job | None]:
    """Ads end at an empty line, or in a history file at a line of stars.

    An ad may give its cluster's value of an attribute and then the job's own, which counts. A cluster's ProcId is -1.
    """
    ad: dict[str, str] = {}
    repeated: set[str] = set()
    began = 0
    for at, line in lines(text + "\n\n"):
        if not line or line.startswith("***"):
            if began:
                yield from_ad(ad, f"the job at line {began}")
            ad, repeated, began = {}, set(), 0
        elif ASSIGNMENT.match(line):
            name, _, value = line.partition("=")
            began, name = began or at, name.strip().lower()
            if name in repeated or (name == "procid" and ad.get(name, "-1") not in ("-1", value.strip())):
                raise TraceError(f"line {at} repeats {line[:60]!r} within one job. Put an empty line between jobs")
            if name in ad:
                repeated.add(name)
            if name in ATTRIBUTES:
                ad[name] = value.strip()
        elif not line.startswith(("#", "--")):
            raise TraceError(f"line {at} is not `Name = value`: {line[:60]!r}. {FORMATS}")


def json_ads(text: str) -> Iterator[Any]:
    """One list of ads, several lists, or an ad on each line."""

    def slim(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        return {name.lower(): value for name, value in pairs if name.lower() in ATTRIBUTES}

    decoder, end, token = json.JSONDecoder(object_pairs_hook=slim, strict=False), 0, re.compile(r"[^\s\ufeff\x1a]")
    while found := token.search(text, end):
        try:
            value, end = decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            raise TraceError(f"it is not valid JSON ({error}). Save `condor_history -json` again, whole") from None
        yield from value if isinstance(value, list) else [value]


def from_ad(ad: object, where: str) -> Job | None:
    amounts = {}
    for amount, names in AMOUNTS.items():
        for name in reversed(names):
            given = ad.get(name.lower()) if isinstance(ad, Mapping) else None
            if (value := number(given)) is not None:
                amounts[amount] = value
            elif isinstance(given, int | float) or NUMBER_LIKE.fullmatch(str(given)):
                raise TraceError(f"{name} of {where} is {str(given)[:30]!r}. {WRITE_A_NUMBER}")
    for amount in ("submit", "run"):
        if amount not in amounts:
            raise TraceError(
                f"{where} has no {AMOUNTS[amount][0]} that is a plain number. {FORMATS}, with that attribute"
            )
    if amounts["run"] <= 0 or amounts.get("universe", WORKER_UNIVERSES[0]) not in WORKER_UNIVERSES:
        return None
    request = amounts.get("cpus", 1), amounts.get("memory", MEMORY_QUANTUM), amounts.get("disk", 0) / 1024
    users = (str(ad.get(name.lower()) or "").strip('"') for name in USERS) if isinstance(ad, Mapping) else ()
    user, ids = next(filter(None, users), ""), (amounts.get("cluster", 0), amounts.get("process", 0))
    return job(amounts["submit"], amounts["run"], *request, amounts.get("gpus", 0), user=user, id=ids)
