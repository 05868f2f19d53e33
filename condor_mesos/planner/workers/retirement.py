"""Which workers should go. Retiring never ends a job, so a wrong choice costs only a start."""

from collections.abc import Collection, Iterator, Mapping

from condor_mesos.planner.profile import Profile
from condor_mesos.planner.snapshot import SERVING, Snapshot, TaskState, Worker
from condor_mesos.settings import Settings
from condor_mesos.settings.units import format_duration

COLLECTOR_LAG = 4  # Seconds from a job leaving the queue to its slot showing as busy, at worst.


def serving(snapshot: Snapshot, going: Collection[str]) -> Iterator[Worker]:
    return (one for one in snapshot.workers if one.phase in SERVING and one.name not in going)


def ordinary(snapshot: Snapshot, going: Collection[str]) -> Iterator[Worker]:
    """The serving workers that take any job. A gang's own stay for as long as it needs them."""
    return (one for one in serving(snapshot, going) if not one.gang)


def share_of(budget: str, whole: int) -> int:
    return max(1, whole * int(budget[:-1]) // 100) if budget.endswith("%") else int(budget)


def drained(snapshot: Snapshot) -> dict[str, str]:
    hosts = snapshot.levers.drained
    if not hosts:
        return {}
    return {worker.name: "its agent is drained" for worker in serving(snapshot, ()) if worker.hostname in hosts}


def overdue(snapshot: Snapshot, settings: Settings, going: Collection[str]) -> dict[str, str]:
    """Workers that the collector has not listed for the whole of `worker_start_timeout`."""
    view, limit = snapshot.condor, settings.worker_start_timeout
    if not view.missing_since:
        return {}
    return {
        worker.name: f"it has not joined the pool in {format_duration(limit)}"
        for worker in serving(snapshot, going)
        if view.taken_at - view.missing_since.get(worker.name, view.taken_at) > limit
    }


def outdated(
    snapshot: Snapshot, profiles: Mapping[str, Profile], settings: Settings, now: float, going: Collection[str]
) -> dict[str, str]:
    """Workers with old settings or past their age: the idle ones at once, the busy ones within the budget."""
    slots = snapshot.condor.slots
    reasons, oldest = [], now - settings.max_worker_age
    for worker in ordinary(snapshot, going):
        if worker.agent_id in profiles and worker.profile != profiles[worker.agent_id].key:
            reasons.append((worker, "the workers' settings have changed"))
        elif worker.launched_at < oldest and (slot := slots.get(worker.name)):
            if slot.jobs and worker.pool in settings.elastic_pools:
                continue  # Its VM would be paid for while it empties. It goes with that VM, at `max_machine_age`.
            reasons.append((worker, f"it is older than {format_duration(settings.max_worker_age)}"))
    if not reasons:
        return {}
    busy = {name for name, slot in slots.items() if slot.jobs}
    allowed = share_of(settings.disruption_budget, len(slots)) - sum(
        worker.retiring or worker.name in going or worker.state is TaskState.ORPHANED
        for worker in snapshot.workers
        if worker.name in busy
    )
    chosen = {}
    for worker, reason in reasons:
        if worker.name in busy and allowed > 0:
            allowed -= 1
        elif worker.name in busy or (worker.joined and worker.name not in slots):
            continue
        chosen[worker.name] = reason
    return chosen


def idle(snapshot: Snapshot, settings: Settings, going: Collection[str], needed: Collection[str]) -> dict[str, str]:
    """Workers idle past the time-out, but for those that waiting jobs or `number_of_wn_instances` need."""
    view, chosen = snapshot.condor, {}
    empty = {name for name, slot in view.slots.items() if not slot.jobs}
    workers = (
        [worker for worker in ordinary(snapshot, going) if worker.standing or worker.name in empty] if empty else []
    )
    surplus = sum(worker.standing for worker in workers) - settings.number_of_wn_instances
    # The negotiator may prefer a worker that we did not count on, so all get a moment more while it matches.
    limit = settings.worker_idle_timeout + (COLLECTOR_LAG if needed else 0)
    for worker in workers:
        slot = view.slots.get(worker.name)
        if not slot or slot.jobs or worker.name in needed:
            continue
        if view.taken_at - slot.changed_at >= limit and (not worker.standing or surplus > 0):
            surplus -= worker.standing
            chosen[worker.name] = f"it has been idle for {format_duration(settings.worker_idle_timeout)}"
    return chosen
