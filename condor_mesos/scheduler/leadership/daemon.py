"""`condor-mesos run`: stand by until this process holds the lock, lead until it does not, and begin again."""

import contextlib
import queue
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import structlog

from condor_mesos import logs
from condor_mesos.condor.messages import OWNED
from condor_mesos.condor.tokens import Signer
from condor_mesos.errors import DeposedError, UnavailableError
from condor_mesos.planner.problems import ProblemCode
from condor_mesos.planner.updates.records import NodeReport
from condor_mesos.report import accounts, budget, models, status, why
from condor_mesos.report.logs import describe as describe_logs
from condor_mesos.report.records import Report, Usage
from condor_mesos.scheduler import events, updates
from condor_mesos.scheduler.accounting.client import LedgerClient
from condor_mesos.scheduler.events import Built, Request
from condor_mesos.scheduler.leadership.reload import LiveSettings
from condor_mesos.scheduler.leadership.term import Term
from condor_mesos.scheduler.store.zookeeper import Store
from condor_mesos.scheduler.vms import admission
from condor_mesos.settings import Settings

TICK = 1
ANSWER_TIMEOUT = 15
TURN_TIMEOUT = 0.5
MAX_INQUIRIES = 4  # They may wait for seconds, and the health checks need the API's other threads.
# After so many seconds with no finished pass, a leader tells those who ask, and then fails its health check.
STUCK_AFTER, UNHEALTHY_AFTER = 30, 120
STUCK = f"The leader has decided nothing for over {STUCK_AFTER} s"

log = structlog.get_logger()


class Daemon:
    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings
        self._signer = Signer(Path(self.settings.condor_signing_key_file), self.settings.condor_trust_domain)
        self._alarm: queue.SimpleQueue[None] = queue.SimpleQueue()  # Unlike an Event, safe in a signal handler.
        self._term: Term | None = None
        self._stopping = self._hung_up = self._lock_changed = False
        self._checked_at = 0.0
        self._trouble = "starting"
        self._inquiries = threading.Semaphore(MAX_INQUIRIES)

    @property
    def settings(self) -> Settings:
        return self._settings.current

    def run(self) -> None:
        """Until SIGTERM or SIGINT, which leave every worker running."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        while self._keep_on():
            try:
                with Store(self.settings, self._on_lock_change) as store:
                    self._trouble = ""
                    self._contend(store)
            except (UnavailableError, DeposedError) as error:
                if str(error) != self._trouble:
                    log.warning("Not leading", because=str(error))
                self._trouble = str(error)
        log.info("Stopped; the workers run on")

    def _contend(self, store: Store) -> None:
        if not store.leads():
            log.info("Standing by", name=self.settings.scheduler_name)
        while not store.leads():
            with contextlib.suppress(queue.Empty):
                self._alarm.get(timeout=TICK)
            if not self._keep_on():
                return
        log.info("Leading", name=self.settings.scheduler_name)
        try:
            self._term = Term(self.settings, store, self._signer)
            self._term.run(lambda: self._keep_on() and self._still_leads(store))
        finally:
            self._term = None

    def _still_leads(self, store: Store) -> bool:
        changed, self._lock_changed = self._lock_changed, False
        return not changed or store.lost.is_set() or store.leads()

    def _keep_on(self) -> bool:
        due = time.monotonic() - self._checked_at >= TICK
        if due:
            self._checked_at = time.monotonic()
        if self._hung_up or (due and self._settings.changed()):
            self._hung_up = False
            self._settings.reload()
            logs.configure(self.settings.log_level, self.settings.log_format)
            if self._term:
                self._term.post(events.Reloaded(self.settings, self._settings.problem))
        return not self._stopping

    def _on_signal(self, number: int, _: object) -> None:
        self._hung_up |= number == signal.SIGHUP
        self._stopping |= number != signal.SIGHUP
        self._wake()

    def _on_lock_change(self) -> None:
        self._lock_changed = True
        self._wake()

    def _wake(self) -> None:
        if term := self._term:
            term.post(None)
        else:
            self._alarm.put(None)

    # The API's threads call the rest.

    def leading(self) -> bool:
        return bool((term := self._term) and term.report)

    def trouble(self) -> str:
        """Why this process could not do a leader's work, if it could not."""
        if (term := self._term) and term.silence() > UNHEALTHY_AFTER:
            return f"no pass has finished for {UNHEALTHY_AFTER} s"
        return self._trouble

    def status(self) -> models.Status:
        term, report = self._led()
        described: models.Status = {**status.describe(report), "settings_read_at": self._settings.read_at}
        if term.silence() > STUCK_AFTER:
            message = f"{STUCK}, and this is its last view. Read its log, or restart it"
            described["problems"].insert(0, {"code": ProblemCode.STUCK, "message": message})
            described["jobs"]["stale"] = True
        if self._settings.problem:
            described["problems"].append({"code": ProblemCode.SETTINGS, "message": self._settings.problem})
        return described

    def events(self, after: int = 0, limit: int = 100) -> models.Events:
        """The newest `limit` whose id is above `after`, oldest first."""
        return accounts.describe_events(self._led()[1].events, after, limit)

    def usage(self) -> models.Usage:
        term, report = self._led()
        return accounts.describe_usage(term.meter.usage or Usage(report.at))

    def history(self) -> models.History:
        return accounts.describe_history(self._led()[0].meter.history)

    def why(self, job: str = "") -> models.Why:
        """`job` is a valid job id, or empty for all that wait or are held."""
        term, report = self._led()
        if term.silence() > STUCK_AFTER:
            raise UnavailableError(f"{STUCK}, so no worker starts. Tell the operator.")
        if not why.needs_findings(report, job):
            return why.explain(report, job, None)
        with self._inquiring():
            findings = term.inquire(job)
        return why.explain(self._led()[1], job, findings)

    def why_own(self, owner: str) -> list[models.Answer]:
        term, report = self._led()
        with self._inquiring():
            findings = term.inquire(OWNED + owner) if report.at <= report.snapshot.condor.fresh_until else None
        return why.explain_own(self._led()[1], owner, findings)

    def budget(self) -> models.Budget | None:
        return budget.describe(self._led()[1])

    def ask_ledger(self, topic: str, question: Mapping[str, str]) -> Any:
        """A standby may ask too."""
        with self._inquiring():
            return LedgerClient(self.settings, self._signer).ask(topic, question)

    def secret_for(self, purpose: str) -> str:
        return self._signer.secret_for(purpose)

    def logs(self, name: str) -> models.Logs:
        term, report = self._led()
        with self._inquiring():
            return describe_logs(report, name, term.fetch_logs)

    @contextlib.contextmanager
    def _inquiring(self) -> Iterator[None]:
        if not self._inquiries.acquire(timeout=TURN_TIMEOUT):
            raise UnavailableError("too many are asking at once; try again in a moment")
        try:
            yield
        finally:
            self._inquiries.release()

    def admit(self, name: str, token: str) -> str:
        return admission.admit(self._led()[1], name, token)

    def hear(self, name: str, token: str, text: str) -> None:
        term, report = self._led()
        term.post(admission.hear(report, name, token, text))

    def hear_built(self, name: str, token: str, fault: str) -> None:
        term, report = self._led()
        term.post(Built(name, admission.hear(report, name, token, fault).fault))

    def hear_node(self, name: str, address: str, token: str, said: NodeReport) -> dict[str, object]:
        """The answer is that of the last pass, so the order in it has been stored."""
        term, report = self._led()
        term.post(updates.authenticated(report.settings, name, address, token, said))
        if (decision := report.updates) and decision.round and decision.round.node == name:
            return {"turn": True, "order": decision.order if term.silence() < STUCK_AFTER else ""}
        return {"turn": False, "order": ""}

    def request(self, request: Request) -> str:
        if not (term := self._term):
            raise self._not_leading()
        term.post(request)
        try:
            return request.answer.result(ANSWER_TIMEOUT)
        except TimeoutError:
            raise UnavailableError("the change was not confirmed in time; check the status and repeat it") from None

    def _led(self) -> tuple[Term, Report]:
        if not ((term := self._term) and term.report):
            raise self._not_leading()
        return term, term.report

    def _not_leading(self) -> UnavailableError:
        return UnavailableError(f"{self.settings.scheduler_name} does not lead: {self.trouble() or 'it stands by'}")
