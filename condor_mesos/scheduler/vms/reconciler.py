"""Brings the elastic VMs in line with what the core wants, and tells it what the cloud holds. It may be slow."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import structlog

from condor_mesos.cloud.provider import Group, GroupState, Instance, Provider
from condor_mesos.errors import CloudError
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Cloud, Server, Vm
from condor_mesos.scheduler.events import VmsListed
from condor_mesos.scheduler.vms.writer import RETRY_INTERVAL, GroupWriter
from condor_mesos.settings import Pool

FRESH_SECONDS = 120
GROUP_SIZE = 20  # Heat validates every member of a group at each update, and has a minute for that.
MAX_BUILDING = 40  # Heat asks Nova about each server that builds once a second, and many more would starve Nova.

log = structlog.get_logger()

States = dict[str, GroupState]  # By group.


@dataclass(frozen=True)
class DesiredImages:
    enabled: bool = False
    built: Mapping[str, str] = field(default_factory=dict)  # By builder that has finished: its fault, or nothing.
    lost: Mapping[str, str] = field(default_factory=dict)  # By pool: why one of its VMs has just been given up.
    held: bool = False  # Scaling is paused, or jobs wait for the quota or max_cores, of which a VM would take a part.


@dataclass(frozen=True)
class DesiredVms:
    pools: Mapping[str, Pool] = field(default_factory=dict)
    orders: tuple[Vm, ...] = ()  # Those that no listing has settled yet.
    removals: frozenset[str] = frozenset()
    joined: frozenset[str] = frozenset()
    cancelled: frozenset[str] = frozenset()  # Removals of VMs that are merely not needed.
    watchful: bool = False  # Jobs wait or a VM is not serving, so news from the cloud may change the plan.
    images: DesiredImages = DesiredImages()


class Reconciler:
    def __init__(self, check_lock: Callable[[], None]) -> None:
        self._check_lock = check_lock
        self._writers: dict[str, GroupWriter] = defaultdict(lambda: GroupWriter(check_lock))
        self._settled: set[str] = set()  # Orders that are never to be sent again.
        self._going: set[str] = set()  # Removals that have had their turn.
        self._refused: dict[str, Vm] = {}
        self._undeleted: dict[str, tuple[float, str]] = {}  # When Nova refused, and why.
        self._consoles: dict[str, str] = {}

    def sync(self, provider: Provider, desired: DesiredVms, now: float) -> VmsListed:
        """`now` is from before the first call to the cloud."""
        groups = provider.groups()
        states, hardware = {name: group.read() for name, group in groups.items()}, provider.hardware(desired.pools)
        for name, state in states.items():
            for vm in (desired.joined & state.vms.keys()) - desired.removals:
                if state.vms[vm].error:
                    groups[name].clear_failure(state, vm)
            if state.vms or state.key or self._writers[name].awaits:
                states[name] = self._writers[name].take_over(groups[name], state, now)
        self._keep_consoles(provider, states, desired)
        self._settled |= members(states) | desired.removals
        # An order that has been held up for this long is dropped, and planned anew if it is still needed.
        self._settled |= {vm.name for vm in desired.orders if now > vm.ordered_at + FRESH_SECONDS}
        lacking = "its pool has no flavor or image any more"
        self._refuse({vm.name: lacking for vm in desired.orders if vm.pool not in hardware}, desired)
        going = self._pace(states, desired.removals)
        states = self._write(groups, states, replace(desired, removals=going), now)
        instances = provider.instances(states.values())
        removed = {name: instances[name] for name in instances.keys() & going}
        self._delete_strays(provider, states, removed, now)
        self._settled = (self._settled | members(states)) & {vm.name for vm in desired.orders}
        self._refused = {name: vm for name, vm in self._refused.items() if name not in desired.removals}
        vms = [*self._annotated(states, instances), *self._refused.values()]
        quota, quota_error = read_quota(provider) if desired.pools else (Quota(), "")
        cloud = Cloud(now + FRESH_SECONDS, vms, hardware, quota, quota_error=quota_error)
        addresses = {name: instance.address for name, instance in instances.items()}
        busy = any(state.busy for state in states.values())
        server_ids = {name: instance.id for name, instance in instances.items()}
        return VmsListed(cloud, frozenset(self._settled), addresses, dict(self._consoles), busy, server_ids)

    def _pace(self, states: States, removals: frozenset[str]) -> frozenset[str]:
        """The removals to carry out now. Hundreds at once would starve Nova, as hundreds of orders would."""
        self._going &= removals
        waiting = [vm for state in states.values() for vm in state.vms if vm in removals and vm not in self._going]
        if len(self._going) <= GROUP_SIZE or not any(state.busy for state in states.values()):
            self._going.update(waiting[:GROUP_SIZE])
        return removals - (set(waiting) - self._going)

    def _write(self, groups: Mapping[str, Group], states: States, desired: DesiredVms, now: float) -> States:
        """Every group drops what is removed, and one takes the next orders."""
        orders = [vm for vm in desired.orders if vm.name not in self._settled]
        chosen = self._choose(states, len(orders))
        if desired.pools:  # Also with no order, so that the next one need not wait for this.
            states = states | {chosen: self._writers[chosen].take_over(groups[chosen], states[chosen], now)}
        room = GROUP_SIZE - len(states[chosen].vms)
        batch = [vm for vm in orders if vm.name not in states[chosen].vms][: room if room > 0 else GROUP_SIZE]
        building = sum(not vm.error for one in states.values() for name, vm in one.vms.items() if name not in one.built)
        after = dict(states)
        for name, state in states.items():
            add = batch if name == chosen and building + len(batch) <= MAX_BUILDING else []
            drop, writer = state.vms.keys() & desired.removals, self._writers[name]
            if add or writer.is_due(state, drop, now):
                self._refuse(writer.write(groups[name], state, add, drop, now), desired)
                after[name] = groups[name].read()
        return after

    def _choose(self, states: States, orders: int) -> str:
        """The fullest group in which the orders fit, so that few groups are in use. Else the emptiest."""

        def rank(name: str) -> tuple[bool, bool, int]:
            size = len(states[name].vms)
            fits = size + min(max(orders, 1), GROUP_SIZE) <= GROUP_SIZE
            return bool(self._writers[name].blocking), not fits, -size if fits else size

        return min(states, key=rank)

    def _refuse(self, errors: Mapping[str, str], desired: DesiredVms) -> None:
        for vm in desired.orders:
            if vm.name in errors and vm.name not in self._settled:
                self._settled.add(vm.name)
                self._refused[vm.name] = replace(vm, error=errors[vm.name])

    def _delete_strays(self, provider: Provider, states: States, removed: Mapping[str, Instance], now: float) -> None:
        """Through Nova, those that their group has refused to drop, failed to delete or lost track of."""
        self._undeleted = {name: last for name, last in self._undeleted.items() if name in removed}
        owned = {vm: self._writers[name].owns(state) for name, state in states.items() for vm in state.vms}
        resting = not any(state.busy for state in states.values())
        for name, instance in removed.items():
            if owned.get(name, resting) and now > self._undeleted.get(name, (0,))[0] + RETRY_INTERVAL:
                self._check_lock()
                try:
                    provider.delete(instance)
                except CloudError as error:
                    log.warning(str(error))
                    self._undeleted[name] = now, str(error)

    def _annotated(self, states: States, instances: Mapping[str, Instance]) -> list[Vm]:
        blocking = {
            vm.name
            for name, state in states.items()
            for vm in state.vms.values()
            if vm.spec in self._writers[name].blocking
        }
        return [
            replace(vm, error=self._undeleted.get(vm.name, (0, vm.error))[1], blocking=vm.name in blocking)
            for vm in listing(states.values(), instances)
        ]

    def _keep_consoles(self, provider: Provider, states: States, desired: DesiredVms) -> None:
        """Of VMs that never joined, while their servers exist."""
        failed = desired.removals - desired.joined - desired.cancelled
        self._consoles = {name: text for name, text in self._consoles.items() if name in failed}
        if unread := failed - self._consoles.keys():
            instances = provider.instances(states.values())
            self._consoles |= {name: provider.console(instances[name]) if name in instances else "" for name in unread}


def members(states: States) -> set[str]:
    return {name for state in states.values() for name in state.vms}


def read_quota(provider: Provider) -> tuple[Quota, str]:
    """What is free, or else the error. Cinder or Neutron may be down while Heat and Nova still add and remove VMs."""
    try:
        return provider.quota(), ""
    except CloudError as error:
        return Quota(), str(error)


def listing(states: Collection[GroupState], instances: Mapping[str, Instance]) -> list[Vm]:
    """A server that its group has dropped or lost is still a VM, under the same rules as any other."""
    vms = {name: instance.vm for name, instance in instances.items()}
    vms |= {name: vm for state in states for name, vm in state.vms.items()}
    built = {name for state in states for name in state.built}

    def server(name: str) -> Server:
        if not (instance := instances.get(name)):
            return Server.GONE if name in built else Server.PENDING
        if instance.stopped:
            return Server.GONE
        return Server.PENDING if instance.scheduling else Server.PRESENT

    return [replace(vm, server=server(name)) for name, vm in vms.items()]
