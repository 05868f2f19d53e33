"""Mesos's operator API, which shows the agents while offers are suppressed."""

import contextlib
from collections import deque
from collections.abc import Iterable

import requests
from requests.auth import HTTPBasicAuth

from condor_mesos.errors import UnavailableError
from condor_mesos.mesos import resources
from condor_mesos.mesos.subscription import Json
from condor_mesos.planner.snapshot import Agent
from condor_mesos.settings import DEFAULT_POOL

TIMEOUT = 5


class NotFoundError(UnavailableError):
    """A master has answered that it knows no such thing."""


class Operator:
    def __init__(self, masters: Iterable[str], login: tuple[str, str] | None) -> None:
        self._masters = deque(masters)
        self._session = requests.Session()
        # As bytes, since requests would send text as Latin-1.
        self._session.auth = login and HTTPBasicAuth(login[0].encode(), login[1].encode())
        self._session.trust_env = False

    def call(self, kind: str, **details: Json) -> Json:
        """Ask each master in turn until the leader answers."""
        failures, kind_of_error = [], UnavailableError
        for _ in range(len(self._masters)):
            try:
                return self._post(f"//{self._masters[0]}/api/v1", {"type": kind, **details}).get(kind.lower(), {})  # type: ignore[no-any-return]
            except requests.HTTPError as error:
                failures.append(f"{self._masters[0]} answers {error.response.status_code} {error.response.reason}")
                if error.response.status_code == requests.codes.not_found:
                    kind_of_error = NotFoundError
            except requests.RequestException:
                failures.append(f"{self._masters[0]} does not answer")
            self._masters.rotate(-1)
        raise kind_of_error(f"No Mesos master leads or lets us in ({'; '.join(failures)})")

    def _post(self, location: str, body: Json, redirects: int = 1) -> Json:
        # Followed by hand: requests drops the login when it is sent to another host.
        response = self._session.post(f"http:{location}", json=body, timeout=TIMEOUT, allow_redirects=False)
        if response.is_redirect and redirects:
            return self._post(response.headers["Location"], body, redirects - 1)
        if response.status_code // 100 != 2:  # A further redirect has no body either, and is no empty answer.
            raise requests.HTTPError(response=response)
        return response.json() if response.content else {}

    def mark_gone(self, agent_id: str) -> None:
        """An agent that Mesos has never heard of is as good as gone."""
        with contextlib.suppress(NotFoundError):
            self.call("MARK_AGENT_GONE", mark_agent_gone={"agent_id": {"value": agent_id}})

    def agents(self, role: str) -> list[Agent]:
        return [read_agent(agent, role) for agent in self.call("GET_AGENTS").get("agents", [])]


def read_agent(agent: Json, role: str) -> Agent:
    info = agent["agent_info"]
    pools = [one["text"]["value"] for one in info.get("attributes", []) if one["name"] == "pool" and "text" in one]
    foreign = [one for one in agent.get("allocated_resources", []) if one["allocation_info"]["role"] != role]
    return Agent(
        id=info["id"]["value"],
        hostname=info["hostname"],
        pool=pools[0] if pools else DEFAULT_POOL,
        total=resources.amounts(agent.get("total_resources", [])),
        foreign=resources.amounts(foreign),
        active=agent["active"] and not agent.get("deactivated", False),
        deactivated=agent.get("deactivated", False),
    )
