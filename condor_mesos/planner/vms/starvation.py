"""Under a limit that all pools share, small jobs can keep their VMs for good, and leave no room for a larger VM.

So VMs that cannot run a job that has long waited make way for one that can.
"""

from collections import Counter

from condor_mesos.planner import reasons
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Shape, Turn
from condor_mesos.planner.vms.fleet import Fleet, Member
from condor_mesos.planner.vms.growth import Growth
from condor_mesos.planner.vms.limits import Limits
from condor_mesos.planner.vms.pools import NextVm

QUOTA_LAG = 300  # Seconds for which the cloud may still count a VM that has gone.


def turn_for(shape: Shape, fleet: Fleet, growth: Growth) -> Turn | None:
    """For the cheapest pool that fits these jobs and that other VMs can make room for."""
    fitting = [growth.next_vms[key] for key in growth.fits(shape)]
    others = dispensable(fleet, {one.name for one in fitting})
    for next_vm in (one for one in fitting if isinstance(growth.why_not(one), reasons.SharedLimit)):
        if leaving := fewest(others, next_vm, growth.limits):
            vms = frozenset(one.vm.name for one in leaving)
            return Turn(shape.key, shape.demand, pool=next_vm.name, vms=vms, until=fleet.now + QUOTA_LAG)
    return None


def dispensable(fleet: Fleet, fitting: set[str]) -> list[Member]:
    """The other pools' VMs above their `min`: first those that are leaving already, then those with the fewest jobs."""
    found, kept = [], Counter[str]()
    for one in sorted(fleet.members, key=lambda one: (not one.note.reason, one.jobs), reverse=True):
        pool = fleet.settings.pools.get(one.vm.pool)
        if not one.note.reason and (one.vm.pool in fitting or (pool and kept[one.vm.pool] < pool.min)):
            kept[one.vm.pool] += 1
        else:
            found.append(one)
    return found[::-1]


def fewest(members: list[Member], next_vm: NextVm, limits: Limits) -> list[Member]:
    """The first of them that together make room for that VM, with none that is not needed. Empty if all do not."""
    needed: Quota = next_vm.uses
    for one in members:
        needed = needed.minus(one.vm.uses)
    if limits.shortage(next_vm.name, needed):
        return []
    leaving = []
    for one in reversed(members):
        if limits.shortage(next_vm.name, without := needed.plus(one.vm.uses)):
            leaving.append(one)
        else:
            needed = without
    return leaving
