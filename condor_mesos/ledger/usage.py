"""Sums of the ledger: paid, used and idle core-hours for any period. Runs that have not ended count until now."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from typing import Literal, NamedTuple

from condor_mesos.ledger.database import SAME_JOB, Database, Run, by_day
from condor_mesos.report import models
from condor_mesos.scheduler.accounting.rows import Terms
from condor_mesos.settings.units import DAY, EPOCH

By = Literal["user", "pool", "day"]
PACE_DAYS = 14


class Used(NamedTuple):
    """A row of the table `used`."""

    day: int
    owner: str
    user: str
    pool: str
    core_seconds: float
    runs: int


def still_running(db: sqlite3.Connection, running: Iterable[Run]) -> Iterator[Run]:
    """Those whose end has not been recorded since the queue was read."""
    query = f"SELECT 1 FROM runs WHERE {SAME_JOB} AND started = ?"
    return (run for run in running if not db.execute(query, run[:4]).fetchone())


def unfinished(database: Database, db: sqlite3.Connection, running: Iterable[Run]) -> Iterator[Used]:
    for run in still_running(db, running):
        for place, (day, seconds) in enumerate(by_day(*database.uncarried(run.started, run.started + run.seconds))):
            yield Used(day, run.owner, run.user, run.pool, seconds * run.cores, place == 0)


def row(name: str, used: float, runs: float, paid: float | None, cost: float | None) -> models.UsageRow:
    """From core-seconds."""
    return {
        "name": name,
        "core_hours": round(used / 3600, 6),
        "runs": int(runs),
        "paid_core_hours": None if paid is None else round(paid / 3600, 6),
        "idle_core_hours": None if paid is None else round(max(0, paid - used) / 3600, 6),
        "cost": None if cost is None else round(cost, 6),
    }


def table(
    database: Database, running: Iterable[Run], by: By, since: date | None, until: date | None, owner: str | None = None
) -> models.LedgerUsage:
    """Both days are included. With an `owner`, it has only their jobs, and nothing that was paid."""
    first, last = ((day - EPOCH).days for day in (since or EPOCH, until or date.max))
    sums: defaultdict[object, list[float]] = defaultdict(lambda: [0, 0, 0, 0])
    with database.reading() as db:
        query = f"SELECT {by}, total(core_seconds), total(runs) FROM used WHERE day BETWEEN :first AND :last"
        query += f" AND (:owner IS NULL OR owner = :owner) GROUP BY {by}"
        for name, *amounts in db.execute(query, {"first": first, "last": last, "owner": owner}):
            sums[name][:2] = amounts
        for one in unfinished(database, db, running):
            if first <= one.day <= last and owner in (None, one.owner):
                sums[getattr(one, by)][0] += one.core_seconds
                sums[getattr(one, by)][1] += one.runs
        query = f"SELECT {'pool' if by == 'user' else by}, total(core_seconds), total(cost) FROM paid"
        paid = [] if owner else db.execute(f"{query} WHERE day BETWEEN ? AND ? GROUP BY 1", (first, last)).fetchall()
    priced = by != "user" and not owner
    for name, *amounts in paid if priced else ():
        sums[name][2:] = amounts
    rows = [
        row(
            str(EPOCH + timedelta(key) if isinstance(key, int) else key),
            used,
            runs,
            *(more if priced else (None, None)),
        )
        for key, (used, runs, *more) in sums.items()
    ]
    rows.sort(key=lambda one: (0 if by == "day" else -(one["paid_core_hours"] or one["core_hours"]), one["name"]))
    used, runs = (sum(one[place] for one in sums.values()) for place in (0, 1))
    total = row("total", used, runs, *(None if owner else sum(one[place] for one in paid) for place in (1, 2)))
    days = [day.isoformat() if day else None for day in (since, until)]
    return {"by": by, "since": days[0], "until": days[1], "rows": rows, "total": total}


def against_budgets(database: Database, running: Iterable[Run], since: float) -> dict[tuple[str, str], float]:
    """Core-hours by owner and user, so that nobody can spend another's budget by giving that name to their jobs."""
    hours: defaultdict[tuple[str, str], float] = defaultdict(float)
    with database.reading() as db:
        query = "SELECT owner, user, total(core_seconds) FROM used WHERE day >= ? GROUP BY owner, user"
        hours.update({(owner, user): used / 3600 for owner, user, used in db.execute(query, [since // DAY])})
        for one in unfinished(database, db, running):
            if one.day >= since // DAY:
                hours[one.owner, one.user] += one.core_seconds / 3600
    return hours


def users_over(database: Database, running: Iterable[Run], terms: Terms, owners: Iterable[str]) -> frozenset[str]:
    """An owner who is past their budget under their own name is so under every other name too."""
    if terms.user_budget is None and not terms.user_budgets:
        return frozenset()
    hours = against_budgets(database, running, terms.since)
    barred = [name for name, allowed in terms.user_budgets.items() if not allowed]  # Also before their first job.
    hours = {(owner, user): 0.0 for owner in owners for user in (owner, *barred)} | hours
    return frozenset(
        owner if owner == user else f"{owner}/{user}"
        for (owner, user), used in hours.items()
        if (allowed := terms.allowance(user)) is not None and used >= allowed
    )


def pace(database: Database, now: float) -> float:
    """The mean cost of an hour in the last two weeks, or since the first record. Less than an hour counts as one."""
    first = now // DAY - PACE_DAYS
    with database.reading() as db:
        (cost,) = db.execute("SELECT total(cost) FROM paid WHERE day >= ?", [first]).fetchone()
        query = "SELECT min(started) FROM servers UNION SELECT since FROM carried"
        began = min((at for (at,) in db.execute(query) if at), default=now)
    return float(cost * 3600 / max(3600, now - max(began, first * DAY)))
