"""Concurrency limits are shared out in the pass, so that jobs that find no room keep none from those that do."""

from collections import defaultdict
from collections.abc import Iterable

from condor_mesos.planner.snapshot import Allowance


class Promised:
    """The units of each limit that jobs will take once they have started."""

    def __init__(self) -> None:
        self._units: defaultdict[str, float] = defaultdict(float)

    def within(self, allowances: Iterable[Allowance], jobs: int) -> tuple[int, str]:
        """How many of these jobs may start, and the reason if that is not all."""
        reason = ""
        for one in allowances:
            if (most := (one.left - self._units.get(one.name, 0)) / one.each) < jobs:
                jobs, reason = int(max(0, most)), one.reached
        return jobs, reason

    def commit(self, allowances: Iterable[Allowance], jobs: int) -> None:
        for one in allowances:
            self._units[one.name] += one.each * jobs
