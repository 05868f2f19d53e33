"""Everything that the planner knows, as immutable records."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from condor_mesos.planner.phases import VmPhase, WorkerPhase
from condor_mesos.planner.resources import NOTHING, Quota, Resources

SERVING = (WorkerPhase.STARTING, WorkerPhase.RUNNING)  # A worker in these phases takes jobs, or is about to.


@dataclass(frozen=True, slots=True)
class Agent:
    """A machine that Mesos knows."""

    id: str
    hostname: str
    pool: str
    total: Resources
    foreign: Resources = NOTHING  # In use by other frameworks.
    active: bool = True
    deactivated: bool = field(default=False, compare=False)  # Not active by DEACTIVATE_AGENT, connected or not.


@dataclass(frozen=True, slots=True)
class Offer:
    """All that one agent offers at this moment."""

    resources: Resources
    gpu_ids: tuple[str, ...] = ()


class TaskState(StrEnum):
    """What Mesos has last said of a worker's task."""

    STARTING = "starting"
    RUNNING = "running"
    UNREACHABLE = "unreachable"
    ORPHANED = "orphaned"  # Its executor is gone; its container may still be finishing jobs.


LOST_PHASES = {TaskState.UNREACHABLE: WorkerPhase.UNREACHABLE, TaskState.ORPHANED: WorkerPhase.ORPHANED}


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
    state: TaskState = TaskState.STARTING
    gpu_ids: tuple[str, ...] = ()
    standing: bool = False  # One of `number_of_wn_instances`.
    joined: bool = False  # The collector has listed it.
    retiring: bool = False
    sweeps: int = 0  # Executors sent to clean up after the first one was lost.
    kept_for: Resources | None = None  # Its first job must ask for this much.
    gang: str = ""  # It holds one member of this parallel job, and takes no other job.
    gang_starts: int = 0  # That job's `starts` at the worker's launch.

    @property
    def task_id(self) -> str:
        return f"{self.name}.sweep{self.sweeps}" if self.sweeps else self.name

    @property
    def phase(self) -> WorkerPhase:
        if lost := LOST_PHASES.get(self.state):
            return lost
        return WorkerPhase.RETIRING if self.retiring else SERVING[self.joined]


@dataclass(frozen=True, slots=True)
class Slot:
    """A worker as the collector sees it."""

    free: Resources
    jobs: int
    changed_at: float
    reuses_claims: bool | None = None  # A worker of an older release cannot be told to.
    disk_full: bool = False
    shared_limits: bool = False  # Its jobs have no cgroups of their own, though it is a container.


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether the jobs of one shape would run on the workers of one profile."""

    request: Resources
    refusal: str = ""  # A `Reason`, or only its text.
    clause: str = ""  # The part of the requirements that does not hold.
    unknown: bool = False  # Only attributes that no worker has shown yet stand in the way.
    hosts: frozenset[str] | None = None  # Set when it runs only on these.


@dataclass(frozen=True, slots=True)
class Allowance:
    """One of HTCondor's concurrency limits, as it bears on one shape."""

    name: str
    each: float  # The units that one job takes.
    left: float  # The units that running jobs leave.
    reached: str  # The `Reason` of the jobs that it holds back.


@dataclass(frozen=True, slots=True)
class Shape:
    """Idle jobs that ask for the same things."""

    key: str
    job_ids: str
    idle: int
    demand: int  # With the jobs that a factory has yet to make, less those that a limit holds back.
    grew_at: float
    verdicts: Mapping[str, Verdict]
    held_back: str = ""  # The limit, as a `Reason` or only its text.
    user_priority: float = 0  # As in HTCondor, the lowest is served first.
    user: str = ""
    at_user_limit: bool = False  # What holds them back is max_cores_per_user.
    allowances: tuple[Allowance, ...] = ()  # Other shapes may draw on the same limits, which `demand` does not count.
    owner: str = ""  # The Unix account.
    accounting_user: str = ""  # Its `accounting_group_user`, if it has one.
    gang: str = ""  # The parallel job that they are part of.


@dataclass(frozen=True, slots=True)
class Gang:
    """A parallel job. HTCondor starts it once each member has a slot, and takes its whole cluster as one such job."""

    members: int  # Its `machine_count`.
    running: bool = False
    starts: int = 0  # How often it has been started.
    admitted: bool = False  # The schedd is trying to start it.


@dataclass(frozen=True, slots=True)
class CondorView:
    """The queue and the collector, read together."""

    taken_at: float = 0
    fresh_until: float = 0
    shapes: Sequence[Shape] = ()
    slots: Mapping[str, Slot] = field(default_factory=dict)
    missing_since: Mapping[str, float] = field(default_factory=dict)  # Workers that the collector does not list.
    negotiated_at: float = math.inf  # When the negotiator last began to match jobs.
    gangs: Mapping[str, Gang] = field(default_factory=dict)  # Those that wait or run, by cluster id.


@dataclass(frozen=True, slots=True)
class Stall:
    """A shape was last seen leaving a fitting slot unclaimed at `at`, with this demand."""

    demand: int
    at: float


@dataclass(frozen=True, slots=True)
class Backoff:
    """An agent's or a pool's run of failures. It gets nothing new before `until`, and then one at a time."""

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
    stopping: bool = False  # From `condor-mesos stop` until `start`.


class Server(StrEnum):
    """What Nova says about a VM."""

    PENDING = "pending"  # Not made yet, so the quota does not count it.
    PRESENT = "present"
    GONE = "gone"  # It was made, and has been deleted or has stopped for good.


@dataclass(frozen=True, slots=True)
class Vm:
    """A member of the stack, from its order until nothing is left of it."""

    name: str  # Also its agent's host name. No name is used twice.
    pool: str
    spec: str
    zone: str
    uses: Quota
    ordered_at: float
    server: Server = Server.PENDING
    error: str = ""  # Heat's, if the member has failed.
    blocking: bool = False  # Heat refuses every update while it is a member, as when its image has been deleted.
    image: str = ""  # The id of the one that it boots, once it is in the cloud.

    @property
    def is_builder(self) -> bool:
        return is_for_builders(self.pool)


def is_for_builders(pool: str) -> bool:
    """Such a pool's VM installs what an image is to hold, and never joins."""
    return bool(re.search(r"\.[0-9a-f]{4}\.build$", pool))


def is_for_images(pool: str) -> bool:
    """Such a pool builds an image or tries one, and takes no user's job."""
    return bool(re.search(r"\.[0-9a-f]{4}\.(build|trial)$", pool))


@dataclass(frozen=True, slots=True)
class Hardware:
    """A pool's flavor and image, as the cloud resolves them."""

    size: Resources
    revision: str = ""  # Their ids, and whatever else should replace the VMs when it changes.
    ephemeral: int = 0  # MiB of the flavor's ephemeral disk. `size` has only its root disk.


@dataclass(frozen=True, slots=True)
class AgentReport:
    """A deactivated agent's own answer to a probe."""

    asked_at: float
    tasks: int = 0
    containers: int = 0


@dataclass(frozen=True, slots=True)
class SetupFault:
    """What keeps a VM's set-up from ending, in its own words. It goes on trying, so this decides nothing."""

    summary: str  # One line.
    text: str


@dataclass(frozen=True, slots=True)
class Cloud:
    """Heat and Nova, read together."""

    fresh_until: float = 0
    vms: Sequence[Vm] = ()  # In the order in which they were ordered.
    hardware: Mapping[str, Hardware] = field(default_factory=dict)  # By pool.
    quota: Quota = field(default_factory=Quota)  # What is still free.
    reports: Mapping[str, AgentReport] = field(default_factory=dict)  # By VM.
    error: str = ""  # Why it is not fresh.
    quota_error: str = ""  # Why the quota is not known, in which case `quota` means nothing.
    boot_times: Mapping[str, float] = field(default_factory=dict)  # By pool: the usual seconds from order to joining.
    faults: Mapping[str, SetupFault] = field(default_factory=dict)  # By VM.
    image_errors: Sequence[str] = ()
    credential_lapse: float | None = None  # When the masters' application credential ends.


class Drain(StrEnum):
    IDLE = "idle"
    SURPLUS = "surplus"
    OUTDATED = "outdated"
    ASKED = "asked"
    OTHER = "other"  # A later release stored a cause that this one does not know. The drain runs to its end.


@dataclass(frozen=True, slots=True)
class VmNote:
    """What has been seen of a VM, and decided about it."""

    agent_id: str = ""  # Set once it has joined.
    drain: Drain | None = None
    removed: bool = False
    reason: str = ""  # Set while it drains or is removed.
    found: bool = False  # Its server was up when a leader first saw it, so it may have joined and run jobs unseen.

    def phase(self, vm: Vm) -> VmPhase:
        if self.reason or self.removed:
            return VmPhase.REMOVING if self.removed else VmPhase.DRAINING
        if self.agent_id:
            return VmPhase.JOINED
        return VmPhase.ORDERED if vm.server is Server.PENDING else VmPhase.BOOTING


@dataclass(frozen=True, slots=True)
class VmMemory:
    """What a plan leaves for the next pass about VMs, and for the next leader."""

    notes: Mapping[str, VmNote] = field(default_factory=dict)  # By VM.
    offered: Mapping[str, Resources] = field(default_factory=dict)  # What an agent really has, by spec.
    backoffs: Mapping[str, Backoff] = field(default_factory=dict)  # By spec, or by "spec/zone".


@dataclass(frozen=True, slots=True)
class Turn:
    """Room is being made for the jobs of one shape: a machine is emptied, or VMs make way for one of another pool."""

    shape: str
    demand: int
    agent_id: str = ""  # With `hostname`, the machine.
    hostname: str = ""
    pool: str = ""  # The pool whose VM is to come.
    vms: frozenset[str] = frozenset()  # Those that make way for it.
    until: float = math.inf  # The turn lapses then, unless those VMs are still found to free enough.


@dataclass(frozen=True, slots=True)
class GangNote:
    """What earlier passes have decided about a gang that waits."""

    begun: bool = False  # Room for all its members has been found, and stays theirs.
    overtaken_at: float = math.inf  # Since when it is first in line, and other jobs have the room that it needs.
    admitted_at: float = math.inf
    lack: str = ""  # What its workers were last waiting for.
    released: str = ""  # The `Reason`, if its workers were released at their deadline.
    retry_at: float = 0


@dataclass(slots=True)
class Timers:
    """The clocks that a plan leaves for the next pass. A new leader starts them afresh, which only delays removals."""

    idle_since: dict[str, float] = field(default_factory=dict)
    silent_since: dict[str, float] = field(default_factory=dict)
    cordoned_at: dict[str, float] = field(default_factory=dict)
    starved: dict[str, Stall] = field(default_factory=dict)
    turn: Turn | None = None
    load: float = 0  # Arrivals of jobs, the older ones faded, as of the last one.
    arrived_at: float = 0
    unneeded_since: dict[str, float] = field(default_factory=dict)  # Of VMs that have yet to join.
    company: float = 3  # What recent arrivals found. A pool counts as busy until they have shown otherwise.
    gangs: dict[str, GangNote] = field(default_factory=dict)
    making_way: dict[str, str] = field(default_factory=dict)  # VMs that are to drain, each with the gang that waits.


@dataclass(frozen=True, slots=True)
class Spending:
    """What the servers have cost since `budget_from`, and what they cost an hour."""

    spent: float = 0
    standing_rate: float = 0
    elastic_rate: float = 0
    known: bool = True  # Until the ledger has answered, an earlier stack on the same volume may have spent more.
    pace: float = 0  # The mean cost of an hour lately.
    users_over: frozenset[str] = frozenset()  # Past their own budget: owners, and each "owner/accounting user".


@dataclass(frozen=True, slots=True)
class Snapshot:
    agents: Sequence[Agent] = ()
    offers: Mapping[str, Offer] = field(default_factory=dict)
    workers: Sequence[Worker] = ()  # In the order of their launch.
    condor: CondorView = CondorView()
    stalls: Mapping[str, Stall] = field(default_factory=dict)
    backoffs: Mapping[str, Backoff] = field(default_factory=dict)
    levers: Levers = Levers()
    just_needed: frozenset[str] = frozenset()  # Workers whose new job the collector may not show yet.
    cloud: Cloud | None = None  # None when there is neither an elastic pool nor a VM left of one.
    agents_known: bool = True  # Mesos has answered lately.
    memory: VmMemory = field(default_factory=VmMemory)
    timers: Timers = field(default_factory=Timers)
    spending: Spending = Spending()
