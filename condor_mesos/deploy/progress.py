"""Following a stack while Heat works on it."""

import contextlib
import re
import time
from collections.abc import Callable

from condor_mesos.cloud.heat.stack import MARKED, Event, Stack, StackState
from condor_mesos.cloud.project import Project
from condor_mesos.deploy import access
from condor_mesos.errors import CloudError

Say = Callable[[str], None]
POLL_SECONDS = 2
FAILURES_IN_A_ROW = 10
CONSOLE_LINES = 10
SLOW = r"^(master-\d|balancer-\d|schedd|\w+_agents|nodes_ready)$"  # Their start is worth a line too.
FURTHER_GROUPS = r"elastic_agents-\d+"  # The first one stands for them all.


def follow(stack: Stack, after: Event | None, say: Say) -> StackState:
    """Says what becomes of each resource, until the stack rests."""
    failures = 0
    while True:
        try:
            state = stack.state()
            while events := stack.events(after):
                after = events[-1]
                for line in filter(None, map(describe, events)):
                    say(line)
            if not state.status.endswith("IN_PROGRESS"):
                return state
            failures = 0
        except CloudError:
            if (failures := failures + 1) == FAILURES_IN_A_ROW:
                raise
        time.sleep(POLL_SECONDS)


def describe(event: Event) -> str:
    if event.status.startswith("SIGNAL"):
        return "  " + event.reason.partition("reason:")[2]
    if re.fullmatch(FURTHER_GROUPS, event.part) and not event.status.endswith("FAILED"):
        return ""
    if event.reason == MARKED or (event.status.endswith("IN_PROGRESS") and not re.search(SLOW, event.part)):
        return ""
    reason = f": {event.reason}" if event.status.endswith("FAILED") else ""
    return f"  {event.part}: {event.status.lower().replace('_', ' ')}{reason}"


def explain(stack: Stack, state: StackState) -> str:
    """Why it failed. A node that never reported has only its console to tell."""
    lines = [state.reason.rpartition("resources.nodes_ready: ")[2]]
    if "WaitConditionTimeout" in state.reason:
        with contextlib.suppress(CloudError):
            reported = stack.metadata("reports")
            for name, node in sorted(access.nodes(stack).items()):
                if name not in reported and node.server:
                    console = Project(stack.session).console(node.server.id).splitlines()[-CONSOLE_LINES:]
                    lines += [f"{name} has not reported. Its console ends:", *(f"  {line}" for line in console)]
    return "\n".join(lines)
