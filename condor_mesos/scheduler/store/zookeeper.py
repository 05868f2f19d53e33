"""The leader's lock and its state in ZooKeeper. Every write checks the lock in the same transaction."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self

from kazoo.client import KazooClient, KazooState
from kazoo.exceptions import KazooException, NoAuthError, NoNodeError
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.security import make_digest_acl

from condor_mesos.errors import DeposedError, SettingsError, UnavailableError
from condor_mesos.scheduler.store.encoding import FOLDERS, TYPES, decode, encode
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.settings import Settings

ROOT = "/condor-mesos"
TRANSACTION_BYTES = 500_000  # ZooKeeper drops the connection at 1 MiB.
OPERATION_BYTES = 300  # A path and an ACL.
TIMEOUT = 10


def make_client(settings: Settings) -> Any:
    login = settings.zookeeper_username, settings.zookeeper_password
    secure = login[1] and {
        "auth_data": [("digest", f"{login[0]}:{login[1].get_secret_value()}")],
        "default_acl": [make_digest_acl(login[0], login[1].get_secret_value(), all=True)],
    }
    return KazooClient(
        ",".join(settings.zookeeper_hosts),
        timeout=settings.zookeeper_session_timeout,
        connection_retry={"max_tries": -1, "max_delay": 1},
        **secure or {},
    )


class Store:
    """One ZooKeeper session. Once its connection has faltered it is good for nothing, and the daemon makes another."""

    def __init__(self, settings: Settings, on_change: Callable[[], None] = lambda: None) -> None:
        """`on_change` is called, from another thread, when `leads` or `lost` may have a new answer."""
        self._client = make_client(settings)
        self._hosts = ", ".join(settings.zookeeper_hosts)
        self._root = f"{ROOT}/{settings.cluster_name}"
        self._name = settings.scheduler_name
        self._on_change = on_change
        self._node = ""
        self._stored: dict[str, object] = {}
        self._data: dict[str, bytes] = {}  # The same records as ZooKeeper has them, with what we do not know of them.
        self.lost = threading.Event()

    def __enter__(self) -> Self:
        """Connect, and join the queue for the lock."""
        try:
            with self._translated(UnavailableError):
                self._client.start(timeout=2)
                self._client.add_listener(self._listen)
                for folder in ("lock", *FOLDERS):
                    self._ask(self._client.ensure_path_async(f"{self._root}/{folder}"))
                entry = f"{self._root}/lock/contender-"
                self._node = self._ask(
                    self._client.create_async(entry, self._name.encode(), ephemeral=True, sequence=True)
                )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        """Ending the session gives up the lock."""
        self._client.stop()
        self._client.close()

    def _listen(self, state: str) -> None:
        if state != KazooState.CONNECTED:
            self.lost.set()
            self._on_change()

    def leads(self) -> bool:
        """The earliest contender holds the lock."""
        with self._translated(DeposedError):
            queue = self._ask(self._client.get_children_async(f"{self._root}/lock", self._changed))
        paths = sorted(f"{self._root}/lock/{node}" for node in queue)
        if self._node not in paths:
            raise DeposedError("our entry for the lock is gone")
        return self._node == paths[0]

    def _changed(self, _: object) -> None:
        self._on_change()

    def load(self) -> StoredState:
        with self._translated(DeposedError):
            self._ask(self._client.sync_async(self._root))
            paths = [path for path in self._children("") if path in TYPES and path not in FOLDERS]
            paths += [f"{folder}/{name}" for folder in FOLDERS for name in self._children(f"/{folder}")]
            answers = {path: self._client.get_async(f"{self._root}/{path}") for path in paths}
            self._data = {path: self._ask(answer)[0] or b"" for path, answer in answers.items()}
        self._stored = {path: decode(path, data) for path, data in self._data.items()}
        return StoredState.from_records(self._stored)

    def save(self, state: StoredState) -> bool:
        """Write what has changed. Returns whether anything had, and so whether the lock was checked."""
        records, stored = state.records(), self._stored
        changes: list[tuple[str, bytes | None]] = [(path, None) for path in stored.keys() - records.keys()]
        changes += [
            (path, encode(path, value, self._data.get(path, b"")))
            for path, value in records.items()
            if stored.get(path) is not value and stored.get(path) != value
        ]
        for batch in batches(changes):
            self._commit(batch)
        self._stored = records
        for path, data in changes:
            if data is None:
                del self._data[path]
            else:
                self._data[path] = data
        return bool(changes)

    def fence(self) -> None:
        """Raises DeposedError unless we hold the lock at this moment."""
        self._commit([])

    def _commit(self, changes: list[tuple[str, bytes | None]]) -> None:
        if self.lost.is_set():
            raise DeposedError("the connection to ZooKeeper was interrupted")
        with self._translated(DeposedError):
            transaction = self._client.transaction()
            transaction.check(self._node, 0)
            for path, data in changes:
                if data is None:
                    transaction.delete(f"{self._root}/{path}")
                else:
                    (transaction.set_data if path in self._stored else transaction.create)(f"{self._root}/{path}", data)
            results = self._ask(transaction.commit_async())
        if any(isinstance(result, Exception) for result in results):
            gone = isinstance(results[0], NoNodeError)
            raise DeposedError("our entry for the lock is gone" if gone else "someone else changed the stored state")

    def _children(self, path: str) -> list[str]:
        return list(self._ask(self._client.get_children_async(self._root + path)))

    @staticmethod
    def _ask(request: Any) -> Any:
        """kazoo's plain calls wait for ever on a server that is gone."""
        return request.get(timeout=TIMEOUT)

    @contextlib.contextmanager
    def _translated(self, kind: type[Exception]) -> Iterator[None]:
        try:
            yield
        except NoAuthError:
            raise SettingsError(
                f"ZooKeeper refuses us access to {self._root}. Check zookeeper_username and zookeeper_password."
            ) from None
        except (KazooException, KazooTimeoutError):
            raise kind(f"ZooKeeper at {self._hosts} does not answer") from None


def batches(changes: list[tuple[str, bytes | None]]) -> Iterator[list[tuple[str, bytes | None]]]:
    start = size = 0
    for index, (_, data) in enumerate(changes):
        needed = OPERATION_BYTES + len(data or b"")
        if size and size + needed > TRANSACTION_BYTES:
            yield changes[start:index]
            start, size = index, 0
        size += needed
    if changes:
        yield changes[start:]
