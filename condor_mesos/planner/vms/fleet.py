"""The elastic VMs as one pass finds them, with the decisions that it has committed so far."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from condor_mesos.planner import budget
from condor_mesos.planner.problems import Problem, ProblemCode
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Agent, Backoff, Cloud, Server, Snapshot, Vm, VmMemory, VmNote, Worker
from condor_mesos.planner.vms.decisions import Blame, Decision, Noted
from condor_mesos.planner.vms.pools import NextVm, next_vms_of
from condor_mesos.settings import Settings

FIRST_BACKOFF, LONGEST_BACKOFF = 120, 3600
FORGIVEN_AFTER = 3 * 3600
ASSUMED_BOOT = 120  # Seconds, until a pool's first VM has joined.
SHORTEST_BOOT = 30  # With less, a VM could go between two steps of a workflow.
FIRST_NOTES = {Server.PENDING: VmNote(), Server.PRESENT: VmNote(found=True), Server.GONE: VmNote()}


@dataclass(slots=True)
class Member:
    """A VM, with all that is known of it."""

    vm: Vm
    note: VmNote
    agent: Agent | None
    workers: Sequence[Worker]
    jobs: int

    @property
    def may_have_joined(self) -> bool:
        return bool(self.note.agent_id or (self.note.found and not self.vm.is_builder))


def members_of(snapshot: Snapshot, cloud: Cloud) -> list[Member]:
    slots, notes = snapshot.condor.slots, snapshot.memory.notes
    # A VM's earlier agent may linger, inactive, beside its present one.
    agents = {one.hostname: one for one in snapshot.agents if one.active or one.deactivated}
    workers: defaultdict[str, list[Worker]] = defaultdict(list)
    for worker in snapshot.workers:
        workers[worker.hostname].append(worker)
    members = []
    for vm in cloud.vms:
        note = notes.get(vm.name) or FIRST_NOTES[vm.server]
        agent, own, jobs = agents.get(vm.name), workers.get(vm.name, ()), 0
        for worker in own:
            if slot := slots.get(worker.name):
                jobs += slot.jobs
        if agent and agent.id != note.agent_id:
            note = replace(note, agent_id=agent.id)
        elif own and not note.agent_id:
            note = replace(note, agent_id=own[0].agent_id)
        members.append(Member(vm, note, agent, own, jobs))
    return members


def offered_by(members: Sequence[Member], memory: VmMemory) -> dict[str, Resources]:
    """What an agent of each spec really offers: the least of those that are up, whenever a new one has joined."""
    offered, notes = dict(memory.offered), memory.notes
    changed = (one for one in members if one.agent and one.note is not notes.get(one.vm.name))
    for spec in {one.vm.spec for one in changed}:
        totals = {one.agent.total for one in members if one.agent and one.vm.spec == spec}
        offered[spec] = Resources._make(map(min, zip(*totals, strict=True)))
    return offered


def backoff_key(spec: str, zone: str) -> str:
    """A zone can be full while the others have room, so each backs off by itself."""
    return f"{spec}/{zone}" if zone else spec


def backoffs_in_force(backoffs: Mapping[str, Backoff], members: Sequence[Member], now: float) -> dict[str, Backoff]:
    """A job on a VM that was ordered after a back-off shows that the fault has passed."""
    return {
        key: backoff
        for key, backoff in backoffs.items()
        if now <= backoff.until + FORGIVEN_AFTER
        if not any(
            one.jobs
            and one.vm.ordered_at >= backoff.until
            and key in (one.vm.spec, backoff_key(one.vm.spec, one.vm.zone))
            for one in members
        )
    }


def backed_off(before: Backoff | None, blame: Blame, now: float) -> Backoff:
    """The VMs of one order count as one failure."""
    failures = before.failures + (blame.vm.ordered_at >= before.until) if before else 1
    wait = min(FIRST_BACKOFF * 2 ** min(failures - 1, 10), LONGEST_BACKOFF)
    return Backoff(failures, now + wait, f"{blame.vm.name}: {blame.error}")


class Fleet:
    def __init__(self, snapshot: Snapshot, cloud: Cloud, settings: Settings, now: float) -> None:
        self.snapshot, self.cloud, self.settings, self.now = snapshot, cloud, settings, now
        # Whether Mesos, HTCondor and the cloud have all answered lately.
        self.informed = snapshot.agents_known and now <= min(cloud.fresh_until, snapshot.condor.fresh_until)
        self.acting = self.informed and not snapshot.levers.paused
        self.shrinking = self.acting and not snapshot.levers.scale_down_paused
        self.budget_spent = budget.is_spent(snapshot.spending, settings, now)
        self.members = members_of(snapshot, cloud)
        self.offered = offered_by(self.members, snapshot.memory)
        self.backoffs = backoffs_in_force(snapshot.memory.backoffs, self.members, now)
        self.next_vms = next_vms_of(cloud, self.offered, settings)
        self.decided: list[Decision] = []  # Those that concern only the plan.

    def commit(self, decisions: Iterable[Decision]) -> None:
        """The rule has finished before the first of its decisions takes effect."""
        for decision in list(decisions):
            if isinstance(decision, Noted):
                self._by_name[decision.vm].note = decision.note
            elif isinstance(decision, Blame):
                key = backoff_key(decision.vm.spec, decision.vm.zone)
                self.backoffs[key] = backed_off(self.backoffs.get(key), decision, self.now)
            else:
                self.decided.append(decision)

    @functools.cached_property
    def _by_name(self) -> dict[str, Member]:
        return {one.vm.name: one for one in self.members}

    def boot_time(self, pool: str) -> float:
        return max(SHORTEST_BOOT, self.cloud.boot_times.get(pool, ASSUMED_BOOT))

    def failing_zones(self, next_vm: NextVm) -> dict[str, Backoff]:
        """The first release stored one back-off for all of a pool's zones."""
        whole = self.backoffs.get(next_vm.spec)
        zones = next_vm.zones if self.backoffs else ()
        return {zone: found for zone in zones if (found := self.backoffs.get(backoff_key(next_vm.spec, zone), whole))}

    def closed(self) -> dict[str, str]:
        """The VMs that take no new work, each with the reason."""
        return {name: note.reason for name, note in self._notes().items() if note.reason}

    def _notes(self) -> dict[str, VmNote]:
        notes = {one.vm.name: one.note for one in self.members}
        return notes if self.now <= self.cloud.fresh_until else {**self.snapshot.memory.notes, **notes}

    def unresolved(self) -> list[str]:
        """Pools whose flavor or image the cloud has not shown."""
        return [name for name, pool in self.settings.elastic_pools.items() if pool.max and name not in self.next_vms]

    def problems(self) -> list[Problem]:
        if self.now > self.cloud.fresh_until:
            error = self.cloud.error or "The cloud has not answered"
            return [Problem(ProblemCode.CLOUD, f"No VM is ordered or removed. {error}")]
        found = [
            Problem(ProblemCode.POOL, f"The flavor or image of pool {name} is not in the cloud")
            for name in self.unresolved()
        ]
        for name, next_vm in self.next_vms.items():
            for zone, backoff in self.failing_zones(next_vm).items():
                if (left := backoff.until - self.now) > 0:
                    message = f"Pool {name} gets no VM{zone and f' in zone {zone}'} for {left:.0f} s. {backoff.error}"
                    found.append(Problem(ProblemCode.POOL_BACKOFF, message))
        found += [Problem(ProblemCode.IMAGE, error) for error in self.cloud.image_errors]
        if error := self.cloud.quota_error:
            found.append(
                Problem(ProblemCode.QUOTA, f"The quota is not known, so VMs are ordered one at a time. {error}")
            )
        return found

    def memory(self) -> VmMemory:
        """What the next pass, or the next leader, has to know."""
        offered = self.offered
        if self.informed and not self.unresolved():
            specs = {one.spec for one in self.next_vms.values()}
            offered = {spec: total for spec, total in offered.items() if spec in specs}
        return VmMemory(self._notes(), offered, self.backoffs)
