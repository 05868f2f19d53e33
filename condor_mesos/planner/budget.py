"""What the budget still allows. It never ends a job: it stops orders, drains VMs, and keeps a user's jobs waiting."""

import math
from dataclasses import replace

from condor_mesos.planner import reasons
from condor_mesos.planner.snapshot import Shape, Snapshot, Spending
from condor_mesos.settings import Settings

HOUR = 3600


def reserve(spending: Spending, settings: Settings, now: float) -> float:
    """What the standing servers will cost from now, or from a later `budget_from`, until `budget_until`."""
    return spending.standing_rate * max(0, (settings.budget_end or now) - max(now, settings.budget_start)) / HOUR


def left_for_vms(spending: Spending, settings: Settings, now: float) -> float:
    return math.inf if settings.budget is None else settings.budget - spending.spent - reserve(spending, settings, now)


def is_spent(spending: Spending, settings: Settings, now: float) -> bool:
    """It would not keep the VMs for another second."""
    return spending.known and left_for_vms(spending, settings, now) <= spending.elastic_rate / HOUR


def spent_at(spending: Spending, settings: Settings, now: float) -> float:
    """When that will be so, if the VMs stay as they are."""
    rate = spending.elastic_rate / HOUR
    return now + left_for_vms(spending, settings, now) / rate if rate else math.inf


def with_user_budgets(snapshot: Snapshot) -> Snapshot:
    """The schedd starts no job of a user who is past their budget, so those jobs are no demand."""
    if not (over := snapshot.spending.users_over):
        return snapshot

    def limited(shape: Shape) -> Shape:
        if shape.owner not in over and f"{shape.owner}/{shape.accounting_user}" not in over:
            return shape
        user = shape.owner if shape.owner in over else shape.accounting_user
        return replace(shape, demand=0, held_back=reasons.UserBudget(user=user))

    return replace(snapshot, condor=replace(snapshot.condor, shapes=[*map(limited, snapshot.condor.shapes)]))
