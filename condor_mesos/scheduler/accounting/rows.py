"""What the leader stores about costs, and what it and the ledger say to each other."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from condor_mesos.report.records import Usage

STANDING, IMAGES = "(standing)", "(images)"  # In place of a pool, for servers that run no user's job.


@dataclass(frozen=True)
class Rental:
    """A server, from its order until its deletion or until its price changes."""

    name: str
    pool: str
    cores: float
    cost: float  # For an hour.
    started: float
    elastic: bool = False
    period: float = 0  # The cloud bills it in whole periods of so many seconds.
    ended: float | None = None

    @property
    def id(self) -> str:
        return f"{self.name}-{self.started:.0f}"

    def paid_until(self, now: float) -> float:
        seconds = max(0, (now if self.ended is None else self.ended) - self.started)
        return self.started + (self.period * math.ceil(seconds / self.period) if self.period else seconds)

    def cost_between(self, since: float, now: float) -> float:
        return self.cost * max(0, self.paid_until(now) - max(since, self.started)) / 3600


@dataclass(frozen=True)
class Carried:
    """The totals that a leader kept before there was a ledger."""

    totals: Usage
    until: float


@dataclass(frozen=True)
class Books:
    counted_at: float  # When the servers were last known to be as the rentals say.
    since: float = 0  # The `budget_from` for which the next holds.
    settled: float = 0  # The cost of all servers but those whose rentals the leader still has.
    heard: bool = False  # The ledger has answered at least once.
    users_over: frozenset[str] = frozenset()
    carried: Carried | None = None  # Until the ledger has them.
    opened_at: float = 0  # Until then, the agents' time is counted already: in carried totals, or as Mesos saw it.


@dataclass(frozen=True)
class Terms:
    """The leader's settings that the ledger goes by."""

    since: float = 0
    user_budget: float | None = None
    user_budgets: Mapping[str, float] = field(default_factory=dict)
    notify_after: float = 900

    def allowance(self, user: str) -> float | None:
        return self.user_budgets.get(user, self.user_budget)


@dataclass(frozen=True)
class Delivery:
    """Delivering it again changes nothing, so a deposed leader's is harmless."""

    rentals: tuple[Rental, ...]
    counted_at: float
    terms: Terms
    carried: Carried | None = None
    dead_workers: tuple[str, ...] = ()  # Their jobs need not wait for their leases to end.


@dataclass(frozen=True)
class Receipt:
    settled: float  # The cost since `Terms.since` of all servers but those that the delivery has as running.
    pace: float = 0
    users_over: frozenset[str] = frozenset()
    fault: str = ""  # Of the ledger's own work.
    mail_fault: str = ""
