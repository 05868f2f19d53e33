"""In a full pool, small jobs take each core as it frees. So all the machines that a gang needs are emptied at once.

The choice is made afresh in each pass. It prefers what is being emptied already, so it changes only for the better.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from condor_mesos.planner.gangs.sites import NoVms, Site, Way
from condor_mesos.planner.snapshot import Agent, Snapshot
from condor_mesos.planner.workers.retirement import ordinary
from condor_mesos.planner.workers.starvation import is_usable


class Clearing(NamedTuple):
    site: Site
    agents: list[Agent]
    workers: list[str]  # They retire: those on the agents, and any that must give up a place under `max_workers`.
    way: Way


def clear(
    site: Site, members: int, snapshot: Snapshot, vms: NoVms, max_workers: int, going: Collection[str]
) -> Clearing | None:
    """None if the end of running jobs would not make room there."""
    jobs = {name: slot.jobs for name, slot in snapshot.condor.slots.items()}
    staying, jobs_on = list(ordinary(snapshot, going)), Counter[str]()
    for worker in snapshot.workers:
        jobs_on[worker.hostname] += jobs.get(worker.name, 0)
    open_hosts = {worker.hostname for worker in staying}
    on_new_vms = vms.members_in_reach(site, members)
    left, agents = members - on_new_vms, []
    for host in sorted(site.agents, key=lambda host: (host in open_hosts, jobs_on[host], host)):
        agent, holds = site.agents[host]
        if left > 0 and holds and is_usable(agent, snapshot):
            agents.append(agent)
            left -= holds
    if (way := vms.try_way(site, on_new_vms + max(0, left))) is None:
        return None
    hosts = {agent.hostname for agent in agents}
    others = sorted((one for one in staying if one.hostname not in hosts), key=lambda one: jobs.get(one.name, 0))
    workers = [
        *(one for one in staying if one.hostname in hosts),
        *others[: max(0, len(others) + members - max_workers)],
    ]
    return Clearing(site, agents, [worker.name for worker in workers], way)
