"""In a full pool, small jobs take each core as it frees. So one machine at a time is emptied for a large job."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from condor_mesos.planner.profile import Profile
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Agent, Shape, Slot, Snapshot, Stall, Turn, Verdict, Worker
from condor_mesos.planner.workers.retirement import serving


class Clearing(NamedTuple):
    turn: Turn
    retirements: dict[str, str]  # Worker name to reason.


class Review(NamedTuple):
    starved: dict[str, Stall]  # By shape: since when none of its jobs has started.
    clearing: Clearing | None
    next_at: float


def present_turn(snapshot: Snapshot) -> Turn | None:
    """The last pass's, until one of its jobs has started or its machine is lost to it."""
    turn = snapshot.timers.turn
    if (
        turn
        and any(shape.key == turn.shape and shape.demand >= turn.demand for shape in snapshot.condor.shapes)
        and (turn.pool or any(agent.id == turn.agent_id and is_usable(agent, snapshot) for agent in snapshot.agents))
    ):
        return turn
    return None


def review(
    shapes: Sequence[Shape], snapshot: Snapshot, timeout: float, now: float, clear: Callable[[Shape], Clearing | None]
) -> Review:
    """`shapes` have jobs for which there is no room, and none to come. `clear` proposes how to make room for one."""
    starved, clearing, next_at = {}, None, math.inf
    busy = shapes and any(slot.jobs for slot in snapshot.condor.slots.values())
    for shape in shapes:
        before = snapshot.timers.starved.get(shape.key)
        since = before.at if before and shape.demand >= before.demand else now
        if now >= since + timeout and not (clearing or snapshot.timers.turn):
            clearing = clear(shape)
            since = now if clearing or busy else since  # In an idle pool, trying again later would change nothing.
        starved[shape.key] = Stall(shape.demand, since)
        if since + timeout > now:
            next_at = min(next_at, since + timeout)
    return Review(starved, clearing, next_at)


def workers_by_agent(snapshot: Snapshot, going: Collection[str]) -> dict[str, list[Worker]]:
    workers = defaultdict(list)
    for worker in serving(snapshot, going):
        workers[worker.agent_id].append(worker)
    return workers


def clear_machine(
    shape: Shape, snapshot: Snapshot, profiles: Mapping[str, Profile], workers: Mapping[str, list[Worker]]
) -> Clearing | None:
    """Of the machines on which smaller jobs keep these out, the one with the fewest jobs."""
    slots = snapshot.condor.slots
    crowded = [
        (sum(slots[worker.name].jobs for worker in workers[agent.id]), agent.hostname, agent.id)
        for agent in snapshot.agents
        if agent.id in workers and is_usable(agent, snapshot)
        if (verdict := shape.verdicts.get(profiles[agent.id].key)) and would_hold(agent, profiles[agent.id], verdict)
        if all(crowds_out(verdict.request, worker, slots.get(worker.name)) for worker in workers[agent.id])
    ]
    if not crowded:
        return None
    _, hostname, agent_id = min(crowded)
    reason = f"jobs {shape.job_ids} need the room of {hostname}"
    return Clearing(Turn(shape.key, shape.demand, agent_id, hostname), {one.name: reason for one in workers[agent_id]})


def is_usable(agent: Agent, snapshot: Snapshot) -> bool:
    return agent.active and agent.hostname not in snapshot.levers.drained


def would_hold(agent: Agent, profile: Profile, verdict: Verdict) -> bool:
    if verdict.refusal or (verdict.hosts is not None and agent.hostname not in verdict.hosts):
        return False
    return agent.total.minus(agent.foreign).covers(profile.reservation(profile.sizes(verdict.request)[0]))


def crowds_out(request: Resources, worker: Worker, slot: Slot | None) -> bool:
    """Whether the end of one average job would still leave too little for the request."""
    if not slot or worker.gang:
        return False
    average = Resources(*(amount / max(slot.jobs, 1) for amount in worker.size.minus(slot.free)))
    return not slot.free.plus(average).covers(request)
