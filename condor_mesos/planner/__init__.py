"""The scaling policy: (snapshot, settings, now) -> actions. It does no I/O and has no clock or thread.

Rules return what they decide, and change nothing. Only the pass commits their decisions and writes the plan.
"""

from condor_mesos.planner.actions import Plan
from condor_mesos.planner.budget import with_user_budgets
from condor_mesos.planner.snapshot import Snapshot
from condor_mesos.planner.stopping import plan_stop
from condor_mesos.planner.vms.serving import plan_with_vms
from condor_mesos.planner.workers.serving import Pass
from condor_mesos.settings import Settings

__all__ = ["plan"]


def plan(snapshot: Snapshot, settings: Settings, now: float) -> Plan:
    if snapshot.levers.stopping:
        return plan_stop(snapshot, lambda emptying: plan(emptying, settings, now))
    snapshot = with_user_budgets(snapshot)
    if snapshot.cloud is None:
        return Pass(snapshot, settings, now).run()
    return plan_with_vms(snapshot, snapshot.cloud, settings, now)
