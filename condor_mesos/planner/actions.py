"""What the planner decides. Each action carries its reason."""

from dataclasses import dataclass, field

from condor_mesos.planner.profile import Profile
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Agent, Stall, Worker


@dataclass(frozen=True, slots=True)
class Launch:
    agent: Agent
    profile: Profile
    size: Resources
    reserved: Resources
    gpu_ids: tuple[str, ...]
    standing: bool
    reason: str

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
        )


@dataclass(frozen=True, slots=True)
class Sweep:
    """Send a new executor to an orphan: it holds the resources until the container ends, then removes it."""

    worker: Worker
    reserved: Resources


@dataclass(frozen=True, slots=True)
class Waiting:
    """Why some of a shape's jobs are not running."""

    job_ids: str
    jobs: int
    code: str
    reason: str
    clause: str = ""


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
