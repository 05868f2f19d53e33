"""The offers in hand. None outlasts a pass, and none comes while nothing is wanted."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from condor_mesos.mesos import resources
from condor_mesos.mesos.drivers import SchedulerCalls
from condor_mesos.mesos.subscription import Json
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Agent, Offer

FILTERS = {"refuse_seconds": 5}  # It stops applying once the agent has more free than we refused.


class Offers:
    def __init__(self) -> None:
        self._held: defaultdict[str, list[Json]] = defaultdict(list)
        self._wanted: set[tuple[str, Resources]] | None = None  # None until the first pass: Mesos then offers freely.
        self._freed = False

    def add(self, offers: Iterable[Json]) -> None:
        for offer in offers:
            self._held[offer["agent_id"]["value"]].append(offer)

    def rescind(self, offer_id: str) -> None:
        kept = [offer for offers in self._held.values() for offer in offers if offer["id"]["value"] != offer_id]
        self._held.clear()
        self.add(kept)

    def note_freed(self) -> None:
        """Mesos would offer the room only at its next tick, unless we revive."""
        self._freed = True

    def by_agent(self, agents: Iterable[Agent]) -> dict[str, Offer]:
        """One agent can have several offers out, since freed resources come in a new one.

        GPUs that an agent does not name are known by their index.
        """
        return {
            agent.id: Offer(
                resources.amounts(self._resources(agent.id)),
                tuple(self.named_gpus(agent.id) or map(str, range(int(agent.total.gpus)))),
            )
            for agent in agents
            if agent.id in self._held
        }

    def named_gpus(self, agent_id: str) -> list[str]:
        return resources.named_gpus(self._resources(agent_id))

    def address(self, agent_id: str) -> str:
        return str(self._held[agent_id][0]["url"]["address"]["ip"])

    def _resources(self, agent_id: str) -> list[Json]:
        return [resource for offer in self._held[agent_id] for resource in offer["resources"]]

    def answer(
        self, driver: SchedulerCalls, tasks: Mapping[str, Sequence[Json]], wanted: set[tuple[str, Resources]]
    ) -> None:
        """Launch each agent's tasks, decline the rest, and ask for what is still wanted."""
        held, self._held = self._held, defaultdict(list)
        for agent_id, launches in tasks.items():
            driver.launchTasks([offer["id"] for offer in held.pop(agent_id)], launches, FILTERS)
        if held:
            driver.declineOffer([offer["id"] for offers in held.values() for offer in offers], FILTERS)
        if wanted and (self._freed or not wanted <= (self._wanted or set())):
            driver.reviveOffers()
        elif not wanted and self._wanted != wanted:
            driver.suppressOffers()
        self._wanted, self._freed = wanted, False
