"""Concurrency limits, which keep jobs idle although they match."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable

from condor_mesos.planner import reasons
from condor_mesos.planner.snapshot import Allowance
from condor_mesos.settings import USER_LIMIT

MOST_UNITS = 1e15  # A longer number could read as infinity, which no arithmetic here survives.


def parse(limits: str) -> dict[str, float]:
    """`a, b:2` takes one unit of a and two of b."""
    found = re.findall(r"([\w.]+)(?::(\d+(?:\.\d+)?))?", limits.lower())
    return {name: min(float(units or 1) or 1, MOST_UNITS) for name, units in found}


class ConcurrencyLimits:
    """What running jobs leave of each limit."""

    def __init__(self, knob: Callable[[str], str | None], running: Iterable[tuple[str, int]]) -> None:
        """`knob` reads the negotiator's configuration."""
        self._knob = knob
        self._used: Counter[str] = Counter()
        for limits, jobs in running:
            self._used.update({name: units * jobs for name, units in parse(limits).items()})

    def allowances(self, limits: str) -> tuple[Allowance, ...]:
        return tuple(self._allowance(name, units) for name, units in parse(limits).items())

    def _allowance(self, name: str, units: float) -> Allowance:
        limit, by_user = self._limit(name), name.startswith(f"{USER_LIMIT}.")
        reached = reasons.UserLimit(limit=limit) if by_user else reasons.Limit(name=name, limit=limit)
        return Allowance(name, units, limit - self._used[name], reached)

    def _limit(self, name: str) -> float:
        group, dot, _ = name.partition(".")
        knobs = (f"{name}_LIMIT", *([f"CONCURRENCY_LIMIT_DEFAULT_{group}"] if dot else []), "CONCURRENCY_LIMIT_DEFAULT")
        text = next(filter(None, map(self._knob, knobs)), "")
        return float(text) if re.fullmatch(r"\s*\d+(\.\d*)?\s*", text) else math.inf
