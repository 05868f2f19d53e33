"""One pass: serve each shape from free slots, then from workers on their way, then from new ones."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from condor_mesos.planner import reasons
from condor_mesos.planner.actions import Launch, Plan, Waiting
from condor_mesos.planner.capacity.agents import AgentCapacity, Placement, Tier
from condor_mesos.planner.capacity.slots import ComingSlots, FreeSlots
from condor_mesos.planner.gangs.serving import Gangs
from condor_mesos.planner.gangs.sites import NoVms
from condor_mesos.planner.profile import Profile, profiles_of
from condor_mesos.planner.reasons import Outlook, Reason, as_reason
from condor_mesos.planner.resources import SMALLEST_JOB, Resources
from condor_mesos.planner.snapshot import Agent, Shape, Snapshot, Stall, TaskState, Turn, Verdict, Worker
from condor_mesos.planner.workers import orphans, retirement, starvation
from condor_mesos.planner.workers.allowances import Promised
from condor_mesos.planner.workers.fairness import FairShare
from condor_mesos.settings import Settings

SILENCE_GRACE = 60  # A running worker that the collector does not list counts as supply for this many seconds.
STALL_RETRY = 600  # After this many seconds a stalled shape gets room for one job, to try again.
ANY_JOB = Verdict(SMALLEST_JOB)


def closed_agents(snapshot: Snapshot) -> list[tuple[Agent, Reason]]:
    """The agents that are kept from taking workers, each with the reason. Those that fail come first."""
    found: list[tuple[Agent, Reason]] = []
    for agent in snapshot.agents:
        if backoff := snapshot.backoffs.get(agent.id):
            found.append((agent, reasons.AgentFailing(host=agent.hostname, error=backoff.error)))
        elif agent.hostname in snapshot.levers.drained:
            found.append((agent, reasons.AgentDrained(host=agent.hostname)))
        elif not agent.active:
            found.append((agent, reasons.AgentInactive(host=agent.hostname)))
    return sorted(found, key=lambda pair: pair[1].code)


def waits(shape: Shape, *outcomes: tuple[int, type[Reason]]) -> list[Waiting]:
    return [Waiting.of(shape.job_ids, jobs, reason()) for jobs, reason in outcomes if jobs]


class Pass:
    """It asks the rules, commits what they decide to its own account of the room, and writes the plan."""

    def __init__(self, snapshot: Snapshot, settings: Settings, now: float) -> None:
        self.snapshot, self.settings, self.now = snapshot, settings, now
        self.view = snapshot.condor
        self.acting = now <= self.view.fresh_until and not snapshot.levers.paused
        self.by_agent = by_agent = profiles_of(snapshot.agents, settings)
        self.profiles = {
            profile.key: profile for profile in sorted(by_agent.values(), key=lambda one: (one.total.gpus, one.key))
        }
        going, sweeps = retirement.drained(snapshot), orphans.sweeps(snapshot, now)
        if self.acting:
            going |= retirement.overdue(snapshot, settings, going)
            going |= retirement.outdated(snapshot, by_agent, settings, now, going)
        self.plan = Plan(retirements=going, sweeps=sweeps.started, wanted=sweeps.wanted, memory=snapshot.memory)
        self.agents = AgentCapacity(sweeps.snapshot, by_agent, settings, now, going)
        self.free = FreeSlots()
        self.unclaimed = FreeSlots()  # Those of them that the negotiator has passed over.
        self.starting = ComingSlots()
        self.booked = ComingSlots()  # In workers that wait for an offer.
        self.expected_ads: set[tuple[str, bool]] = set()  # The kinds of worker, with or without GPUs.
        self.standing = {
            worker.name
            for worker in snapshot.workers
            if worker.standing and not worker.retiring and worker.state is not TaskState.ORPHANED
        }
        self.new_standing = 0
        self.fair_share = FairShare()
        self.promised = Promised()
        self.kept = snapshot.just_needed  # Idle workers that are to stay.
        self.gang_vms = NoVms()
        self.gang_hosts: set[str] = set()  # Where gangs wait, or are to start.
        self.take_stock()

    def run(self) -> Plan:
        if self.acting:
            self.serve_queue()
        else:
            self.carry_over()
        if not self.snapshot.levers.paused:
            self.keep_minimum()
        return self.plan

    def take_stock(self) -> None:
        for worker in self.snapshot.workers:
            # An idle worker has shown its ad, and will be gone in a moment if it is retiring.
            if (slot := self.view.slots.get(worker.name)) and not slot.jobs and not worker.gang:
                self.expect_ad(worker.kind, worker.size)
        for worker in retirement.ordinary(self.snapshot, self.plan.retirements):
            if worker.size.gpus or (worker.kind, False) not in self.expected_ads:
                self.expect_ad(worker.kind, worker.size)
            if slot := self.view.slots.get(worker.name):
                if not slot.free.cpus:
                    continue
                self.free.add(worker.profile, worker.name, worker.hostname, slot.free)
                if self.view.shapes and self.passed_over(slot.changed_at):
                    self.unclaimed.add(worker.profile, worker.name, worker.hostname, slot.free)
                continue
            silent_since = max(worker.changed_at, self.view.missing_since.get(worker.name, self.now))
            if worker.state is TaskState.STARTING or self.now - silent_since < SILENCE_GRACE:
                self.starting.add(worker.profile, worker.hostname, worker.size)

    def passed_over(self, since: float) -> bool:
        """Whether the negotiator has had its chance since then. One that is down has refused nothing."""
        return min(self.view.taken_at, self.view.negotiated_at) - since > self.settings.claim_timeout

    def expect_ad(self, kind: str, size: Resources) -> None:
        self.expected_ads.add((kind, False))
        if size.gpus:
            self.expected_ads.add((kind, True))

    def carry_over(self) -> None:
        """Emptying a machine can take hours, which one silent query must not undo. So the timers are carried over."""
        plan, snapshot = self.plan, self.snapshot
        plan.stalls, plan.timers.starved = dict(snapshot.stalls), dict(snapshot.timers.starved)
        plan.timers.gangs = {gang: replace(note, admitted_at=math.inf) for gang, note in snapshot.timers.gangs.items()}
        plan.timers.making_way = dict(snapshot.timers.making_way)
        if turn := starvation.present_turn(snapshot):
            plan.timers.turn = turn
            self.agents.close(turn.agent_id)
        plan.waiting = [self.while_halted(shape) for shape in self.view.shapes]

    def while_halted(self, shape: Shape) -> Waiting:
        """A pause is the reason only for jobs that its end would help."""
        if not self.snapshot.levers.paused:
            return Waiting.of(shape.job_ids, shape.idle, reasons.Stale())
        verdicts = {key: shape.verdicts[key] for key in self.profiles if key in shape.verdicts}
        if verdicts and all(one.refusal and not one.unknown for one in verdicts.values()):
            return self.refuse(shape, verdicts)
        held_back = not shape.demand and shape.held_back
        return Waiting.of(shape.job_ids, shape.idle, as_reason(held_back or reasons.Paused(), reasons.Limit))

    def serve_queue(self) -> None:
        plan, snapshot, turn = self.plan, self.snapshot, starvation.present_turn(self.snapshot)
        gangs, singles = Gangs(self), (one for one in self.view.shapes if not one.gang)
        gangs.serve_early()
        for shape in sorted(singles, key=lambda one: self.rank(one, turn), reverse=True):
            if turn and shape.key == turn.shape:
                self.serve_first(shape, turn)
            else:
                self.serve(shape)
        gangs.serve_late()
        gangs.write(plan)
        self.gang_hosts = gangs.hosts
        timeout = self.settings.starvation_timeout
        write_review(starvation.review(self.fair_share.shapes, snapshot, timeout, self.now, self.clear_for), plan)
        if not snapshot.levers.scale_down_paused:
            plan.retirements |= retirement.idle(snapshot, self.settings, plan.retirements, plan.needed | self.kept)

    def clear_for(self, shape: Shape) -> starvation.Clearing | None:
        return starvation.clear_machine(shape, self.snapshot, self.by_agent, self._staying_workers)

    @functools.cached_property
    def _staying_workers(self) -> Mapping[str, list[Worker]]:
        return starvation.workers_by_agent(self.snapshot, self.plan.retirements)

    def rank(self, shape: Shape, turn: Turn | None) -> tuple[object, ...]:
        return bool(turn and turn.shape == shape.key), -shape.user_priority, self.priority(shape)

    @staticmethod
    def priority(shape: Shape) -> tuple[float, float, float]:
        """Large jobs first, since small ones fill the gaps. Jobs that may not run at all come last."""
        fits = (one.request for one in shape.verdicts.values() if not one.refusal)
        return max(((request.gpus, request.cpus, request.memory) for request in fits), default=(0, 0, 0))

    def serve_first(self, shape: Shape, turn: Turn) -> None:
        """No other shape gets the machine that is being emptied, nor the worker that starts for this one."""
        self.serve(shape)
        if launches := self.plan.launches:
            launches[0] = replace(launches[0], kept_for=shape.verdicts[launches[0].profile.key].request)
        else:
            self.hold_turn(shape, turn)

    def hold_turn(self, shape: Shape, turn: Turn) -> None:
        if self.fair_share.shapes or self.plan.wanted:
            self.agents.close(turn.agent_id)
            self.keep_turn(turn, reasons.MakingRoom(host=turn.hostname))

    def keep_turn(self, turn: Turn, why: Reason) -> None:
        self.plan.timers.turn = turn
        self.plan.waiting[:] = [
            one.because(why) if one.why.outlook is Outlook.NO_ROOM else one for one in self.plan.waiting
        ]

    def serve(self, shape: Shape) -> None:
        verdicts = {key: shape.verdicts[key] for key in self.profiles if key in shape.verdicts}
        fits = {key: verdict for key, verdict in verdicts.items() if not verdict.refusal}
        outcomes = [*self.place(shape, fits)] if fits else [self.refuse(shape, verdicts)]
        if shape.held_back:
            kind = reasons.UserLimit if shape.at_user_limit else reasons.Limit
            outcomes.append(Waiting.of(shape.job_ids, shape.idle, as_reason(shape.held_back, kind)))
        left = shape.idle
        for outcome in outcomes:
            if jobs := min(outcome.jobs, left):
                if outcome.why.outlook is Outlook.NO_ROOM:
                    outcome = self.fair_share.explained(shape, fits, outcome)
                    self.fair_share.add(shape, fits)
                self.plan.waiting.append(outcome if jobs == outcome.jobs else replace(outcome, jobs=jobs))
                left -= jobs

    def place(self, shape: Shape, fits: dict[str, Verdict]) -> Iterable[Waiting]:
        counted, stall = self.counted_demand(shape, fits)
        allowed, limit = self.promised.within(shape.allowances, counted)
        if stall:
            self.plan.stalls[shape.key] = stall
        matched = self.match(fits, allowed)
        left = allowed - matched
        coming = self.starting.fill(fits, left)
        coming += self.start(fits, left - coming, reasons.are_waiting(shape.job_ids, shape.idle))
        left -= coming
        booked = self.booked.fill(fits, left)
        booked += self.book(fits, left - booked, named(shape))
        outcomes = [
            *waits(shape, (matched, reasons.SlotFits), (coming, reasons.Starting), (booked, reasons.AwaitingOffers)),
            *(self.overflow(shape, fits, left - booked) if left > booked else ()),
            *([Waiting.of(shape.job_ids, counted - allowed, as_reason(limit, reasons.Limit))] if limit else ()),
            *waits(shape, (shape.demand - counted, reasons.Unclaimed)),
        ]
        self.promised.commit(shape.allowances, sum(one.jobs for one in outcomes if one.why.outlook is Outlook.SOON))
        return outcomes

    def counted_demand(self, shape: Shape, fits: dict[str, Verdict]) -> tuple[int, Stall | None]:
        """A shape that leaves a fitting slot unclaimed has stalled, and gets nothing until it changes."""
        waited = self.passed_over(shape.grew_at)
        if waited and shape.demand and any(self.unclaimed.any_fits(*fit) for fit in fits.items()):
            return 0, Stall(shape.demand, self.now)
        stall = self.snapshot.stalls.get(shape.key)
        if not stall or stall.demand != shape.demand:
            return shape.demand, None
        return min(shape.demand, int(self.now - stall.at > STALL_RETRY)), stall

    def match(self, fits: dict[str, Verdict], jobs: int) -> int:
        """Set free slots aside for up to `jobs`; return how many they hold."""
        left = jobs
        for key, verdict in fits.items():
            for worker, placed in self.free.fill(key, verdict, left, self.plan.retirements):
                self.plan.needed.add(worker)
                self.agents.keep(worker)
                left -= placed
        return jobs - left

    def start(self, fits: dict[str, Verdict], jobs: int, reason: str) -> int:
        """Launch workers for up to `jobs`; return how many they hold."""
        left = jobs
        for key, verdict in fits.items():
            profile = self.profiles[key]
            for placement in self.agents.try_jobs("offered", profile, verdict, left):
                left -= placement.jobs
                self.starting.add(key, placement.room.agent.hostname, placement.rest)
                standing = self.shortfall() > 0 and profile.sizes()[1].covers(verdict.request)
                self.add(self.agents.launch(placement, reason, standing))
        return jobs - left

    def book(self, fits: dict[str, Verdict], jobs: int, purpose: str) -> int:
        """Set room aside for up to `jobs`, at need by retiring idle workers; return how many it holds."""
        left = jobs
        tiers: tuple[Tier, ...] = "free", "cleared"
        for tier in tiers if jobs else ():
            for key, verdict in fits.items():
                for placement in self.agents.try_jobs(tier, self.profiles[key], verdict, left):
                    left -= placement.jobs
                    self.booked.add(key, placement.room.agent.hostname, placement.rest)
                    self.expect_ad(self.profiles[key].kind, placement.size)
                    self.await_offer(placement, purpose)
        return jobs - left

    def await_offer(self, placement: Placement, purpose: str) -> None:
        self.plan.retirements |= dict.fromkeys(self.agents.book(placement), f"it makes way for {purpose}")
        self.plan.wanted.add((placement.room.agent.id, placement.least))

    def add(self, launch: Launch) -> None:
        self.plan.launches.append(launch)
        self.new_standing += launch.standing
        self.expect_ad(launch.profile.kind, launch.size)

    def overflow(self, shape: Shape, fits: dict[str, Verdict], jobs: int) -> Iterable[Waiting]:
        """Jobs for which no agent has room."""
        return [Waiting.of(shape.job_ids, jobs, self.why_no_room(fits))]

    def why_no_room(self, fits: dict[str, Verdict]) -> Reason:
        if self.agents.at_limit:
            return reasons.MaxWorkers(limit=self.settings.max_workers)
        for agent, why in self.closed_agents:
            verdict = fits.get(self.by_agent[agent.id].key)
            if verdict and (verdict.hosts is None or agent.hostname in verdict.hosts):
                return why
        return reasons.Full()

    @functools.cached_property
    def closed_agents(self) -> list[tuple[Agent, Reason]]:
        return closed_agents(self.snapshot)

    def refuse(self, shape: Shape, verdicts: dict[str, Verdict]) -> Waiting:
        """No profile is known to fit. Where only unknown attributes decide, one worker starts to show them."""
        unknown = self.learn_unknown(shape, verdicts)
        if not verdicts:
            why = reasons.NotJudgedYet() if self.profiles else reasons.NoAgents()
            return Waiting.of(shape.job_ids, shape.idle, why)
        verdict = verdicts[max(unknown or verdicts, key=lambda key: self.nearness(self.profiles[key], verdicts[key]))]
        refusal = as_reason(verdict.refusal, reasons.Learning if unknown else reasons.NoMatch)
        return Waiting.of(shape.job_ids, shape.idle, refusal, verdict.clause)

    @staticmethod
    def nearness(profile: Profile, verdict: Verdict) -> tuple[bool, float, float]:
        return profile.total.covers(verdict.request), profile.total.cpus, profile.total.memory

    def learn_unknown(self, shape: Shape, verdicts: dict[str, Verdict]) -> dict[str, Verdict]:
        """Returns the verdicts that an unseen ad may overturn, and sees to it that each ad will be shown."""
        unknown = {key: verdict for key, verdict in verdicts.items() if verdict.unknown}
        for key, verdict in unknown.items():
            if shape.demand and not self.expects_ad(key, verdict):
                self.learn(shape, key, verdict)
        return unknown

    def expects_ad(self, key: str, verdict: Verdict) -> bool:
        return (self.profiles[key].kind, bool(verdict.request.gpus)) in self.expected_ads

    def learn(self, shape: Shape, key: str, verdict: Verdict) -> None:
        """Best is a worker that can go on to run the job, but any will do: no room is cleared for a large one."""
        smallest = {key: Verdict(SMALLEST_JOB._replace(gpus=min(verdict.request.gpus, 1)))}
        if not (self.start({key: verdict}, 1, to_learn(shape)) or self.start(smallest, 1, to_learn(shape))):
            self.book(smallest, 1, named(shape))

    def shortfall(self) -> int:
        """How many of `number_of_wn_instances` are missing."""
        wanted = self.settings.number_of_wn_instances - self.new_standing
        return wanted - len(self.standing) + len(self.plan.retirements.keys() & self.standing)

    def keep_minimum(self) -> None:
        if (missing := self.shortfall()) <= 0:
            return
        for profile in self.profiles.values():
            for placement in self.agents.try_workers("offered", profile, ANY_JOB, missing):
                self.add(self.agents.launch(placement, "number_of_wn_instances", standing=True))
                missing -= 1
        for profile in self.profiles.values():
            for placement in self.agents.try_workers("free", profile, ANY_JOB, missing):
                self.await_offer(placement, "number_of_wn_instances")
                missing -= 1
        self.plan.missing_standing = missing


def named(shape: Shape) -> str:
    return f"{'job' if shape.idle == 1 else 'jobs'} {shape.job_ids}"


def to_learn(shape: Shape) -> str:
    return f"{named(shape)} {'asks' if shape.idle == 1 else 'ask'} about attributes that no worker has shown yet"


def write_review(review: starvation.Review, plan: Plan) -> None:
    plan.timers.starved, plan.next_at = review.starved, min(plan.next_at, review.next_at)
    if review.clearing:
        plan.timers.turn = review.clearing.turn
        plan.retirements |= review.clearing.retirements
