"""The budget in words and figures: what is spent, and the day on which it runs out."""

import math
import time

from condor_mesos.planner import budget
from condor_mesos.report import models
from condor_mesos.report.records import Report

WARNINGS = (50, 80, 95)  # Percent.
HORIZON = 100 * 365 * 86400


def describe(report: Report) -> models.Budget | None:
    settings, spending, now = report.settings, report.snapshot.spending, report.at
    if settings.budget is None or not spending.known:
        return None
    total, reserved = settings.budget, budget.reserve(spending, settings, now)
    exhausted, pace = budget.is_spent(spending, settings, now), max(spending.pace, spending.standing_rate)
    lasts = hours_for(total - spending.spent, pace)
    vms_last = hours_for(budget.left_for_vms(spending, settings, now), pace - spending.standing_rate)
    stop_early = reserved > 0 and now + vms_last * budget.HOUR < (settings.budget_end or now)
    described: models.Budget = {
        "total": total,
        "spent": spending.spent,
        "reserved": reserved,
        "share": 1 if exhausted else spending.spent / (total - reserved),
        "exhausted": exhausted,
        "since": settings.budget_from.isoformat() if settings.budget_from else None,
        "until": settings.budget_until.isoformat() if settings.budget_until else None,
        "runs_out": day_after(lasts, now),
        "vms_stop": day_after(vms_last, now) if stop_early else None,
        "summary": "",
    }
    return described | {"summary": summary(described, over=now >= (settings.budget_end or math.inf))}


def hours_for(left: float, rate: float) -> float:
    return 0 if left <= 0 else left / rate if rate > 0 else HORIZON


def day_after(hours: float, now: float) -> str | None:
    return time.strftime("%F", time.gmtime(now + hours * budget.HOUR)) if hours * budget.HOUR < HORIZON else None


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def summary(figures: models.Budget, over: bool) -> str:
    parts = [f"{amount(figures['spent'])} of the budget of {amount(figures['total'])} is spent."]
    if figures["reserved"]:
        parts.append(f"The standing servers need {amount(figures['reserved'])} more until {figures['until']}.")
    if over:
        parts.append(f"Its last day was {figures['until']}, and it goes on counting until the next budget is set.")
    if figures["exhausted"]:
        parts.append("Nothing is left for elastic VMs.")
    elif figures["vms_stop"]:
        parts.append(f"At the recent pace it would run out on {figures['runs_out']},")
        parts.append(f"so elastic VMs stop on {figures['vms_stop']}.")
    elif figures["runs_out"]:
        parts.append(f"At the recent pace it runs out on {figures['runs_out']}.")
    return " ".join(parts)
