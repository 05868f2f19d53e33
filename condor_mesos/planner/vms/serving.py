"""A pass that plans VMs too. Each elastic pool is one more profile, whether it has an agent or not."""

import functools
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace

from condor_mesos.planner import reasons
from condor_mesos.planner.actions import Plan, Removal, Waiting
from condor_mesos.planner.problems import Problem
from condor_mesos.planner.reasons import Outlook, Reason
from condor_mesos.planner.resources import SMALLEST_JOB
from condor_mesos.planner.snapshot import Agent, Cloud, Shape, Snapshot, Turn, Verdict
from condor_mesos.planner.vms import drains, removals, starvation
from condor_mesos.planner.vms.decisions import Cordon, Decision, Probe, Retire, Timer, Uncordon, Wake
from condor_mesos.planner.vms.fleet import Fleet
from condor_mesos.planner.vms.gangs import GangVms
from condor_mesos.planner.vms.growth import Growth
from condor_mesos.planner.vms.spare import free_cores, spare_of
from condor_mesos.planner.workers.serving import Pass, closed_agents, to_learn
from condor_mesos.planner.workers.starvation import Clearing
from condor_mesos.settings import Settings


def plan_with_vms(snapshot: Snapshot, cloud: Cloud, settings: Settings, now: float) -> Plan:
    """The rules that do not depend on the queue come first, so that no job is put on a VM that they close."""
    fleet = Fleet(snapshot, cloud, settings, now)
    fleet.commit(removals.dead(fleet))
    if fleet.acting:
        fleet.commit(drains.review(fleet))
    if fleet.shrinking:
        fleet.commit(drains.surplus(fleet))
    if closed := fleet.closed():
        snapshot = replace(snapshot, levers=replace(snapshot.levers, drained=snapshot.levers.drained.union(closed)))
    return CloudPass(snapshot, fleet, closed).run()


class CloudPass(Pass):
    def __init__(self, snapshot: Snapshot, fleet: Fleet, closed: Mapping[str, str]) -> None:
        """`closed` are the VMs that take no new work, each with the reason."""
        super().__init__(snapshot, fleet.settings, fleet.now)
        self.fleet, self.growth, self.spare_target, self._closed = fleet, Growth(fleet), spare_of(fleet), closed
        self.kept |= {worker.name for one in self.spare_target.empty_members(fleet) for worker in one.workers}
        self.gang_vms = GangVms(fleet, self.growth)
        self.profiles |= {key: next_vm.profile for key, next_vm in self.growth.next_vms.items()}

    def run(self) -> Plan:
        plan, fleet, growth = self.plan, self.fleet, self.growth
        self.order_minimums()
        super().run()
        if growth.capped or plan.timers.making_way:  # Jobs that wait now have the better use for the quota.
            self.spare_target = self.spare_target._replace(wanted=0)
        if plan.missing_standing:
            plan.missing_standing = growth.order_standing(plan.missing_standing, self.agents.workers_left)
        if fleet.acting:
            free = growth.order_spare(self.spare_target, self.spare_cores()) if self.spare_target.counts_cores else 0
            needed = self.needed_hosts()
            if fleet.shrinking and (unused := growth.unused()) and all(map(self.is_judged, self.view.shapes)):
                fleet.commit(drains.unneeded(fleet, unused, self.spare_target, free))
            going = plan.retirements
            fleet.commit(drains.idle(fleet, self.by_agent, self.spare_target, free, needed, going, growth.crowded))
            if fleet.shrinking:
                fleet.commit(drains.outdated(fleet, len(growth.orders), needed))
            self.keep_spare_workers(needed)
        fleet.commit(removals.next_steps(fleet))
        self.write_plan()
        return plan

    def order_minimums(self) -> None:
        if self.fleet.acting:
            self.fleet.commit(self.growth.order_minimums())

    def write_plan(self) -> None:
        plan, fleet, timeout = self.plan, self.fleet, self.settings.worker_idle_timeout
        idle_workers = (Wake(slot.changed_at + timeout) for slot in self.view.slots.values() if not slot.jobs)
        backoffs = (Wake(backoff.until) for backoff in fleet.backoffs.values())
        for decision in (*fleet.decided, *idle_workers, *backoffs, *fleet.problems()):
            write_decision(decision, plan, self.now)
        plan.orders, plan.removals, plan.memory = self.growth.orders, removals_of(fleet), fleet.memory()
        plan.timers.load, plan.timers.arrived_at, plan.timers.company = self.spare_target.arrivals

    def spare_cores(self) -> int:
        supplies = self.free, self.starting, self.booked, self.agents, self.growth
        return free_cores(itertools.chain.from_iterable(supply.rooms() for supply in supplies), self.profiles)

    def keep_spare_workers(self, needed: set[str]) -> None:
        """With no worker on a spare VM, the next job would wait for one, or would settle on a larger VM."""
        for one in self.spare_target.empty_members(self.fleet):
            if one.agent and not one.workers and not one.note.reason and one.vm.name not in needed:
                worker = self.by_agent[one.agent.id], Verdict(SMALLEST_JOB, hosts=frozenset([one.vm.name])), 1
                if offered := self.agents.try_workers("offered", *worker):
                    self.add(self.agents.launch(offered[0], "spare cores are kept ready", standing=False))
                elif free := self.agents.try_workers("free", *worker):
                    self.await_offer(free[0], "spare cores")

    def needed_hosts(self) -> set[str]:
        """Where this pass has put jobs."""
        hosts = {launch.agent.hostname for launch in self.plan.launches} | self.gang_hosts
        if agents := {agent_id for agent_id, _ in self.plan.wanted}:
            hosts.update(agent.hostname for agent in self.snapshot.agents if agent.id in agents)
        if workers := self.plan.needed | self.snapshot.just_needed:
            hosts.update(worker.hostname for worker in self.snapshot.workers if worker.name in workers)
        return hosts

    @functools.cached_property
    def closed_agents(self) -> list[tuple[Agent, Reason]]:
        return [
            (agent, reasons.VmDraining(host=agent.hostname, because=because) if because else why)
            for agent, why in closed_agents(self.snapshot)
            for because in [self._closed.get(agent.hostname)]
        ]

    def clear_for(self, shape: Shape) -> Clearing | None:
        if clearing := super().clear_for(shape):
            return clearing
        if self.fleet.shrinking and (turn := starvation.turn_for(shape, self.fleet, self.growth)):
            self.fleet.commit([Wake(self.now + 1)])  # The next pass begins the drains.
            return Clearing(turn, {})
        return None

    def hold_turn(self, shape: Shape, turn: Turn) -> None:
        """Until its VM is on its way, no other shape gets the room that the draining ones leave."""
        if not turn.pool:
            super().hold_turn(shape, turn)
        elif not self.fleet.acting:
            self.plan.timers.turn = turn
        elif any(one.why.outlook is Outlook.SOON for one in self.plan.waiting):
            self.plan.timers.turn = replace(turn, vms=frozenset())
        elif self.fleet.shrinking and self.fair_share.shapes:
            turn = starvation.turn_for(shape, self.fleet, self.growth) or turn
            if self.now < turn.until and (next_vm := self.fleet.next_vms.get(turn.pool)):
                self.growth.limits.reserve(next_vm)
                self.keep_turn(turn, reasons.MakingWay(pool=turn.pool))

    def is_judged(self, shape: Shape) -> bool:
        """A verdict that has yet to come may be that of a VM that is there for these jobs."""
        return shape.verdicts.keys() >= self.profiles.keys()

    def overflow(self, shape: Shape, fits: dict[str, Verdict], jobs: int) -> Iterable[Waiting]:
        judged = self.is_judged(shape)
        if self.growth.fits(shape):
            return self.growth.serve(shape, jobs, self.agents.workers_left, judged)
        if judged:
            self.learn_unknown(shape, {key: shape.verdicts[key] for key in self.growth.next_vms})
        return super().overflow(shape, fits, jobs)

    def refuse(self, shape: Shape, verdicts: dict[str, Verdict]) -> Waiting:
        if self.fleet.unresolved() and not verdicts:
            return Waiting.of(shape.job_ids, shape.idle, reasons.CloudTrouble.worded(self.fleet.problems()[0].message))
        return super().refuse(shape, verdicts)

    def learn(self, shape: Shape, key: str, verdict: Verdict) -> None:
        super().learn(shape, key, verdict)
        next_vm = self.growth.next_vms.get(key)
        if next_vm and next_vm.verdict(shape) and not self.expects_ad(key, verdict) and self.agents.workers_left > 0:
            self.growth.order_one(next_vm, to_learn(shape))


def removals_of(fleet: Fleet) -> list[Removal]:
    leaving = (one for one in fleet.members if one.note.removed) if fleet.acting else ()
    return [Removal(one.vm.name, one.note.agent_id, one.note.reason) for one in leaving]


def write_decision(decision: Decision, plan: Plan, now: float) -> None:
    match decision:
        case Wake():
            if now < decision.at < plan.next_at:
                plan.next_at = decision.at
        case Timer(name, vm, since):
            getattr(plan.timers, name)[vm] = since
        case Retire(worker, reason):
            plan.retirements[worker] = reason
        case Cordon(agent_id, reason):
            plan.cordons[agent_id] = reason
        case Uncordon(agent_id):
            plan.uncordons.append(agent_id)
        case Probe(vm):
            plan.probes.append(vm)
        case Problem():
            plan.problems.append(decision)
