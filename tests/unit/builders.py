"""The planner's records with defaults, so that a test states only what matters."""

from dataclasses import replace

from condor_mesos.planner.profile import profile_of, profiles_of
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Agent, CondorView, Offer, Shape, Slot, Snapshot, TaskState, Verdict, Worker

NOW = 1_000_000.0


def agent(name="a", cpus=8, memory=16384, disk=80_000, gpus=0, pool="default", **fields):
    return Agent(name, f"{name}.example", pool, Resources(cpus, memory, disk, gpus), **fields)


def offer(on, less=()):
    """All of an agent that other frameworks and the workers in `less` leave."""
    free = on.total.minus(on.foreign)
    for one in less:
        if one.agent_id == on.id and one.state is not TaskState.ORPHANED:
            free = free.minus(one.reserved)
    return Offer(free, tuple(f"GPU-{number}" for number in range(int(on.total.gpus))))


def worker(name, on, settings, size=None, at=NOW, state=TaskState.RUNNING, **fields):
    """A worker that these settings started on that agent."""
    profile = profile_of(on.pool, on.total, settings)
    size = size or profile.sizes()[1]
    made = Worker(name, on.id, on.hostname, on.pool, profile.key, profile.kind, size, profile.reservation(size), at, at)
    return replace(made, **{"state": state, "joined": state is not TaskState.STARTING} | fields)


def slot(of, jobs=0, at=NOW):
    """Each job holds one core and 128 MiB."""
    return Slot(of.size.minus(Resources(jobs, jobs * 128, jobs)), jobs, at)


def shape(on, settings, idle=1, cpus=1, memory=128, disk=1, gpus=0, key="1", demand=None, at=NOW, **verdict):
    """Jobs with the same verdict on the profiles of all the agents in `on`."""
    same = Verdict(Resources(cpus, memory, disk, gpus), **verdict)
    verdicts = {profile.key: same for profile in profiles_of(on, settings).values()}
    return Shape(key, f"{key}.0", idle, idle if demand is None else demand, at, verdicts)


def snapshot(agents, shapes=(), workers=(), slots=None, offers=None, now=NOW, stale=False, missing=None, **fields):
    """Unless told otherwise, the view is fresh and every agent offers all that is free."""
    if offers is None:
        offers = {one.id: offer(one, workers) for one in agents}
    view = CondorView(now, now - 1 if stale else now + 10, tuple(shapes), slots or {}, missing or {})
    return Snapshot(tuple(agents), offers, tuple(workers), view, **fields)


def carried_out(before, plan, now=NOW):
    """The snapshot just after the scheduler has acted on the plan."""
    swept = {sweep.worker.name for sweep in plan.sweeps}
    workers = [replace(one, retiring=True) if one.name in plan.retirements else one for one in before.workers]
    workers = [
        replace(one, state=TaskState.STARTING, retiring=True, sweeps=one.sweeps + 1) if one.name in swept else one
        for one in workers
    ]
    workers += [launch.worker(f"new-{len(workers) + number}", now) for number, launch in enumerate(plan.launches)]
    offers = dict(before.offers)
    for agent_id, reserved in taken(plan):
        offers[agent_id] = replace(offers[agent_id], resources=offers[agent_id].resources.minus(reserved))
    return replace(before, workers=tuple(workers), offers=offers, stalls=plan.stalls)


def taken(plan):
    """The agent id and the reservation of every task that the plan starts."""
    return [
        *((launch.agent.id, launch.reserved) for launch in plan.launches),
        *((sweep.worker.agent_id, sweep.reserved) for sweep in plan.sweeps),
    ]
