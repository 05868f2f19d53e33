"""Room for new workers on the agents: offered now, free, or held by idle workers.

A `try_` method only proposes placements, which the caller may drop. `launch` and `book` commit one.

Launching a worker or retiring an idle one changes neither the order of the agents nor what the other jobs find on
them, so the next pass makes the same choices and adds nothing to them.
"""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal, NamedTuple

from condor_mesos.planner.actions import Launch
from condor_mesos.planner.capacity.shortlist import Shortlist
from condor_mesos.planner.profile import Profile
from condor_mesos.planner.resources import NOTHING, Resources, pack, total
from condor_mesos.planner.snapshot import Agent, Slot, Snapshot, TaskState, Verdict, Worker
from condor_mesos.settings import Settings

OUT_OF_REACH = (TaskState.UNREACHABLE, TaskState.ORPHANED)
Tier = Literal["offered", "free", "cleared"]  # Which of an agent's amounts a placement takes from.


@dataclass(slots=True)
class AgentRoom:
    agent: Agent
    profile: Profile
    free: Resources  # Held by no task.
    soon: Resources  # Free once its idle retiring workers have gone.
    cleared: Resources  # Free if its spare workers went too.
    spare: dict[str, Worker]  # Idle workers that no job needs.
    offered: Resources = NOTHING
    gpu_ids: list[str] = field(default_factory=list)
    workers_left: float = float("inf")  # How many more workers it may get in this pass.


class Placement(NamedTuple):
    """A worker that an agent has room for."""

    room: AgentRoom
    size: Resources
    reserved: Resources
    least: Resources  # The smallest offer on which a worker for these jobs could start.
    jobs: int = 0  # How many of the jobs it holds.
    rest: Resources = NOTHING  # What they leave free in it.


def is_full(agent: Agent, workers: list[Worker], slots: Mapping[str, Slot]) -> bool:
    """Whether busy workers hold every core, so that there is nothing to survey."""
    cores = agent.total.cpus
    for worker in workers:
        slot = slots.get(worker.name)
        if not slot or not slot.jobs or worker.state is TaskState.ORPHANED:
            return False
        cores -= worker.reserved.cpus
    return cores <= 0


def takes_tasks(agent: Agent, snapshot: Snapshot, now: float) -> bool:
    backoff = snapshot.backoffs.get(agent.id)
    return agent.active and not (backoff and now < backoff.until)


def survey(
    agent: Agent, profile: Profile, workers: list[Worker], snapshot: Snapshot, going: Container[str]
) -> tuple[AgentRoom, float, int]:
    """Also returns the cores that no busy worker holds, and the number of idle workers that are leaving."""
    slots = snapshot.condor.slots
    unused, leaving, spare = agent.total.cpus - agent.foreign.cpus, [], {}
    for worker in workers:
        slot = slots.get(worker.name)
        if slot and slot.jobs:
            unused -= worker.reserved.cpus
        elif worker.state in OUT_OF_REACH or worker.sweeps:
            continue  # Its container may have jobs that we cannot see.
        elif worker.retiring or worker.name in going:
            leaving.append(worker.reserved)
        elif slot and not worker.gang:
            spare[worker.name] = worker
    free = agent.total.minus(total([agent.foreign, *(worker.reserved for worker in workers)]))
    soon = total([free, *leaving])
    room = AgentRoom(agent, profile, free, soon, total([soon, *(one.reserved for one in spare.values())]), spare)
    if offer := snapshot.offers.get(agent.id):
        taken = {gpu for worker in workers for gpu in worker.gpu_ids}
        room.gpu_ids = [gpu for gpu in offer.gpu_ids if gpu not in taken]
        room.offered = offer.resources.at_most(Resources(*free[:3], min(free.gpus, len(room.gpu_ids))))
    if agent.id in snapshot.backoffs:  # An agent whose workers have failed gets one at a time.
        room.workers_left = int(all(worker.joined for worker in workers))
    return room, unused, len(leaving)


class AgentCapacity:
    def __init__(
        self, snapshot: Snapshot, profiles: Mapping[str, Profile], settings: Settings, now: float, going: Container[str]
    ) -> None:
        """`going` are the workers that this pass retires."""
        self._workers_left = self._places_soon = settings.max_workers - len(snapshot.workers)
        self._spare: dict[str, AgentRoom] = {}  # By worker.
        self._usable: defaultdict[str, list[AgentRoom]] = defaultdict(list)  # By profile.
        self._shortlists: dict[tuple[Tier, str, float, float], Shortlist[AgentRoom]] = {}
        workers: defaultdict[str, list[Worker]] = defaultdict(list)
        for worker in snapshot.workers:
            workers[worker.agent_id].append(worker)
        ranked = []
        for agent in snapshot.agents:
            if is_full(agent, workers[agent.id], snapshot.condor.slots):
                continue
            room, unused, leaving = survey(agent, profiles[agent.id], workers[agent.id], snapshot, going)
            self._places_soon += leaving
            self._spare.update(dict.fromkeys(room.spare, room))
            if takes_tasks(agent, snapshot, now) and agent.hostname not in snapshot.levers.drained:
                ranked.append((unused, agent.hostname, agent.id, room))
        # The busiest first, which leaves whole agents for large jobs and for release.
        for *_, room in sorted(ranked):
            self._usable[room.profile.key].append(room)

    @property
    def at_limit(self) -> bool:
        """No place is left under `max_workers`, and no idle worker can give one up."""
        return self.workers_left <= 0

    @property
    def workers_left(self) -> int:
        return self._places_soon + len(self._spare)

    def rooms(self) -> Iterator[tuple[str, Resources]]:
        """What no worker holds or is about to, with its profile."""
        return ((key, room.soon) for key, rooms in self._usable.items() for room in rooms)

    def try_jobs(self, tier: Tier, profile: Profile, verdict: Verdict, jobs: int) -> list[Placement]:
        """Workers that hold up to this many jobs."""
        placements = []
        for room, size, reserved, least in self._fitting(tier, profile, verdict) if jobs else ():
            held, rest = pack(size, verdict.request, jobs)
            placements.append(Placement(room, size, reserved, least, held, rest))
            if not (jobs := jobs - held):
                break
        return placements

    def try_workers(self, tier: Tier, profile: Profile, verdict: Verdict, workers: int) -> list[Placement]:
        """Up to this many workers, for jobs that are yet to come."""
        return [Placement(*one) for one in itertools.islice(self._fitting(tier, profile, verdict), max(0, workers))]

    def launch(self, placement: Placement, reason: str, standing: bool) -> Launch:
        """Commit a placement on the offers in hand."""
        room, gpus = placement.room, int(placement.size.gpus)
        gpu_ids, room.gpu_ids = room.gpu_ids[:gpus], room.gpu_ids[gpus:]
        room.offered = room.offered.minus(placement.reserved)
        self._take(room, placement.reserved)
        return Launch(room.agent, room.profile, placement.size, placement.reserved, tuple(gpu_ids), standing, reason)

    def book(self, placement: Placement) -> list[str]:
        """Commit a placement that must wait for an offer. Returns the idle workers that have to make way for it."""
        room, displaced = placement.room, []
        while room.spare and not room.soon.covers(placement.reserved):
            displaced.append(self._release(next(iter(room.spare))))
        while self._places_soon <= 0:
            displaced.append(self._release(next(iter(self._spare))))
        self._take(room, placement.reserved)
        return displaced

    def keep(self, worker: str) -> None:
        """This worker is not to make way."""
        if room := self._spare.pop(worker, None):
            room.cleared = room.cleared.minus(room.spare.pop(worker).reserved)

    def close(self, agent_id: str) -> None:
        """No more workers start there in this pass."""
        for room in itertools.chain.from_iterable(self._usable.values()):
            if room.agent.id == agent_id:
                room.workers_left = 0

    def reserve(self, workers: int) -> None:
        """Keep this many places under `max_workers` from all later launches of this pass."""
        self._workers_left -= workers
        self._places_soon -= workers

    def _release(self, worker: str) -> str:
        room = self._spare.pop(worker)
        room.soon = room.soon.plus(room.spare.pop(worker).reserved)
        self._places_soon += 1
        return worker

    def _take(self, room: AgentRoom, reserved: Resources) -> None:
        room.free = room.free.minus(reserved)
        room.soon = room.soon.minus(reserved)
        room.cleared = room.cleared.minus(reserved)
        room.offered = room.offered.at_most(room.free)
        room.workers_left -= 1
        self._workers_left -= 1
        self._places_soon -= 1

    def _fitting(
        self, tier: Tier, profile: Profile, verdict: Verdict
    ) -> Iterator[tuple[AgentRoom, Resources, Resources, Resources]]:
        """One worker after another, each in the room that those before it would leave."""
        if (workers_left := self.workers_left if tier == "cleared" else self._workers_left) <= 0:
            return
        least, most = profile.sizes(verdict.request)
        needed, amount_of = profile.reservation(least), attrgetter(tier)
        key = tier, profile.key, needed.cpus, needed.gpus
        if key not in self._shortlists:
            self._shortlists[key] = Shortlist(amount_of, self._usable[profile.key])
        for room in self._shortlists[key].covering(needed):
            if verdict.hosts is None or room.agent.hostname in verdict.hosts:
                left, own_workers_left = amount_of(room), room.workers_left
                while own_workers_left > 0 and left.covers(needed):
                    size = most.at_most(profile.largest_in(left)).at_least(least)
                    yield room, size, (reserved := profile.reservation(size)), needed
                    left, own_workers_left, workers_left = left.minus(reserved), own_workers_left - 1, workers_left - 1
                    if not workers_left:
                        return
