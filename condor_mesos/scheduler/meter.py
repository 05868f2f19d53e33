"""The pool over time: core-hours by user and pool, and samples of its size."""

from collections import defaultdict
from collections.abc import Mapping

from condor_mesos.report.records import SAMPLE_STEP, Report, Sample, Usage
from condor_mesos.scheduler.store.state import StoredState

STORE_USAGE, STORE_HISTORY = 60, 900  # Seconds between writes to ZooKeeper.
FINE_STEP, FINE_SPAN = 5, 300
STEP, SPAN = SAMPLE_STEP, 24 * 3600
MAX_USERS, OTHERS = 1000, "(others)"  # For each pool, so that the record stays small.


class Meter:
    """`usage` and `history` are replaced and never changed, so the API's threads may read them."""

    def __init__(self, state: StoredState) -> None:
        self._state = state
        self.usage, self.history = state.usage, state.history
        self._stored_at: dict[str, float] = {}

    def measure(self, report: Report, now: float) -> None:
        """The pool has been as `report` says until now, or until that went stale."""
        snapshot, reading = report.snapshot, report.reading
        seconds = min(now, snapshot.condor.fresh_until) - report.at
        if seconds > 0 and snapshot.agents_known:
            cores: defaultdict[str, float] = defaultdict(float)
            for agent in snapshot.agents:
                cores[agent.pool] += agent.total.cpus
            self.usage = accrue(self.usage or Usage(report.at), cores, reading.claims, seconds / 3600)
            if not self.history or report.at - self.history[-1].at >= FINE_STEP:
                jobs = sum(shape.idle for shape in snapshot.condor.shapes), reading.running, reading.held
                sample = Sample(int(report.at), *jobs, sum(cores.values()), sum(reading.claims.values()))
                self.history = thinned(self.history, sample)
        if self._due("usage", STORE_USAGE, now):
            self._state.usage = self.usage
        if self._due("history", STORE_HISTORY, now):
            self._state.history = self.history

    def flush(self) -> None:
        self._state.usage, self._state.history = self.usage, self.history

    def _due(self, record: str, interval: float, now: float) -> bool:
        if due := now - self._stored_at.setdefault(record, now) >= interval:
            self._stored_at[record] = now
        return due


def accrue(usage: Usage, cores: Mapping[str, float], claims: Mapping[tuple[str, str], float], hours: float) -> Usage:
    used, idle, free = {pool: dict(users) for pool, users in usage.used.items()}, dict(usage.idle), dict(cores)
    for (pool, user), claimed in claims.items():
        users = used.setdefault(pool, {})
        name = user if user in users or len(users) < MAX_USERS else OTHERS
        users[name] = users.get(name, 0) + claimed * hours
        free[pool] = free.get(pool, 0) - claimed
    for pool, spare in free.items():
        idle[pool] = idle.get(pool, 0) + max(0, spare) * hours
    return Usage(usage.since, used, idle)


def thinned(history: tuple[Sample, ...], new: Sample) -> tuple[Sample, ...]:
    """With the new sample. Of the older ones, the first of each step stays."""
    old = {one.at // STEP: one for one in reversed(history) if FINE_SPAN <= new.at - one.at < SPAN}
    return (*reversed(old.values()), *(one for one in history if new.at - one.at < FINE_SPAN), new)
