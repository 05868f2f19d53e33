"""What the next VM of each elastic pool would be, before it exists."""

from collections.abc import Mapping
from dataclasses import dataclass

from condor_mesos.planner.profile import Profile, digest, profile_of, remembered
from condor_mesos.planner.resources import Quota, Resources
from condor_mesos.planner.snapshot import Cloud, Hardware, Shape, Verdict
from condor_mesos.settings import Pool, Settings

NEW_HOST = "new-vm.invalid"  # The host name under which jobs are judged for a VM that does not exist yet.
UNSTATED_DISK = 10 * 1024  # For a flavor whose disk is as large as the image makes it.


@dataclass(frozen=True, slots=True)
class NextVm:
    name: str
    pool: Pool
    spec: str  # A hash of what a VM is made from. A VM with another one is outdated.
    profile: Profile
    certain: Resources  # Its agent will offer at least this much.
    uses: Quota
    cost: float

    @property
    def general(self) -> bool:
        """Whether it takes any job."""
        return not self.profile.takes

    @property
    def zones(self) -> tuple[str, ...]:
        """An empty name stands for the stack's zone."""
        return self.pool.zones or ("",)

    def verdict(self, shape: Shape) -> Verdict | None:
        """None if the jobs have not been judged for it, or are tied to hosts that exist."""
        verdict = shape.verdicts.get(self.profile.key)
        return verdict if verdict and (verdict.hosts is None or NEW_HOST in verdict.hosts) else None


def next_vms_of(cloud: Cloud, offered: Mapping[str, Resources], settings: Settings) -> dict[str, NextVm]:
    """The pools that may have VMs, by name, the cheapest VM first. `offered` is what `VmMemory` has learned."""
    found = [
        next_vm_of(settings, name, hardware, offered.get(spec_of(settings, name, hardware)))
        for name, pool in settings.elastic_pools.items()
        if pool.max and (hardware := cloud.hardware.get(name))
    ]
    return {one.name: one for one in sorted(found, key=lambda one: (one.cost, one.uses.cores, one.name))}


@remembered
def spec_of(settings: Settings, name: str, hardware: Hardware) -> str:
    made_from = {"flavor", "image", "root_volume_size", "scratch_volume_size", "bootstrap", "vnic_type", "gpus"}
    pool = settings.pools[name]
    # An earlier release left that disk unused, so what its VMs offered says nothing of the next one.
    scratch = ["ephemeral"] if hardware.ephemeral and not pool.scratch_volume_size else []
    return digest(name, pool.model_dump(include=made_from), hardware.revision, *settings.shared_volumes, *scratch)


@remembered
def next_vm_of(settings: Settings, name: str, hardware: Hardware, learned: Resources | None) -> NextVm:
    pool, flavor = settings.pools[name], hardware.size
    volumes = [size for size in (pool.root_volume_size, pool.scratch_volume_size) if size]
    disk = pool.scratch_volume_size or hardware.ephemeral or pool.root_volume_size or flavor.disk or UNSTATED_DISK
    gpus = flavor.gpus if pool.gpus is None else pool.gpus
    expected = Resources(pool.cpus or flavor.cpus, pool.memory or flavor.memory, disk, gpus)
    # The kernel, the system and Mesos keep some memory and disk.
    certain = expected._replace(
        memory=pool.memory or max(0.45 * flavor.memory, 0.95 * flavor.memory - 1024),
        disk=max(disk / 4, 0.95 * disk - 10 * 1024),
    )
    return NextVm(
        name,
        pool,
        spec_of(settings, name, hardware),
        profile_of(name, learned or expected, settings),
        learned or certain,
        Quota(1, flavor.cpus, flavor.memory, 1, len(volumes), sum(volumes) // 1024),
        flavor.cpus if pool.cost is None else pool.cost,
    )
