"""One request to an S3 store, with a path-style address and AWS's Signature Version 4 in its header."""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import http.client
import re
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit
from xml.etree import ElementTree

from .errors import TransferError, UnreachableError, from_answer
from .keys import Keys

BLOCK = 2**20
SILENCE = 120  # Seconds.


@dataclass(frozen=True)
class Part:
    """Bytes of a file. They are never in memory together, since a worker has little room for its transfers."""

    file: Path
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[bytes]:
        with local_file(), self.file.open("rb") as source:
            source.seek(self.start)
            for left in range(self.size, 0, -BLOCK):
                if len(block := source.read(min(left, BLOCK))) < min(left, BLOCK):
                    raise TransferError("The file shrank while it was being sent. Let the job finish writing it.")
                yield block


@contextlib.contextmanager
def local_file() -> Iterator[None]:
    """Keeps a fault of the worker's disk from being taken for one of the network."""
    try:
        yield
    except OSError as error:
        raise TransferError(
            f"The job's file cannot be used: {error.strerror}. Check its name, and request_disk."
        ) from None


@contextlib.contextmanager
def network() -> Iterator[None]:
    try:
        yield
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", None) if type(error) is urllib.error.URLError else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise TransferError(
                f"The store's certificate is not trusted: {cause.verify_message.rstrip('.')}. "
                "Have the operator check object_storage and object_storage_ca_certificate."
            ) from None
        raise UnreachableError(getattr(cause, "strerror", None) or type(cause).__name__) from None


def authorization(keys: Keys, region: str, method: str, path: str, query: str, headers: Mapping[str, str]) -> str:
    """It signs all these headers, whose names are in lower case."""

    def mac(key: bytes, text: str) -> bytes:
        return hmac.digest(key, text.encode(), "sha256")

    names, moment = sorted(headers), headers["x-amz-date"]
    listed = [f"{name}:{headers[name]}" for name in names]
    request = "\n".join([method, path, query, *listed, "", ";".join(names), headers["x-amz-content-sha256"]])
    key, scope = f"AWS4{keys.secret}".encode(), f"{moment[:8]}/{region}/s3/aws4_request"
    for step in scope.split("/"):
        key = mac(key, step)
    signature = mac(key, f"AWS4-HMAC-SHA256\n{moment}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}").hex()
    return f"AWS4-HMAC-SHA256 Credential={keys.access}/{scope}, SignedHeaders={';'.join(names)}, Signature={signature}"


def encoded(text: str, safe: str = "") -> str:
    return quote(text, safe, errors="surrogateescape")


def error_code(body: bytes) -> str:
    """The rest of an error's body may repeat the access key and the signature."""
    found = re.search(rb"<Code>([A-Za-z.]{1,60})</Code>", body)
    return found[1].decode() if found else ""


class Store:
    def __init__(self, keys: Keys, url: str, region: str, ca_certificate: str | None) -> None:
        self.url, self._keys, self._region = url, keys, region
        trust = ssl.create_default_context()
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # With it, Python 3.13 refuses many private authorities.
        if ca_certificate:
            trust.load_verify_locations(cadata=ca_certificate)
        # With only these handlers it follows no redirect, which would hand the signature to another host.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler(context=trust))

    def open(
        self,
        method: str,
        name: str,
        query: Mapping[str, str] | None = None,
        body: bytes | Part = b"",
        headers: Mapping[str, str] | None = None,
        timeout: float = SILENCE,
    ) -> http.client.HTTPResponse:
        """`name` is BUCKET/KEY. The body's digest is signed, so the store refuses one that arrives damaged."""
        digest = hashlib.sha256()
        for block in [body] if isinstance(body, bytes) else body:
            digest.update(block)
        path = f"/{encoded(name, '/')}"
        pairs = "&".join(f"{key}={encoded(value)}" for key, value in sorted((query or {}).items()))
        signed = {
            "host": urlsplit(self.url).netloc,
            "x-amz-content-sha256": digest.hexdigest(),
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        }
        sent = {**signed, "authorization": authorization(self._keys, self._region, method, path, pairs, signed)}
        address = f"{self.url}{path}?{pairs}" if pairs else f"{self.url}{path}"
        request = urllib.request.Request(address, headers={**sent, **(headers or {})}, method=method)
        if method in ("PUT", "POST"):
            request.data = body
            request.add_header("content-length", str(len(body)))
            request.add_header("content-type", "application/octet-stream")
        with network():
            answer: http.client.HTTPResponse = self._opener.open(request, timeout=timeout)
            if answer.status < 300:
                return answer
            with answer:
                raise from_answer(answer.status, error_code(answer.read(BLOCK)))

    def ask(
        self, method: str, name: str, query: Mapping[str, str], body: bytes = b"", timeout: float = SILENCE
    ) -> ElementTree.Element:
        """For a request whose answer is XML. A store that has begun to answer reports a failure with the status 200."""
        with self.open(method, name, query, body, timeout=timeout) as answer, network():
            content = answer.read()
        try:
            root = ElementTree.fromstring(content.strip())
        except ElementTree.ParseError:
            raise UnreachableError("its answer is not that of an S3 store") from None
        if root.tag.rpartition("}")[2] == "Error":
            raise from_answer(answer.status, error_code(content))
        return root
