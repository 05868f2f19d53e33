"""The status, for people."""

import contextlib
import itertools
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from condor_mesos.mesos.subscription import Json
from condor_mesos.settings.units import count

ROWS_PER_CODE = 5
SIZES = ("cpus", "memory", "gpus")
COLOURS = {"running": "green", "ready": "green", "starting": "cyan", "retiring": "yellow", "draining": "yellow"}
ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\r")
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """What a job or a log says must not steer the terminal."""
    return CONTROLS.sub("\N{REPLACEMENT CHARACTER}", ESCAPES.sub("", str(text)))


def console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)


def summary(status: Json) -> str:
    jobs = status["jobs"]
    states = Counter(worker["state"] for worker in status["workers"])
    workers = ", ".join(f"{number} {state}" for state, number in sorted(states.items())) or "none"
    stale = " (stale)" if jobs["stale"] else ""
    return (
        f"Jobs: {jobs['idle']:,} idle, {jobs['running']:,} running, {jobs['held']:,} held{stale}. Workers: {workers}."
    )


def table(headings: str, rows: Iterable[Iterable[object]]) -> list[RenderableType]:
    grid = Table(*headings.split(), box=None, pad_edge=False, header_style="bold")
    for row in rows:
        grid.add_row(*(Text(plain(cell), COLOURS.get(str(cell), "")) for cell in row))
    return [Text(), grid] if grid.row_count else []


def waiting_rows(groups: list[Json]) -> Iterator[tuple[str, str, str]]:
    """Of each code, the largest groups. A sweep in which every job has a request of its own makes thousands."""
    for code in dict.fromkeys(one.get("code") for one in groups):
        alike = sorted((one for one in groups if one.get("code") == code), key=lambda one: -one["jobs"])
        shown = alike if len(alike) <= ROWS_PER_CODE else alike[: ROWS_PER_CODE - 1]
        yield from ((count(one["jobs"], "job"), one["job_ids"], one["reason"]) for one in shown)
        if rest := alike[len(shown) :]:
            jobs = count(sum(one["jobs"] for one in rest), "job")
            yield jobs, count(len(rest), "more group"), f"likewise ({code}); see `condor-mesos why JOB`, or --json"


def render(status: Json, trouble_first: bool = False) -> RenderableType:
    """A screen that is redrawn loses its end, and one that scrolls its beginning."""
    paused = (
        " Scaling is paused." if status["paused"] else " Scale-down is paused." if status["scale_down_paused"] else ""
    )
    machines = (
        (one["name"], one["pool"], one["state"], one["workers"], *(f"{one['used'][key]}/{one[key]}" for key in SIZES))
        for one in status["machines"]
    )
    workers = (
        (one["name"], one["machine"], one["state"], "-" if one["jobs"] is None else one["jobs"], *map(one.get, SIZES))
        for one in status["workers"]
    )
    vms = (
        (one["name"], one["pool"], one["state"], one["reason"])
        for one in status.get("vms", [])
        if one["state"] != "joined" or one["reason"]
    )
    parts = [
        table("MACHINE POOL STATE WORKERS CORES MiB GPUS", machines),
        table("VM POOL STATE BECAUSE", vms),
        table("WORKER MACHINE STATE JOBS CORES MiB GPUS", workers),
        table("WAITING JOB_IDS BECAUSE", waiting_rows(status["waiting"])),
        table("PROBLEM", ([problem["message"]] for problem in status["problems"])),
    ]
    headline = Text(plain(f"Leader: {status['leader']['name']}. {summary(status)}{paused}"))
    for figures in filter(None, map(status.get, ("budget", "volume", "updates"))):
        headline.append(plain(f"\n{figures['summary']}"))
    parts = [*parts[:-3:-1], *parts[:-2]] if trouble_first else parts
    return Group(headline, *itertools.chain(*parts))


def watch(statuses: Iterator[Json | str]) -> None:
    """On a terminal the status is redrawn, and elsewhere printed when it changes. Text says why there is none."""
    screen, last = console(), ""
    with Live(console=screen, auto_refresh=False) if screen.is_terminal else contextlib.nullcontext() as live:
        for status in statuses:
            shown = Text(plain(status)) if isinstance(status, str) else render(status, trouble_first=True)
            if live:
                live.update(shown, refresh=True)
                continue
            with screen.capture() as captured:
                screen.print(shown)
            if captured.get() != last:
                print(last := captured.get(), flush=True)


def follow(statuses: Iterator[Json]) -> None:
    """A line for each change, and on a terminal the whole status below them."""
    screen, began, last = console(), time.monotonic(), ""
    with Live(console=screen, transient=True) as live:
        for status in statuses:
            live.update(Group(Text(), render(status)))
            if (line := summary(status)) != last:
                screen.print(f"{time.monotonic() - began:5.1f} s  {line}")
            last = line
