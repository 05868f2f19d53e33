"""The standing nodes as the leader sees them: their order, and what is wrong with each."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from condor_mesos.planner.snapshot import Snapshot
from condor_mesos.planner.updates.records import Heard
from condor_mesos.settings import Settings

FIXED_AGENT = re.compile(r"agent-\d+")  # A machine that somebody has added to Mesos by hand is theirs to update.
SILENT_AFTER = 45


@dataclass(frozen=True)
class Nodes:
    snapshot: Snapshot
    settings: Settings
    machines: Collection[str]  # The agents that are expected to be there, less those that the operator has drained.
    heard: Mapping[str, Heard]
    listening_since: float  # When this leader took over.
    now: float

    def in_order(self) -> list[str]:
        """Agents, balancers, standby masters, the schedd node and the leader. So a bad update costs least."""
        addresses = self.settings.cluster_updates
        agents = sorted(filter(FIXED_AGENT.fullmatch, self.machines), key=lambda name: (len(name), name))
        return [*agents, *sorted(addresses, key=lambda name: (addresses[name] == self.settings.api_host, name))]

    def trouble(self, name: str, since: float = 0) -> str:
        """Why the node does not count as healthy. A report from before `since` does not count."""
        heard, snapshot = self.heard.get(name), self.snapshot
        if not heard or heard.at < self.now - SILENT_AFTER:
            return f"{name} does not report"
        if heard.at < since:
            return f"{name} has yet to confirm that it is healthy"
        if heard.report.fault:
            return f"{name} is not healthy: {heard.report.fault}"
        if name == "schedd" and self.now > snapshot.condor.fresh_until:
            return "HTCondor does not answer the leader"
        if not snapshot.agents_known:
            return "Mesos does not answer the leader"
        if FIXED_AGENT.fullmatch(name) and not any(one.active for one in snapshot.agents if one.hostname == name):
            return f"Mesos has lost touch with {name}"
        return ""

    def trouble_beside(self, name: str, since: float = 0) -> str:
        """No node goes while another master, balancer or the schedd node is away, so a quorum is never at stake."""
        others = (self.trouble(other, since) for other in self.settings.cluster_updates if other != name)
        return next(filter(None, others), "")

    def is_empty(self, name: str) -> bool:
        snapshot = self.snapshot
        foreign = any(any(one.foreign) for one in snapshot.agents if one.hostname == name)
        return snapshot.agents_known and not foreign and all(one.hostname != name for one in snapshot.workers)
