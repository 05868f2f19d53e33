"""Concurrency limits, which keep jobs idle although they match."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from condor_mesos.planner import reasons
from condor_mesos.settings import USER_LIMIT

MOST_UNITS = 1e15  # A longer number could read as infinity, which no arithmetic here survives.


def parse(limits: str) -> dict[str, float]:
    """`a, b:2` takes one unit of a and two of b."""
    found = re.findall(r"([\w.]+)(?::(\d+(?:\.\d+)?))?", limits.lower())
    return {name: min(float(units or 1) or 1, MOST_UNITS) for name, units in found}


class Allowances:
    """What each limit has left, handed out to one shape after another."""

    def __init__(self, knob: Callable[[str], str | None], running: Iterable[tuple[str, int]]) -> None:
        """`knob` reads the negotiator's configuration."""
        self._knob = knob
        self._used: Counter[str] = Counter()
        for limits, jobs in running:
            self._spend(parse(limits), jobs)

    def take(self, limits: str, jobs: int) -> tuple[int, str]:
        """How many of these jobs may start, and the reason if that is not all."""
        units, reason = parse(limits), ""
        for name, weight in units.items():
            limit = self._limit(name)
            if (limit - self._used[name]) / weight < jobs:
                jobs = int(max(0, (limit - self._used[name]) / weight))
                by_user = name.startswith(f"{USER_LIMIT}.")
                reason = reasons.UserLimit(limit=limit) if by_user else reasons.Limit(name=name, limit=limit)
        self._spend(units, jobs)
        return jobs, reason

    def _spend(self, units: Mapping[str, float], jobs: int) -> None:
        self._used.update({name: weight * jobs for name, weight in units.items()})

    def _limit(self, name: str) -> float:
        group, dot, _ = name.partition(".")
        knobs = (f"{name}_LIMIT", *([f"CONCURRENCY_LIMIT_DEFAULT_{group}"] if dot else []), "CONCURRENCY_LIMIT_DEFAULT")
        text = next(filter(None, map(self._knob, knobs)), "")
        return float(text) if re.fullmatch(r"\s*\d+(\.\d*)?\s*", text) else math.inf
