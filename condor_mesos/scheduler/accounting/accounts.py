"""The core's accounts: it feeds the books and the notices, and knows what is wrong with their delivery."""

from collections.abc import Sequence

from condor_mesos.cloud.provider import StandingServer
from condor_mesos.planner.problems import Problem, ProblemCode
from condor_mesos.report import budget
from condor_mesos.report.records import Report, VolumeUse
from condor_mesos.scheduler import events
from condor_mesos.scheduler.accounting import books
from condor_mesos.scheduler.accounting.notices import Notices
from condor_mesos.scheduler.journal import Journal
from condor_mesos.scheduler.store.state import StoredState

LEDGER_PATIENCE = 30  # Seconds. The ledger restarts at each upgrade, and nothing is lost meanwhile.


class Accounts:
    def __init__(self, state: StoredState, journal: Journal) -> None:
        self.books, self.notices = books.Bookkeeper(state), Notices(state, journal)
        self._standing: Sequence[StandingServer] | None = None
        self._fresh_until, self._cloudless = 0.0, False
        self._ledger_fault, self._failing_since = "", 0.0
        self._own_mail_fault = self._ledgers_mail_fault = ""
        self._backup_fault = ""
        self.volume: tuple[VolumeUse | None, float] = None, 0  # The last figures, and when they came.

    def handle(self, event: events.Event, now: float) -> None:
        match event:
            case events.VmsListed():
                self._standing, self._fresh_until, self._cloudless = event.standing, event.cloud.fresh_until, False
            case events.VmsUnknown():
                self._fresh_until = 0
            case events.NoCredential():
                self._standing, self._cloudless = None, True
            case events.Delivered(delivery, receipt):
                self.books.acknowledge(delivery, receipt)
                self._note_fault(receipt.fault, now)
                self._ledgers_mail_fault = receipt.mail_fault
            case events.Undelivered(error):
                self._note_fault(error, now)
            case events.VolumeMeasured(volume):
                self.volume = volume, now
            case events.BackupsChecked(fault):
                self._backup_fault = fault
            case events.Told(keys, fault):
                self._own_mail_fault = fault
                for key in keys:
                    self.notices.delivered(key)

    def _note_fault(self, fault: str, now: float) -> None:
        self._failing_since = self._failing_since if self._ledger_fault else now
        self._ledger_fault = fault

    def errors(self, now: float) -> dict[str, str]:
        lasting = now - self._failing_since >= LEDGER_PATIENCE
        return {
            ProblemCode.LEDGER: self._ledger_fault if lasting else "",
            ProblemCode.NOTIFY: self._own_mail_fault or self._ledgers_mail_fault,
            ProblemCode.BACKUP: self._backup_fault,
        }

    def follow(self, report: Report, problems: Sequence[Problem], now: float) -> None:
        """`report` must be of the present pass, so that its VMs are those of the listing that is known here."""
        settings, snapshot = report.settings, report.snapshot
        if settings.ledger_address or settings.budget is not None:
            if self._standing is not None:
                if now <= self._fresh_until:
                    self.books.follow(books.in_the_cloud(self._standing, snapshot, settings), settings, now)
            elif (self._cloudless or not settings.cluster_document) and snapshot.agents_known:
                self.books.follow(books.in_mesos(snapshot, settings, now), settings, now, only_agents=True)
        self.notices.follow(problems, budget.describe(report), settings, now)
