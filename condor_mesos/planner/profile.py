"""Profiles: the workers that the settings make on agents of one pool and size."""

import functools
import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from condor_mesos.planner.resources import EPSILON, MEMORY_QUANTUM, SMALLEST_JOB, Resources
from condor_mesos.planner.snapshot import Agent
from condor_mesos.settings import Settings

SMALLEST_WORKER = SMALLEST_JOB._replace(memory=MEMORY_QUANTUM)
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Profile:
    key: str
    kind: str  # A hash of the settings that show in a worker's ad. Learned ads are stored under it.
    pool: str
    attributes: Mapping[str, Any]
    total: Resources
    fixed: tuple[int | None, int | None, int | None, int | None]  # cpu_x_wn, ram_x_wn, disk_x_wn, gpu_x_wn
    cpu_ratio: float = 1  # What Mesos reserves, over what the worker advertises.
    memory_ratio: float = 1
    takes: str = ""  # A ClassAd expression that its jobs must meet.
    containers: bool = False

    def __hash__(self) -> int:
        return hash(self.key)

    def sizes(self, request: Resources = SMALLEST_JOB) -> tuple[Resources, Resources]:
        """The least and the most that a worker for this job may have.

        What the settings fix grows only for a job that needs it. The rest is the worker's share of the agent.
        """
        standard = Resources(
            *(least if own is None else own for own, least in zip(self.fixed, SMALLEST_WORKER, strict=True))
        )
        least = standard.at_least(request)
        share = 1.0
        if self.fixed[0] is not None:
            share = least.cpus * self.cpu_ratio / max(self.total.cpus, EPSILON)
        elif self.fixed[1] is not None:
            share = least.memory * self.memory_ratio / max(self.total.memory, EPSILON)
        shares = (
            int(total * share + EPSILON) if own is None else 0
            for own, total in zip(self.fixed, self.total, strict=True)
        )
        grown = least.rounded() if request.memory > standard.memory else least
        return least, grown.at_least(Resources(*shares))

    def largest_in(self, room: Resources) -> Resources:
        """The largest worker whose reservation fits in `room`."""
        return Resources(
            math.floor(room.cpus / self.cpu_ratio + EPSILON),
            math.floor(room.memory / self.memory_ratio + EPSILON),
            math.floor(room.disk + EPSILON),
            room.gpus,
        )

    @property
    def largest(self) -> Resources:
        """The largest worker that an empty agent holds."""
        return self.largest_in(self.total).at_most(self.total.at_least(self.sizes()[0]))

    def holds(self, request: Resources) -> bool:
        return self.largest.covers(self.sizes(request)[0])

    def reservation(self, size: Resources) -> Resources:
        """Mesos counts in thousandths."""
        cpus = math.floor(size.cpus * self.cpu_ratio * 1000 + EPSILON) / 1000
        memory = math.floor(size.memory * self.memory_ratio * 1000 + 1000 * EPSILON) / 1000
        return Resources(cpus, memory, size.disk, size.gpus)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def remembered(function: Function) -> Function:
    """Caches a function whose first argument is the settings, which have no hash, for the latest settings."""
    latest: tuple[Settings, Callable[..., Any]] | None = None

    @functools.wraps(function)
    def lookup(settings: Settings, *arguments: object) -> Any:
        nonlocal latest
        if not (known := latest) or known[0] is not settings:
            known = latest = settings, functools.lru_cache(4096)(functools.partial(function, settings))
        return known[1](*arguments)

    return cast(Function, lookup)


def profile_of(pool: str, total: Resources, settings: Settings) -> Profile:
    return make_profile(settings, pool, total)


@remembered
def make_profile(settings: Settings, pool: str, total: Resources) -> Profile:
    shape = settings.shape_of(pool)
    kind = digest(
        pool,
        shape.worker_attributes,
        settings.worker_runtime,
        settings.worker_image,
        settings.worker_volumes,
        settings.worker_environment,
        settings.gpu_driver,
        *filter(None, [settings.pools[pool].takes] if pool in settings.pools else []),
        *filter(None, [settings.shared_volumes, settings.container_jobs, settings.extra_worker_config]),
        *filter(None, [settings.default_memory]),
        *([settings.object_storage, settings.object_storage_region] if settings.object_storage else []),
        *filter(None, [settings.object_storage_ca_certificate]),
    )
    gpus = None if shape.gpu_x_wn is None else min(shape.gpu_x_wn, int(total.gpus))
    fixed = (shape.cpu_x_wn, shape.ram_x_wn, shape.disk_x_wn, gpus)
    ratios = ratio(settings.docker_cpu_x_wn, settings.cpu_x_wn), ratio(settings.docker_ram_x_wn, settings.ram_x_wn)
    key = digest(kind, [float(amount) for amount in total], fixed, ratios)
    rules = settings.job_rule(pool, total.gpus), settings.container_jobs
    return Profile(key, kind, pool, shape.worker_attributes, total, fixed, *ratios, *rules)


def ratio(reserved: float | None, advertised: int | None) -> float:
    return reserved / advertised if reserved and advertised else 1


def profiles_of(agents: Iterable[Agent], settings: Settings) -> dict[str, Profile]:
    """Each agent's profile, by agent id."""
    classes = {agent.id: (agent.pool, agent.total) for agent in agents}
    profiles = {alike: profile_of(*alike, settings) for alike in set(classes.values())}
    return {agent_id: profiles[alike] for agent_id, alike in classes.items()}
