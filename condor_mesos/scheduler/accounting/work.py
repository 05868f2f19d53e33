"""The slow calls of the accounts, each on a thread of its own: to the ledger, and to the mail server and the chats."""

import contextlib
from collections.abc import Callable

from condor_mesos.errors import CondorMesosError
from condor_mesos.notify import Message, Outbox
from condor_mesos.scheduler import events
from condor_mesos.scheduler.accounting.client import LedgerClient
from condor_mesos.scheduler.accounting.rows import Delivery

LEDGER_PAUSE, MAIL_PAUSE = 5, 30

Post = Callable[[events.Event], None]
Mail = tuple[tuple[str, ...], tuple[Message, ...]]  # The URLs, and what is due.


class LedgerWork:
    def __init__(self, ledger: Callable[[], LedgerClient], post: Post) -> None:
        self._ledger, self._post = ledger, post

    def __call__(self, delivery: Delivery | None) -> float:
        if delivery:
            try:
                self._post(events.Delivered(delivery, self._ledger().deliver(delivery)))
            except CondorMesosError as error:
                self._post(events.Undelivered(str(error)))
            with contextlib.suppress(CondorMesosError):  # The last figures grow stale, and the status says so.
                if volume := self._ledger().volume():
                    self._post(events.VolumeMeasured(volume))
        return LEDGER_PAUSE


class MailWork:
    def __init__(self, post: Post) -> None:
        self._post, self._outbox = post, Outbox()

    def __call__(self, mail: Mail) -> float:
        if mail[1] or self._outbox.fault:
            keys = tuple(message.key for message in self._outbox.deliver(*mail))
            self._post(events.Told(keys, self._outbox.fault))
        else:
            self._outbox = Outbox()
        return MAIL_PAUSE
