"""The core's records of the VMs: the last listing, the orders that it does not show yet, and the calls to make."""

import re
import secrets
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import structlog

from condor_mesos.planner import phases
from condor_mesos.planner.actions import Plan
from condor_mesos.planner.reasons import Budget, MaxCores, QuotaUsedUp
from condor_mesos.planner.snapshot import Agent, AgentReport, Cloud, Drain, Vm, VmNote, is_for_images
from condor_mesos.report.records import Failure
from condor_mesos.scheduler import events
from condor_mesos.scheduler.journal import Journal
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.scheduler.vms.faults import SetupFaults, summary
from condor_mesos.scheduler.vms.reconciler import DesiredImages, DesiredVms
from condor_mesos.settings import Pool, Settings

KEPT_FAILURES, KEPT_CONSOLE = 10, 8000
KEPT_BOOTS = 9

log = structlog.get_logger()


@dataclass(frozen=True)
class AgentCalls:
    """What is to be asked of Mesos and of the agents."""

    cordons: frozenset[str] = frozenset()  # Agent ids, as are the next.
    uncordons: frozenset[str] = frozenset()
    probes: Mapping[str, str] = field(default_factory=dict)  # Each VM's address.
    departed: Mapping[str, str] = field(default_factory=dict)  # Each deleted VM's agent id.


def stem_of(pool: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", pool.lower())[:30].strip("-")


def new_name(pool: str) -> str:
    """A host name."""
    return f"{stem_of(pool)}-{secrets.token_hex(4)}"


def is_vm(agent: Agent) -> bool:
    """Only its name still says so once its pool and its note are gone, and Mesos may list it for minutes more."""
    return bool(re.fullmatch(f"{stem_of(agent.pool)}-[0-9a-f]{{8}}", agent.hostname))


class VmRecords:
    def __init__(self, state: StoredState, journal: Journal) -> None:
        self._state, self._journal = state, journal
        self._listed = events.VmsListed(Cloud())
        self._ordered: dict[str, Vm] = {}
        self._reports: dict[str, AgentReport] = {}
        self._plan, self._watchful = Plan(), False
        self._built: dict[str, str] = {}
        self._images: Mapping[str, str] = {}  # By pool, as the journal has them.
        self._switched_at: dict[str, float] = {}  # When each pool gained or lost its image.
        self._finished: set[str] = set()  # Builders of which the journal has heard.
        self.faults = SetupFaults(journal)

    def handle(self, event: events.VmEvent) -> None:
        state = self._state
        match event:
            case events.VmsListed():
                self._listed = event
                self._ordered = {name: vm for name, vm in self._ordered.items() if name not in event.settled}
                self._forget_absent({vm.name for vm in event.cloud.vms} | self._ordered.keys(), event.consoles)
            case events.VmsUnknown(error):
                if error != self._listed.cloud.error:
                    log.warning(error)
                self._listed = replace(self._listed, cloud=replace(self._listed.cloud, fresh_until=0, error=error))
            case events.Probed(name, report):
                self._reports[name] = report
            case events.Built(name, fault):
                self._built[name] = fault and summary(fault)
                if fault:
                    self._keep_failure(name, "its build has failed", fault)
            case events.Forgotten(name):
                state.departed = {other: agent for other, agent in state.departed.items() if other != name}

    def _keep_failure(self, name: str, reason: str, output: str) -> None:
        if all(known.name != name for known in self._state.failures):
            failure = Failure(name, reason, output[-KEPT_CONSOLE:])
            self._state.failures = (*self._state.failures, failure)[-KEPT_FAILURES:]

    def _forget_absent(self, present: set[str], consoles: Mapping[str, str]) -> None:
        state, notes = self._state, self._state.memory.notes
        for name, console in consoles.items():
            if name in notes:
                self._keep_failure(name, notes[name].reason, console)
        state.departed = {name: agent_id for name, agent_id in state.departed.items() if name not in present}
        if gone := {name: note.agent_id for name, note in notes.items() if name not in present}:
            log.info("Gone", vms=sorted(gone))
            state.departed = {**state.departed, **gone}
            state.memory = replace(state.memory, notes={name: notes[name] for name in notes.keys() - gone})
            levers = state.levers
            state.levers = replace(
                levers, drained=levers.drained.difference(gone), set_aside=levers.set_aside.difference(gone)
            )
        self._reports = {name: report for name, report in self._reports.items() if name in present}
        self._built = {name: fault for name, fault in self._built.items() if name in present}
        self.faults.keep(present)

    @property
    def image_pools(self) -> Mapping[str, Pool]:
        """Those that the planner gets beside the operator's, to build or try an image."""
        return self._listed.images.pools

    def cloud(self, settings: Settings) -> Cloud | None:
        cloud = self._listed.cloud
        if not (settings.elastic_pools or cloud.vms or self._ordered or self._state.memory.notes):
            return None
        vms = {vm.name: vm for vm in (*self._ordered.values(), *cloud.vms)}
        return replace(
            cloud,
            vms=sorted(vms.values(), key=lambda vm: vm.ordered_at),
            reports=dict(self._reports),
            image_errors=self._listed.images.errors,
            faults=dict(self.faults.by_vm),
            boot_times={pool: statistics.median(boots) for pool, boots in self._state.boots.items() if boots},
        )

    def watch(self, agents: Iterable[Agent]) -> None:
        """The cloud is asked often only while its news could change the plan."""
        serving = {agent.hostname for agent in agents if agent.active}
        self._watchful = bool(self._plan.waiting or self._plan.problems or self._state.memory.notes.keys() - serving)

    def record(self, plan: Plan, now: float) -> None:
        """Only the names of orders are stored: the next leader finds each in the cloud, or sees that it never comes."""
        before, notes = self._state.memory.notes, {}
        for vm in (one for one in self._listed.cloud.vms if one.name in before and one.name in plan.memory.notes):
            phases.check(
                phases.VM_TRANSITIONS, vm.name, before[vm.name].phase(vm), plan.memory.notes[vm.name].phase(vm)
            )
        for place, order in enumerate(plan.orders):
            vm = order.vm(new_name(order.pool), round(now + place / 1000, 3))
            self._ordered[vm.name], notes[vm.name] = vm, VmNote()
            log.info("Ordering", vm=vm.name, because=order.reason)
            self._journal.note("order", vm.name, f"{vm.name} is ordered for pool {vm.pool}: {order.reason}", now)
        for name, note in plan.memory.notes.items():
            if note.reason and (
                name not in before or (before[name].drain, before[name].removed) != (note.drain, note.removed)
            ):
                log.info("Removing" if note.removed else "Draining", vm=name, because=note.reason)
                kind, verb = ("remove", "is removed") if note.removed else ("drain", "drains")
                self._journal.note(kind, name, f"{name} {verb}: {note.reason}", now)
            if note.agent_id and name in before and before[name] == VmNote():
                self._time_boot(name, now)
        self._follow_images(now)
        self._state.memory, self._plan = replace(plan.memory, notes={**notes, **plan.memory.notes}), plan

    def _follow_images(self, now: float) -> None:
        """A boot that installs takes many times as long as one that does not, so their times are never mixed."""
        in_use, boots = self._listed.images.in_use, dict(self._state.boots)
        for builder in sorted(name for name, fault in self._built.items() if not fault and name not in self._finished):
            self._journal.note("image", builder, f"{builder} has installed everything, and gets its snapshot", now)
        for pool, image in in_use.items() - self._images.items():
            self._journal.note("image", pool, f"New VMs of pool {pool} boot from the image {image}", now)
            tried = [name for name in boots if is_for_images(name) and name.rsplit(".", 2)[0] == pool]
            if tried and pool not in self._images:
                boots[pool], self._switched_at[pool] = boots[tried[-1]][-1:], now
        for pool in self._images.keys() - in_use.keys():
            self._journal.note("image", pool, f"Pool {pool} has no image any more, so its VMs install at boot", now)
            boots.pop(pool, None)
            self._switched_at[pool] = now
        if in_use != self._images:
            self._state.boots = {name: times for name, times in boots.items() if not is_for_images(name)}
        self._images, self._finished = in_use, set(self._built)

    def _time_boot(self, name: str, now: float) -> None:
        for vm in [vm for vm in self._listed.cloud.vms if vm.name == name]:
            seconds, boots = round(now - vm.ordered_at), self._state.boots
            if vm.ordered_at >= self._switched_at.get(vm.pool, 0):
                self._state.boots = {**boots, vm.pool: (*boots.get(vm.pool, ()), seconds)[-KEPT_BOOTS:]}
            self._journal.note("joined", name, f"{name} has joined, {seconds} s after its order", now)

    def desired(self, settings: Settings) -> DesiredVms:
        return DesiredVms(
            {name: pool for name, pool in settings.elastic_pools.items() if name not in self.image_pools},
            () if self._state.levers.paused else tuple(self._ordered.values()),
            frozenset(removal.name for removal in self._plan.removals),
            frozenset(name for name, note in self._state.memory.notes.items() if note.agent_id),
            frozenset(name for name, note in self._state.memory.notes.items() if note.drain is Drain.IDLE),
            self._watchful,
            self._desired_images(settings),
        )

    def _desired_images(self, settings: Settings) -> DesiredImages:
        notes = self._state.memory.notes
        lost = {
            vm.pool: note.reason
            for vm in self._listed.cloud.vms
            if vm.pool in self.image_pools and (note := notes.get(vm.name)) and note.removed and not note.drain
        }
        crowded = any(one.code in (MaxCores.code, QuotaUsedUp.code, Budget.code) for one in self._plan.waiting)
        levers = self._state.levers
        paused = levers.paused or levers.scale_down_paused or levers.stopping
        return DesiredImages(settings.build_images, dict(self._built), lost, crowded or paused)

    def agent_calls(self, agents: Iterable[Agent]) -> AgentCalls:
        """Marking an agent gone ends its tasks, so Mesos must have missed it too."""
        active = {agent.id for agent in agents if agent.active}
        departed = {name: agent_id for name, agent_id in self._state.departed.items() if agent_id not in active}
        plan, addresses = self._plan, self._listed.addresses
        probes = {name: addresses[name] for name in plan.probes if addresses.get(name)}
        return AgentCalls(frozenset(plan.cordons), frozenset(plan.uncordons), probes, departed)
