"""The released planner's parts for VMs. They wrote into their fleet's `Plan`, and their constructors decided too."""

from collections.abc import Container, Iterable, Iterator, Mapping

from condor_mesos.compat.workers import Pass
from condor_mesos.planner.actions import Plan, Waiting
from condor_mesos.planner.capacity.slots import Room
from condor_mesos.planner.profile import Profile
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Cloud, Drain, Shape, Snapshot, Vm
from condor_mesos.planner.vms import drains, removals, serving
from condor_mesos.planner.vms import fleet as todays_fleet
from condor_mesos.planner.vms import growth as todays_growth
from condor_mesos.planner.vms.decisions import Blame, Decision, Noted, Timer, Wake, reopened
from condor_mesos.planner.vms.fleet import Member
from condor_mesos.planner.vms.pools import NextVm
from condor_mesos.planner.vms.spare import Spare as SpareTarget
from condor_mesos.planner.vms.spare import free_cores, spare_of
from condor_mesos.settings import Settings


class Fleet(todays_fleet.Fleet):
    def __init__(self, snapshot: Snapshot, cloud: Cloud, settings: Settings, now: float, plan: Plan) -> None:
        super().__init__(snapshot, cloud, settings, now)
        self.plan = plan
        self.commit(removals.dead(self))

    def commit(self, decisions: Iterable[Decision]) -> None:
        super().commit(decisions)
        while self.decided:
            serving.write_decision(self.decided.pop(0), self.plan, self.now)

    def due(self, moment: float) -> bool:
        self.commit([Wake(moment)])
        return self.now >= moment

    def blame(self, vm: Vm, error: str) -> None:
        self.commit([Blame(vm, error)])

    def drain(self, one: Member, cause: Drain, reason: str) -> None:
        self.commit([drains.drain(one, cause, reason)])

    def reopen(self, one: Member) -> None:
        self.commit([Noted(one.vm.name, reopened(one.note))])

    def finish(self) -> None:
        self.commit(removals.next_steps(self))
        self.plan.removals += serving.removals_of(self)
        self.plan.memory = self.memory()


class Growth(todays_growth.Growth):
    def __init__(self, fleet: Fleet) -> None:
        super().__init__(fleet)
        self.orders = fleet.plan.orders
        fleet.commit(self.order_minimums() if fleet.acting else ())

    def serve(self, shape: Shape, jobs: int, places: int, judged: bool) -> Iterator[Waiting]:
        yield from super().serve(shape, jobs, places, judged)

    def stand(self, workers: int, places: int) -> int:
        return self.order_standing(workers, places)

    def learn(self, prospect: NextVm, reason: str) -> None:
        self.order_one(prospect, reason)

    def obstacle(self, prospect: NextVm) -> tuple[str, str] | None:
        return (why.code, why) if (why := self.why_not(prospect)) else None

    def order(self, prospect: NextVm, reason: str) -> Room:
        return self.commit(prospect, reason)


class Spare:
    def __init__(self, fleet: Fleet, growth: Growth) -> None:
        self._fleet, self._growth, self._whole, self.free = fleet, growth, spare_of(fleet), 0
        self.wanted = self._whole.wanted
        fleet.plan.timers.load, fleet.plan.timers.arrived_at, fleet.plan.timers.company = self._whole.arrivals

    @property
    def target(self) -> SpareTarget:
        return self._whole._replace(wanted=self.wanted)

    def empty_vms(self) -> list[Member]:
        return self.target.empty_members(self._fleet)

    def top_up(self, rooms: Iterable[tuple[str, Resources]], profiles: Mapping[str, Profile]) -> None:
        self.free = self._growth.order_spare(self.target, free_cores(rooms, profiles))

    def gives_up(self, profile: Profile) -> bool:
        if (cores := self.target.cores_in(profile)) and self.target.is_worth(cores, self.free - cores):
            return self._fleet.due(self._fleet.now + self.target.seconds_left())
        self.free -= cores
        return True


def review(fleet: Fleet) -> None:
    fleet.commit(drains.review(fleet))
    if fleet.shrinking:
        surplus(fleet)


def surplus(fleet: Fleet) -> None:
    fleet.commit(drains.surplus(fleet))


def idle(fleet: Fleet, profiles: Mapping[str, Profile], spare: Spare, needed: Container[str]) -> None:
    fleet.commit(drains.idle(fleet, profiles, spare.target, spare.free, needed, fleet.plan.retirements, crowded=False))


def has_idled(one: Member, fleet: Fleet) -> bool:
    since, until = drains.idle_spell(one, fleet)
    fleet.commit([Timer("idle_since", one.vm.name, since)])
    return fleet.due(until) and drains.is_unused(one, fleet, fleet.plan.retirements)


def outdated(fleet: Fleet, needed: Container[str]) -> None:
    fleet.commit(drains.outdated(fleet, len(fleet.plan.orders), needed))


class CloudPass(Pass, serving.CloudPass):
    def __init__(self, snapshot: Snapshot, fleet: Fleet, closed: Mapping[str, str]) -> None:
        serving.CloudPass.__init__(self, snapshot, fleet, closed)
        self._write_to(fleet.plan)
        self.growth = growth = Growth(fleet)
        self.spare = Spare(fleet, growth)

    def order_minimums(self) -> None:
        """The constructor of `Growth` has ordered them."""
