"""The released planner's parts for workers. Each was given a `Plan`, and wrote its decisions into that."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from condor_mesos.planner.actions import Launch, Plan, Waiting
from condor_mesos.planner.capacity.agents import AgentCapacity
from condor_mesos.planner.profile import Profile
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Agent, Shape, Snapshot, Turn, Verdict
from condor_mesos.planner.workers import orphans, serving, starvation
from condor_mesos.planner.workers.fairness import FairShare
from condor_mesos.settings import Settings


class Machines(AgentCapacity):
    def __init__(
        self, snapshot: Snapshot, profiles: Mapping[str, Profile], settings: Settings, now: float, plan: Plan
    ) -> None:
        self._plan, sweeps = plan, orphans.sweeps(snapshot, now)
        plan.sweeps += sweeps.started
        plan.wanted |= sweeps.wanted
        super().__init__(sweeps.snapshot, profiles, settings, now, plan.retirements)

    def launches(
        self, profile: Profile, request: Resources, hosts: frozenset[str] | None, reason: str, standing: bool
    ) -> Iterator[Launch]:
        while found := self.try_workers("offered", profile, Verdict(request, hosts=hosts), 1):
            yield self.launch(found[0], reason, standing)

    def bookings(
        self, profile: Profile, request: Resources, hosts: frozenset[str] | None, make_way_for: str
    ) -> Iterator[tuple[str, Resources]]:
        while found := self.try_workers(
            "cleared" if make_way_for else "free", profile, Verdict(request, hosts=hosts), 1
        ):
            agent = found[0].room.agent
            self._plan.retirements |= dict.fromkeys(self.book(found[0]), f"it makes way for {make_way_for}")
            self._plan.wanted.add((agent.id, found[0].least))
            yield agent.hostname, found[0].size


class Line(FairShare):
    def join(self, shape: Shape, profiles: Collection[str], waiting: Waiting) -> Waiting:
        self.add(shape, profiles)
        return self.explained(shape, profiles, waiting)


class Starvation:
    def __init__(self, snapshot: Snapshot, profiles: Mapping[str, Profile], plan: Plan) -> None:
        self._snapshot, self._profiles, self._plan = snapshot, profiles, plan

    def turn(self) -> Turn | None:
        return starvation.present_turn(self._snapshot)

    def suspend(self) -> Turn | None:
        timers = self._plan.timers
        timers.starved, timers.turn = dict(self._snapshot.timers.starved), self.turn()
        return timers.turn

    def review(self, capped: Sequence[Shape], settings: Settings, now: float) -> None:
        review = starvation.review(capped, self._snapshot, settings.starvation_timeout, now, self._clear_for)
        serving.write_review(review, self._plan)

    def _clear_for(self, shape: Shape) -> starvation.Clearing | None:
        workers = starvation.workers_by_agent(self._snapshot, self._plan.retirements)
        return starvation.clear_machine(shape, self._snapshot, self._profiles, workers)


def obstacles(snapshot: Snapshot, profiles: Mapping[str, Profile]) -> list[tuple[Agent, str, tuple[str, str]]]:
    return [(agent, profiles[agent.id].key, (why.code, why)) for agent, why in serving.closed_agents(snapshot)]


class Pass(serving.Pass):
    def __init__(self, snapshot: Snapshot, settings: Settings, now: float, plan: Plan | None = None) -> None:
        super().__init__(snapshot, settings, now)
        self._write_to(plan or Plan(memory=snapshot.memory))

    def _write_to(self, plan: Plan) -> None:
        plan.retirements, self.plan = self.plan.retirements, plan
        self.agents = Machines(self.snapshot, self.by_agent, self.settings, self.now, plan)
        self.fair_share, self.starvation = Line(), Starvation(self.snapshot, self.by_agent, plan)

    @property
    def obstacles(self) -> list[tuple[Agent, str, tuple[str, str]]]:
        return [(one, self.by_agent[one.id].key, (why.code, why)) for one, why in self.closed_agents]

    def place(self, shape: Shape, fits: dict[str, Verdict]) -> Iterator[Waiting]:
        yield from super().place(shape, fits)

    def overflow(self, shape: Shape, fits: dict[str, Verdict], jobs: int) -> Iterator[Waiting]:
        yield from super().overflow(shape, fits, jobs)

    def allowance(self, shape: Shape, fits: dict[str, Verdict]) -> int:
        demand, stall = self.counted_demand(shape, fits)
        self.plan.stalls |= {shape.key: stall} if stall else {}
        return demand

    def obstacle(self, fits: dict[str, Verdict]) -> tuple[str, str]:
        return (why := self.why_no_room(fits)).code, why
