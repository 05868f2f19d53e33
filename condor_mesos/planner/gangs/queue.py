"""The gangs in the queue: which wait, which are over, and which one the schedd may try to start."""

import math
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, field

from condor_mesos.planner.actions import Admission
from condor_mesos.planner.gangs.sites import Site
from condor_mesos.planner.snapshot import GangNote, Shape, Snapshot, Worker
from condor_mesos.planner.workers.retirement import serving


@dataclass
class IdleGang:
    id: str
    members: int
    starts: int
    admitted: bool
    note: GangNote
    shapes: list[Shape] = field(default_factory=list)
    workers: list[Worker] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    clause: str = ""  # The part of its requirements that no worker meets.

    @property
    def first_launch(self) -> float:
        return min((worker.launched_at for worker in self.workers), default=math.inf)


def finished(snapshot: Snapshot, going: Collection[str]) -> dict[str, str]:
    """Workers whose gang has left the queue or is held. One that is to run again needs new ones too.

    The schedd forgets its claims after a run, and it cannot tell the workers so.
    """
    gangs = snapshot.condor.gangs
    return {
        worker.name: f"the run of the parallel job {worker.gang} is over"
        for worker in serving(snapshot, going)
        if worker.gang
        if not (gang := gangs.get(worker.gang)) or (not gang.running and gang.starts > worker.gang_starts)
    }


def idle_gangs(snapshot: Snapshot, going: Collection[str]) -> list[IdleGang]:
    """In the order of service: those that have begun, then by their users' priorities, then the oldest."""
    gangs = {
        name: IdleGang(name, gang.members, gang.starts, gang.admitted, snapshot.timers.gangs.get(name, GangNote()))
        for name, gang in snapshot.condor.gangs.items()
        if not gang.running
    }
    for shape in snapshot.condor.shapes if gangs else ():
        if shape.gang in gangs:
            gangs[shape.gang].shapes.append(shape)
    for worker in serving(snapshot, going) if gangs else ():
        if worker.gang in gangs:
            gangs[worker.gang].workers.append(worker)
    return sorted(
        (gang for gang in gangs.values() if gang.shapes),
        key=lambda gang: (gang.first_launch, not gang.note.begun, gang.shapes[0].user_priority, int(gang.id)),
    )


def admissions(gangs: Sequence[IdleGang], listed: Container[str], going: Container[str]) -> list[Admission]:
    """One gang at a time is admitted, once all its workers are up.

    HTCondor 23.9's schedd crashes when one parallel job starts while it is trying to start another.
    """
    ready = [
        gang
        for gang in gangs
        if sum(worker.name in listed and worker.name not in going for worker in gang.workers) >= gang.members
    ]
    chosen = max(ready, key=lambda gang: gang.admitted, default=None)
    if others := [gang for gang in gangs if gang.admitted and gang is not chosen]:
        return [Admission(gang.id, gang.shapes[0].owner, False) for gang in others]
    return [Admission(chosen.id, chosen.shapes[0].owner, True)] if chosen and not chosen.admitted else []
