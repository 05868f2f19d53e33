"""Whether some value of `eagerness` beats each peer in both wait and waste, on real traces and on seeded loads."""

import itertools
import random
import sys
from collections.abc import Iterator, Sequence

from bench.autoscalers import ClusterAutoscaler, Karpenter
from bench.results import Row
from bench.traces import AIM, FILES, wait_and_waste
from condor_mesos.planner.resources import Resources
from condor_mesos.settings import Settings
from condor_mesos.simulate import trace
from condor_mesos.simulate.scenario import scenario
from condor_mesos.simulate.sweep import curve

Point = tuple[float, float]  # The mean wait in seconds, and the waste in percent.


def arrivals(rng: random.Random, jobs: int, mean_gap: float) -> list[float]:
    return list(itertools.accumulate(round(rng.expovariate(1 / mean_gap)) for _ in range(jobs)))


def quiet_pool() -> list[trace.Job]:
    """Jobs of one core and five minutes, six an hour."""
    return [trace.Job(at, 300, Resources(1, 1024, 1)) for at in arrivals(random.Random(1), 1000, 600)]


def large_jobs() -> list[trace.Job]:
    """Jobs of 1 to 12 hours, three an hour, each with more memory for its cores than the VMs have."""
    rng = random.Random(2)
    sizes = [
        Resources(cores, gigabytes * 1024, 1) for cores, gigabytes in ((2, 16), (4, 24), (4, 48), (8, 64), (8, 96))
    ]
    return [trace.Job(at, rng.randint(3600, 12 * 3600), rng.choice(sizes)) for at in arrivals(rng, 1000, 1200)]


def loads() -> Iterator[tuple[str, Sequence[trace.Job]]]:
    yield from (("Quiet pool", quiet_pool()), ("Large jobs", large_jobs()))
    for name, file in FILES.items():
        if file.exists():
            yield name, trace.read(file).jobs
        else:
            print(f"  Skipped {name}: there is no {file}", file=sys.stderr)


def waste_at(wait: float, points: Sequence[Point]) -> float | None:
    """The least waste with at most that wait, on the straight lines between neighbouring points."""
    wastes = [waste for waited, waste in points if waited <= wait]
    for (wait_a, waste_a), (wait_b, waste_b) in itertools.pairwise(points):
        if wait_b < wait < wait_a:
            wastes.append(waste_a + (waste_b - waste_a) * (wait_a - wait) / (wait_a - wait_b))
    return min(wastes, default=None)


def compare(name: str, jobs: Sequence[trace.Job]) -> Iterator[Row]:
    loaded = trace.Trace(list(jobs), 0)
    points = [(one["mean_wait_seconds"], 100 * one["waste"]) for one in curve(loaded, scenario(Settings()))]
    print(f"  {name}:", *(f"{wait:.1f} s/{waste:.2f}%" for wait, waste in points), file=sys.stderr)
    for rules in (ClusterAutoscaler, Karpenter):
        wait, waste = wait_and_waste(loaded, rules)
        better = [eagerness for eagerness, point in enumerate(points) if point[0] < wait and point[1] < waste]
        peer = f"{name}, {rules.__name__}'s rules ({wait:.1f} s, {waste:.2f}%)"
        yield Row(f"{peer}: beaten in both by {better}", "values", [len(better)]).must("at least 1", bool(better))
        if (ours := waste_at(wait, points)) is not None:
            yield Row(f"{peer}: less waste at that wait; the aim is {AIM:.0%}", "%", [100 * (1 - ours / waste)])


def eagerness() -> list[Row]:
    """The dial's steps were tuned on the first half of the seeded loads, so the second half is reported apart."""
    rows: list[Row] = []
    for name, jobs in loads():
        rows += [*compare(name, jobs), *compare(f"{name}, second half", jobs[len(jobs) // 2 :])]
    return rows
