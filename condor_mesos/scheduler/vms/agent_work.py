"""The slow calls that removing a VM takes: to Mesos, to Consul, and to the VM itself."""

import contextlib
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import requests

from condor_mesos.errors import UnavailableError
from condor_mesos.mesos.operator import Operator
from condor_mesos.node import mesos, ports
from condor_mesos.node.document import Document
from condor_mesos.planner.snapshot import AgentReport
from condor_mesos.scheduler import events
from condor_mesos.scheduler.vms.cloud_work import Post, read_document
from condor_mesos.scheduler.vms.records import AgentCalls
from condor_mesos.scheduler.vms.repeater import IDLE_PAUSE
from condor_mesos.settings import Settings

PAUSE, PROBE_TIMEOUT, PROBE_THREADS = 2, 5, 16


class AgentWork:
    def __init__(self, settings: Settings, post: Post, check_lock: Callable[[], None]) -> None:
        self._settings, self._post, self._check_lock = settings, post, check_lock
        self._operator = Operator(settings.mesos_masters, settings.mesos_login)

    def __call__(self, calls: AgentCalls) -> float:
        if calls == AgentCalls():
            return IDLE_PAUSE
        document = read_document(self._settings)
        self._check_lock()
        for kind, agents in (("DEACTIVATE_AGENT", calls.cordons), ("REACTIVATE_AGENT", calls.uncordons)):
            for agent_id in agents:
                with contextlib.suppress(UnavailableError):  # The next plan asks again.
                    self._operator.call(kind, **{kind.lower(): {"agent_id": {"value": agent_id}}})
        for name, agent_id in calls.departed.items():
            with contextlib.suppress(UnavailableError):
                if agent_id:
                    self._operator.mark_gone(agent_id)
                leave_consul(name, document)
                self._post(events.Forgotten(name))
        with ThreadPoolExecutor(PROBE_THREADS) as threads:
            asked = {name: threads.submit(probe, name, address, document) for name, address in calls.probes.items()}
        for name, answer in asked.items():
            if report := answer.result():
                self._post(events.Probed(name, report))
        return PAUSE


def probe(name: str, address: str, document: Document) -> AgentReport | None:
    """What the VM itself says that it runs. An address can pass to another VM, so it must give its name."""
    asked_at, secret = time.time(), document.secret("agent")
    try:
        state = Operator([f"{address}:{ports.MESOS_AGENT}"], (mesos.AGENT_PRINCIPAL, secret)).call("GET_STATE")
        with socket.create_connection((address, ports.CENSUS), PROBE_TIMEOUT) as census:
            census.sendall(f"{document.token('agent', 'census')}\n".encode())
            host, containers = census.makefile().read(200).split()
    except (UnavailableError, OSError, ValueError):
        return None
    tasks = sum(len(state.get("get_tasks", {}).get(f"{kind}_tasks", [])) for kind in ("pending", "queued", "launched"))
    return AgentReport(asked_at, tasks, int(containers)) if host == name else None


def leave_consul(name: str, document: Document) -> None:
    """Or Consul would list the dead node for three days. Consul being down stops nothing."""
    with contextlib.suppress(requests.RequestException), requests.Session() as session:
        session.trust_env = False
        session.headers["X-Consul-Token"] = document.token("consul_admin", "admin")
        session.put(f"http://127.0.0.1:{ports.CONSUL_HTTP}/v1/agent/force-leave/{name}?prune", timeout=PROBE_TIMEOUT)
