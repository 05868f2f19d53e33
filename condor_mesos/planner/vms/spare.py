"""Free cores that are kept ready while jobs keep arriving, so that the next one need not wait for a boot."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from condor_mesos.planner.profile import Profile
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.vms.fleet import Fleet, Member
from condor_mesos.planner.vms.pools import NextVm

BOOTS_TO_FADE = 2.5  # In this many boot times, an arrival's weight falls to 1/e.
# On the default `eagerness`, the spare is SCALE * load ** POWER, up to MOST.
# That is none for a lone job, and less for each job as their stream evens out.
SCALE, POWER, MOST = 0.7, 0.8, 32
QUIET = math.exp(-2)  # The load, five boot times after a lone job, at which a fixed `spare_cores` lapses.
# An arrival's company is the load and the running jobs that it finds. With less than BUSY of it on average, the pool
# is quiet: a second place for the next job would mostly go unused.
BUSY = 2
RECENT = 20  # The average is over about this many arrivals.
MOST_COMPANY = 8  # No arrival counts for more, so that a rush is soon forgotten.
MEMORY_PER_CORE = 1024  # A free core with less is of little use.


class Arrivals(NamedTuple):
    load: float  # The arrivals of jobs, the older ones faded, as of the last one.
    last_at: float
    company: float  # The average of the recent ones.


class Spare(NamedTuple):
    wanted: int  # Cores.
    sources: Sequence[NextVm]  # The pools that take any job, the cheapest first.
    fixed: int | None  # The setting `spare_cores`.
    load: float  # As of now.
    arrivals: Arrivals
    fade: float  # Seconds in which the load falls to 1/e.
    scale: float  # The cores that a load of 1 would get.
    quiet_pool: str | None  # The cheapest pool, while the jobs that it would run have little company.

    @property
    def counts_cores(self) -> bool:
        """Whether any decision depends on the number of free cores."""
        return bool(self.wanted or self.quiet_pool)

    def cores_in(self, profile: Profile) -> int:
        """How many of an empty VM's cores count."""
        return usable(profile.total) if self.counts_cores and not profile.takes else 0

    def is_worth(self, cores: int, free: int) -> bool:
        """Unless the spare is fixed, half of a VM must be wanted: a few cores are no reason for a large one."""
        short = self.wanted - free
        return self.wanted > 0 and short > 0 and (self.fixed is not None or 2 * short >= cores)

    def seconds_left(self) -> float:
        """Until fewer cores are wanted, if no job arrives."""
        floor = QUIET if self.fixed else (self.wanted / self.scale) ** (1 / POWER)
        return self.fade * math.log(self.load / floor) + 1

    def empty_members(self, fleet: Fleet) -> list[Member]:
        """Those of the cheapest pool, which keep a worker ready for as long as a spare is wanted."""
        if not self.wanted:
            return []
        return [one for one in fleet.members if not one.jobs and one.vm.pool == self.sources[0].name]


def usable(room: Resources) -> int:
    return int(max(0, min(room.cpus, room.memory // MEMORY_PER_CORE)))


def free_cores(rooms: Iterable[tuple[str, Resources]], profiles: Mapping[str, Profile]) -> int:
    """`rooms` is all that the waiting jobs have left free, with each room's profile."""
    return sum(usable(room) for key, room in rooms if key in profiles and not profiles[key].takes)


def spare_of(fleet: Fleet) -> Spare:
    sources = [one for one in fleet.next_vms.values() if one.general and usable(one.profile.total)]
    fixed, factor = fleet.settings.spare_cores, fleet.settings.spare_factor
    fade = BOOTS_TO_FADE * fleet.boot_time(sources[0].name if sources else "")
    arrivals = arrivals_for(sources, fleet, fade)
    load = arrivals.load * math.exp(min(0, arrivals.last_at - fleet.now) / fade)
    quiet_pool = sources[0].name if sources and arrivals.company < BUSY else None
    if not sources:
        wanted = 0
    elif fixed is None:
        wanted = 0 if quiet_pool else int(factor * min(MOST, SCALE * load**POWER))
    else:
        wanted = fixed if load > QUIET else 0
    return Spare(wanted, sources, fixed, load, arrivals, fade, factor * SCALE, quiet_pool)


def arrivals_for(sources: Sequence[NextVm], fleet: Fleet, fade: float) -> Arrivals:
    """Jobs count if the cheapest VM would run them. Those of one second count as one, however many they are."""
    timers, condor = fleet.snapshot.timers, fleet.snapshot.condor
    load, last_at, company = timers.load, timers.arrived_at, timers.company
    running = sum(slot.jobs for slot in condor.slots.values()) if condor.shapes else 0
    for shape in condor.shapes if sources else ():
        gap, verdict = shape.grew_at - last_at, sources[0].verdict(shape)
        if gap > 0 and shape.demand and verdict and not verdict.refusal:
            faded, weight = load * math.exp(-gap / fade), min(gap, 1)
            company += weight * (min(faded + running, MOST_COMPANY) - company) / RECENT
            load, last_at = faded + weight, shape.grew_at
    return Arrivals(load, last_at, company)
