"""The Mesos executor, with pymesos's callbacks."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from condor_mesos.executor.spec import Spec
from condor_mesos.executor.worker import Worker
from condor_mesos.mesos.subscription import Json

log = logging.getLogger(__name__)


class WorkerExecutor:
    """Runs one task. Its last update frees the task's resources, so it is sent only once the worker is gone."""

    def __init__(self, make_worker: Callable[[Spec], Worker] = Worker) -> None:
        self._make_worker = make_worker
        self._worker: Worker | None = None
        self._task_id: Json = {}
        self._lock = threading.Lock()
        self._state = ""

    def launchTask(self, driver: Any, task: Json) -> None:
        spec = Spec.decode(task["data"])
        self._task_id, self._worker = task["task_id"], self._make_worker(spec)
        threading.Thread(target=self._live, args=(driver, self._worker), daemon=True).start()
        self._advance(driver, "TASK_KILLING" if spec.sweep else "TASK_STARTING")

    def killTask(self, driver: Any, task_id: Json) -> None:
        self.shutdown(driver)

    def shutdown(self, driver: Any) -> None:
        """Mesos may then kill this process. The worker still finishes its jobs."""
        if not self._worker:
            driver.stop()
            return
        self._worker.retire()
        self._advance(driver, "TASK_KILLING")

    def _live(self, driver: Any, worker: Worker) -> None:
        try:
            self._advance(driver, *worker.live(on_ready=lambda: self._advance(driver, "TASK_RUNNING")))
        finally:  # With no last update, Mesos reports the executor's end, and the scheduler sends a sweep.
            driver.stop()

    def _advance(self, driver: Any, state: str, message: str = "") -> None:
        """Threads race to report, and a task's state never goes back."""
        with self._lock:
            if rank(state) > rank(self._state):
                self._state = state
                log.info("%s %s", state, message)
                driver.sendStatusUpdate({"task_id": self._task_id, "state": state, "message": message})

    def registered(self, driver: Any, executor_info: Json, framework_info: Json, agent_info: Json) -> None:
        log.info("Connected to the agent")

    def reregistered(self, driver: Any, agent_info: Json) -> None:
        log.info("Connected to the agent again")

    def disconnected(self, driver: Any) -> None:
        log.info("Not connected to the agent; the worker carries on")

    def frameworkMessage(self, driver: Any, message: str) -> None:
        log.warning("Ignoring a framework message")

    def error(self, driver: Any, message: str) -> None:
        log.error("Mesos reports: %s", message)


def rank(state: str) -> int:
    order = ("", "TASK_STARTING", "TASK_RUNNING", "TASK_KILLING")
    return order.index(state) if state in order else len(order)
