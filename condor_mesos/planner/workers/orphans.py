"""An orphan is a worker whose executor is gone. A new task, its sweep, holds its resources and then removes it."""

from dataclasses import replace
from typing import NamedTuple

from condor_mesos.planner.actions import Sweep
from condor_mesos.planner.capacity.agents import takes_tasks
from condor_mesos.planner.resources import NOTHING, Resources
from condor_mesos.planner.snapshot import Offer, Snapshot, TaskState

SMALLEST_TASK = Resources(cpus=0.01, memory=1)


class Sweeps(NamedTuple):
    started: list[Sweep]
    wanted: set[tuple[str, Resources]]  # The offers that the other orphans wait for.
    snapshot: Snapshot  # With what the sweeps leave of the offers.


def sweeps(snapshot: Snapshot, now: float) -> Sweeps:
    started, wanted = list[Sweep](), set[tuple[str, Resources]]()
    orphaned = TaskState.ORPHANED
    if not (orphans := [worker for worker in snapshot.workers if worker.state is orphaned]):
        return Sweeps(started, wanted, snapshot)
    offers, usable = dict(snapshot.offers), {one.id for one in snapshot.agents if takes_tasks(one, snapshot, now)}
    for worker in (one for one in orphans if one.agent_id in usable):
        offer = offers.get(worker.agent_id, Offer(NOTHING))
        if (reserved := worker.reserved.at_most(offer.resources)).covers(SMALLEST_TASK):
            started.append(Sweep(worker, reserved))
            offers[worker.agent_id] = replace(offer, resources=offer.resources.minus(reserved))
        else:
            wanted.add((worker.agent_id, worker.reserved))
    return Sweeps(started, wanted, replace(snapshot, offers=offers))
