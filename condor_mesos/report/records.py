"""What the leader keeps in order to tell people, and its view of the pool after a pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from condor_mesos.condor.messages import Reading
from condor_mesos.planner.actions import Plan
from condor_mesos.planner.snapshot import Snapshot
from condor_mesos.planner.updates.records import Decision
from condor_mesos.settings import Settings

SAMPLE_STEP = 60  # Seconds between all but the newest samples.


@dataclass(frozen=True)
class Failure:
    """A VM that never joined."""

    name: str
    reason: str
    console: str


@dataclass(frozen=True)
class Ending:
    """A worker that is gone."""

    name: str
    machine: str
    at: float
    reason: str
    failed: bool
    logs: str  # Packed.


@dataclass(frozen=True)
class Entry:
    """A line of the journal."""

    id: int
    at: float
    kind: str
    subject: str
    message: str


@dataclass(frozen=True)
class Usage:
    """Core-hours."""

    since: float
    used: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # By pool, then by user.
    idle: Mapping[str, float] = field(default_factory=dict)


class Sample(NamedTuple):
    at: int
    idle_jobs: int
    running_jobs: int
    held_jobs: int
    cores: float
    used_cores: float


@dataclass(frozen=True)
class UserFiles:
    """What one user has on the data volume. Sizes are in bytes."""

    name: str
    used: int
    files: int
    home: int
    home_full: bool
    stopped: bool  # The volume has no more room for them.


@dataclass(frozen=True)
class VolumeUse:
    """The data volume. Sizes are in bytes, and what is free leaves out the reserve of the queue and the ledger."""

    used: int
    free: int
    files: int
    free_files: int
    critical: bool = False  # That reserve is nearly gone too.
    home_quota: int = 0
    users: tuple[UserFiles, ...] | None = None  # Unknown while the quotas are off.
    quota_fault: str = ""
    has_quotas: bool = True  # Its kernel could keep them.


@dataclass(frozen=True)
class Report:
    """What the leader knew and decided in one pass. It is immutable, so the API's threads may read it."""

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
    missing: Sequence[str] = ()  # Fixed agents that Mesos has listed before, and no longer does.
    volume: VolumeUse | None = None
    volume_at: float = 0  # When it was last measured.
    updates: Decision | None = None  # None while automatic updates are off.
    updates_untroubled_at: float = 0
