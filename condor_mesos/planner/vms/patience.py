"""How long an empty VM is kept. Keeping it may save the next job a boot, so the pool's boot time sets the scale."""

import math

from condor_mesos.planner.snapshot import Vm
from condor_mesos.planner.vms.fleet import Fleet

IDLE_SHARE = 0.02  # A VM may idle for this share of its age, which bounds the share that is wasted.
TIME_TO_GO = 120  # Seconds to drain and delete a VM, before another period is billed.


def idle_until(vm: Vm, since: float, fleet: Fleet) -> float:
    """When the idle time ends for a VM that has had no job `since` then."""
    settings, boot = fleet.settings, fleet.boot_time(vm.pool)
    if settings.machine_idle_timeout:
        return since + settings.machine_idle_timeout
    earned = settings.idle_factor * min(max(IDLE_SHARE * (since - vm.ordered_at), boot / 2), boot)
    if (settings.billing_period or 0) > max(earned, TIME_TO_GO):  # A short wait is not worth a whole further period.
        return min(since + earned, paid_until(vm, since, fleet))
    return since + earned


def paid_until(vm: Vm, moment: float, fleet: Fleet) -> float:
    """When the VM must begin to go so that the billing period of that moment is its last, or else that moment."""
    if not (period := fleet.settings.billing_period):
        return moment
    return max(moment, vm.ordered_at + period * math.ceil((moment - vm.ordered_at) / period) - TIME_TO_GO)
