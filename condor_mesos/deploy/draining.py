"""Letting the jobs on fixed agents end before an update stops those agents."""

import contextlib
import time
from collections.abc import Collection, Iterable

from condor_mesos.deploy import access
from condor_mesos.deploy.progress import POLL_SECONDS, Say
from condor_mesos.errors import CondorMesosError, DeployError, UnavailableError
from condor_mesos.settings.units import format_duration
from condor_mesos.web.client import Client

MISSED_WITHIN = 60
FORCE = "--force goes ahead regardless."


class Drain:
    def __init__(self, stack: access.Deployed, agents: Collection[str]) -> None:
        self._stack, self._agents = stack, set(agents)
        self._drained: list[tuple[Client, str]] = []  # Those that the operator had not drained before.

    def wait(self, timeout: float, say: Say) -> None:
        if not (agents := self._agents):
            return
        client, deadline, said = access.api(self._stack), time.monotonic() + timeout, None
        try:
            states = {machine["name"]: machine["state"] for machine in client.status()["machines"]}
            for agent in agents & states.keys():
                client.call("POST", f"drain/{agent}")
                if states[agent] in ("ready", "backing off"):
                    self._drained.append((client, agent))
            while busy := sorted(agents & {worker["machine"] for worker in client.status()["workers"]}):
                if time.monotonic() > deadline:
                    raise DeployError(
                        f"Refusing: {', '.join(busy)} still run jobs after {format_duration(timeout)}. They take no "
                        f"new ones, so deploy again later, or undrain them. {FORCE}"
                    )
                if said != (said := busy):
                    say(f"Waiting for the jobs on {', '.join(busy)} to end.")
                time.sleep(POLL_SECONDS)
        except UnavailableError as error:
            raise DeployError(f"Refusing: cannot tell whether the agents run jobs. {error} {FORCE}") from None

    def undo(self) -> None:
        for client, agent in self._drained:
            with contextlib.suppress(CondorMesosError):  # The status shows an agent that is still drained.
                client.call("POST", f"undrain/{agent}")

    def release(self, remaining: Iterable[str]) -> None:
        """A later agent gets the same name. But until Mesos misses a removed one, it would be given workers."""
        if not self._agents:
            return
        with contextlib.suppress(CondorMesosError):  # The status shows an agent that is still drained.
            client, deadline = access.api(self._stack), time.monotonic() + MISSED_WITHIN
            removed = self._agents.difference(remaining)
            while time.monotonic() < deadline and any(
                machine["name"] in removed and machine["state"] != "inactive" for machine in client.status()["machines"]
            ):
                time.sleep(POLL_SECONDS)
            for agent in sorted(self._agents):
                with contextlib.suppress(CondorMesosError):  # It had never joined.
                    client.call("POST", f"undrain/{agent}")
