"""The cloud on which a trace is replayed."""

from dataclasses import dataclass

from condor_mesos.errors import SettingsError
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Hardware
from condor_mesos.settings import Pool, Settings
from condor_mesos.settings.units import format_duration

MEMORY_PER_CORE = 4096
BOOT_SECONDS = 120.0
AMPLE_DISK = 2**30
STANDARD_CORES = {"small": 2, "medium": 8, "large": 32}
STANDARD_POOLS = {
    name: Pool.model_validate({"flavor": name, "cpus": cores, "memory": cores * MEMORY_PER_CORE, "max": 1_000_000})
    for name, cores in STANDARD_CORES.items()
}


@dataclass(frozen=True)
class Scenario:
    settings: Settings
    hardware: dict[str, Hardware]
    boot: float  # Seconds from a VM's order to its agent's first offer.
    worker_start: float  # And from a worker's launch to its first job.


def scenario(settings: Settings, boot: float = BOOT_SECONDS, worker_start: float = 0) -> Scenario:
    """Settings with no elastic pool get the standard ones, which no stack's size limits."""
    for seconds, option, key in (
        (boot, "--boot-time", "machine_join_timeout"),
        (worker_start, "--worker-start-time", "worker_start_timeout"),
    ):
        if seconds >= (limit := getattr(settings, key)):
            raise SettingsError(f"{option} must be shorter than {key} ({format_duration(limit)}), or nothing joins.")
    if not settings.elastic_pools:
        settings = settings.model_copy(update={"pools": STANDARD_POOLS})
    hardware = {name: hardware_of(name, pool) for name, pool in settings.elastic_pools.items()}
    return Scenario(settings, hardware, boot, worker_start)


def hardware_of(name: str, pool: Pool) -> Hardware:
    cores = pool.cpus or STANDARD_CORES.get(pool.flavor or "")
    if not cores:
        raise SettingsError(
            f"simulate asks no cloud, so it does not know the flavor {pool.flavor}. "
            f"Say what a VM of pool {name} offers, such as `cpus: 8` and `memory: 30 GB`."
        )
    if pool.takes not in (None, "all", "gpu"):
        raise SettingsError(f"simulate knows only the sizes of jobs. Set `takes` of pool {name} to all or gpu for it.")
    return Hardware(Resources(cores, pool.memory or cores * MEMORY_PER_CORE, AMPLE_DISK, pool.gpus or 0))
