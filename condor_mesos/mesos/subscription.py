"""A subscription to one of Mesos's v1 HTTP APIs that reconnects until it is stopped."""

import abc
import contextlib
import http.client
import itertools
import json
import logging
import socket
import threading
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]
CALL_TIMEOUT = 10
RETRY_SECONDS = 0.25  # A restarted agent gives its executors as little as 2 s to come back.
NETWORK_ERRORS = (OSError, http.client.HTTPException, ValueError)

log = logging.getLogger(__name__)


class Subscription(abc.ABC):
    """Events arrive on one thread. Calls are lossy, as in pymesos: without a connection they do nothing."""

    silence_seconds: float | None = None

    def __init__(self, addresses: Iterable[str], path: str, headers: dict[str, str]) -> None:
        self._failures: dict[str, str] = {}  # By address, since the last subscription. Each is logged once.
        self._addresses = tuple(addresses)
        self._path = path
        self._headers = {"Content-Type": "application/json", "Accept": "application/json", **headers}
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._socket: socket.socket | None = None
        self._session: tuple[str, dict[str, str]] | None = None

    def start(self) -> None:
        self._thread.start()

    def join(self) -> None:
        self._thread.join()

    def run(self) -> None:
        self.start()
        self.join()

    def stop(self) -> None:
        self._stopped.set()
        self._hang_up()

    @abc.abstractmethod
    def _subscribe_call(self) -> Json | None:
        """The SUBSCRIBE call, or None to let this turn pass."""

    @abc.abstractmethod
    def _dispatch(self, kind: str, event: Json) -> None:
        """Pass an event to its pymesos callback."""

    def _call(self, body: Json) -> None:
        if not (session := self._session):
            return
        address, headers = session
        try:
            with contextlib.closing(http.client.HTTPConnection(address, timeout=CALL_TIMEOUT)) as connection:
                connection.request("POST", self._path, json.dumps(body), headers)
                response = connection.getresponse()
                if response.status // 100 != 2:
                    raise http.client.HTTPException(f"{response.status} {response.read(300).decode(errors='replace')}")
        except NETWORK_ERRORS as error:
            # A new subscription is how both sides recover from a lost call.
            log.warning("%s to Mesos at %s failed: %s", body["type"], address, error)
            self._hang_up()

    def _hang_up(self) -> None:
        self._session = None
        if stream := self._socket:
            with contextlib.suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)

    def _run(self) -> None:
        addresses = itertools.cycle(self._addresses)
        leader = None
        while not self._stopped.is_set():
            address, leader = leader or next(addresses), None
            try:
                leader = self._follow(address)
            except Exception as error:  # Nothing would start this thread again.
                if self._failures.get(address) != str(error) and not self._stopped.is_set():
                    unexpected = not isinstance(error, NETWORK_ERRORS)
                    log.warning("No subscription to Mesos at %s: %s", address, error, exc_info=unexpected)
                self._failures[address] = str(error)
            self._stopped.wait(RETRY_SECONDS)

    def _follow(self, address: str) -> str | None:
        """Read events until the stream ends. Returns the leader's address if this server names another."""
        with contextlib.closing(http.client.HTTPConnection(address, timeout=CALL_TIMEOUT)) as connection:
            connection.connect()
            self._socket = stream = connection.sock
            if not (call := self._subscribe_call()) or self._stopped.is_set():
                return None
            connection.request("POST", self._path, json.dumps(call), self._headers)
            response = connection.getresponse()
            if response.status == http.HTTPStatus.TEMPORARY_REDIRECT:
                return response.getheader("Location", "").partition("//")[2].partition("/")[0]
            if response.status != http.HTTPStatus.OK:
                detail = response.read(300).decode(errors="replace")
                raise http.client.HTTPException(f"{response.status} {response.reason} {detail}".strip())
            self._failures.clear()
            stream.settimeout(self.silence_seconds)
            stream_id = response.getheader("Mesos-Stream-Id")
            self._session = address, self._headers | ({"Mesos-Stream-Id": stream_id} if stream_id else {})
            try:
                while not self._stopped.is_set() and (length := response.readline()):
                    event = json.loads(response.read(int(length)))
                    self._deliver(event["type"], event.get(event["type"].lower(), {}))
            finally:
                self._session = None
                self._deliver("DISCONNECTED", {})
        return None

    def _deliver(self, kind: str, event: Json) -> None:
        try:
            self._dispatch(kind, event)
        except Exception:
            log.exception("The handler of a %s event failed", kind)
            self._hang_up()  # Offers would otherwise stay with us, unanswered, for ever.
