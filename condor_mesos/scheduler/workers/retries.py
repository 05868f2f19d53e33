"""Calls to Mesos can be lost, so each question about a task, and each kill, is repeated until it is answered."""

from collections.abc import Mapping

from condor_mesos.mesos.drivers import SchedulerCalls
from condor_mesos.planner.phases import WorkerPhase
from condor_mesos.planner.snapshot import Worker

FIRST_DELAY, MAX_DELAY = 2, 60
FULL_INTERVAL = 600
UNKILLED = ("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING")
UNSETTLED = ("TASK_UNREACHABLE", "TASK_UNKNOWN")  # If the agent returns without the task, Mesos says nothing.


class Retries:
    """For one subscription."""

    def __init__(self) -> None:
        self._full_at = 0.0
        self._questions: dict[str, tuple[float, float]] = {}  # By worker: when to ask, and the delay after that.
        self._kills: dict[str, tuple[float, float]] = {}
        self._dying: set[str] = set()
        self._strangers: set[str] = set()

    def expect(self, name: str, now: float) -> None:
        self._questions[name] = now + FIRST_DELAY, FIRST_DELAY

    def heard(self, name: str, state: str, now: float) -> None:
        if state not in UNSETTLED:
            self._questions.pop(name, None)
        elif name not in self._questions:
            self.expect(name, now)
        if state == "TASK_KILLING":
            self._dying.add(name)

    def heard_stranger(self, task_id: str, state: str) -> None:
        """A task that has no record is retired. Its jobs finish."""
        if state in UNKILLED:
            self._strangers.add(task_id)
        else:
            self._strangers.discard(task_id)

    def due(self, workers: Mapping[str, Worker], now: float) -> tuple[list[str], list[Worker] | None]:
        """The task ids to kill and the workers to ask about. An empty list asks about tasks that we do not know."""
        self._dying &= workers.keys()
        retiring = [
            name
            for name, worker in workers.items()
            if worker.phase is WorkerPhase.RETIRING and not worker.sweeps and name not in self._dying
        ]
        self._kills = {task: self._kills.get(task, (now, FIRST_DELAY)) for task in (*retiring, *self._strangers)}
        kills = take(self._kills, now)
        if now >= self._full_at:
            self._full_at, self._questions = now + FULL_INTERVAL, dict.fromkeys(workers, (now, FIRST_DELAY))
            return kills, []
        self._questions = {name: timer for name, timer in self._questions.items() if name in workers}
        return kills, [workers[name] for name in take(self._questions, now)] or None


def take(timers: dict[str, tuple[float, float]], now: float) -> list[str]:
    due = [name for name, (at, _) in timers.items() if at <= now]
    for name in due:
        delay = timers[name][1]
        timers[name] = now + delay, min(2 * delay, MAX_DELAY)
    return due


def send(driver: SchedulerCalls, kills: list[str], questions: list[Worker] | None) -> None:
    for task_id in kills:
        driver.killTask({"value": task_id})
    if questions is not None:
        # Without its agent's id, a live task on an unreachable agent would be reported as unknown.
        driver.reconcileTasks(
            [{"task_id": {"value": one.task_id}, "agent_id": {"value": one.agent_id}} for one in questions]
        )
