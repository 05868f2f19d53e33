"""The project's servers. Nova is asked only for those that have changed, so a large pool costs no more to follow."""

import contextlib
import math
import time
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from condor_mesos.cloud.login import MissingError, Session, asking
from condor_mesos.cloud.project import first_address
from condor_mesos.cloud.provider import Instance
from condor_mesos.planner.snapshot import Vm

FULL_LISTING_SECONDS = 900
OVERLAP_SECONDS = 10  # Nova stamps a change a moment before it shows it.
STOPPED = ("SHUTOFF", "SOFT_DELETED", "SHELVED", "SHELVED_OFFLOADED")


class ListedServer(NamedTuple):
    id: str
    status: str
    task: str
    address: str
    marks: Mapping[str, str]
    fault: str
    changed_at: float  # By the cloud's clock, as is the next.
    made_at: float = 0
    name: str = ""
    cores: int = 0
    launched_at: float = 0

    def instance(self, vm: Vm) -> Instance:
        return Instance(vm, self.id, self.address, self.status in STOPPED, self.task == "scheduling")


class ServerList:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._servers: dict[str, ListedServer] = {}
        self._full_at, self._since = -math.inf, 0.0
        self._lead = -math.inf  # The cloud's clock is at least this far ahead of `time.monotonic`.

    def last_read(self) -> Collection[ListedServer]:
        return self._servers.values()

    def list_all_next(self) -> None:
        """A new server can lack the time of a last change for a while, and is then in no list of changes."""
        self._full_at = -math.inf

    def read(self, expected: Collection[str]) -> Mapping[str, ListedServer]:
        """By id. A list can leave out a part of the cloud that is down, so it asks for `expected` ids that it lacks."""
        began, compute = time.monotonic(), self._session.sdk.compute
        since = self._since if began < self._full_at + FULL_LISTING_SECONDS else 0
        query = {"changes_since": datetime.fromtimestamp(int(since), UTC).isoformat()} if since else {}
        with asking("list the servers"):
            found = {one.id: read_server(one) for one in compute.servers(**query)}
        self._lead = max([self._lead, *(one.changed_at - time.monotonic() for one in found.values())])
        # A deleted server is among the changes, unless it had no host yet. Any other that they lack was left out.
        known = [one for one in self._servers.values() if since and one.status != "BUILD"]
        left_out = any(one.changed_at >= since and one.id not in found for one in known)
        servers = {one.id: one for one in known} | found
        for server_id in set(expected) - servers.keys():
            with contextlib.suppress(MissingError), asking("read a server"):
                servers[server_id] = read_server(compute.get_server(server_id))
        servers |= {one.id: one for one in self._servers.values() if servers.get(one.id, one).status == "UNKNOWN"}
        self._servers = {one.id: one for one in servers.values() if one.status != "DELETED"}
        # Those that build are listed each time, so that one that goes without a trace is missed at once.
        building = (one.changed_at for one in self._servers.values() if one.status == "BUILD")
        self._since = since if left_out else max(0, min([began + self._lead, *building]) - OVERLAP_SECONDS)
        self._full_at = self._full_at if since else began
        return self._servers


def read_server(server: Any) -> ListedServer:
    """Of a server in a part of the cloud that is down, Nova tells only the id and the status UNKNOWN."""
    changed_at, made_at = (
        datetime.fromisoformat(at).timestamp() if at else 0 for at in (server.updated_at, server.created_at)
    )
    fault = (server.fault or {}).get("message", "")
    return ListedServer(
        server.id,
        server.status,
        server.task_state or "",
        first_address(server),
        server.metadata or {},
        fault,
        changed_at,
        made_at,
        server.name or "",
        (server.flavor or {}).get("vcpus") or 0,
        datetime.fromisoformat(server.launched_at).replace(tzinfo=UTC).timestamp() if server.launched_at else 0,
    )
