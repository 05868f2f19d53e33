"""The release shared out concurrency limits while it read the queue."""

from collections.abc import Callable, Iterable

from condor_mesos.condor.limits import ConcurrencyLimits
from condor_mesos.planner.workers.allowances import Promised


class Allowances:
    def __init__(self, knob: Callable[[str], str | None], running: Iterable[tuple[str, int]]) -> None:
        self._limits, self._promised = ConcurrencyLimits(knob, running), Promised()

    def take(self, limits: str, jobs: int) -> tuple[int, str]:
        jobs, reason = self._promised.within(allowances := self._limits.allowances(limits), jobs)
        self._promised.commit(allowances, jobs)
        return jobs, reason
