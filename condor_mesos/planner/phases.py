"""The phases in the life of a worker and of a VM, and which may follow which."""

from collections.abc import Collection, Mapping
from enum import StrEnum, auto
from typing import TypeVar


class WorkerPhase(StrEnum):
    STARTING = auto()  # It is launched, and the collector has not listed it yet.
    RUNNING = auto()
    RETIRING = auto()  # It takes no new job, and ends after its last one.
    UNREACHABLE = auto()  # Mesos has lost touch with its agent.
    ORPHANED = auto()  # Its executor is gone, and its container may still run jobs.


class VmPhase(StrEnum):
    ORDERED = auto()
    BOOTING = auto()  # Nova has its server.
    JOINED = auto()
    DRAINING = auto()
    REMOVING = auto()


W, V = WorkerPhase, VmPhase
# A worker or a VM may be gone after any phase.
WORKER_TRANSITIONS = {
    W.STARTING: {W.RUNNING, W.RETIRING, W.UNREACHABLE, W.ORPHANED},
    W.RUNNING: {W.RETIRING, W.UNREACHABLE, W.ORPHANED},
    W.RETIRING: {W.UNREACHABLE, W.ORPHANED},
    W.UNREACHABLE: {W.STARTING, W.RUNNING, W.RETIRING, W.ORPHANED},
    W.ORPHANED: {W.RETIRING},
}
VM_TRANSITIONS = {
    V.ORDERED: {V.BOOTING, V.JOINED, V.DRAINING, V.REMOVING},
    V.BOOTING: {V.ORDERED, V.JOINED, V.DRAINING, V.REMOVING},
    V.JOINED: {V.DRAINING, V.REMOVING},
    V.DRAINING: {V.ORDERED, V.BOOTING, V.JOINED, V.REMOVING},
    V.REMOVING: set[VmPhase](),
}
Phase = TypeVar("Phase", WorkerPhase, VmPhase)


class TransitionError(Exception):
    """A fault in our own code. The change is neither stored nor carried out."""


def check(transitions: Mapping[Phase, Collection[Phase]], name: str, before: Phase, after: Phase) -> None:
    if after is not before and after not in transitions[before]:
        raise TransitionError(f"{name} cannot go from {before} to {after}")
