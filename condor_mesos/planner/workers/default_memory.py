"""The memory of a job that asks for none. Workers advertise these amounts, and the job's request reads them."""

from collections.abc import Collection

from condor_mesos.planner.profile import Profile
from condor_mesos.planner.resources import MEMORY_QUANTUM


def advertised(profile: Profile, profiles: Collection[Profile], default_memory: int | None) -> dict[str, int]:
    """For the workers of `profile`, which is one of `profiles`."""
    usual = (one.sizes()[1].at_most(one.largest) for one in profiles)
    smallest = min((size for size in usual if size.cpus), key=lambda size: (size.memory, size.cpus), default=None)
    share = whole(smallest.memory / smallest.cpus if smallest else 0)
    # A pool that takes only some jobs may not take this one.
    reachable = [profile, *(one for one in profiles if not one.takes)]
    return {
        "CondorMesosCoreMemory": default_memory or share,
        "CondorMesosOwnMemory": whole(profile.largest.memory),
        "CondorMesosMostMemory": whole(max(one.largest.memory for one in reachable)),
    }


def whole(memory: float) -> int:
    """The startd rounds a request up to this quantum, and the last core's share would then not fit."""
    return max(MEMORY_QUANTUM, int(memory // MEMORY_QUANTUM) * MEMORY_QUANTUM)
