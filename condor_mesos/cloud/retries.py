"""Asking a busy cloud again, within one call. Longer waits are left to the caller, who can say why it waits."""

import contextlib
import time

import requests
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

TRIES, FIRST_PAUSE, LONGEST_PAUSE = 4, 0.5, 10
TOO_MANY, BUSY = 429, (429, 500, 502, 503, 504)


class ShortRetry(Retry):
    """A request that changes something is repeated only after a 429, which shows that it was not carried out."""

    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        return status_code == TOO_MANY or super().is_retry(method, status_code, has_retry_after)

    def increment(self, method=None, url=None, response=None, *arguments, **options):  # type: ignore[no-untyped-def]
        if response and asked_pause(response.headers.get("Retry-After", "")) > LONGEST_PAUSE:
            raise MaxRetryError(options["_pool"], url)  # The response is then passed on as it is.
        return super().increment(method, url, response, *arguments, **options)

    def parse_retry_after(self, retry_after: str) -> float:
        return asked_pause(retry_after)


class RetryPolicy:
    def __init__(self) -> None:
        self._busy_until = 0.0

    def apply(self, http: requests.Session) -> None:
        for adapter in http.adapters.values():
            adapter.max_retries = ShortRetry(  # type: ignore[attr-defined]
                total=TRIES,
                connect=False,
                read=False,
                other=0,
                allowed_methods=("GET", "HEAD", "DELETE"),
                status_forcelist=BUSY,
                backoff_factor=FIRST_PAUSE,
                backoff_jitter=FIRST_PAUSE,
                raise_on_status=False,
            )
        http.hooks["response"].append(self._note)

    def _note(self, response: requests.Response, **_: object) -> None:
        if not response.ok:
            until = time.monotonic() + asked_pause(response.headers.get("Retry-After", ""))
            self._busy_until = max(self._busy_until, until)

    @property
    def pause(self) -> float:
        """What is left of the longest wait that the cloud has asked for."""
        return max(0, self._busy_until - time.monotonic())


def asked_pause(retry_after: str) -> float:
    with contextlib.suppress(InvalidHeader):
        return Retry().parse_retry_after(retry_after)
    return 0
