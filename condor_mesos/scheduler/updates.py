"""The leader's part in system updates: it hears the nodes, and keeps the round that the planner decides on."""

import hmac
from dataclasses import replace
from pathlib import Path

import structlog

from condor_mesos.errors import UnknownNameError
from condor_mesos.node.document import Document
from condor_mesos.planner.snapshot import Levers, Snapshot
from condor_mesos.planner.updates import rounds
from condor_mesos.planner.updates.nodes import FIXED_AGENT, SILENT_AFTER, Nodes
from condor_mesos.planner.updates.records import Decision, Heard, NodeReport
from condor_mesos.report import redaction
from condor_mesos.scheduler import events
from condor_mesos.scheduler.journal import Journal
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.settings import Settings

OFF = "This pool does not update its nodes. On a cluster, set the parameter automatic_updates to true, and deploy."

log = structlog.get_logger()


class Updates:
    def __init__(self, state: StoredState, journal: Journal) -> None:
        self._state, self._journal = state, journal
        self._heard: dict[str, Heard] = {}
        self._listening_since: float | None = None
        self.decision: Decision | None = None  # None while automatic updates are off.
        self.untroubled_at = 0.0

    def hear(self, name: str, report: NodeReport, now: float) -> None:
        last = self._heard.get(name)
        steady = last and now - last.at < SILENT_AFTER and bool(last.report.fault) == bool(report.fault)
        self._heard[name] = Heard(report, now, last.steady_since if last and steady else now)

    def levers(self) -> Levers:
        """The operator's, and the drain of the node whose turn it is. That is never stored among the operator's own."""
        levers, current = self._state.levers, self._state.updates
        return replace(levers, drained=levers.drained | current.drained) if current and current.drained else levers

    def start(self, snapshot: Snapshot, settings: Settings, now: float) -> str | UnknownNameError:
        """Returns what to tell the operator who has asked for a round."""
        if not settings.cluster_updates:
            return UnknownNameError(OFF)
        before = self._state.updates
        self._state.updates = after = rounds.resumed(before, self._nodes(snapshot, settings, now))
        if after == before:
            return "A round of system updates is under way already. `condor-mesos status` shows it."
        if before and before.fault:
            return f"System updates go on, and {before.node} {'tries again' if after.node else 'is left out'}."
        waits = rounds.closed(self._nodes(snapshot, settings, now))
        return f"A round of system updates begins{waits and f', but waits while {waits}'}."

    def follow(self, snapshot: Snapshot, settings: Settings, now: float) -> None:
        """`snapshot` must have the workers that this pass launches, or an agent that gets one could pass for empty."""
        if not settings.cluster_updates:
            self._state.updates = self.decision = self._listening_since = None
            return
        nodes, before = self._nodes(snapshot, settings, now), self._state.updates
        while (decision := rounds.decide(self._state.updates, nodes)).round != self._state.updates:
            subject = (decision.round and decision.round.node) or (before and before.node) or ""
            log.info(decision.reason)
            self._journal.note("update", subject, decision.reason, now)
            self._state.updates = before = decision.round
        if not (decision.troubled and self.decision):
            self.untroubled_at = now
        self.decision = decision

    def _nodes(self, snapshot: Snapshot, settings: Settings, now: float) -> Nodes:
        self._listening_since = self._listening_since or now
        machines = self._state.machines - self._state.levers.drained
        return Nodes(snapshot, settings, machines, self._heard, self._listening_since, now)


def authenticated(settings: Settings, name: str, address: str, token: str, report: NodeReport) -> events.NodeReported:
    """All standing nodes have the same token, so only its address shows that a report is a master's, for example."""
    if settings.cluster_updates and settings.cluster_document:
        secret = Document.read(Path(settings.cluster_document)).secrets.get("updates")
        known = FIXED_AGENT.fullmatch(name) or settings.cluster_updates.get(name) == address
        if secret and known and hmac.compare_digest(token.encode(), secret.get_secret_value().encode()):
            fault, detail = (redaction.redact(text, [token]) for text in (report.fault, report.detail))
            return events.NodeReported(name, replace(report, fault=fault, detail=detail))
    raise UnknownNameError("no node has that name, address and token")
