"""The Mesos executor, with pymesos's callbacks."""

import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from condor_mesos.executor import policy, tails
from condor_mesos.executor.spec import REVISION_FILE, Spec
from condor_mesos.executor.worker import Worker
from condor_mesos.mesos.drivers import ExecutorCalls
from condor_mesos.mesos.subscription import Json

REVISION_POLL_SECONDS = 2

log = logging.getLogger(__name__)


class WorkerExecutor:
    """Runs the workers that one pass launched on one agent, each as its own task, and ends with the last of them.

    A task's last update frees its resources, so it is sent only once the worker is gone.
    """

    def __init__(self, make_worker: Callable[[Spec], Worker] = Worker) -> None:
        self._make_worker = make_worker
        self._lock = threading.Lock()
        self._workers: dict[str, Worker] = {}  # Those that live, by task id.
        self._states: dict[str, str] = {}

    def launchTask(self, driver: ExecutorCalls, task: Json) -> None:
        spec, task_id = Spec.decode(task["data"]), task["task_id"]["value"]
        self._workers[task_id] = self._make_worker(spec)
        threading.Thread(target=self._retire_on_change, args=(driver, task_id, agent_revision()), daemon=True).start()
        threading.Thread(target=self._live, args=(driver, task_id), daemon=True).start()
        self._advance(driver, task_id, "TASK_KILLING" if spec.sweep else "TASK_STARTING")

    def killTask(self, driver: ExecutorCalls, task_id: Json) -> None:
        if worker := self._workers.get(task_id["value"]):
            worker.retire()
            self._advance(driver, task_id["value"], "TASK_KILLING")

    def shutdown(self, driver: ExecutorCalls) -> None:
        """Mesos may then kill this process. The workers still finish their jobs."""
        if not self._states:
            driver.stop()
        for task_id in list(self._workers):
            self.killTask(driver, {"value": task_id})

    def _retire_on_change(self, driver: ExecutorCalls, task_id: str, revision: str) -> None:
        """A container keeps the image and the mounts that it began with, so new jobs need a new worker."""
        while task_id in self._workers:
            if agent_revision() != revision:
                log.info("%s retires, since the agent's packages or shared folders have changed", task_id)
                self.killTask(driver, {"value": task_id})
                return
            time.sleep(REVISION_POLL_SECONDS)

    def _live(self, driver: ExecutorCalls, task_id: str) -> None:
        try:
            outcome = self._workers[task_id].live(on_ready=lambda: self._advance(driver, task_id, "TASK_RUNNING"))
        except Exception as error:
            log.exception("%s was lost", task_id)
            outcome = "TASK_LOST", repr(error)  # Its container may remain, so the scheduler sends a sweep.
        self._advance(driver, task_id, *outcome, data=self._workers[task_id].logs())
        with self._lock:
            del self._workers[task_id]
            last = not self._workers
        if last:
            driver.stop()

    def _advance(self, driver: ExecutorCalls, task_id: str, state: str, message: str = "", **more: str) -> None:
        """Threads race to report, and a task's state never goes back."""
        with self._lock:
            if rank(state) > rank(self._states.get(task_id, "")):
                self._states[task_id] = state
                log.info("%s: %s %s", task_id, state, message)
                driver.sendStatusUpdate({"task_id": {"value": task_id}, "state": state, "message": message} | more)

    def registered(self, driver: ExecutorCalls, executor_info: Json, framework_info: Json, agent_info: Json) -> None:
        log.info("Connected to the agent")

    def reregistered(self, driver: ExecutorCalls, agent_info: Json) -> None:
        log.info("Connected to the agent again")

    def disconnected(self, driver: ExecutorCalls) -> None:
        log.info("Not connected to the agent; any workers carry on")

    def frameworkMessage(self, driver: ExecutorCalls, message: str) -> None:
        """The scheduler asks for a worker's logs, or tells it whether to reuse claims."""
        workers = {task_id.partition(".")[0]: worker for task_id, worker in list(self._workers.items())}
        if (name := tails.owner(message)) in workers:
            driver.sendFrameworkMessage(workers[name].logs())
        elif name == policy.REUSE_MESSAGE:
            name, wanted = policy.unpack_reuse(message)
            if name in workers:
                workers[name].workdir.policy.reuse_claims(wanted)

    def error(self, driver: ExecutorCalls, message: str) -> None:
        log.error("Mesos reports: %s", message)


def agent_revision() -> str:
    """Blank on an agent that is not a stack's."""
    file = Path(REVISION_FILE)
    return file.read_text() if os.access(file, os.R_OK) else ""


def rank(state: str) -> int:
    order = ("", "TASK_STARTING", "TASK_RUNNING", "TASK_KILLING")
    return order.index(state) if state in order else len(order)
