"""What keeps a pool from one more VM. Every limit on VMs is checked in `Limits.obstacle`."""

import functools
import math
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace

from condor_mesos.planner import budget, reasons
from condor_mesos.planner.reasons import Reason
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Server, Vm
from condor_mesos.planner.vms.fleet import Fleet
from condor_mesos.planner.vms.pools import NextVm
from condor_mesos.settings.units import count

NOTHING = Quota(0, 0, 0, 0, 0, 0)


@dataclass(slots=True)
class Use:
    """What the VMs take of each limit."""

    quota: Quota  # What is still free.
    held: Quota = NOTHING  # What the VMs would give back.
    cores: float = 0
    unconfirmed: int = 0  # Orders that Nova has neither taken nor refused.
    pools: Counter[str] = field(default_factory=Counter)
    zones: Counter[tuple[str, str]] = field(default_factory=Counter)  # By pool and zone.

    def add(self, vms: list[Vm]) -> None:
        self.pools.update([vm.pool for vm in vms])
        self.zones.update([(vm.pool, vm.zone) for vm in vms if vm.zone])
        self.cores += sum([vm.uses.cores for vm in vms])
        for vm in vms:
            self.held = self.held.plus(vm.uses)
            if vm.server is Server.PENDING:
                self.quota = self.quota.minus(vm.uses)
                self.unconfirmed += not vm.error

    def count(self, pool: str, uses: Quota, vms: int) -> None:
        """Take the share of VMs that are not ordered yet, or with a negative number give theirs back."""
        share = Quota._make(amount * vms for amount in uses)
        self.pools[pool] += vms
        self.cores += share.cores
        self.quota, self.held = self.quota.minus(share), self.held.plus(share)


class Limits:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    @functools.cached_property
    def use(self) -> Use:
        """Most passes order nothing, and so never add this up."""
        use = Use(self._fleet.cloud.quota)
        use.add([one.vm for one in self._fleet.members])
        return use

    def obstacle(self, next_vm: NextVm, coming_in: Container[str]) -> Reason | None:
        """`coming_in` are the zones in which the pool has a VM on its way."""
        fleet, name = self._fleet, next_vm.name
        if not fleet.acting:
            silent = "Mesos does not list its agents" if fleet.now <= fleet.cloud.fresh_until else ""
            return reasons.CannotOrder(error=silent or fleet.cloud.error or "the cloud has not answered")
        if fleet.settings.budget is not None and (poor := self._unaffordable(next_vm)):
            return poor
        if not self._open_zones(next_vm, coming_in):
            latest = max(fleet.failing_zones(next_vm).values(), key=lambda backoff: backoff.until)
            return reasons.PoolFailing(pool=name, error=latest.error)
        if self.use.pools[name] >= next_vm.pool.max:
            return reasons.PoolAtMax(pool=name, vms=count(next_vm.pool.max, "VM"))
        vms = self.use.pools.total()
        if vms >= fleet.settings.most_vms and vms >= sum(one.pool.max for one in fleet.next_vms.values()):
            return reasons.StackFull(vms=vms)
        if shortage := self.shortage(name, next_vm.uses):
            return shortage
        return reasons.QuotaUnknown() if fleet.cloud.quota_error and self.use.unconfirmed else None

    def most_vms(self, next_vm: NextVm) -> int:
        """How many the pool could have if all other VMs were gone."""
        quota, cap = self.use.quota.plus(self.use.held), self._fleet.settings.max_cores
        bounds = [has / each for has, each in zip(quota, next_vm.uses, strict=True) if each]
        return max(0, int(min(next_vm.pool.max, *bounds, math.inf if cap is None else cap / next_vm.uses.cores)))

    def allowed_together(
        self, next_vm: NextVm, zone: str, vms: int, gone: Iterable[Vm] = ()
    ) -> tuple[int, Reason | None]:
        """How many of these VMs one order may have, and what stops the next, once those that are `gone` have left.

        A gang has no use for VMs that come one at a time, so its order counts as one.
        """
        backoff = self._fleet.failing_zones(next_vm).get(zone)
        if vms and backoff and self._fleet.now < backoff.until:
            return 0, reasons.PoolFailing(pool=next_vm.name, error=backoff.error)
        trial = Limits(self._fleet)
        trial.use = replace(self.use, pools=self.use.pools.copy(), zones=Counter())
        for vm in gone:
            trial.use.count(vm.pool, vm.uses, -1)
        for allowed in range(vms):
            if why := trial.obstacle(next_vm, ()):
                return allowed, why
            trial.use.count(next_vm.name, next_vm.uses, 1)
        return vms, None

    def _unaffordable(self, next_vm: NextVm) -> Reason | None:
        """A VM that would have to drain before it has booted, or within its first billing period, is of no use."""
        fleet, spending = self._fleet, self._fleet.snapshot.spending
        if not spending.known:
            return reasons.SpendingUnknown()
        rate = next_vm.cost + sum(self.use.pools[name] * one.cost for name, one in fleet.next_vms.items())
        needed = rate * max(fleet.boot_time(next_vm.name), fleet.settings.billing_period or 0) / budget.HOUR
        if fleet.budget_spent or budget.left_for_vms(spending, fleet.settings, fleet.now) <= needed:
            return reasons.BudgetSpent(pool=next_vm.name)
        return None

    def shortage(self, pool: str, needed: Quota) -> reasons.SharedLimit | None:
        cap = self._fleet.settings.max_cores
        if cap is not None and self.use.cores + needed.cores > cap:
            return (reasons.VmOverMaxCores if needed.cores > cap else reasons.MaxCores)(pool=pool, limit=cap)
        if lacking := self.use.quota.lacks(needed):
            hopeless = self.use.quota.plus(self.use.held).lacks(needed)
            return (reasons.VmOverQuota if hopeless else reasons.QuotaUsedUp)(pool=pool, lacking=lacking)
        return None

    def reserve(self, next_vm: NextVm) -> None:
        """Keep one VM's share of the shared limits from all later orders of this pass."""
        self.use.cores += next_vm.uses.cores
        self.use.quota, self.use.held = self.use.quota.minus(next_vm.uses), self.use.held.plus(next_vm.uses)

    def zone(self, next_vm: NextVm, coming_in: Container[str]) -> str:
        """Of the zones that have failed least, the emptiest."""
        failures = {zone: backoff.failures for zone, backoff in self._fleet.failing_zones(next_vm).items()}
        zones = self._open_zones(next_vm, coming_in) or next_vm.zones
        return min(zones, key=lambda zone: (failures.get(zone, 0), self.use.zones[next_vm.name, zone]))

    def _open_zones(self, next_vm: NextVm, coming_in: Container[str]) -> list[str]:
        """From its second failure on, a zone gets one VM at a time."""
        closed = {
            zone
            for zone, backoff in self._fleet.failing_zones(next_vm).items()
            if self._fleet.now < backoff.until or (backoff.failures > 1 and zone in coming_in)
        }
        return [zone for zone in next_vm.zones if zone not in closed]
