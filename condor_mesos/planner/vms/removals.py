"""The only rules under which a VM is removed: it is dead, or it has drained and says itself that it is empty."""

from collections.abc import Iterator

from condor_mesos.planner.problems import Problem, ProblemCode
from condor_mesos.planner.resources import NOTHING
from condor_mesos.planner.snapshot import SERVING, Agent, Drain, Server, TaskState
from condor_mesos.planner.vms.decisions import (
    Blame,
    Cordon,
    Decision,
    Noted,
    Probe,
    Retire,
    Timer,
    Uncordon,
    Wake,
    draining,
    removed,
)
from condor_mesos.planner.vms.fleet import Fleet, Member
from condor_mesos.settings.units import format_duration

REPORT_LIFETIME = 15  # Seconds for which an agent's own word counts.
BUILDER_PATIENCE = 4  # In times machine_join_timeout. A builder also has to wait for the upload of its snapshot.
MANY_SILENT, MANY_SILENT_SHARE = 3, 1 / 3


def dead(fleet: Fleet) -> Iterator[Decision]:
    """VMs that never join, whose server is gone, or that have been silent for the whole lease."""
    silent = []
    for one in fleet.members if fleet.informed else ():
        if (one.agent and one.agent.active) or one.note.removed:
            continue
        if one.vm.is_builder and one.vm.pool not in fleet.settings.pools:
            yield from dismiss(one, fleet)
        elif not one.may_have_joined:
            yield from not_joining(one, fleet)
        elif is_silent(one, fleet):
            if one.vm.server is Server.GONE:
                yield from remove(one, "Nova says that its server is gone", fleet)
            elif not one.jobs:  # While the collector hears of a job, that job's lease is being renewed.
                silent.append(one)
    joined = sum(one.may_have_joined for one in fleet.members) if silent else 0
    if len(silent) >= MANY_SILENT and len(silent) > MANY_SILENT_SHARE * joined:
        message = f"{len(silent)} of {joined} VMs are silent at once, so none is taken for dead"
        yield Problem(ProblemCode.MANY_SILENT, f"{message}. Check the network, or delete their servers in Nova")
        return
    for one in silent:
        since, lease = fleet.snapshot.timers.silent_since.get(one.vm.name, fleet.now), fleet.settings.job_lease
        yield from (Timer("silent_since", one.vm.name, since), Wake(since + lease))
        if fleet.now >= since + lease:
            yield from remove(one, f"it has been silent for job_lease ({format_duration(lease)})", fleet)


def dismiss(builder: Member, fleet: Fleet) -> Iterator[Decision]:
    """Also while scale-down is paused, since it could never take a job."""
    if fleet.acting:
        reason = "a builder is no longer needed"
        yield Noted(builder.vm.name, removed(draining(builder.note, Drain.IDLE, reason), reason))


def not_joining(one: Member, fleet: Fleet) -> Iterator[Decision]:
    vm = one.vm
    limit = fleet.settings.machine_join_timeout * (BUILDER_PATIENCE if vm.is_builder else 1)
    if vm.error or vm.server is Server.GONE:
        error = f"it failed before it joined: {vm.error or 'its server is gone'}"
    elif fleet.now >= vm.ordered_at + limit:
        fault = fleet.cloud.faults.get(vm.name)
        goal = "finished" if vm.is_builder else "joined"
        error = f"it has not {goal} in {format_duration(limit)}{f': {fault.summary}' if fault else ''}"
    else:
        yield Wake(vm.ordered_at + limit)
        return
    if fleet.acting:
        yield Blame(vm, error)
        yield from remove(one, error, fleet)


def is_silent(one: Member, fleet: Fleet) -> bool:
    """Mesos does not tell whether a deactivated agent is connected, so that one gets time to answer a probe."""
    if not one.agent:
        return True
    asked_for = fleet.now - fleet.snapshot.timers.cordoned_at.get(one.vm.name, fleet.now)
    return asked_for > REPORT_LIFETIME and reported_work(one, fleet) is None


def reported_work(one: Member, fleet: Fleet, since: float = 0) -> int | None:
    """The tasks and containers that a deactivated agent has just reported, if it was asked after `since`."""
    report = fleet.cloud.reports.get(one.vm.name)
    if one.agent and report and report.asked_at >= max(since, fleet.now - REPORT_LIFETIME):
        return report.tasks + report.containers
    return None


def remove(one: Member, reason: str, fleet: Fleet) -> Iterator[Decision]:
    if fleet.acting:
        yield Noted(one.vm.name, removed(one.note, reason))


def next_steps(fleet: Fleet) -> Iterator[Decision]:
    """Takes each VM that is leaving a step further."""
    for one in fleet.members if fleet.acting else ():
        if not (one.note.reason or (one.agent and one.agent.deactivated)):
            continue
        for worker in one.workers if one.note.reason else ():
            if worker.phase in SERVING:
                yield Retire(worker.name, f"its VM is draining: {one.note.reason}")
        if one.note.removed:
            continue
        if one.agent:
            yield from cordon(one, one.agent, fleet)
        elif not one.may_have_joined and fleet.shrinking:
            yield from remove(one, one.note.reason, fleet)


def cordon(one: Member, agent: Agent, fleet: Fleet) -> Iterator[Decision]:
    # An orphan is swept by a task, which needs an offer.
    if not one.note.drain or any(worker.state is TaskState.ORPHANED for worker in one.workers):
        if agent.deactivated:
            yield Uncordon(agent.id)
    elif not agent.deactivated:
        yield Cordon(agent.id, one.note.reason)
    else:
        since = fleet.snapshot.timers.cordoned_at.get(one.vm.name, fleet.now)
        yield Timer("cordoned_at", one.vm.name, since)
        empty = not one.workers and agent.foreign == NOTHING and reported_work(one, fleet, since) == 0
        if empty and fleet.shrinking:
            yield from remove(one, one.note.reason, fleet)
        else:
            yield Probe(one.vm.name)
