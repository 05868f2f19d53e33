"""The JSON that the API answers with. The schemas of the OpenAPI document are generated from these types."""

from enum import StrEnum
from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict  # Before Python 3.12, pydantic cannot read the standard one.

from condor_mesos.planner.phases import VmPhase, WorkerPhase
from condor_mesos.planner.reasons import Outlook
from condor_mesos.planner.updates.records import Step


class MachineState(StrEnum):
    READY = "ready"
    DRAINING = "draining"
    DRAINED = "drained"
    INACTIVE = "inactive"
    SET_ASIDE = "set aside"
    BACKING_OFF = "backing off"


STATES = {"workers": tuple(WorkerPhase), "machines": tuple(MachineState), "vms": tuple(VmPhase)}


class Resources(TypedDict):
    cpus: float
    memory: float
    disk: float
    gpus: float


class Leader(TypedDict):
    name: str
    cluster: str


class Jobs(TypedDict):
    idle: int
    running: int
    held: int
    stale: Annotated[bool, Field(description="HTCondor has not answered lately.")]


class Worker(Resources):
    name: str
    state: WorkerPhase
    gpu_ids: tuple[str, ...]
    jobs: Annotated[int | None, Field(description="Null while the collector does not list it.")]
    machine: str
    pool: str
    age_seconds: int


class Machine(Resources):
    """A Mesos agent."""

    name: str
    pool: str
    state: MachineState
    workers: int
    used: Annotated[Resources, Field(description="What its workers have reserved.")]


class Vm(TypedDict):
    """An elastic VM. Once it has joined, there is also a machine of its name."""

    name: str
    pool: str
    state: VmPhase
    reason: str
    zone: str
    age_seconds: int


class FailedVm(TypedDict):
    name: str
    reason: str
    console: str


class Pool(TypedDict):
    name: str
    machines: int
    workers: int


class Waiting(TypedDict):
    job_ids: Annotated[str, Field(description="The jobs of their shape.")]
    jobs: Annotated[int, Field(description="How many wait for this reason.")]
    code: str
    reason: str
    clause: Annotated[str, Field(description="The part of their requirements that fails, if one does.")]
    outlook: Outlook


class Problem(TypedDict):
    code: str
    message: str


class Budget(TypedDict):
    """Amounts are in core-hours, or in the unit of the pools' `cost`."""

    total: float
    spent: float
    reserved: Annotated[float, Field(description="What the standing servers need until the budget's last day.")]
    share: Annotated[float, Field(description="Of what is not reserved, the part that is spent. At 1, VMs drain.")]
    exhausted: Annotated[bool, Field(description="Nothing is left for elastic VMs.")]
    since: Annotated[str | None, Field(description="The first day that counts.")]
    until: Annotated[str | None, Field(description="Its last day.")]
    runs_out: Annotated[str | None, Field(description="The day on which it is all spent, at the recent pace.")]
    vms_stop: Annotated[str | None, Field(description="The day on which only the reserve is left, if that is sooner.")]
    summary: str


class Volume(TypedDict):
    """The data volume. What is free leaves out the room that is kept for the queue and the ledger."""

    used_bytes: int
    free_bytes: int
    used_files: int
    free_files: int
    stale: Annotated[bool, Field(description="The schedd node has not answered lately.")]
    summary: str


class UpdatesState(StrEnum):
    IDLE = "idle"
    RUNNING = "running"
    STOPPED = "stopped"


class Updates(TypedDict):
    """The present or last round of system updates."""

    state: UpdatesState
    node: Annotated[str | None, Field(description="Whose turn it is.")]
    step: Step | None
    done: tuple[str, ...]
    left: tuple[str, ...]
    ended_at: float | None
    summary: str


class Status(TypedDict):
    leader: Leader
    at: Annotated[float, Field(description="When the last pass ran.")]
    settings_read_at: NotRequired[float]
    paused: bool
    scale_down_paused: bool
    jobs: Jobs
    workers: list[Worker]
    machines: list[Machine]
    vms: list[Vm]
    failed_vms: Annotated[list[FailedVm], Field(description="The last ten that never joined.")]
    pools: list[Pool]
    waiting: list[Waiting]
    problems: list[Problem]
    budget: Annotated[NotRequired[Budget], Field(description="If one is set, and the ledger has answered.")]
    volume: Annotated[NotRequired[Volume], Field(description="In a cluster, once the ledger has answered.")]
    updates: Annotated[NotRequired[Updates], Field(description="In a cluster with automatic_updates.")]


class Answer(TypedDict):
    job_ids: str
    jobs: int
    state: str
    code: str
    cause: str
    advice: str
    clause: str
    offers: Annotated[
        dict[str, dict[str, str]], Field(description="What the clause asks about, by pool and then by attribute.")
    ]
    expected_seconds: Annotated[int | None, Field(description="Until the first VM should join.")]
    owner: Annotated[NotRequired[str], Field(description="Their Unix account, if they have one owner.")]
    user: Annotated[NotRequired[str], Field(description="Their accounting user, or else their owner.")]


class Why(TypedDict):
    job: Annotated[str | None, Field(description="The id that was asked about.")]
    answers: list[Answer]


class Logs(TypedDict):
    name: str
    kind: Literal["worker", "vm"]
    live: bool
    machine: str
    reason: Annotated[str, Field(description="Why it ended.")]
    console: str
    files: Annotated[dict[str, str], Field(description="By name.")]


class Event(TypedDict):
    id: int
    at: float
    kind: str
    subject: str
    message: str


class Events(TypedDict):
    events: list[Event]


class UserUsage(TypedDict):
    name: str
    used_core_hours: float


class PoolUsage(UserUsage):
    idle_core_hours: float


class UserAndPoolUsage(TypedDict):
    user: str
    pool: str
    used_core_hours: float


class Usage(TypedDict):
    since: float
    users: list[UserUsage]
    pools: list[PoolUsage]
    by_user_and_pool: list[UserAndPoolUsage]


class Sample(TypedDict):
    at: float
    idle_jobs: int
    running_jobs: int
    held_jobs: int
    cores: float
    used_cores: float


class History(TypedDict):
    step_seconds: Annotated[float, Field(description="The spacing of all but the newest samples.")]
    samples: list[Sample]


class UsageRow(TypedDict):
    name: str
    core_hours: Annotated[float, Field(description="What jobs have held.")]
    runs: Annotated[int, Field(description="How many runs of jobs began.")]
    paid_core_hours: Annotated[float | None, Field(description="The servers' cores. A user has none, nor the next.")]
    idle_core_hours: float | None
    cost: float | None


class LedgerUsage(TypedDict):
    by: Literal["user", "pool", "day"]
    since: str | None
    until: str | None
    rows: list[UsageRow]
    total: UsageRow


class Fit(TypedDict):
    asked: float
    used: Annotated[float | None, Field(description="The most that any run used. Null if none ran long enough.")]


class Submit(TypedDict):
    """The finished runs of one job, of a cluster, or of a DAG's jobs that have one program."""

    name: str
    program: str
    user: str
    jobs: int
    runs: int
    cores: Fit
    memory: Fit
    disk: Fit
    core_hours: float
    wasted_core_hours: Annotated[float, Field(description="Those in which a core was held and not busy.")]
    outgrew: Annotated[list[str], Field(description="Those of memory and disk for which a run was held.")]
    requests: Annotated[list[str], Field(description="The lines for the next submit file.")]


class JobReport(TypedDict):
    subject: str
    submits: Annotated[list[Submit], Field(description="The 20 that wasted most.")]
    more: Annotated[int, Field(description="How many others the totals include.")]
    core_hours: float
    wasted_core_hours: float


class Link(TypedDict):
    user: str
    url: str
    expires_at: float


class Running(TypedDict):
    cluster: int
    program: str
    jobs: int
    cores: float
    longest_seconds: int


class Visitor(TypedDict):
    """The holder of a personal link."""

    user: str
    expires_at: float
    running: Annotated[list[Running] | None, Field(description="Null while the schedd does not answer.")]


class OwnJobs(Visitor):
    cluster: str
    waiting: list[Answer]


class OwnUsage(TypedDict):
    usage: Annotated[LedgerUsage, Field(description="By day, for the last 30.")]
    report: JobReport
    allowance: Annotated[Fit | None, Field(description="Their user_budget, and what counts against it.")]
    budget: Annotated[str, Field(description="The summary of the pool's budget, if it has one.")]


Answers = tuple[Status, Why, Logs, Events, Usage, History, LedgerUsage, JobReport, Link, OwnJobs, OwnUsage]
