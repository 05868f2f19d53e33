"""Where a gang could run. All its members go to one pool and zone, each into a worker of its own."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from condor_mesos.planner import reasons
from condor_mesos.planner.profile import SMALLEST_WORKER, Profile
from condor_mesos.planner.reasons import Reason
from condor_mesos.planner.resources import EPSILON, Resources
from condor_mesos.planner.snapshot import Agent, Shape, Verdict


class Fit(NamedTuple):
    """A profile whose workers hold exactly one member, and that member's verdict on it."""

    profile: Profile
    verdict: Verdict

    @property
    def reserved(self) -> Resources:
        return self.profile.reservation(self.profile.sizes(self.verdict.request)[0])

    def members_in(self, room: Resources) -> int:
        return max(0, int(min((has + EPSILON) // each for has, each in zip(room, self.reserved, strict=True) if each)))

    def allows(self, host: str) -> bool:
        return self.verdict.hosts is None or host in self.verdict.hosts


class Site(NamedTuple):
    """One pool and zone, as one gang finds it."""

    pool: str
    zone: str
    fits: Mapping[str, Fit]  # By profile, of the whole pool.
    agents: Mapping[str, tuple[Agent, int]]  # By host name, each with the members that it would hold if it were empty.

    def verdicts(self) -> dict[str, Verdict]:
        return {key: replace(fit.verdict, hosts=frozenset(self.agents)) for key, fit in self.fits.items()}


class Orders(NamedTuple):
    """What it takes to hold some members on VMs that have yet to join."""

    vms: int = 0  # New ones.
    cost: float = 0
    obstacle: Reason | None = None


class Way(NamedTuple):
    """The VMs that a gang will order when its turn has come, and those that must go before it can."""

    members: int = 0
    vms: int = 0
    leaving: Sequence[str] = ()


class NoVms:
    """What a gang can get of elastic VMs in a cluster that has none. `vms/gangs.py` has the other case."""

    def zones(self, pool: str) -> Sequence[str]:
        return ()

    def most_members(self, site: Site) -> int:
        """With all other jobs gone."""
        return sum(members for _, members in site.agents.values())

    def members_in_reach(self, site: Site, members: int) -> int:
        """How many of them the VMs would hold that are coming or may be ordered now."""
        return 0

    def try_order(self, site: Site, members: int) -> Orders:
        return Orders(obstacle=reasons.Full() if members else None)

    def order(self, site: Site, members: int, reason: str) -> Reason:
        """Commit what `try_order` has cleared. Returns why the gang then waits."""
        return reasons.Full()

    def try_way(self, site: Site, members: int) -> Way | None:
        return None if members else Way()

    def keep_way(self, site: Site, way: Way) -> None:
        """No later order of this pass gets what those VMs need."""

    def workers_to_come(self) -> int:
        return 0


def fits_of(shapes: Sequence[Shape], profiles: Mapping[str, Profile]) -> dict[str, Fit]:
    """HTCondor may put any member into any of the gang's slots, so each is as large as its largest member."""
    fits = {}
    for key, profile in profiles.items():
        verdicts = [shape.verdicts[key] for shape in shapes if key in shape.verdicts]
        if len(verdicts) == len(shapes) and not any(verdict.refusal for verdict in verdicts):
            request = functools.reduce(Resources.at_least, (one.request for one in verdicts), SMALLEST_WORKER)
            tied = [one.hosts for one in verdicts if one.hosts is not None]
            exact = replace(profile, fixed=(int(request.cpus), int(request.memory), None, int(request.gpus)))
            fits[key] = Fit(exact, Verdict(request, hosts=frozenset.intersection(*tied) if tied else None))
    return fits


def sites_of(fits: Mapping[str, Fit], agents: Iterable[tuple[Agent, str, str]], vms: NoVms) -> list[Site]:
    """Each of the `agents` comes with the key of its profile, and its zone."""
    found: dict[tuple[str, str], dict[str, tuple[Agent, int]]] = {
        (fit.profile.pool, zone): {} for fit in fits.values() for zone in vms.zones(fit.profile.pool)
    }
    for agent, key, zone in agents:
        if (fit := fits.get(key)) and fit.allows(agent.hostname):
            members = fit.members_in(agent.total.minus(agent.foreign))
            found.setdefault((agent.pool, zone), {})[agent.hostname] = agent, members
    return [
        Site(pool, zone, {key: fit for key, fit in fits.items() if fit.profile.pool == pool}, own)
        for (pool, zone), own in sorted(found.items())
    ]
