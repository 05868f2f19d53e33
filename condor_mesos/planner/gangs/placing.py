"""Room for all the members that a gang lacks: first on the agents of one site, then on its VMs to come."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from condor_mesos.planner import reasons
from condor_mesos.planner.actions import Plan
from condor_mesos.planner.capacity.agents import AgentCapacity, Placement, Tier
from condor_mesos.planner.gangs.sites import NoVms, Orders, Site
from condor_mesos.planner.reasons import Reason


class Proposal(NamedTuple):
    site: Site
    on_agents: int
    on_vms: int
    orders: Orders


def propose(sites: Sequence[Site], members: int, agents: AgentCapacity, vms: NoVms) -> list[Proposal]:
    """One for each site, the best first: those with no obstacle, then the cheapest, then the soonest."""
    proposals = []
    for site in sites:
        on_agents = min(members, sum(len(found) for found in try_site(site, "cleared", members, agents)))
        proposals.append(Proposal(site, on_agents, members - on_agents, vms.try_order(site, members - on_agents)))
    return sorted(proposals, key=lambda one: (bool(one.orders.obstacle), one.orders.cost, one.orders.vms, one.on_vms))


def try_site(site: Site, tier: Tier, members: int, agents: AgentCapacity) -> Iterator[list[Placement]]:
    for key, verdict in site.verdicts().items():
        yield agents.try_workers(tier, site.fits[key].profile, verdict, members)


def commit(proposal: Proposal, gang: str, starts: int, agents: AgentCapacity, vms: NoVms, plan: Plan) -> Reason:
    """Returns what the gang then waits for."""
    why: Reason = reasons.Starting()
    left, purpose = proposal.on_agents, f"the parallel job {gang}"
    tiers: tuple[Tier, ...] = "offered", "free", "cleared"
    for tier in tiers:
        for placements in try_site(proposal.site, tier, left, agents):
            for placement in placements[:left]:
                left -= 1
                if tier == "offered":
                    launch = agents.launch(placement, f"{purpose} is waiting", standing=False)
                    plan.launches.append(replace(launch, gang=gang, gang_starts=starts))
                else:
                    plan.retirements |= dict.fromkeys(agents.book(placement), f"it makes way for {purpose}")
                    plan.wanted.add((placement.room.agent.id, placement.least))
                    why = reasons.AwaitingOffers()
    if proposal.on_vms:
        agents.reserve(proposal.on_vms)
        return vms.order(proposal.site, proposal.on_vms, f"{purpose} is waiting")
    return why
