"""A replay's figures, and its plots."""

import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources

import jinja2

from condor_mesos.simulate.cluster import Log, Sample
from condor_mesos.simulate.scenario import MEMORY_PER_CORE
from condor_mesos.simulate.trace import Trace

LABEL_SIZE = 0.04  # As a share of an axis.
COLUMNS = 800
UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def figures(log: Log, trace: Trace) -> dict[str, float]:
    """At least one job must have run. A job's work counts its memory where that is the larger share."""
    waits = sorted(wait for _, wait in log.started)
    work = sum(job.run * max(job.request.cpus, job.request.memory / MEMORY_PER_CORE) for job, _ in log.started)
    exact = {
        "jobs": len(waits),
        "mean_wait_seconds": statistics.fmean(waits),
        "p95_wait_seconds": waits[math.ceil(0.95 * len(waits)) - 1],
        "paid_core_hours": log.core_seconds / 3600,
        "work_core_hours": work / 3600,
        "waste": log.core_seconds / work - 1,
        "cost": log.cost,
        "boots": log.boots,
        "peak_vms": log.peak_vms,
        "peak_workers": log.peak_workers,
        "jobs_without_pool": len(trace.jobs) - len(waits) - log.over_budget,
        "jobs_over_budget": log.over_budget,
        "jobs_skipped": trace.skipped,
    }
    return {name: round(value, 6) for name, value in exact.items()}


def peaks(samples: Sequence[Sample], start: float, span: float) -> list[list[float]]:
    """Paid cores, busy cores and idle jobs: the most of each in every column of the plot."""
    columns: list[list[float]] = [[0] * COLUMNS for _ in Sample._fields[1:]]
    for sample, following in itertools.pairwise(samples):
        first, last = (min(int(COLUMNS * (one.at - start) / span), COLUMNS - 1) for one in (sample, following))
        for series, value in zip(columns, sample[1:], strict=True):
            series[first : last + 1] = [max(value, other) for other in series[first : last + 1]]
    return columns


def plot(logs: Mapping[str, Log]) -> str:
    """SVG, with a panel for each replay on common scales."""
    start = min(log.samples[0].at for log in logs.values())
    span = max(log.samples[-1].at for log in logs.values()) - start
    panels = {name: peaks(log.samples, start, span) for name, log in logs.items()}
    unit = next((unit for unit, seconds in UNITS.items() if span >= 3 * seconds), "seconds")
    return template("plot.svg").render(
        panels=panels,
        cores=max(max(*paid, *busy) for paid, busy, _ in panels.values()),
        jobs=max(max(1, *idle) for _, _, idle in panels.values()),
        width=COLUMNS,
        span=span / UNITS[unit],
        unit=unit,
    )


def plot_curves(curves: Mapping[str, Sequence[Mapping[str, float]]]) -> str:
    """SVG of waste against mean wait, with a line for each sweep."""
    points = list(itertools.chain.from_iterable(curves.values()))
    waits = ticks([point["mean_wait_seconds"] for point in points])
    wastes = ticks([100 * point["waste"] for point in points])

    def labels(curve: Sequence[Mapping[str, float]]) -> Iterator[tuple[Mapping[str, float], str]]:
        """Points whose labels would print over each other share one, such as 4-7."""
        runs: list[list[Mapping[str, float]]] = []
        for point in curve:
            across = abs(point["mean_wait_seconds"] - runs[-1][0]["mean_wait_seconds"]) if runs else math.inf
            up = 100 * abs(point["waste"] - runs[-1][0]["waste"]) if runs else math.inf
            if max(across / (waits[-1] - waits[0]), up / (wastes[-1] - wastes[0])) > LABEL_SIZE:
                runs.append([])
            runs[-1].append(point)
        for run in runs:
            yield run[0], "-".join(dict.fromkeys(str(point["eagerness"]) for point in (run[0], run[-1])))

    return template("sweep.svg").render(curves=curves, waits=waits, wastes=wastes, labels=labels)


def ticks(values: Sequence[float]) -> list[float]:
    """Round numbers at even steps, from at most the least of the values to above the greatest."""
    rough = (max(values) - min(values)) / 6 or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= rough)
    return [step * n for n in range(math.floor(min(values) / step), math.floor(max(values) / step) + 2)]


def template(name: str) -> jinja2.Template:
    return jinja2.Environment(autoescape=True).from_string(resources.files(__package__).joinpath(name).read_text())
