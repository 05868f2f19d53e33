"""One spell as the leader: the watchers, the subscription, and the loop that feeds the core."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import structlog

from condor_mesos.condor.messages import Findings, Login
from condor_mesos.condor.tokens import Signer
from condor_mesos.condor.watcher import CondorWatcher
from condor_mesos.errors import DeposedError
from condor_mesos.mesos.scheduler_driver import SchedulerDriver
from condor_mesos.planner.actions import Admission
from condor_mesos.report.records import Report
from condor_mesos.scheduler import events
from condor_mesos.scheduler.accounting.client import LedgerClient
from condor_mesos.scheduler.accounting.rows import Delivery
from condor_mesos.scheduler.accounting.work import LedgerWork, Mail, MailWork
from condor_mesos.scheduler.core import Core
from condor_mesos.scheduler.store.zookeeper import Store
from condor_mesos.scheduler.vms.agent_work import AgentWork
from condor_mesos.scheduler.vms.backups import BackupWork
from condor_mesos.scheduler.vms.cloud_work import CloudWork
from condor_mesos.scheduler.vms.records import AgentCalls
from condor_mesos.scheduler.vms.repeater import Repeater
from condor_mesos.scheduler.workers.admissions import AdmissionWork
from condor_mesos.scheduler.workers.agents import watch_agents
from condor_mesos.scheduler.workers.framework import CondorScheduler, framework_info
from condor_mesos.settings import Settings

PASS_INTERVAL = 1  # With no event.
RESUBSCRIBE_DELAY = 1
PATIENCE = 5  # Seconds for which the API waits for HTCondor or an executor.

log = structlog.get_logger()


class Term:
    def __init__(self, settings: Settings, store: Store, signer: Signer) -> None:
        self._store, self._signer = store, signer
        self._events: queue.SimpleQueue[events.Event | None] = queue.SimpleQueue()
        self._core = Core(settings, store, signer)
        login = Login(settings.condor_collector, signer.for_framework(), settings.cluster_name)
        self._condor = CondorWatcher(login, self.post)
        self._driver: SchedulerDriver | None = None
        self._subscribe_at = 0.0
        self._stopped = threading.Event()
        self.report: Report | None = None
        self._began_at = time.time()
        self.meter = self._core.meter
        name = settings.scheduler_name
        self._core.journal.note("leader", name, f"{name} has become the leader", time.time())

    def post(self, event: events.Event | None) -> None:
        """From any thread, or a signal handler. None only wakes the loop."""
        self._events.put(event)

    def silence(self) -> float:
        """Seconds in which no pass has finished."""
        return time.time() - (self.report.at if self.report else self._began_at)

    def inquire(self, job: str) -> Findings | None:
        """From the API's threads, as is the next. None if HTCondor does not answer."""
        with contextlib.suppress(TimeoutError):
            if not (findings := self._condor.inquire(job).result(PATIENCE)).failed:
                return findings
        return None

    def fetch_logs(self, worker: str) -> str:
        self.post(asked := events.LogsAsked(worker))
        try:
            return asked.answer.result(PATIENCE)
        finally:
            asked.answer.cancel()

    def run(self, keep_on: Callable[[], bool]) -> None:
        """Returns when `keep_on` says so, and raises DeposedError when the lock is in doubt."""
        threading.Thread(target=watch_agents, args=(self._core.settings, self.post, self._stopped), daemon=True).start()
        self._condor.start(self._core.question())
        settings, vms = self._core.settings, self._core.vms
        self._cloud = Repeater(CloudWork(settings, self.post, self._check_lock), vms.desired(settings))
        self._agents = Repeater(AgentWork(settings, self.post, self._check_lock), AgentCalls())
        ledger = LedgerWork(lambda: LedgerClient(self._core.settings, self._signer), self.post)
        self._ledger = Repeater[Delivery | None](ledger, None)
        self._mail = Repeater[Mail](MailWork(self.post), ((), ()))
        self._backups = Repeater(BackupWork(self.post, self._check_lock), settings)
        admissions = AdmissionWork(settings.condor_collector, self._signer, self._check_lock)
        self._admissions = Repeater[Sequence[Admission]](admissions, [])
        try:
            while keep_on():
                self._pass()
                self._take_events()
            self._core.finish()
        finally:
            self._stopped.set()
            for work in (self._cloud, self._agents, self._ledger, self._mail, self._admissions, self._backups):
                work.stop()
            self._unsubscribe()
            self._condor.stop()

    def _pass(self) -> None:
        if self._store.lost.is_set():
            raise DeposedError("the connection to ZooKeeper was interrupted")
        try:
            self.report = self._core.step(time.time())
            self._condor.ask(self._core.question())
            self._cloud.ask(self._core.vms.desired(self._core.settings))
            self._agents.ask(self._core.vms.agent_calls(self._core.agents or ()))
            self._admissions.ask(self.report.plan.admissions)
            self._ask_for_accounts()
        except DeposedError:
            raise
        except Exception:
            log.exception("A pass failed")
            self._unsubscribe()  # It may have left offers and updates unanswered, and Mesos will send them again.
            return
        if not self._driver and time.monotonic() >= self._subscribe_at:
            settings = self._core.settings
            framework = framework_info(settings, self._core.state.framework_id)
            scheduler = CondorScheduler(self.post)
            self._driver = SchedulerDriver(
                scheduler, framework, settings.mesos_masters, settings.mesos_login, self._leads
            )
            self._driver.start()

    def _ask_for_accounts(self) -> None:
        settings, accounts = self._core.settings, self._core.accounts
        delivery = replace(accounts.books.delivery(settings), dead_workers=tuple(self._core.records.died_at))
        self._ledger.ask(delivery if settings.ledger_address else None)
        self._mail.ask((settings.notify_urls, accounts.notices.due))
        self._backups.ask(settings)

    def _take_events(self) -> None:
        batch = []
        with contextlib.suppress(queue.Empty):
            batch.append(self._events.get(timeout=PASS_INTERVAL))
            batch += [self._events.get_nowait() for _ in range(self._events.qsize())]
        for event in filter(None, batch):
            if isinstance(event, events.Refused):
                self._unsubscribe()
            try:
                self._core.handle(event, time.time())
            except Exception:
                log.exception("An event could not be handled", kind=type(event).__name__)
                self._unsubscribe()

    def _unsubscribe(self) -> None:
        if self._driver:
            self._driver.stop(failover=True)
        self._driver, self._subscribe_at = None, time.monotonic() + RESUBSCRIBE_DELAY
        self._core.handle(events.Disconnected(), time.time())

    def _check_lock(self) -> None:
        if self._stopped.is_set() or not self._leads():
            raise DeposedError("the term has ended")

    def _leads(self) -> bool:
        try:
            self._store.fence()
        except DeposedError:
            self._store.lost.set()
        return not self._store.lost.is_set()
