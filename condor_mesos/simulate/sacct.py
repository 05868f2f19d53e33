"""Jobs from what Slurm's `sacct` prints: its table, or the forms of `--parsable`, `--parsable2` and `--delimiter`."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from condor_mesos.errors import TraceError

COMMAND = "sacct --allusers --allocations --parsable2 --starttime 2026-01-01 --format JobID,Submit,Elapsed,ReqTRES"
AGAIN = f"Save it again with `{COMMAND}`"
REMARK = re.compile(r"\s*(#|([^=\"]*\s)?sacct\s+-)")  # A comment, or the command that was pasted with its output.
HEADER = re.compile(r"(.*\W)?(jobid|jobidraw|submit)(\W|$)", re.IGNORECASE)
UNKNOWN = ("", "unknown", "none", "invalid", "0?")
MEBIBYTES = {"k": 1 / 1024, "": 1, "m": 1, "g": 1024, "t": 1024**2, "p": 1024**3}
MEMORY_PER_CORE = 1024


class Record(NamedTuple):
    submit: float
    run: float
    cpus: float
    memory: float
    gpus: float
    user: str


def records(text: str) -> Iterator[Record | None]:
    """None for a job that never ran. A job's steps have lines of their own, which count for nothing."""
    for at, row in rows(text):
        try:
            if "." in (name := row.get("jobidraw", row.get("jobid", ""))):
                continue
            if (found := record(row)) and (not name or name.endswith("+")):
                raise TraceError("a replay needs the whole of the column JobID, to tell a job from its steps")
            yield found
        except TraceError as error:
            raise TraceError(f"line {at}: {error}. {AGAIN}") from None


def rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    lines = [(at, line) for at, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip(" \t\x1a")]
    lines = list(itertools.dropwhile(lambda each: REMARK.match(each[1]) or not HEADER.match(each[1]), lines))
    split = splitter(lines[0][1], lines[1][1] if len(lines) > 1 else "")
    names = split(lines[0][1])
    for at, line in lines[1:]:
        if len(cells := split(line)) != len(names):
            raise TraceError(f"line {at} has {len(cells)} fields, and the header has {len(names)}. {AGAIN}")
        if cells != names and any(cell.strip("-") for cell in cells):  # Outputs that were joined repeat the header.
            yield at, dict(zip(names, cells, strict=True))


def splitter(header: str, second: str) -> Callable[[str], list[str]]:
    """A table's second line underlines its columns. In the other forms, the header shows the delimiter."""
    if re.fullmatch(r"\s*-[-\s]*", second):
        spans = [slice(*found.span()) for found in re.finditer("-+", second)]
        return lambda line: [line[span].strip().lower() for span in spans]
    delimiter = next((one for one in "|;,\t" if one in header), "|")
    quote = None if delimiter == "|" else '"'  # sacct quotes nothing, and a job's name may have a lone quote.

    def split(line: str) -> list[str]:
        try:
            cells = next(csv.reader([line.strip(" \ufeff")], delimiter=delimiter, quotechar=quote))
        except csv.Error as error:
            raise TraceError(f"{error}. {AGAIN}") from None
        return [cell.strip(" \t\"'").lower() for cell in cells]

    return split


def record(row: Mapping[str, str]) -> Record | None:
    if "submit" not in row or not (row.keys() & {"elapsedraw", "elapsed"} or row.keys() >= {"start", "end"}):
        raise TraceError("a replay needs the column Submit, and either Elapsed or both Start and End")
    if not row.keys() & {"reqtres", "alloctres", "reqcpus", "alloccpus", "ncpus"}:
        raise TraceError("a replay needs the jobs' cores, from the column ReqTRES, AllocTRES, ReqCPUS or AllocCPUS")
    known = {name: value for name, value in row.items() if value not in UNKNOWN}
    if "elapsedraw" in known:
        run = amount(known["elapsedraw"], "ElapsedRaw")
    elif "elapsed" in known:
        run = seconds(known["elapsed"])
    else:
        run = moment(known["end"]) - moment(known["start"]) if known.keys() >= {"start", "end"} else 0
    if run <= 0 or "submit" not in known:
        return None
    return Record(moment(known["submit"]), run, *request(known), known.get("user", ""))


def request(row: Mapping[str, str]) -> tuple[float, float, float]:
    """Cores, MiB and GPUs, over all of the job's nodes: what it asked for, or else what it was given."""
    lists = [row.get(name, "") for name in ("alloctres", "reqtres")]
    if cut := next(
        (one for one in (*lists, row.get("reqgres", ""), row.get("allocgres", "")) if one.endswith("+")), None
    ):
        raise TraceError(f"the table cuts {cut!r} short")
    tres = {name: value for one in lists for name, _, value in (item.partition("=") for item in one.split(","))}
    cpus = amount(
        row.get("reqcpus") or tres.get("cpu") or row.get("alloccpus") or row.get("ncpus") or "1", "the number of CPUs"
    )
    counted = tres.get("node") or row.get("reqnodes") or row.get("nnodes") or row.get("allocnodes")
    nodes = amount(counted or "1", "the number of nodes")
    typed = sum(amount(value, "the number of GPUs") for name, value in tres.items() if name.startswith("gres/gpu:"))
    gpus = amount(tres["gres/gpu"], "the number of GPUs") if "gres/gpu" in tres else typed
    # Before Slurm 20.11, ReqGRES gave the GPUs of each node, and AllocGRES those of the job.
    for column, times in (("reqgres", nodes), ("allocgres", 1)):
        listed = re.findall(r"\bgpu(?::[a-z][\w.-]*)?(?::(\d{1,4}))?", row.get(column, ""))
        gpus = gpus or times * sum(int(number or 1) for number in listed)
    size = tres.get("mem") or row.get("reqmem") or "0"
    # Before Slurm 21.08, ReqMem ends in c for each core, or in n for each node.
    if not (found := re.fullmatch(r"(\d{1,11}(?:\.\d+)?)\s*(?:([kmgtp])i?b?)?([cn]?)", size)):
        raise TraceError(f"the memory {size[:30]!r} is not a size such as 4000M or 16G")
    memory = float(found[1]) * MEBIBYTES[found[2] or ""] * {"c": cpus, "n": nodes, "": 1}[found[3]]
    return cpus, memory or cpus * MEMORY_PER_CORE, gpus


def amount(text: str, what: str) -> float:
    """sacct writes 2,048 nodes as 2K."""
    if not (found := re.fullmatch(r"(\d{1,11}(?:\.\d+)?)(k?)", text)):
        raise TraceError(f"{what} is {text[:30]!r}, which is not a number")
    return float(found[1]) * (1024 if found[2] else 1)


def seconds(text: str) -> float:
    if not (found := re.fullmatch(r"(?:(?:(\d{1,5})-)?(\d{1,6}):)?(\d\d?):(\d\d(?:\.\d+)?)", text)):
        raise TraceError(f"Elapsed is {text[:30]!r}, which is not a time such as 1-02:30:00")
    return sum(float(part or 0) * unit for part, unit in zip(found.groups(), (86400, 3600, 60, 1), strict=True))


def moment(text: str) -> float:
    """sacct names no time zone. Any one will do, since a replay needs only the differences."""
    if re.fullmatch(r"\d{1,11}", text):
        return float(text)
    try:
        found = datetime.fromisoformat(text.upper())
    except ValueError:
        raise TraceError(f"{text[:30]!r} is not a time such as 2026-01-31T14:05:00. Unset SLURM_TIME_FORMAT") from None
    return found.replace(tzinfo=found.tzinfo or UTC).timestamp()
