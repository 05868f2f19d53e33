"""What the rules for VMs decide. A rule yields these, and they take effect when the pass commits them."""

import json
from dataclasses import replace
from typing import Literal, NamedTuple

from condor_mesos.planner.problems import Problem
from condor_mesos.planner.snapshot import Drain, Vm, VmNote

MAX_REASON = 1500  # Bytes as stored. All VMs' notes share one record, and ZooKeeper takes 1 MiB.


class Noted(NamedTuple):
    """The VM drains, is open again, or is removed."""

    vm: str
    note: VmNote


class Blame(NamedTuple):
    """The VM has failed, so its pool backs off."""

    vm: Vm
    error: str


class Timer(NamedTuple):
    """One of the `Timers` goes on running for the VM. One that no rule yields stops."""

    name: Literal["idle_since", "silent_since", "cordoned_at", "unneeded_since"]
    vm: str
    since: float


class Wake(NamedTuple):
    """The rule would decide differently at this time, so a pass is due by then."""

    at: float


class Retire(NamedTuple):
    worker: str
    reason: str


class Cordon(NamedTuple):
    """Deactivate the agent in Mesos, so that it gets no more tasks."""

    agent_id: str
    reason: str


class Uncordon(NamedTuple):
    agent_id: str


class Probe(NamedTuple):
    """Ask the VM itself for its tasks and containers."""

    vm: str


Decision = Noted | Blame | Timer | Wake | Retire | Cordon | Uncordon | Probe | Problem


def clipped(reason: str) -> str:
    while len(json.dumps(reason)) > MAX_REASON:
        reason = reason[: min(len(reason), MAX_REASON) * 9 // 10]
    return reason


def draining(note: VmNote, cause: Drain, reason: str) -> VmNote:
    return replace(note, drain=cause, reason=clipped(reason))


def reopened(note: VmNote) -> VmNote:
    return VmNote(note.agent_id, found=note.found)


def removed(note: VmNote, reason: str) -> VmNote:
    return replace(note, reason=clipped(reason), removed=True)
