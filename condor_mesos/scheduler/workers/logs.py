"""Workers' logs: asked of a living worker's executor, and kept of those that ended last, since their VMs may go."""

from concurrent.futures import Future

from condor_mesos.executor import tails
from condor_mesos.mesos.drivers import SchedulerCalls
from condor_mesos.mesos.subscription import Json
from condor_mesos.planner.snapshot import Worker
from condor_mesos.report.records import Ending
from condor_mesos.scheduler.store.state import StoredState

KEPT_FAILED, KEPT_OTHERS = 20, 50
MAX_REASON = 2000


class WorkerLogs:
    def __init__(self, state: StoredState) -> None:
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

    def ask(self, name: str, answer: Future[str], driver: SchedulerCalls | None) -> None:
        self._awaited = {key: left for key, futures in self._awaited.items() if (left := pending(futures))}
        self._awaited.setdefault(name, []).append(answer)
        worker = self._state.workers.get(name)
        if not worker:
            self.deliver(name, next((one.logs for one in self._state.endings if one.name == name), ""))
        else:
            self.tell(worker, tails.pack(name, {}), driver)

    def tell(self, worker: Worker, message: str, driver: SchedulerCalls | None) -> None:
        """Mesos may lose the message."""
        if driver and worker.name in self._executors:
            driver.sendFrameworkMessage(self._executors[worker.name], {"value": worker.agent_id}, message)

    def deliver(self, name: str, packed: str) -> None:
        for answer in self._awaited.pop(name, ()):
            if answer.set_running_or_notify_cancel():
                answer.set_result(packed)


def pending(futures: list[Future[str]]) -> list[Future[str]]:
    return [future for future in futures if not future.done()]
