"""Whole files and folders, to and from a store that may be away for a while."""

from __future__ import annotations

import contextlib
import functools
import math
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote_plus
from xml.sax.saxutils import escape

from .errors import TransferError, UnreachableError
from .store import BLOCK, Part, Store, local_file, network

PART_SIZE = 64 * 2**20
MOST_PARTS = 10_000  # S3's limit.
LONGEST_PAUSE = 30

Result = TypeVar("Result")


def name_of(url: str) -> str:
    """BUCKET/KEY. The key is taken as it is written, so a percent sign is no escape."""
    if not (found := re.fullmatch(r"s3://([\w.:-]+/.*)", url, re.IGNORECASE | re.ASCII | re.DOTALL)):
        raise TransferError("That is not the address of an object. Write s3://BUCKET/KEY.")
    return found[1]


class Transfers:
    def __init__(self, store: Store, patience: float) -> None:
        """`patience` is for how many seconds it goes on trying while nothing gets through."""
        self._store, self._patience = store, patience
        self._failing_since: float | None = None
        self._sent: dict[str, Path] = {}

    def download(self, url: str, target: Path) -> int:
        """Returns the number of bytes. A URL that ends in a slash puts all below it into the folder `target`."""
        name = name_of(url)
        if not name.endswith("/"):
            return self._get(name, target)
        if not (names := [*self._below(name)]):
            raise TransferError("There is no object in that folder. Check its name.")
        if any(".." in one.split("/") or one.startswith("/") or "\0" in one for one in names):
            raise TransferError("An object's name leads out of that folder. Rename it, or name the objects one by one.")
        size = 0
        for one in (one for one in names if one and not one.endswith("/")):
            try:
                size += self._get(name + one, target / one)
            except TransferError as error:
                raise TransferError(f"{one!r}: {error}") from None
        return size

    def upload(self, file: Path, url: str) -> int:
        name = name_of(url)
        with local_file():
            if file.is_dir() and file.is_symlink():
                raise TransferError("That is a link to a folder, which HTCondor does not follow. Name the folder.")
            if file.is_dir():
                return 0  # HTCondor lists each file in it too.
            size = file.stat().st_size
        if name.endswith("/"):
            name += file.name
        if (other := self._sent.setdefault(re.sub("//+", "/", name), file)) != file:
            raise TransferError(
                f"It would overwrite the job's {other.parent.name}/{other.name}. Give each its own address."
            )
        whole = functools.partial(self._put, name, {}, Part(file, 0, size))
        if not size:
            self._patiently(whole)
            return 0
        if size <= PART_SIZE:
            # A store that refuses a body may hang up on it. An upload in parts begins with none, and so learns why.
            with contextlib.suppress(UnreachableError):
                whole()
                return size
        self._put_in_parts(file, name, size)
        return size

    def _patiently(self, attempt: Callable[[], Result]) -> Result:
        self._failing_since = None
        while True:
            try:
                return attempt()
            except UnreachableError as error:
                if self._failing_since is None:
                    self._failing_since = time.monotonic()
                if (waited := time.monotonic() - self._failing_since) >= self._patience:
                    raise UnreachableError(
                        f"The store at {self._store.url} has not answered for {self._patience / 60:g} minutes: "
                        f"{error}. Release the job when it is back."
                    ) from None
                time.sleep(min(0.5 + waited / 2, LONGEST_PAUSE))

    def _below(self, folder: str) -> Iterator[str]:
        bucket, _, prefix = folder.partition("/")
        query = {"list-type": "2", "prefix": prefix, "encoding-type": "url"}
        while True:
            page = self._patiently(functools.partial(self._store.ask, "GET", bucket, query))
            for key in (element.text or "" for element in page.iterfind("{*}Contents/{*}Key")):
                yield (unquote_plus(key) if page.findtext("{*}EncodingType") else key)[len(prefix) :]
            if not (token := page.findtext("{*}NextContinuationToken")):
                return
            query["continuation-token"] = token

    def _get(self, name: str, target: Path) -> int:
        """After a break it goes on from where it was, if the object is still the same."""
        version = ""

        def rest() -> int:
            nonlocal version
            onward = {"range": f"bytes={file.tell()}-", "if-match": version} if version and file.tell() else {}
            with self._store.open("GET", name, headers=onward) as answer:
                if answer.status != 206:
                    file.seek(0)
                    file.truncate()
                version = answer.headers.get("etag", "")
                while True:
                    with network():
                        block = answer.read(BLOCK)
                    if not block:
                        break
                    file.write(block)
                    if answer.status == 206:
                        self._failing_since = None
                if answer.length:
                    raise UnreachableError("its answer broke off")
            return file.tell()

        with local_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                return self._patiently(rest)

    def _put(self, name: str, query: dict[str, str], part: Part) -> str:
        with self._store.open("PUT", name, query, part) as answer:
            return answer.headers.get("etag", "")

    def _put_in_parts(self, file: Path, name: str, size: int) -> None:
        begun = self._patiently(lambda: self._store.ask("POST", name, {"uploads": ""}))
        upload = {"uploadId": begun.findtext("{*}UploadId") or ""}
        step, listing = max(PART_SIZE, math.ceil(size / MOST_PARTS)), ""
        try:
            for number, start in enumerate(range(0, size, step), 1):
                part = Part(file, start, min(step, size - start))
                tag = self._patiently(functools.partial(self._put, name, upload | {"partNumber": str(number)}, part))
                listing += f"<Part><PartNumber>{number}</PartNumber><ETag>{escape(tag)}</ETag></Part>"
            body = f"<CompleteMultipartUpload>{listing}</CompleteMultipartUpload>".encode()
            self._patiently(lambda: self._store.ask("POST", name, upload, body))
        except TransferError:
            with contextlib.suppress(TransferError):  # The parts would count against the user's quota.
                self._store.open("DELETE", name, upload, timeout=10).close()
            raise
