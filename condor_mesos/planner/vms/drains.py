"""Which VMs should drain. Draining never ends a job, and is called off when its cause has passed."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator, Mapping

from condor_mesos.planner import budget
from condor_mesos.planner.profile import Profile
from condor_mesos.planner.resources import NOTHING
from condor_mesos.planner.snapshot import Drain, Server, is_for_images
from condor_mesos.planner.vms.decisions import Blame, Decision, Noted, Timer, Wake, draining, reopened
from condor_mesos.planner.vms.fleet import Fleet, Member
from condor_mesos.planner.vms.patience import idle_until, paid_until
from condor_mesos.planner.vms.spare import Spare
from condor_mesos.planner.workers.retirement import COLLECTOR_LAG, share_of
from condor_mesos.settings.units import format_duration
from condor_mesos.settings.window import parse_window

CANCEL_AFTER = 30  # Seconds, in which a corrected submit can still take over a VM that is booting.
BRIEFLY = 0.1  # The share of its idle time that a quiet pool's VM gets while the next job has room elsewhere.


def drain(one: Member, cause: Drain, reason: str) -> Noted:
    return Noted(one.vm.name, draining(one.note, cause, reason))


def review(fleet: Fleet) -> Iterator[Decision]:
    """Calls drains off, and begins those that an operator or Heat demands."""
    drained = fleet.snapshot.levers.drained
    for one in fleet.members:
        note = one.note
        if note.drain and not note.removed and has_passed(one, fleet):
            note = reopened(note)
        if drained and one.vm.name in drained and not note.drain and not note.removed:
            note = draining(note, Drain.ASKED, "it was drained")
        if one.vm.blocking and fleet.shrinking and not note.reason:
            note = draining(note, Drain.OUTDATED, "Heat refuses every update while it exists; was its image deleted?")
        if note is not one.note:
            yield Noted(one.vm.name, note)


def has_passed(one: Member, fleet: Fleet) -> bool:
    match one.note.drain:
        case Drain.IDLE:
            return bool(one.jobs) or fleet.snapshot.levers.scale_down_paused
        case Drain.ASKED:
            return one.vm.name not in fleet.snapshot.levers.drained
        case Drain.OUTDATED:
            return one.vm.pool in fleet.next_vms and not (one.vm.blocking or staleness(one, fleet))
    return False


def surplus(fleet: Fleet) -> Iterator[Decision]:
    """VMs that make way for another pool's, whose pool is gone, or that are over its max and have the least to lose.

    Once the budget is spent, every VM is one too many.
    """
    yield Wake(budget.spent_at(fleet.snapshot.spending, fleet.settings, fleet.now))
    turn, making_way = fleet.snapshot.timers.turn, fleet.snapshot.timers.making_way
    pools: defaultdict[str, list[Member]] = defaultdict(list)
    for one in fleet.members:
        if one.note.reason and (one.note.drain is not Drain.SURPLUS or one.note.removed):
            continue
        if fleet.budget_spent:
            yield drain(one, Drain.SURPLUS, "the budget has nothing left for elastic VMs")
        elif turn and one.vm.name in turn.vms:
            yield drain(
                one, Drain.SURPLUS, f"it makes way for a VM of pool {turn.pool}, for which jobs have long waited"
            )
        elif gang := making_way.get(one.vm.name):
            yield drain(one, Drain.SURPLUS, f"it makes way for the VMs of the parallel job {gang}")
        else:
            pools[one.vm.pool].append(one)
    elastic = fleet.settings.elastic_pools
    for name, members in pools.items():
        most = elastic[name].max if name in elastic else 0
        over = max(0, len(members) - most)
        if over:
            members.sort(key=lambda one: (not one.note.drain, bool(one.note.agent_id), one.jobs))
        for one in members[:over]:
            gone = "its work on an image is over" if is_for_images(name) else f"pool {name} has been removed"
            yield drain(one, Drain.SURPLUS, f"the max of pool {name} is {most}" if name in elastic else gone)
        for one in members[over:]:
            if one.note.drain:
                yield Noted(one.vm.name, reopened(one.note))


def idle(
    fleet: Fleet,
    profiles: Mapping[str, Profile],
    spare: Spare,
    free: int,
    needed: Container[str],
    going: Container[str],
    crowded: bool,
) -> Iterator[Decision]:
    """VMs that have had no job for their idle time, but for those that `min`, the spare or waiting jobs need.

    `free` is the number of free cores that count as spare, and `going` are the workers that this pass retires.
    If the pools are `crowded`, jobs wait for the quota that these VMs hold, so none stays only for being paid.
    """
    ripe = []
    for one in fleet.members:
        if not one.jobs and one.agent and one.agent.foreign == NOTHING and not one.note.reason:
            since, until = idle_spell(one, fleet)
            earliest = since + BRIEFLY * (until - since) if is_in_quiet_pool(one, fleet, spare) else until
            yield from (Timer("idle_since", one.vm.name, since), Wake(earliest if fleet.now < earliest else until))
            if fleet.now >= earliest and one.vm.name not in needed and is_unused(one, fleet, going):
                ripe.append((one, one.agent, since, until))
    if not ripe or not fleet.shrinking:
        return
    staying = Counter([one.vm.pool for one in fleet.members if not one.note.reason])
    kept_until = {one.vm.pool: one.vm.ordered_at + fleet.settings.scale_down_delay for one in fleet.members}
    for one, agent, since, until in sorted(ripe, key=lambda each: (-each[0].vm.uses.cores, each[0].vm.ordered_at)):
        name, cores = one.vm.pool, spare.cores_in(profiles[agent.id])
        if fleet.now < until and free - cores < cores / 2:
            continue
        if failing := fleet.snapshot.backoffs.get(agent.id):
            yield from (Blame(one.vm, failing.error), drain(one, Drain.IDLE, f"its workers fail: {failing.error}"))
            staying[name] -= 1
        elif staying[name] <= fleet.settings.pools[name].min:
            continue
        elif fleet.now < kept_until[name]:
            yield Wake(kept_until[name])
        elif not crowded and fleet.now < (paid := paid_until(one.vm, fleet.now, fleet)):
            yield Wake(paid)
        elif cores and spare.is_worth(cores, free - cores):
            yield Wake(fleet.now + spare.seconds_left())
        else:
            yield drain(one, Drain.IDLE, f"it has been idle for {format_duration(round(fleet.now - since))}")
            staying[name] -= 1
            free -= cores


def unneeded(fleet: Fleet, unused: Collection[str], spare: Spare, free: int) -> Iterator[Decision]:
    """Cancels VMs that have yet to join and whose jobs have been removed or held, the newest first.

    If a job has started meanwhile, theirs may only have found room elsewhere. The pool is then at work, so they join,
    unless it is quiet: then they go at once.
    """
    started_at = max((slot.changed_at for slot in fleet.snapshot.condor.slots.values() if slot.jobs), default=-math.inf)
    staying = Counter([one.vm.pool for one in fleet.members if not one.note.reason])
    for one in (one for one in reversed(fleet.members) if one.vm.name in unused and not one.may_have_joined):
        since, next_vm = fleet.snapshot.timers.unneeded_since.get(one.vm.name, fleet.now), fleet.next_vms[one.vm.pool]
        if started_at >= since - COLLECTOR_LAG:
            since = -math.inf if is_in_quiet_pool(one, fleet, spare) else math.inf
        until = since + max(CANCEL_AFTER, fleet.settings.machine_idle_timeout or 0)
        until, cores = max(until, one.vm.ordered_at + fleet.settings.scale_down_delay), spare.cores_in(next_vm.profile)
        if one.vm.server is Server.PRESENT:
            until = max(until, paid_until(one.vm, fleet.now, fleet))
        yield from (Timer("unneeded_since", one.vm.name, since), Wake(until))
        wanted = staying[next_vm.name] <= next_vm.pool.min or (cores and spare.is_worth(cores, free - cores))
        if fleet.now >= until and not wanted:
            yield drain(one, Drain.IDLE, "no job waits for it any more")
            staying[next_vm.name] -= 1
            free -= cores


def is_in_quiet_pool(one: Member, fleet: Fleet, spare: Spare) -> bool:
    """A `machine_idle_timeout` holds however quiet the pool is."""
    return one.vm.pool == spare.quiet_pool and not fleet.settings.machine_idle_timeout


def idle_spell(one: Member, fleet: Fleet) -> tuple[float, float]:
    """Since when the VM has had no job, and when its idle time is over."""
    slots = (fleet.snapshot.condor.slots.get(worker.name) for worker in one.workers)
    since = fleet.snapshot.timers.idle_since.get(one.vm.name, fleet.now)
    since = max([since, *(slot.changed_at for slot in slots if slot)])
    return since, idle_until(one.vm, since, fleet)


def is_unused(one: Member, fleet: Fleet, going: Container[str]) -> bool:
    """A worker that the collector does not list may have jobs, and a standing one is to stay."""
    listed = fleet.snapshot.condor.slots
    return all(worker.name in listed and (not worker.standing or worker.name in going) for worker in one.workers)


def staleness(one: Member, fleet: Fleet) -> str:
    if one.vm.spec != fleet.next_vms[one.vm.pool].spec:
        return "its pool's VMs are now made differently"
    if fleet.now - one.vm.ordered_at > fleet.settings.max_machine_age:
        return f"it is older than {format_duration(fleet.settings.max_machine_age)}"
    return ""


def outdated(fleet: Fleet, orders: int, needed: Container[str]) -> Iterator[Decision]:
    """In the window, the emptiest first. A VM uses up the budget until its successor has joined."""
    window = fleet.settings.maintenance_window
    if window and not parse_window(window).holds(fleet.now):
        return
    specs = {name: one.spec for name, one in fleet.next_vms.items() if len(fleet.failing_zones(one)) < len(one.zones)}
    oldest = fleet.now - fleet.settings.max_machine_age
    stale = [
        one
        for one in fleet.members
        if one.vm.pool in specs and (one.vm.spec != specs[one.vm.pool] or one.vm.ordered_at < oldest)
    ]
    if not stale:
        return
    unavailable = orders + sum(bool(one.note.reason) or not one.agent for one in fleet.members)
    allowed = max(0, share_of(fleet.settings.disruption_budget, len(fleet.members)) - unavailable)
    ready = [one for one in stale if one.agent and not one.note.reason and one.vm.name not in needed]
    for one in sorted(ready, key=lambda one: one.jobs)[:allowed]:
        yield drain(one, Drain.OUTDATED, staleness(one, fleet))
