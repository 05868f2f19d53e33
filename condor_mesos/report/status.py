"""The status: what the leader knew and decided in its last pass."""

from collections import Counter

from condor_mesos.planner.actions import Waiting
from condor_mesos.planner.resources import NOTHING, Resources
from condor_mesos.planner.snapshot import Agent, Snapshot, Vm, VmNote, Worker
from condor_mesos.report import budget, models, updates, volume
from condor_mesos.report.models import MachineState
from condor_mesos.report.problems import problems
from condor_mesos.report.records import Report
from condor_mesos.settings import DEFAULT_POOL


def describe(report: Report) -> models.Status:
    snapshot = report.snapshot
    used: dict[str, Resources] = {}
    for worker in snapshot.workers:
        used[worker.agent_id] = used.get(worker.agent_id, NOTHING).plus(worker.reserved)
    per_agent = Counter(worker.agent_id for worker in snapshot.workers)
    machines, workers = Counter(one.pool for one in snapshot.agents), Counter(one.pool for one in snapshot.workers)
    vms = snapshot.cloud.vms if snapshot.cloud else ()
    status: models.Status = {
        "leader": {"name": report.settings.scheduler_name, "cluster": report.settings.cluster_name},
        "at": report.at,
        "paused": snapshot.levers.paused,
        "scale_down_paused": snapshot.levers.paused or snapshot.levers.scale_down_paused,
        "jobs": {
            "idle": sum(shape.idle for shape in snapshot.condor.shapes),
            "running": report.reading.running,
            "held": report.reading.held,
            "stale": report.at > snapshot.condor.fresh_until,
        },
        "workers": [describe_worker(worker, report) for worker in snapshot.workers],
        "machines": [
            {
                "name": agent.hostname,
                "pool": agent.pool,
                "state": machine_state(agent, snapshot, per_agent[agent.id]),
                **amounts(agent.total),
                "workers": per_agent[agent.id],
                "used": amounts(used.get(agent.id, NOTHING)),
            }
            for agent in sorted(snapshot.agents, key=lambda agent: agent.hostname)
        ],
        "vms": [describe_vm(vm, report) for vm in vms],
        "failed_vms": [{"name": one.name, "reason": one.reason, "console": one.console} for one in report.failures],
        "pools": [
            {"name": pool, "machines": machines[pool], "workers": workers[pool]}
            for pool in sorted({*machines, *workers, *report.settings.pools} or {DEFAULT_POOL})
        ],
        "waiting": [describe_waiting(waiting) for waiting in report.plan.waiting],
        "problems": [{"code": code, "message": message} for code, message in problems(report)],
    }
    if figures := budget.describe(report):
        status["budget"] = figures
    if room := volume.describe(report):
        status["volume"] = room
    if progress := updates.describe(report):
        status["updates"] = progress
    return status


def amounts(resources: Resources) -> models.Resources:
    cpus, memory, disk, gpus = (int(amount) if amount == int(amount) else round(amount, 3) for amount in resources)
    return {"cpus": cpus, "memory": memory, "disk": disk, "gpus": gpus}


def describe_waiting(waiting: Waiting) -> models.Waiting:
    return {
        "job_ids": waiting.job_ids,
        "jobs": waiting.jobs,
        "code": waiting.code,
        "reason": waiting.reason,
        "clause": waiting.clause,
        "outlook": waiting.why.outlook,
    }


def describe_worker(worker: Worker, report: Report) -> models.Worker:
    slot = report.snapshot.condor.slots.get(worker.name)
    return {
        "name": worker.name,
        "state": worker.phase,
        **amounts(worker.size),
        "gpu_ids": worker.gpu_ids,
        "jobs": slot.jobs if slot else None,
        "machine": worker.hostname,
        "pool": worker.pool,
        "age_seconds": round(report.at - worker.launched_at),
    }


def describe_vm(vm: Vm, report: Report) -> models.Vm:
    note = report.snapshot.memory.notes.get(vm.name, VmNote())
    fault = report.snapshot.cloud.faults.get(vm.name) if report.snapshot.cloud else None
    # The reason for a removal may quote the cloud's error or the VM's, which is then not shown twice.
    errors = [
        "" if vm.error in note.reason else vm.error,
        f"its set-up fails: {fault.summary}" if fault and not note.removed else "",
    ]
    return {
        "name": vm.name,
        "pool": vm.pool,
        "state": note.phase(vm),
        "reason": ". ".join(filter(None, [note.reason, *errors])),
        "zone": vm.zone,
        "age_seconds": round(report.at - vm.ordered_at),
    }


def machine_state(agent: Agent, snapshot: Snapshot, workers: int) -> MachineState:
    if snapshot.memory.notes.get(agent.hostname, VmNote()).reason:
        return MachineState.DRAINING
    if not agent.active:
        return MachineState.INACTIVE
    if agent.hostname in snapshot.levers.set_aside:
        return MachineState.SET_ASIDE
    if agent.hostname in snapshot.levers.drained:
        return MachineState.DRAINING if workers else MachineState.DRAINED
    return MachineState.BACKING_OFF if agent.id in snapshot.backoffs else MachineState.READY
