"""The status: what the leader knew and decided in its last pass."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field

from condor_mesos.condor.messages import Reading
from condor_mesos.mesos.subscription import Json
from condor_mesos.planner.actions import Plan
from condor_mesos.planner.resources import NOTHING, Resources
from condor_mesos.planner.snapshot import Agent, Note, Server, Snapshot, State, Vm, Worker
from condor_mesos.scheduler.state import Ending, Entry, Failure
from condor_mesos.settings import DEFAULT_POOL, Settings
from condor_mesos.units import count

NEGOTIATOR_SILENCE = 20


@dataclass(frozen=True)
class Report:
    """Immutable, so the API's threads may read it."""

    settings: Settings
    snapshot: Snapshot
    plan: Plan
    reading: Reading
    errors: Mapping[str, str]
    subscribed: bool
    at: float
    failures: Sequence[Failure] = ()
    events: Sequence[Entry] = ()
    boots: Mapping[str, Sequence[float]] = field(default_factory=dict)
    endings: Sequence[Ending] = ()


def describe(report: Report) -> Json:
    snapshot = report.snapshot
    used: dict[str, Resources] = {}
    for worker in snapshot.workers:
        used[worker.agent_id] = used.get(worker.agent_id, NOTHING).plus(worker.reserved)
    per_agent = Counter(worker.agent_id for worker in snapshot.workers)
    machines, workers = Counter(one.pool for one in snapshot.agents), Counter(one.pool for one in snapshot.workers)
    vms = snapshot.cloud.vms if snapshot.cloud else ()
    return {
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
        "failed_vms": [asdict(failure) for failure in report.failures],
        "pools": [
            {"name": pool, "machines": machines[pool], "workers": workers[pool]}
            for pool in sorted({*machines, *workers, *report.settings.pools} or {DEFAULT_POOL})
        ],
        "waiting": [asdict(waiting) for waiting in report.plan.waiting],
        "problems": [{"code": code, "message": message} for code, message in problems(report)],
    }


def amounts(resources: Resources) -> Json:
    return {
        name: int(amount) if amount == int(amount) else round(amount, 3) for name, amount in resources._asdict().items()
    }


def describe_worker(worker: Worker, report: Report) -> Json:
    slot = report.snapshot.condor.slots.get(worker.name)
    state: str = worker.state
    if worker.state in (State.STARTING, State.RUNNING):
        state = "retiring" if worker.retiring else State.RUNNING if worker.joined else State.STARTING
    return {
        "name": worker.name,
        "state": state,
        **amounts(worker.size),
        "gpu_ids": worker.gpu_ids,
        "jobs": slot.jobs if slot else None,
        "machine": worker.hostname,
        "pool": worker.pool,
        "age_seconds": round(report.at - worker.launched_at),
    }


def describe_vm(vm: Vm, report: Report) -> Json:
    note = report.snapshot.memory.notes.get(vm.name, Note())
    state = "joined" if note.agent_id else "ordered" if vm.server is Server.PENDING else "booting"
    return {
        "name": vm.name,
        "pool": vm.pool,
        "state": "removing" if note.removed else "draining" if note.reason else state,
        "reason": ". ".join(filter(None, [note.reason, "" if vm.error in note.reason else vm.error])),
        "zone": vm.zone,
        "age_seconds": round(report.at - vm.ordered_at),
    }


def machine_state(agent: Agent, snapshot: Snapshot, workers: int) -> str:
    if snapshot.memory.notes.get(agent.hostname, Note()).reason:
        return "draining"
    if not agent.active:
        return "inactive"
    if agent.hostname in snapshot.levers.set_aside:
        return "set aside"
    if agent.hostname in snapshot.levers.drained:
        return "draining" if workers else "drained"
    return "backing off" if agent.id in snapshot.backoffs else "ready"


def problems(report: Report) -> Iterator[tuple[str, str]]:
    snapshot, errors = report.snapshot, report.errors
    if report.at > snapshot.condor.fresh_until:
        cause = errors.get("condor", "HTCondor has not answered")
        yield "stale", f"The view of the queue is stale, so no worker is removed or started for jobs. {cause}"
    elif snapshot.condor.taken_at - snapshot.condor.negotiated_at > NEGOTIATOR_SILENCE:
        yield "negotiator", "HTCondor's negotiator is not matching jobs. Check that it runs on the head node"
    if not report.subscribed:
        yield "mesos", errors.get("mesos", "Not subscribed to Mesos. Check mesos_masters and mesos_secret")
    if "agents" in errors:
        yield "agents", f"The list of agents is stale. {errors['agents']}"
    elif not (snapshot.agents or report.settings.elastic_pools):
        yield "no_agents", "Mesos has no agent, so no worker can start"
    elif missing := report.plan.missing_standing:
        yield (
            "minimum",
            f"number_of_wn_instances is {missing} short: no agent has room. Check cpu_x_wn and ram_x_wn",
        )
    yield from report.plan.problems
    for backoff in snapshot.backoffs.values():
        wait = f"; the next try is in {backoff.until - report.at:.0f} s" if backoff.until > report.at else ""
        yield "backoff", f"{backoff.error} ({count(backoff.failures, 'failure')} in a row{wait})"
    for host in sorted(snapshot.levers.set_aside):
        yield "black_hole", f"{host} is set aside: jobs fail there at once, and run elsewhere. Repair and undrain it"
    slots = [(one.hostname, slot) for one in snapshot.workers if (slot := snapshot.condor.slots.get(one.name))]
    for host in sorted({host for host, slot in slots if slot.disk_full}):
        yield "disk_full", f"The scratch disk of {host} is full, so it takes no new job. Free some room there"
    if hosts := sorted({host for host, slot in slots if slot.shared_limits}):
        yield (
            "no_cgroups",
            f"Jobs on {', '.join(hosts[:5])} have no cgroups of their own, so one can take its neighbours' memory, CPU "
            "and disk. The executor must be root (mesos_user); if it is, its log in the Mesos sandbox has the cause",
        )
    for host, lost in Counter(one.hostname for one in snapshot.workers if one.state is State.UNREACHABLE).items():
        yield "unreachable", f"{host} is unreachable, with {count(lost, 'worker')}. Their jobs wait out job_lease"
