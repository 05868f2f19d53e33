"""What finished jobs asked for against what they used, and what to ask for next time."""

import math
from collections.abc import Mapping
from typing import Any

from condor_mesos.ledger.database import Database
from condor_mesos.report import models

SHOWN = 20
MEASURABLE = 5  # Seconds. A shorter run's use of its cores is mostly rounding.
SAMPLED = 60  # Seconds. HTCondor may not have looked at a shorter run's memory since its start.
HEADROOM, STEP = 1.2, 128  # A request is this much above the peak, in steps of so many MiB.
AFTER_A_HOLD = {"memory": 2, "disk": 4}  # Times the request. A job is held for disk only well past its request.
# A DAG's jobs are a cluster each, so they are taken together by their program.
QUERY = f"""
SELECT max(nullif(dag, 0)), cluster, max(program), max(user), count(DISTINCT cluster || '.' || process), count(*),
    max(cores / members),
    max(CASE WHEN seconds >= {MEASURABLE} AND cpu_seconds >= 0 THEN min(cpu_seconds / seconds, cores) END),
    max(memory), nullif(max(peak_memory), 0), max(disk), nullif(max(peak_disk), 0),
    max(CASE outgrew WHEN 'memory' THEN memory END), max(CASE outgrew WHEN 'disk' THEN disk END),
    max(CASE outgrew WHEN '' THEN memory END), max(seconds),
    total(cores * seconds) / 3600,
    total(CASE WHEN cpu_seconds >= 0 THEN max(0, cores * seconds - cpu_seconds) END) / 3600 AS wasted
FROM runs WHERE {{}}
GROUP BY dag, iif(dag, 0, cluster), iif(dag, program, submitted) ORDER BY wasted DESC
"""


def of_job(database: Database, job: str) -> models.JobReport:
    """Of one job, a cluster, or the jobs of a DAG."""
    cluster, _, process = job.partition(".")
    where = f"(cluster = :cluster{' AND process = :process' * bool(process)}) OR (dag > 0 AND dag = :cluster)"
    report = summed(database, f"the runs of {job}", where, {"cluster": int(cluster), "process": int(process or 0)})
    for submit in report["submits"]:
        if submit["name"] != f"DAG {int(cluster)}":
            submit["name"] = f"Job {job}" if process else f"Cluster {job}"
    return report


def of_period(
    database: Database, subject: str, user: str | None, start: float, end: float, own: bool = False
) -> models.JobReport:
    """Of the runs that began in it. `user` is an owner, or unless the report is their `own`, an accounting user."""
    whose = "" if user is None else " AND owner = :user" if own else " AND :user IN (owner, user)"
    values = {"start": start, "end": end, "user": user}
    return summed(database, subject, f"started >= :start AND started < :end{whose}", values)


def summed(database: Database, subject: str, where: str, values: Mapping[str, object]) -> models.JobReport:
    with database.reading() as db:
        rows = db.execute(QUERY.format(where), values).fetchall()
    return {
        "subject": subject,
        "submits": [*map(submit, rows[:SHOWN])],
        "more": len(rows[SHOWN:]),
        "core_hours": round(sum(row[-2] for row in rows), 6),
        "wasted_core_hours": round(sum(row[-1] for row in rows), 6),
    }


def submit(row: tuple[Any, ...]) -> models.Submit:
    dag, cluster, program, user, jobs, runs, *amounts = row[:12]
    too_little_memory, too_little_disk, enough_memory, longest, hours, wasted = row[12:]
    cores, memory, disk = (fit(*amounts[place : place + 2]) for place in (0, 2, 4))
    requests = [f"request_cpus = {max(1, math.ceil(cores['used'] - 0.1))}"] if cores["used"] is not None else []
    outgrown = {"memory": too_little_memory, "disk": too_little_disk}
    needs = {"memory": HEADROOM * (memory["used"] or 0), "disk": HEADROOM * (disk["used"] or 0)}
    if too_little_memory and (memory["used"] or 0) <= too_little_memory:  # The samples have missed the peak.
        memory["used"], needs["memory"] = too_little_memory, enough_memory or 0
    elif longest < SAMPLED and not too_little_memory:
        memory["used"], needs["memory"] = None, 0
    for name, had in outgrown.items():
        # A run that was stopped shows only that it needs more than it had.
        if needed := max(needs[name], 0 if had is None else AFTER_A_HOLD[name] * max(had, STEP)):
            requests.append(f"request_{name} = {STEP * math.ceil(needed / STEP)} MB")
    return {
        "name": f"DAG {dag}" if dag else f"Cluster {cluster}",
        "outgrew": [name for name, had in outgrown.items() if had is not None],
        "program": program,
        "user": user,
        "jobs": jobs,
        "runs": runs,
        "cores": cores,
        "memory": memory,
        "disk": disk,
        "core_hours": round(hours, 6),
        "wasted_core_hours": round(wasted, 6),
        "requests": requests,
    }


def fit(asked: float, used: float | None) -> models.Fit:
    return {"asked": round(asked, 2), "used": None if used is None else round(used, 2)}
