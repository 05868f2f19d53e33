"""What the daemon and its HTCondor child say to each other."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from condor_mesos.planner.profile import Profile
from condor_mesos.planner.snapshot import CondorView

JOB_ID = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})?")
JOB_ADVICE = "give a cluster such as 12, or one job such as 12.3"
OWNED = "~"
ON_TRIAL = "ImageOnTrial"  # The job that proves an image, and the workers that may run it, have its id in this.
Offers = Mapping[str, Mapping[str, str]]  # By pool, then by attribute.


@dataclass(frozen=True)
class Login:
    collector: str
    token: str = field(repr=False)
    cluster: str


@dataclass(frozen=True)
class Question:
    """What the child judges the queue against, until the next question."""

    profiles: tuple[Profile, ...] = ()
    hosts: Mapping[str, frozenset[str]] = field(default_factory=dict)  # Each profile's host names.
    ads: Mapping[str, str] = field(default_factory=dict)  # Learned ads, by `ad_key` and `hardware_key`.
    workers: frozenset[str] = frozenset()
    disowned: frozenset[str] = frozenset()  # Strangers whose ads are to go. The leader has checked its lock.
    has_gangs: bool = False  # Some of the workers belong to parallel jobs.


@dataclass(frozen=True)
class Reading:
    view: CondorView
    learned: Mapping[str, str] = field(default_factory=dict)
    running: int = 0
    held: int = 0
    black_holes: frozenset[str] = frozenset()  # Host names, each reported once.
    strangers: frozenset[str] = frozenset()  # Workers that have ads, and that the question does not name.
    claims: Mapping[tuple[str, str], float] = field(default_factory=dict)  # Cores that jobs hold, by pool and user.


@dataclass(frozen=True)
class Silence:
    error: str


@dataclass(frozen=True)
class Inquiry:
    job: str  # A `JOB_ID`, or empty for all that are held or fit no pool. `OWNED` and a name is one owner's of those.


@dataclass(frozen=True)
class Jobs:
    """Jobs with one fate."""

    job_ids: str
    jobs: int
    state: str
    detail: str = ""  # Why they are held or were removed, where they run, or how they ended.
    shape: str | None = None  # Of idle jobs that need a worker. It is empty if they have none yet.
    hold_code: int = 0
    outgrown: int = 0  # How often they have outgrown the memory that they got for lack of a request.
    may_grow: bool = False  # They are held for that, and are about to be released with more.
    owner: str = ""
    accounting_user: str = ""
    hold_subcode: int = 0  # For a hold over a file or a program, the system's errno.
    memory: int = 0  # The MiB that their last run had.
    runs_dag: bool = False


@dataclass(frozen=True)
class Findings:
    job: str
    groups: Sequence[Jobs] = ()
    offers: Mapping[str, Mapping[str, Offers]] = field(default_factory=dict)  # By shape, then by failing clause.
    failed: bool = False


def ad_key(kind: str, gpus: float) -> str:
    return f"{kind}-gpu" if gpus else kind


def hardware_key(kind: str, host: str) -> str:
    return f"{kind}-on-{host}"
