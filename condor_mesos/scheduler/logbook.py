"""Workers' logs: asked of a living worker's executor, and kept of those that ended last, since their VMs may go."""

import difflib
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict
from typing import Any

from condor_mesos.condor.messages import JOB_ID
from condor_mesos.errors import UnavailableError, UnknownNameError
from condor_mesos.executor import tails
from condor_mesos.mesos.subscription import Json
from condor_mesos.planner.snapshot import Worker
from condor_mesos.scheduler.state import Ending, State
from condor_mesos.scheduler.status import Report

KEPT_FAILED, KEPT_OTHERS = 20, 50
MAX_REASON = 2000


class Logbook:
    def __init__(self, state: State) -> None:
        self._state = state
        self._executors: dict[str, Json] = {}  # By worker. A new leader learns them as it reconciles.
        self._awaited: dict[str, list[Future[str]]] = {}

    def heard(self, worker: Worker, status: Json) -> None:
        if "executor_id" in status:
            self._executors[worker.name] = status["executor_id"]

    def close(self, worker: Worker, reason: str, now: float, status: Json) -> None:
        """`status` is the task's last update, if it had one."""
        self._executors.pop(worker.name, None)
        packed, failed = status.get("data", ""), not worker.joined or status.get("state") == "TASK_FAILED"
        packed = packed if len(packed) <= tails.MAX_PACKED else ""
        endings = (*self._state.endings, Ending(worker.name, worker.hostname, now, reason[:MAX_REASON], failed, packed))
        alike = [one for one in endings if one.failed == failed]
        dropped = {one.name for one in alike[: -(KEPT_FAILED if failed else KEPT_OTHERS)]}
        self._state.endings = tuple(one for one in endings if one.name not in dropped)
        self.deliver(worker.name, packed)

    def ask(self, name: str, answer: Future[str], driver: Any) -> None:
        self._awaited = {key: left for key, futures in self._awaited.items() if (left := pending(futures))}
        self._awaited.setdefault(name, []).append(answer)
        worker = self._state.workers.get(name)
        if not worker:
            self.deliver(name, next((one.logs for one in self._state.endings if one.name == name), ""))
        else:
            self.tell(worker, tails.pack(name, {}), driver)

    def tell(self, worker: Worker, message: str, driver: Any) -> None:
        """Mesos may lose the message."""
        if driver and worker.name in self._executors:
            driver.sendFrameworkMessage(self._executors[worker.name], {"value": worker.agent_id}, message)

    def deliver(self, name: str, packed: str) -> None:
        for answer in self._awaited.pop(name, ()):
            if answer.set_running_or_notify_cancel():
                answer.set_result(packed)


def pending(futures: list[Future[str]]) -> list[Future[str]]:
    return [future for future in futures if not future.done()]


def describe(report: Report, name: str, fetch: Callable[[str], str]) -> Json:
    """`fetch` asks a living worker's executor, and may time out."""
    blank = {"name": name, "kind": "worker", "live": False, "machine": name, "reason": "", "console": "", "files": {}}
    for worker in [one for one in report.snapshot.workers if one.name == name]:
        try:
            return blank | {"live": True, "machine": worker.hostname, "files": tails.unpack(fetch(name))}
        except TimeoutError:
            raise UnavailableError(
                f"The executor of {name} does not answer: it is cut off, lost, or of an older release. "
                f"On {worker.hostname}, the logs are in {report.settings.worker_dir}/{name}/log."
            ) from None
    for ending in [one for one in report.endings if one.name == name]:
        return blank | {"machine": ending.machine, "reason": ending.reason, "files": tails.unpack(ending.logs)}
    for failure in [one for one in report.failures if one.name == name]:
        return blank | {"kind": "vm"} | asdict(failure)
    raise UnknownNameError(f"No log of {name[:100]!r} is kept. {alternatives(report, name)}")


def alternatives(report: Report, name: str) -> str:
    if JOB_ID.fullmatch(name):
        return f"That is a job: see its own output and error files, and `condor-mesos why {name}`."
    snapshot = report.snapshot
    hosts = {one.name: one.machine for one in report.endings} | {one.name: one.hostname for one in snapshot.workers}
    if own := [worker for worker, host in hosts.items() if host == name]:
        return f"That is a machine: give one of its workers, such as {', '.join(own[-3:])}."
    if any(agent.hostname == name for agent in snapshot.agents):
        return "That machine has joined, and has had no worker lately."
    if snapshot.cloud and any(vm.name == name for vm in snapshot.cloud.vms):
        return f"That VM has not been given up yet; until then, use `openstack console log show {name}`."
    if nearest := difflib.get_close_matches(name[:100], [*hosts, *(one.name for one in report.failures)], 1, 0.85):
        return f"Did you mean {nearest[0]}?"
    return (
        "`condor-mesos status` and `condor-mesos events` name the workers and VMs. "
        "The logs of a worker that ended long ago are in its Mesos sandbox."
    )
