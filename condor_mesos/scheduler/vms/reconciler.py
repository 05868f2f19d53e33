"""Brings the elastic VMs in line with what the core wants, and tells it what the cloud holds. It may be slow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import structlog

from condor_mesos.cloud.provider import GroupState, Instance, Provider, RefusedError
from condor_mesos.errors import CloudError
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Cloud, Server, Vm
from condor_mesos.scheduler.events import VmsListed
from condor_mesos.settings import Pool

FRESH_SECONDS = 120  # An update of 300 VMs alone takes half a minute.
RETRY_INTERVAL = 60

log = structlog.get_logger()


@dataclass(frozen=True)
class DesiredVms:
    pools: Mapping[str, Pool] = field(default_factory=dict)
    orders: tuple[Vm, ...] = ()  # Those that no listing has settled yet.
    removals: frozenset[str] = frozenset()
    joined: frozenset[str] = frozenset()
    cancelled: frozenset[str] = frozenset()  # Removals of VMs that are merely not needed.


class Reconciler:
    def __init__(self, check_lock: Callable[[], None]) -> None:
        self._check_lock = check_lock
        self._key: str | None = None
        self._settled: set[str] = set()  # Orders that are never to be sent again.
        self._refused: dict[str, Vm] = {}
        self._blocking: set[str] = set()  # Specs of members for which Heat refuses every update.
        self._written: tuple[float, set[str]] = 0, set()  # The last update's time, and what it was to drop.
        self._undeleted: dict[str, tuple[float, str]] = {}  # When Nova refused, and why.
        self._consoles: dict[str, str] = {}

    def sync(self, group: Provider, desired: DesiredVms, now: float) -> VmsListed:
        """`now` is from before the first call to the cloud."""
        state, hardware = group.read(), group.hardware(desired.pools)
        for name in (desired.joined & state.vms.keys()) - desired.removals:
            if state.vms[name].error:
                group.clear_failure(state, name)
        if state.key != self._key and (desired.pools or state.vms):
            state = self._take_over(group, state)
        self._keep_consoles(group, state, desired)
        self._settled |= state.vms.keys() | desired.removals
        # An order that an outage has held up for this long is dropped, and planned anew if it is still needed.
        self._settled |= {vm.name for vm in desired.orders if now > vm.ordered_at + FRESH_SECONDS}
        self._refuse(
            [vm for vm in desired.orders if vm.pool not in hardware], "its pool has no flavor or image any more"
        )
        add, drop = [vm for vm in desired.orders if vm.name not in self._settled], state.vms.keys() & desired.removals
        # What failed to be deleted, was left unmade beside a failure, or was refused gets another try in time.
        unfinished = drop or self._blocking or (state.failed and not any(vm.error for vm in state.vms.values()))
        if add or drop - self._written[1] or (unfinished and now > self._written[0] + RETRY_INTERVAL):
            self._written = now, drop
            self._write(group, state, add, drop)
            state = group.read()
        instances = group.instances(state)
        self._delete_strays(group, state, {name: instances[name] for name in instances.keys() & desired.removals}, now)
        self._settled = (self._settled | state.vms.keys()) & {vm.name for vm in desired.orders}
        self._refused = {name: vm for name, vm in self._refused.items() if name not in desired.removals}
        vms = [*(self._annotated(vm) for vm in listing(state, instances)), *self._refused.values()]
        quota, quota_error = read_quota(group) if desired.pools else (Quota(), "")
        cloud = Cloud(now + FRESH_SECONDS, vms, hardware, quota, quota_error=quota_error)
        addresses = {name: instance.address for name, instance in instances.items()}
        return VmsListed(cloud, frozenset(self._settled), addresses, dict(self._consoles), state.busy)

    def _take_over(self, group: Provider, state: GroupState) -> GroupState:
        """From here on no update but ours can land, so what is read next is all that there will be."""
        self._check_lock()
        try:
            key = group.rekey(state)
        except RefusedError as error:  # If the key stands, Heat refuses every update, a predecessor's too.
            self._note_blocking(state, error)
            key = state.key
        if (state := group.read()).key != key:
            raise CloudError("Another update of the stack came between ours")
        self._key = key
        return state

    def _write(self, group: Provider, state: GroupState, add: list[Vm], drop: set[str]) -> None:
        self._check_lock()
        log.info("Asking Heat", add=[vm.name for vm in add], remove=sorted(drop))
        self._key = None  # If the call is cut short, it may yet land.
        try:
            self._key, self._blocking = group.write(state, add, drop), set()
        except RefusedError as error:
            log.warning(str(error))
            if group.read().key == state.key:  # Else another update came between, and the next round sends it again.
                self._key, named = state.key, {vm.pool for vm in add if error.concerns(vm.name)}
                self._refuse([vm for vm in add if vm.pool in named or not named], str(error))
                self._note_blocking(state, error)

    def _note_blocking(self, state: GroupState, error: RefusedError) -> None:
        self._blocking |= {vm.spec for vm in state.vms.values() if error.concerns(vm.name)}

    def _refuse(self, vms: list[Vm], error: str) -> None:
        for vm in vms:
            if vm.name not in self._settled:
                self._settled.add(vm.name)
                self._refused[vm.name] = replace(vm, error=error)

    def _delete_strays(self, group: Provider, state: GroupState, removed: Mapping[str, Instance], now: float) -> None:
        """Through Nova, those that Heat has refused to drop, failed to delete or lost track of."""
        self._undeleted = {name: last for name, last in self._undeleted.items() if name in removed}
        for name, instance in removed.items():
            stray = self._key == state.key if name in state.vms else not state.busy
            if stray and now > self._undeleted.get(name, (0,))[0] + RETRY_INTERVAL:
                self._check_lock()
                try:
                    group.delete(instance)
                except CloudError as error:
                    log.warning(str(error))
                    self._undeleted[name] = now, str(error)

    def _annotated(self, vm: Vm) -> Vm:
        error = self._undeleted[vm.name][1] if vm.name in self._undeleted else vm.error
        return replace(vm, error=error, blocking=vm.spec in self._blocking)

    def _keep_consoles(self, group: Provider, state: GroupState, desired: DesiredVms) -> None:
        """Of VMs that never joined, while their servers exist."""
        failed = desired.removals - desired.joined - desired.cancelled
        self._consoles = {name: text for name, text in self._consoles.items() if name in failed}
        if unread := failed - self._consoles.keys():
            instances = group.instances(state)
            self._consoles |= {name: group.console(instances[name]) if name in instances else "" for name in unread}


def read_quota(group: Provider) -> tuple[Quota, str]:
    """What is free, or else the error. Cinder or Neutron may be down while Heat and Nova still add and remove VMs."""
    try:
        return group.quota(), ""
    except CloudError as error:
        return Quota(), str(error)


def listing(state: GroupState, instances: Mapping[str, Instance]) -> list[Vm]:
    """A server that Heat has dropped or lost is still a VM, under the same rules as any other."""
    vms = {name: instance.vm for name, instance in instances.items()} | dict(state.vms)

    def server(name: str) -> Server:
        if not (instance := instances.get(name)):
            return Server.GONE if name in state.built else Server.PENDING
        if instance.stopped:
            return Server.GONE
        return Server.PENDING if instance.scheduling else Server.PRESENT

    return [replace(vm, server=server(name)) for name, vm in vms.items()]
