"""What keeps a pool from one more VM. Every limit on VMs is checked in `Limits.obstacle`."""

import functools
from collections import Counter
from dataclasses import dataclass, field

from condor_mesos.planner import reasons
from condor_mesos.planner.reasons import Reason
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Server, Vm
from condor_mesos.planner.vms.fleet import Fleet
from condor_mesos.planner.vms.pools import NextVm
from condor_mesos.settings import MAX_MACHINES
from condor_mesos.settings.units import count


@dataclass(slots=True)
class Use:
    """What the VMs take of each limit."""

    quota: Quota  # What is still free.
    cores: float = 0
    pools: Counter[str] = field(default_factory=Counter)
    zones: Counter[tuple[str, str]] = field(default_factory=Counter)  # By pool and zone.

    def add(self, vms: list[Vm]) -> None:
        self.pools.update([vm.pool for vm in vms])
        self.zones.update([(vm.pool, vm.zone) for vm in vms if vm.zone])
        self.cores += sum([vm.uses.cores for vm in vms])
        for vm in vms:
            if vm.server is Server.PENDING:
                self.quota = self.quota.minus(vm.uses)


class Limits:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    @functools.cached_property
    def use(self) -> Use:
        """Most passes order nothing, and so never add this up."""
        use = Use(self._fleet.cloud.quota)
        use.add([one.vm for one in self._fleet.members])
        return use

    def obstacle(self, next_vm: NextVm, one_is_coming: bool) -> Reason | None:
        fleet, name, cap = self._fleet, next_vm.name, self._fleet.settings.max_cores
        if not fleet.acting:
            silent = "Mesos does not list its agents" if fleet.now <= fleet.cloud.fresh_until else ""
            return reasons.CannotOrder(error=silent or fleet.cloud.error or "the cloud has not answered")
        backoff = fleet.backoffs.get(next_vm.spec)
        if backoff and (fleet.now < backoff.until or (backoff.failures > 1 and one_is_coming)):
            return reasons.PoolFailing(pool=name, error=backoff.error)
        if self.use.pools[name] >= next_vm.pool.max:
            return reasons.PoolAtMax(pool=name, vms=count(next_vm.pool.max, "VM"))
        vms = self.use.pools.total()
        if vms >= MAX_MACHINES and vms >= sum(one.pool.max for one in fleet.next_vms.values()):
            return reasons.StackFull(vms=vms)
        if cap is not None and self.use.cores + next_vm.uses.cores > cap:
            return reasons.MaxCores(pool=name, limit=cap)
        if lacking := self.use.quota.lacks(next_vm.uses):
            return reasons.QuotaUsedUp(pool=name, lacking=lacking)
        return None

    def zone(self, next_vm: NextVm) -> str:
        """The emptiest. A zone that fails stays so, and therefore each retry takes the next one."""
        zones = next_vm.pool.zones or ("",)
        if backoff := self._fleet.backoffs.get(next_vm.spec):
            return zones[backoff.failures % len(zones)]
        return min(zones, key=lambda zone: self.use.zones[next_vm.name, zone])
