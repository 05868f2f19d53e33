"""Everything that the planner knows, as immutable records."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from condor_mesos.planner.resources import NOTHING, Resources


@dataclass(frozen=True, slots=True)
class Agent:
    """A machine that Mesos knows."""

    id: str
    hostname: str
    pool: str
    total: Resources
    foreign: Resources = NOTHING  # In use by other frameworks.
    active: bool = True


@dataclass(frozen=True, slots=True)
class Offer:
    """All that one agent offers at this moment."""

    resources: Resources
    gpu_ids: tuple[str, ...] = ()


class State(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    UNREACHABLE = "unreachable"
    ORPHANED = "orphaned"  # Its executor is gone; its container may still be finishing jobs.


@dataclass(frozen=True, slots=True)
class Worker:
    name: str
    agent_id: str
    hostname: str
    pool: str
    profile: str
    kind: str
    size: Resources
    reserved: Resources
    launched_at: float
    changed_at: float
    state: State = State.STARTING
    gpu_ids: tuple[str, ...] = ()
    standing: bool = False  # One of `number_of_wn_instances`.
    joined: bool = False  # The collector has listed it.
    retiring: bool = False
    sweeps: int = 0  # Executors sent to clean up after the first one was lost.

    @property
    def task_id(self) -> str:
        return f"{self.name}.sweep{self.sweeps}" if self.sweeps else self.name


@dataclass(frozen=True, slots=True)
class Slot:
    """A worker as the collector sees it."""

    free: Resources
    jobs: int
    changed_at: float


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether the jobs of one shape would run on the workers of one profile."""

    request: Resources
    refusal: str = ""
    clause: str = ""  # The part of the requirements that does not hold.
    unknown: bool = False  # Only attributes that no worker has shown yet stand in the way.
    hosts: frozenset[str] | None = None  # Set when it runs only on these.


@dataclass(frozen=True, slots=True)
class Shape:
    """Idle jobs that ask for the same things."""

    key: str
    job_ids: str
    idle: int
    demand: int  # With the jobs that a factory has yet to make, less those that a limit holds back.
    grew_at: float
    verdicts: Mapping[str, Verdict]
    held_back: str = ""


@dataclass(frozen=True, slots=True)
class CondorView:
    """The queue and the collector, read together."""

    taken_at: float = 0
    fresh_until: float = 0
    shapes: Sequence[Shape] = ()
    slots: Mapping[str, Slot] = field(default_factory=dict)
    missing_since: Mapping[str, float] = field(default_factory=dict)  # Workers that the collector does not list.
    negotiated_at: float = math.inf  # When the negotiator last began to match jobs.


@dataclass(frozen=True, slots=True)
class Stall:
    """A shape was last seen leaving a fitting slot unclaimed at `at`, with this demand."""

    demand: int
    at: float


@dataclass(frozen=True, slots=True)
class Backoff:
    """An agent's run of failures. It gets no worker before `until`, and then one at a time."""

    failures: int
    until: float
    error: str


@dataclass(frozen=True, slots=True)
class Levers:
    """What operators have asked for."""

    paused: bool = False
    drained: frozenset[str] = frozenset()  # Host names.
    set_aside: frozenset[str] = frozenset()  # Those of them that were drained for failing every job.
    scale_down_paused: bool = False


@dataclass(frozen=True, slots=True)
class Snapshot:
    agents: Sequence[Agent] = ()
    offers: Mapping[str, Offer] = field(default_factory=dict)
    workers: Sequence[Worker] = ()  # In the order of their launch.
    condor: CondorView = CondorView()
    stalls: Mapping[str, Stall] = field(default_factory=dict)
    backoffs: Mapping[str, Backoff] = field(default_factory=dict)
    levers: Levers = Levers()
    spared: frozenset[str] = frozenset()  # Needed a moment ago. The collector may not show their new job yet.
