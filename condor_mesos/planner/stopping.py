"""Emptying the cluster for `condor-mesos stop`. The operator's own pause and drains stay stored as they are."""

from collections.abc import Callable
from dataclasses import replace

from condor_mesos.planner.actions import Plan, Waiting
from condor_mesos.planner.problems import Problem, ProblemCode
from condor_mesos.planner.reasons import Reason
from condor_mesos.planner.snapshot import Levers, Snapshot

NOTICE = "The cluster is being stopped, so no job starts. `condor-mesos start` calls that off"


class Stopping(Reason):
    code = "stopping"
    says = "the operator is stopping the cluster"
    advises = "Just wait: the queue is kept, and runs after `condor-mesos start`"


def plan_stop(snapshot: Snapshot, usual: Callable[[Snapshot], Plan]) -> Plan:
    """Every agent counts as drained. The VMs go only after the last worker, so a stop that gives up has cost none."""
    hosts = {one.hostname for one in snapshot.agents}.union(one.hostname for one in snapshot.workers)
    hosts.update(vm.name for vm in (snapshot.cloud.vms if snapshot.cloud else ()))
    plan = usual(replace(snapshot, levers=Levers(paused=bool(snapshot.workers), drained=frozenset(hosts))))
    plan.orders, plan.missing_standing = [], 0
    plan.waiting = [Waiting.of(shape.job_ids, shape.idle, Stopping()) for shape in snapshot.condor.shapes]
    plan.problems.append(Problem(ProblemCode.STOPPING, NOTICE))
    return plan
