"""The workers' records, and how Mesos's updates and the collector's readings change them."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import replace

import structlog

from condor_mesos.mesos.subscription import Json
from condor_mesos.planner import phases
from condor_mesos.planner.actions import Launch
from condor_mesos.planner.snapshot import Agent, Backoff, TaskState, Worker
from condor_mesos.scheduler.journal import Journal
from condor_mesos.scheduler.workers.logs import WorkerLogs

LIVING = {
    "TASK_STAGING": TaskState.STARTING,
    "TASK_STARTING": TaskState.STARTING,
    "TASK_RUNNING": TaskState.RUNNING,
    "TASK_KILLING": TaskState.RUNNING,
    "TASK_UNREACHABLE": TaskState.UNREACHABLE,
    "TASK_UNKNOWN": TaskState.UNREACHABLE,  # Mesos does not know its agent, which may yet return.
}
NEVER_STARTED = ("TASK_ERROR", "TASK_DROPPED")
MAX_SWEEPS = 3
ABSENT_AFTER = 30  # A restarted collector has heard from every live worker within this many seconds.
PROVEN_AFTER = 30  # A worker that has joined and lived this many seconds shows that its agent works.
MAX_BACKOFF = 120

log = structlog.get_logger()


class WorkerRecords:
    def __init__(self, workers: dict[str, Worker], journal: Journal, logs: WorkerLogs) -> None:
        self.workers, self._journal, self._logs = workers, journal, logs
        self.backoffs: dict[str, Backoff] = {}
        self.missing_since: dict[str, float] = {}
        self.died_at: dict[str, float] = {}  # Workers that are known to be gone, and may have taken jobs with them.

    def add(self, launch: Launch, now: float) -> Worker:
        worker = launch.worker(f"wn-{secrets.token_hex(5)}", now)
        self.workers[worker.name] = worker
        log.info("Starting", worker=worker.name, agent=worker.hostname, size=str(worker.size), because=launch.reason)
        self._journal.note("launch", worker.name, f"{worker.name} starts on {worker.hostname}: {launch.reason}", now)
        return worker

    def retire(self, name: str, reason: str, now: float, start_timeout: float) -> None:
        self._put(worker := replace(self.workers[name], retiring=True))
        log.info("Retiring", worker=name, because=reason)
        self._journal.note("retire", name, f"{name} retires: {reason}", now)
        if not worker.joined and now - worker.launched_at > start_timeout:
            self._fail(worker, reason, now)

    def sweep(self, name: str, now: float) -> Worker:
        worker = self.workers[name]
        self._put(replace(worker, state=TaskState.RUNNING, retiring=True, changed_at=now, sweeps=worker.sweeps + 1))
        return self.workers[name]

    def owner(self, task_id: str) -> Worker | None:
        worker = self.workers.get(task_id.partition(".")[0])
        return worker if worker and worker.task_id == task_id else None

    def update(self, worker: Worker, status: Json, now: float) -> None:
        kind, message = status["state"], status.get("message", "")
        if worker.state is TaskState.ORPHANED:
            return
        self._logs.heard(worker, status)
        if state := LIVING.get(kind):
            if (worker.state, state) != (TaskState.RUNNING, TaskState.STARTING):  # A late update.
                self._move(worker, state, now, retiring=worker.retiring or kind == "TASK_KILLING")
            return
        unasked = not worker.retiring and kind != "TASK_KILLED" and status.get("reason") != "REASON_INVALID_OFFERS"
        young = not worker.joined or now - worker.launched_at < PROVEN_AFTER
        ended_early = unasked and young and status.get("reason") != "REASON_RECONCILIATION"
        if ended_early or kind in ("TASK_FAILED", "TASK_ERROR"):
            self._fail(worker, message or kind, now)
        elif worker.joined and kind == "TASK_KILLED":
            self._end_backoff(worker)
        # Only the executor knows that the container is gone.
        from_executor = status.get("source") == "SOURCE_EXECUTOR" and kind != "TASK_LOST"
        cleaned = from_executor or kind in ("TASK_FINISHED", "TASK_GONE_BY_OPERATOR")
        if cleaned or (kind in NEVER_STARTED and not worker.sweeps):
            if cleaned and (worker.sweeps or kind not in ("TASK_FINISHED", "TASK_KILLED")):
                self.died_at[worker.name] = now
            self._remove(worker, message or kind, now, status)
        else:
            self._move(worker, TaskState.ORPHANED, now, retiring=True)

    def bury(self, vm: str, now: float) -> None:
        """The VM is gone, and so marked in Mesos. A Mesos master that has restarted since says nothing of its tasks."""
        for worker in [one for one in self.workers.values() if one.hostname == vm]:
            self.died_at[worker.name] = now
            self._remove(worker, "its VM is gone", now)

    def observe(self, listed: Collection[str], now: float) -> None:
        """Take in which workers the collector lists."""
        self.missing_since = {name: self.missing_since.get(name, now) for name in self.workers if name not in listed}
        for name in listed:
            if not (worker := self.workers.get(name)):
                continue
            if not worker.joined:
                self._put(replace(worker, joined=True))
                log.info("Joined", worker=name)
            if now - worker.launched_at > PROVEN_AFTER:
                self._end_backoff(worker)

    def follow(self, agents: Sequence[Agent], now: float) -> None:
        """An agent that came back under a new id has lost its tasks, but their containers still use its cores."""
        known, by_host = {agent.id for agent in agents}, {agent.hostname: agent.id for agent in agents if agent.active}
        for worker in [one for one in self.workers.values() if one.agent_id not in known and one.hostname in by_host]:
            self._move(replace(worker, agent_id=by_host[worker.hostname]), TaskState.ORPHANED, now, retiring=True)

    def review(self, agents: Sequence[Agent], now: float, lease: float) -> None:
        """Give up on workers that nothing will ever clean up. Both the agents and the collector's list are fresh."""
        known = {agent.id for agent in agents}
        self.died_at = {name: at for name, at in self.died_at.items() if now < at + lease}
        self.backoffs = {
            agent: backoff for agent, backoff in self.backoffs.items() if agent in known and now < backoff.until + lease
        }
        for worker in [
            one for one in self.workers.values() if one.state in (TaskState.UNREACHABLE, TaskState.ORPHANED)
        ]:
            absent = now - self.missing_since.get(worker.name, now)
            if worker.agent_id not in known:
                if min(absent, now - worker.changed_at) > lease:
                    self._remove(worker, "its agent did not return within job_lease", now)
            elif worker.state is TaskState.ORPHANED and worker.sweeps >= MAX_SWEEPS and absent > ABSENT_AFTER:
                self._remove(worker, "no executor could be started to clean up after it", now)

    def _move(self, worker: Worker, state: TaskState, now: float, retiring: bool) -> None:
        if state is not worker.state:
            worker = replace(worker, state=state, changed_at=now)
            (log.debug if state is TaskState.RUNNING else log.warning)(f"Now {state}", worker=worker.name)
        self._put(worker if retiring == worker.retiring else replace(worker, retiring=retiring))

    def _put(self, worker: Worker) -> None:
        phases.check(phases.WORKER_TRANSITIONS, worker.name, self.workers[worker.name].phase, worker.phase)
        self.workers[worker.name] = worker

    def _remove(self, worker: Worker, reason: str, now: float, status: Json | None = None) -> None:
        del self.workers[worker.name]
        self._logs.close(worker, reason, now, status or {})
        log.info("Gone", worker=worker.name, because=reason)
        self._journal.note("ended", worker.name, f"{worker.name} has ended: {reason}", now)

    def _end_backoff(self, worker: Worker) -> None:
        """This worker did well, which ends its agent's back-off if it started after the last failure."""
        if (backoff := self.backoffs.get(worker.agent_id)) and worker.launched_at >= backoff.until:
            del self.backoffs[worker.agent_id]

    def _fail(self, worker: Worker, message: str, now: float) -> None:
        """Workers that were started together and fail together count once."""
        error, last = f"{worker.name} failed on {worker.hostname}: {message}", self.backoffs.get(worker.agent_id)
        log.warning("Failed", worker=worker.name, agent=worker.hostname, because=message)
        self._journal.note("failed", worker.name, error, now)
        if last and worker.launched_at < last.until and not worker.sweeps:
            self.backoffs[worker.agent_id] = replace(last, error=error)
        else:
            failures = last.failures + 1 if last else 1
            self.backoffs[worker.agent_id] = Backoff(failures, now + min(MAX_BACKOFF, 2 ** min(failures, 10)), error)
