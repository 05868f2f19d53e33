"""What the planner decides. Each action carries its reason."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

from condor_mesos.planner.problems import Problem
from condor_mesos.planner.profile import Profile
from condor_mesos.planner.reasons import Reason, as_reason
from condor_mesos.planner.resources import Quota, Resources
from condor_mesos.planner.snapshot import Agent, Stall, Timers, Vm, VmMemory, Worker


@dataclass(frozen=True, slots=True)
class Launch:
    agent: Agent
    profile: Profile
    size: Resources
    reserved: Resources
    gpu_ids: tuple[str, ...]
    standing: bool
    reason: str
    kept_for: Resources | None = None
    gang: str = ""
    gang_starts: int = 0

    def worker(self, name: str, now: float) -> Worker:
        return Worker(
            name,
            self.agent.id,
            self.agent.hostname,
            self.agent.pool,
            self.profile.key,
            self.profile.kind,
            self.size,
            self.reserved,
            launched_at=now,
            changed_at=now,
            gpu_ids=self.gpu_ids,
            standing=self.standing,
            kept_for=self.kept_for,
            gang=self.gang,
            gang_starts=self.gang_starts,
        )


@dataclass(frozen=True, slots=True)
class Sweep:
    """Send a new executor to an orphan: it holds the resources until the container ends, then removes it."""

    worker: Worker
    reserved: Resources


@dataclass(frozen=True, slots=True)
class Order:
    """One more VM."""

    pool: str
    spec: str
    zone: str  # Empty for the stack's.
    uses: Quota
    reason: str

    def vm(self, name: str, now: float) -> Vm:
        return Vm(name, self.pool, self.spec, self.zone, self.uses, now)


@dataclass(frozen=True, slots=True)
class Removal:
    """Delete this VM, then mark its agent gone. Every plan repeats it for as long as the VM is listed."""

    name: str
    agent_id: str  # Empty if it never joined; its console may say why.
    reason: str


@dataclass(frozen=True, slots=True)
class Admission:
    """Have the schedd try to start a gang, or stop trying. Every plan repeats it until the queue shows it."""

    gang: str
    owner: str
    admitted: bool


@dataclass(frozen=True, slots=True)
class Waiting:
    """Why some of a shape's jobs are not running."""

    job_ids: str
    jobs: int
    code: str
    reason: str
    clause: str = ""

    @classmethod
    def of(cls, job_ids: str, jobs: int, reason: Reason, clause: str = "") -> Self:
        return cls(job_ids, jobs, reason.code, reason, clause)

    def because(self, reason: Reason) -> Self:
        return replace(self, code=reason.code, reason=reason)

    @property
    def why(self) -> Reason:
        return as_reason(self.reason, Reason)


@dataclass(slots=True)
class Plan:
    launches: list[Launch] = field(default_factory=list)
    retirements: dict[str, str] = field(default_factory=dict)  # Worker name to reason.
    sweeps: list[Sweep] = field(default_factory=list)
    wanted: set[tuple[str, Resources]] = field(default_factory=set)  # Offers that would help: agent id and amount.
    waiting: list[Waiting] = field(default_factory=list)
    needed: set[str] = field(default_factory=set)  # Workers with a free slot that a waiting job fits.
    missing_standing: int = 0  # Of `number_of_wn_instances`, with no room in sight.
    stalls: dict[str, Stall] = field(default_factory=dict)
    orders: list[Order] = field(default_factory=list)
    cordons: dict[str, str] = field(default_factory=dict)  # Agents to deactivate: id to reason.
    uncordons: list[str] = field(default_factory=list)  # Agents to reactivate, by id.
    probes: list[str] = field(default_factory=list)  # VMs whose agents are to report their tasks and containers.
    removals: list[Removal] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # Of the VMs.
    memory: VmMemory = field(default_factory=VmMemory)
    timers: Timers = field(default_factory=Timers)
    next_at: float = math.inf  # When the next idle time, deadline or back-off ends.
    admissions: list[Admission] = field(default_factory=list)
