"""The VMs of a gang. They are ordered all at once and in one zone, or not at all."""

import math

from condor_mesos.planner.capacity.slots import Room
from condor_mesos.planner.gangs.sites import Fit, NoVms, Orders, Site, Way
from condor_mesos.planner.reasons import Outlook, Reason
from condor_mesos.planner.snapshot import Vm
from condor_mesos.planner.vms.fleet import Fleet
from condor_mesos.planner.vms.growth import Growth
from condor_mesos.planner.vms.pools import NEW_HOST, NextVm
from condor_mesos.planner.vms.starvation import dispensable


class Source:
    """The VMs that are to come at one site, for one gang."""

    def __init__(self, next_vm: NextVm, fit: Fit, coming: list[Room]) -> None:
        self.next_vm, self.fit, self.coming = next_vm, fit, coming
        self.each = fit.members_in(next_vm.profile.total)
        self.on_coming = sum(fit.members_in(room.free) for room in coming)

    def new_vms(self, members: int) -> int:
        return math.ceil(max(0, members - self.on_coming) / self.each)


class GangVms(NoVms):
    def __init__(self, fleet: Fleet, growth: Growth) -> None:
        self._fleet, self._growth, self._limits = fleet, growth, growth.limits

    def _source(self, site: Site) -> Source | None:
        next_vm = self._fleet.next_vms.get(site.pool)
        if next_vm and site.zone in next_vm.zones and (fit := site.fits.get(next_vm.profile.key)):
            source = Source(next_vm, fit, self._growth.coming_to(next_vm, site.zone))
            return source if source.each and fit.allows(NEW_HOST) else None
        return None

    def zones(self, pool: str) -> tuple[str, ...]:
        return next_vm.zones if (next_vm := self._fleet.next_vms.get(pool)) else ()

    def most_members(self, site: Site) -> int:
        if not (source := self._source(site)):
            return super().most_members(site)
        vms = {one.vm.name for one in self._fleet.members}
        fixed = sum(members for host, (_, members) in site.agents.items() if host not in vms)
        return max(super().most_members(site), fixed + source.each * self._limits.most_vms(source.next_vm))

    def members_in_reach(self, site: Site, members: int) -> int:
        if not (source := self._source(site)):
            return 0
        allowed, _ = self._limits.allowed_together(source.next_vm, site.zone, source.new_vms(members))
        return min(members, source.on_coming + allowed * source.each)

    def try_order(self, site: Site, members: int) -> Orders:
        if not (source := self._source(site)):
            return super().try_order(site, members)
        vms = source.new_vms(members)
        return Orders(vms, vms * source.next_vm.cost, self._limits.allowed_together(source.next_vm, site.zone, vms)[1])

    def order(self, site: Site, members: int, reason: str) -> Reason:
        source = self._source(site)
        assert source
        new = [self._growth.commit(source.next_vm, reason, site.zone) for _ in range(source.new_vms(members))]
        fill([*source.coming, *new], source.fit, members)
        return self._growth.why_coming(site.fits)

    def try_way(self, site: Site, members: int) -> Way | None:
        """The VMs elsewhere make way, as few as it takes."""
        if not (source := self._source(site)):
            return super().try_way(site, members)
        vms = source.new_vms(members)
        others = [
            one.vm
            for one in dispensable(self._fleet, set())
            if one.note.reason or (one.vm.pool, one.vm.zone) != (site.pool, site.zone)
            if all(worker.retiring or not worker.gang for worker in one.workers) or one.jobs
        ]

        def obstacle(leaving: list[Vm]) -> Reason | None:
            return self._limits.allowed_together(source.next_vm, site.zone, vms, leaving)[1]

        if not (why := obstacle([])):
            return Way(members, vms)
        if why.outlook is not Outlook.NO_ROOM or not self._fleet.shrinking or obstacle(others):
            return None
        for vm in others[::-1]:
            if not obstacle(fewer := [other for other in others if other is not vm]):
                others = fewer
        return Way(members, vms, [vm.name for vm in others])

    def keep_way(self, site: Site, way: Way) -> None:
        if source := self._source(site):
            fill(source.coming, source.fit, way.members)
            self._limits.use.count(site.pool, source.next_vm.uses, way.vms)

    def workers_to_come(self) -> int:
        return self._growth.workers


def fill(rooms: list[Room], fit: Fit, members: int) -> None:
    for room in rooms:
        for _ in range(min(members, fit.members_in(room.free))):
            room.free = room.free.minus(fit.reserved)
            members -= 1
