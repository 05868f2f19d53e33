"""Downloads, kept under their checksum so that components share them and a second try resumes the work."""

import hashlib
import io
import os
import re
from pathlib import Path
from typing import BinaryIO

import requests

from condor_mesos.errors import DownloadError, InstallError

from . import progress
from .cache import cache_dir, locked

ATTEMPTS = 3
TIMEOUT_SECONDS = (15, 60)  # To connect, and between two reads.


class NotFoundError(InstallError):
    """The server says that it has no such file."""


def mirrored(url: str) -> str:
    """The mirror that CONDOR_MESOS_MIRROR names holds https://HOST/PATH as HOST/PATH."""
    mirror = os.environ.get("CONDOR_MESOS_MIRROR", "").rstrip("/")
    return re.sub(r"^https?://", f"{mirror}/", url) if mirror else url


def download(url: str, sha256: str) -> Path:
    path = cache_dir() / "downloads" / sha256
    with locked(sha256):
        if path.exists() and sha256_of(path) == sha256:
            return path
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            _receive(url, file)
        if (found := sha256_of(path)) != sha256:
            path.unlink()
            raise InstallError(
                f"{url} has sha256 {found}, not the pinned {sha256}. "
                "Check whether a proxy or mirror alters downloads, then try again."
            )
    return path


def read(url: str) -> bytes:
    """The content of a file that changes, and so has no checksum."""
    content = io.BytesIO()
    _receive(url, content)
    return content.getvalue()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _receive(url: str, file: BinaryIO) -> None:
    url = mirrored(url)
    for attempt in range(1, ATTEMPTS + 1):
        file.seek(0)
        file.truncate()
        try:
            _stream(url, file)
            return
        except requests.RequestException as error:
            if attempt == ATTEMPTS:
                raise DownloadError(
                    f"Cannot download {url}: {error}. Check the network and HTTPS_PROXY, then try again."
                ) from error


def _stream(url: str, file: BinaryIO) -> None:
    with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS, headers={"Accept-Encoding": "identity"}) as response:
        if response.status_code in (404, 410):
            raise NotFoundError(f"{url} does not exist. Check the mirror, if you set one, or upgrade condor-mesos.")
        response.raise_for_status()
        size = int(response.headers.get("Content-Length", 0))
        with progress.row(f"  {url.rpartition('/')[2]}", size or None) as report:
            for chunk in response.iter_content(1 << 18):
                file.write(chunk)
                report(file.tell())
