"""A thread for slow work that the leader's loop must not wait for."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

import structlog

from condor_mesos.errors import DeposedError

IDLE_PAUSE, RETRY_PAUSE = 60, 5
Asked = TypeVar("Asked")

log = structlog.get_logger()


class Repeater(Generic[Asked]):
    """Works on the latest thing asked of it: at once when that changes, and again after each pause."""

    def __init__(self, work: Callable[[Asked], float], asked: Asked) -> None:
        self._work, self._asked = work, asked
        self._wake, self._stopped = threading.Event(), False
        threading.Thread(target=self._run, daemon=True).start()

    def ask(self, asked: Asked) -> None:
        if asked != self._asked:
            self._asked = asked
            self._wake.set()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()

    def _run(self) -> None:
        while not self._stopped:
            self._wake.clear()
            try:
                pause = self._work(self._asked)
            except DeposedError:
                return
            except Exception:
                log.exception("A round of slow work failed")
                pause = RETRY_PAUSE
            self._wake.wait(pause)
