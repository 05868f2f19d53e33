"""Amounts of cores, memory, disk and GPUs, and how HTCondor packs jobs into them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from condor_mesos.settings.units import count

EPSILON = 1e-6
MEMORY_QUANTUM = 128


class Resources(NamedTuple):
    """Memory and disk are in MiB."""

    cpus: float = 0
    memory: float = 0
    disk: float = 0
    gpus: float = 0

    def covers(self, other: Resources) -> bool:
        return (
            self.cpus + EPSILON >= other.cpus
            and self.memory + EPSILON >= other.memory
            and self.disk + EPSILON >= other.disk
            and self.gpus >= other.gpus
        )

    def plus(self, other: Resources) -> Resources:
        return Resources(self[0] + other[0], self[1] + other[1], self[2] + other[2], self[3] + other[3])

    def minus(self, other: Resources) -> Resources:
        return Resources(self[0] - other[0], self[1] - other[1], self[2] - other[2], self[3] - other[3])

    def at_most(self, other: Resources) -> Resources:
        return Resources._make(map(min, self, other))

    def at_least(self, other: Resources) -> Resources:
        return Resources._make(map(max, self, other))

    def rounded(self) -> Resources:
        """What the startd sets aside for this request, if it has that much."""
        return Resources(self.cpus, math.ceil(self.memory / MEMORY_QUANTUM) * MEMORY_QUANTUM, self.disk, self.gpus)

    def __str__(self) -> str:
        parts = [count(self.cpus, "core"), f"{self.memory:,.0f} MiB", f"{self.disk:,.0f} MiB of disk"]
        return ", ".join([*parts, count(self.gpus, "GPU")] if self.gpus else parts)


NOTHING = Resources()
SMALLEST_JOB = Resources(cpus=1, memory=1, disk=1)


def total(amounts: Sequence[Resources]) -> Resources:
    return amounts[0] if len(amounts) == 1 else Resources(*map(sum, zip(*amounts, strict=True)))


def pack(free: Resources, request: Resources, jobs: int) -> tuple[int, Resources]:
    """How many of `jobs` fit in `free`, which covers at least one, and what is then left.

    The last job needs only its bare request: the startd skips the rounding when it lacks the room for it.
    """
    cpus, memory, disk, gpus = request.rounded()
    fit = min(jobs, free.cpus // cpus, (free.memory - request.memory) // memory + 1, free.disk // disk)
    fit = int(min(fit, free.gpus // gpus) if gpus else fit)
    return fit, Resources(free[0] - fit * cpus, free[1] - fit * memory, free[2] - fit * disk, free[3] - fit * gpus)


class Quota(NamedTuple):
    """Amounts of what a project's quota counts. RAM is in MiB, and no limit is infinity."""

    instances: float = math.inf
    cores: float = math.inf
    ram: float = math.inf
    ports: float = math.inf
    volumes: float = math.inf
    gigabytes: float = math.inf

    def plus(self, other: Quota) -> Quota:
        return Quota._make(map(operator.add, self, other))

    def minus(self, other: Quota) -> Quota:
        return Quota._make(map(operator.sub, self, other))

    def lacks(self, needed: Quota) -> str:
        """The names of what there is too little of."""
        return " and ".join(
            name for name, has, needs in zip(self._fields, self, needed, strict=True) if needs > max(has, 0)
        )
