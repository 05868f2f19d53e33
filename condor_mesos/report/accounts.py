"""The pool's past: its events, its core-hours and its size over the last day."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import cast

from condor_mesos.report import models
from condor_mesos.report.records import SAMPLE_STEP, Entry, Sample, Usage


def describe_events(entries: Sequence[Entry], after: int, limit: int) -> models.Events:
    newer = [entry for entry in entries if entry.id > after]
    return {"events": [cast(models.Event, asdict(entry)) for entry in newer[max(0, len(newer) - limit) :]]}


def describe_usage(usage: Usage) -> models.Usage:
    pairs = [(hours, user, pool) for pool, users in usage.used.items() for user, hours in users.items()]
    by_user: Counter[str] = Counter()
    for users in usage.used.values():
        by_user.update(users)
    return {
        "since": usage.since,
        "users": [{"name": user, "used_core_hours": hours} for user, hours in by_user.most_common()],
        "pools": [
            {"name": pool, "used_core_hours": sum(usage.used.get(pool, {}).values()), "idle_core_hours": idle}
            for pool, idle in sorted(usage.idle.items())
        ],
        "by_user_and_pool": [
            {"user": user, "pool": pool, "used_core_hours": hours} for hours, user, pool in sorted(pairs, reverse=True)
        ],
    }


def describe_history(history: Sequence[Sample]) -> models.History:
    return {"step_seconds": SAMPLE_STEP, "samples": [cast(models.Sample, sample._asdict()) for sample in history]}
