"""Switching servers off and on, and shelving them."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from condor_mesos.cloud.login import MissingError, Session, asking
from condor_mesos.cloud.provider import RefusedError

SHELVED = ("SHELVED", "SHELVED_OFFLOADED")
OFF = ("SHUTOFF", *SHELVED)
POLL_SECONDS, PATIENCE = 2, 3600  # Shelving uploads the server's whole disk.


class Goal(NamedTuple):
    word: str
    statuses: tuple[str, ...]
    calls: Mapping[str, str]  # By the server's status, the call to Nova that leads there.


STOP = Goal("stopped", OFF, {"ACTIVE": "stop_server", "ERROR": "stop_server"})
SHELVE = Goal("shelved", SHELVED, {"SHUTOFF": "shelve_server"})
START = Goal("started", ("ACTIVE",), {"SHUTOFF": "start_server", **dict.fromkeys(SHELVED, "unshelve_server")})


def switch(session: Session, servers: Mapping[str, str], goal: Goal, say: Callable[[str], None]) -> dict[str, str]:
    """Takes these servers, whose ids are given by name, there together. Returns why each other one is not there.

    Nova sets a server's task before it answers a call. So one that was asked and has no task has had its try.
    """
    left, asked, faults = dict(servers), set[str](), dict[str, str]()
    deadline, nova = time.monotonic() + PATIENCE, session.sdk.compute
    while left and time.monotonic() < deadline:
        for name in sorted(left):
            try:
                with asking(f"have {name} {goal.word}"):
                    server = nova.get_server(left[name])
                    if server.task_state:
                        continue
                    if name not in asked and (call := goal.calls.get(server.status)):
                        getattr(nova, call)(server)
                        asked.add(name)
                        continue
                if server.status not in goal.statuses:
                    faults[name] = f"Nova has not {goal.word} {name}, which is {server.status}."
                elif name in asked:
                    say(f"{name}: {goal.word}")
            except (MissingError, RefusedError) as error:
                faults[name] = str(error)
            del left[name]
        time.sleep(POLL_SECONDS if left else 0)
    return faults | {name: f"Nova is still busy with {name}." for name in left}
