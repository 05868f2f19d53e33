"""Room for new workers on the agents: offered now, free shortly, or held by idle workers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from condor_mesos.planner.actions import Launch, Plan, Sweep
from condor_mesos.planner.profile import Profile
from condor_mesos.planner.resources import NOTHING, Resources
from condor_mesos.planner.snapshot import Agent, Snapshot, State, Worker
from condor_mesos.settings import Settings

SMALLEST_TASK = Resources(cpus=0.01, memory=1)


@dataclass(slots=True)
class Machine:
    agent: Agent
    profile: Profile
    offered: Resources
    soon: Resources  # Free now, or once its idle retiring workers have gone.
    gpu_ids: list[str]
    places: float = float("inf")  # How many more workers it may get in this pass.
    spare: dict[str, Worker] = field(default_factory=dict)  # Idle workers that no job needs.

    def cleared(self) -> Resources:
        room = self.soon
        for worker in self.spare.values():
            room = room.plus(worker.reserved)
        return room


class Machines:
    """Hands out room within one pass, and never the same room twice."""

    def __init__(
        self, snapshot: Snapshot, profiles: Mapping[str, Profile], settings: Settings, now: float, plan: Plan
    ) -> None:
        self._plan = plan
        self.places = self.places_soon = settings.max_workers - len(snapshot.workers)
        self._spare: dict[str, Machine] = {}
        self._usable: list[Machine] = []
        self._candidates: dict[tuple[str, str], list[Machine]] = {}
        workers: defaultdict[str, list[Worker]] = defaultdict(list)
        for worker in snapshot.workers:
            workers[worker.agent_id].append(worker)
        for agent in snapshot.agents:
            machine = self._survey(agent, profiles[agent.id], workers[agent.id], snapshot)
            backoff = snapshot.backoffs.get(agent.id)
            if not agent.active or (backoff and now < backoff.until):
                continue
            self._sweep(machine, workers[agent.id], snapshot)
            if backoff:
                machine.places = int(all(worker.joined for worker in workers[agent.id]))
            if agent.hostname not in snapshot.levers.drained:
                self._usable.append(machine)
                self._spare.update(dict.fromkeys(machine.spare, machine))
        # The fullest first, which leaves whole agents for large jobs and for release.
        self._usable.sort(key=lambda machine: (machine.soon.gpus, machine.soon.cpus, machine.agent.hostname))

    def _survey(self, agent: Agent, profile: Profile, workers: list[Worker], snapshot: Snapshot) -> Machine:
        free, leaving, spare = agent.total.minus(agent.foreign), NOTHING, {}
        for worker in workers:
            free = free.minus(worker.reserved)
            slot = snapshot.condor.slots.get(worker.name)
            if worker.state in (State.UNREACHABLE, State.ORPHANED) or (slot and slot.jobs):
                continue
            if worker.retiring or worker.name in self._plan.retirements:
                leaving = leaving.plus(worker.reserved)
                self.places_soon += 1
            elif slot:
                spare[worker.name] = worker
        offer = snapshot.offers.get(agent.id)
        if not offer:
            return Machine(agent, profile, NOTHING, free.plus(leaving), [], spare=spare)
        taken = {gpu for worker in workers for gpu in worker.gpu_ids}
        gpu_ids = [gpu for gpu in offer.gpu_ids if gpu not in taken]
        offered = offer.resources.at_most(free._replace(gpus=min(free.gpus, len(gpu_ids))))
        return Machine(agent, profile, offered, free.plus(leaving), gpu_ids, spare=spare)

    def _sweep(self, machine: Machine, workers: list[Worker], snapshot: Snapshot) -> None:
        offer = snapshot.offers.get(machine.agent.id)
        left = offer.resources if offer else NOTHING
        for worker in workers:
            if worker.state is not State.ORPHANED:
                continue
            reserved = worker.reserved.at_most(left)
            if reserved.covers(SMALLEST_TASK):
                self._plan.sweeps.append(Sweep(worker, reserved))
                left = left.minus(reserved)
                machine.offered = machine.offered.at_most(left)
            else:
                self._plan.wanted.add((machine.agent.id, worker.reserved))

    def keep(self, worker: str) -> None:
        """This worker is not to make way."""
        if machine := self._spare.pop(worker, None):
            del machine.spare[worker]

    def launches(
        self, profile: Profile, request: Resources, hosts: frozenset[str] | None, reason: str, standing: bool
    ) -> Iterator[Launch]:
        """Workers on the offers in hand, one for each that the caller takes."""
        for machine, size in self._fitting("offered", lambda machine: machine.offered, profile, request, hosts):
            if self.places <= 0:
                return
            reserved, gpus = profile.reservation(size), int(size.gpus)
            gpu_ids, machine.gpu_ids = machine.gpu_ids[:gpus], machine.gpu_ids[gpus:]
            machine.offered = machine.offered.minus(reserved)
            self.places -= 1
            self._take(machine, reserved)
            yield Launch(machine.agent, profile, size, reserved, tuple(gpu_ids), standing, reason)

    def bookings(
        self, profile: Profile, request: Resources, hosts: frozenset[str] | None, make_way_for: str
    ) -> Iterator[Resources]:
        """Workers that can start once Mesos offers the room. With `make_way_for`, idle workers retire to free it."""
        tier, room = ("cleared", Machine.cleared) if make_way_for else ("soon", lambda machine: machine.soon)
        least = profile.reservation(profile.sizes(request)[0])
        for machine, size in self._fitting(tier, room, profile, request, hosts):
            if self.places_soon + (len(self._spare) if make_way_for else 0) <= 0:
                return
            while not machine.soon.covers(least):
                self._retire(next(iter(machine.spare)), make_way_for)
            while self.places_soon <= 0:
                self._retire(next(iter(self._spare)), make_way_for)
            size = size.at_most(profile.largest_in(machine.soon))
            self._take(machine, profile.reservation(size))
            self._plan.wanted.add((machine.agent.id, least))
            yield size

    def _retire(self, name: str, make_way_for: str) -> None:
        machine = self._spare.pop(name)
        machine.soon = machine.soon.plus(machine.spare.pop(name).reserved)
        self.places_soon += 1
        self._plan.retirements[name] = f"it makes way for {make_way_for}"
        self._candidates.pop(("soon", machine.profile.key), None)

    def _take(self, machine: Machine, reserved: Resources) -> None:
        machine.soon = machine.soon.minus(reserved)
        machine.offered = machine.offered.at_most(machine.soon)
        machine.places -= 1
        self.places_soon -= 1
        self.places = min(self.places, self.places_soon)

    def _fitting(
        self,
        tier: str,
        room: Callable[[Machine], Resources],
        profile: Profile,
        request: Resources,
        hosts: frozenset[str] | None,
    ) -> Iterator[tuple[Machine, Resources]]:
        """Yields a machine and a worker's size until it is full; the caller takes that room each time."""
        key = tier, profile.key
        if key not in self._candidates:
            smallest = profile.reservation(profile.sizes()[0])
            self._candidates[key] = [
                machine for machine in self._usable if machine.profile is profile and room(machine).covers(smallest)
            ]
        least, most = profile.sizes(request)
        needed = profile.reservation(least)
        for machine in self._candidates[key]:
            if hosts is None or machine.agent.hostname in hosts:
                while machine.places > 0 and (available := room(machine)).covers(needed):
                    yield machine, most.at_most(profile.largest_in(available)).at_least(least)
