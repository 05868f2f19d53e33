"""The ledger's own work, each on a thread: HTCondor's records, the queue, the messages and the data volume."""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

import structlog

from condor_mesos.condor.tokens import Signer
from condor_mesos.errors import CondorMesosError, UnavailableError
from condor_mesos.ledger import shadows, usage
from condor_mesos.ledger.database import Database, Run
from condor_mesos.ledger.homes import accounts
from condor_mesos.ledger.intake import Intake
from condor_mesos.ledger.links import Links
from condor_mesos.ledger.mail import Postman
from condor_mesos.ledger.schedd import Queue, Schedd
from condor_mesos.ledger.volume import RULES, Volume, submit_rules
from condor_mesos.planner.problems import ProblemCode
from condor_mesos.scheduler.accounting.rows import Delivery, Receipt, Terms
from condor_mesos.settings import Settings
from condor_mesos.web.client import Client

INTAKE_PAUSE, QUEUE_PAUSE, MAIL_PAUSE, VOLUME_PAUSE, RETRY_PAUSE = 1, 10, 20, 5, 3
QUEUE_SHARE = 0.02  # Of the schedd's time, at most.

log = structlog.get_logger()


class Ledger:
    def __init__(
        self, settings: Callable[[], Settings], folder: Path, homes: Path, volume: Volume | None = None
    ) -> None:
        self.volume = volume
        self.settings, self.database = settings, Database(folder / "ledger.sqlite")
        self.signer = Signer(Path(settings().condor_signing_key_file), settings().condor_trust_domain)
        self.links = Links(self.signer.secret_for("links"), homes)
        self._intake, self._schedd = Intake(folder, self.database), Schedd(settings(), self.signer, folder)
        self._postman, self._homes = Postman(folder, homes, self.database), homes
        self.terms: Terms | None = None  # Until a leader has delivered, users' limits stay as they are.
        self._queue: Queue | None = None  # Unless the schedd fails to answer.
        self._last = Queue(0, [], [])
        self._users_over: frozenset[str] | None = None
        self._faults: dict[str, str] = {}
        self._dead: dict[str, int] = {}  # When it first heard of each dead worker.

    @property
    def queue_is_known(self) -> bool:
        return self._queue is not None

    def running(self) -> list[Run]:
        """Until now, or while the schedd is silent, until it last answered."""
        if not self._queue:
            return self._last.running
        return [run._replace(seconds=time.time() - run.started) for run in self._queue.running]

    def receive(self, delivery: Delivery) -> Receipt:
        settled, before, self.terms = self.database.add_servers(delivery), self.terms, delivery.terms
        self._dead = {name: self._dead.get(name, int(time.time())) for name in delivery.dead_workers}
        if self._users_over is None or before != self.terms:
            self._users_over = self._find_users_over(self.terms)
        fault, pace = next(iter(self._faults.values()), ""), usage.pace(self.database, time.time())
        return Receipt(settled, pace, self._users_over, fault, self._postman.outbox.fault)

    def _find_users_over(self, terms: Terms) -> frozenset[str]:
        return usage.users_over(self.database, self.running(), terms, accounts(self._homes))

    def repeat(self, work: Callable[[], float]) -> None:
        """For ever. The work returns the pause after it."""
        while True:
            try:
                pause = work()
                self._faults.pop(work.__name__, None)
            except Exception as error:
                if work.__name__ not in self._faults:
                    log.error(str(error), exc_info=not isinstance(error, OSError | sqlite3.Error | UnavailableError))
                self._faults[work.__name__], pause = f"The ledger's work on the schedd node fails: {error}", RETRY_PAUSE
            time.sleep(pause)

    def take_records(self) -> float:
        return 0 if self._intake.take() else INTAKE_PAUSE

    def follow_queue(self) -> float:
        began, told = time.time(), {owner: until for owner, (until, _) in self._postman.told().items()}
        try:
            self._queue = self._last = self._schedd.queue(told if self.settings().notify else None)
        except UnavailableError:
            self._queue = None
            raise
        port = self.settings().condor_collector.rpartition(":")[2]
        shadows.kill(shadows.stranded(self._last.running_ads, self._dead), port)
        if terms := self.terms:
            self._users_over = self._find_users_over(terms)
            self._schedd.keep_waiting(self._users_over)
        return max(min(QUEUE_PAUSE, self._patience()), min((time.time() - began) / QUEUE_SHARE, 6 * QUEUE_PAUSE))

    def send_messages(self) -> float:
        if (settings := self.settings()).notify:
            queue, led = self._last, self._is_led()
            self._postman.deliver(settings, self._patience(), queue.held, queue.at, led)
        return min(MAIL_PAUSE, self._patience() / 2)

    def limit_users(self) -> float:
        if self.volume:
            self.volume.set_limits()
        return VOLUME_PAUSE

    def warn_submitters(self) -> float:
        """Apart from the limits, which must not wait for a schedd that is stalled."""
        if self.volume:
            self._schedd.configure(RULES, submit_rules(self.volume.measure()))
        return VOLUME_PAUSE

    def _patience(self) -> float:
        return max(1, (self.terms or self.settings()).notify_after)

    def _is_led(self) -> bool:
        try:
            return all(one["code"] != ProblemCode.STUCK for one in Client(self.settings()).status()["problems"])
        except CondorMesosError:
            return False
