"""Debian packages: the lock files, the download, and the way out when Debian has withdrawn a pinned file.

The library for this, python-debian, is under the GPL, and takes six times as long to read an index.
"""

import functools
import hashlib
import lzma
import os
import re
import subprocess
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from condor_mesos.errors import InstallError

from . import archive, progress
from .download import NotFoundError, download, mirrored, read
from .parallel import in_parallel

LOCK_FOLDER = Path(__file__).parent
LOOPBACK = ("127.0.0.1", "::1", "localhost")
INDEX = "main/binary-amd64/Packages.xz"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
DOCUMENTATION = re.compile(r"usr/share/(doc|doc-base|man|info|locale|lintian|bug|menu|bash-completion|zsh|gdb)(/|$)")

SAME_UPSTREAM = {"condor", "docker.io", "libzookeeper-java"}
"""The pool depends on how these behave, so only the same upstream version may replace them.

Any other package is a library, a runtime or a basic tool, which Debian keeps compatible within a suite.
"""

Stanza = dict[str, str]


@dataclass(frozen=True)
class Package:
    suite: str
    name: str
    version: str
    path: str
    sha256: str

    @classmethod
    def from_stanza(cls, suite: str, stanza: Stanza) -> "Package":
        return cls(suite, stanza["Package"], stanza["Version"], stanza["Filename"], stanza["SHA256"])

    @property
    def upstream_version(self) -> str:
        """1:2.3+dfsg-4+b1 gives 2.3."""
        return re.sub(r"^\d+:|-[^-]*$|[+~](dfsg|ds)[^-]*", "", self.version)


def mirror() -> str:
    return (os.environ.get("CONDOR_MESOS_DEBIAN_MIRROR") or "https://deb.debian.org/debian").rstrip("/")


def group(name: str, suite: str = "trixie") -> list[Package]:
    """The packages that the suite's lock file lists under this name."""
    lines = (LOCK_FOLDER / f"{suite}.lock").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return [Package(suite, *fields) for *fields, groups in rows if name in groups.split(",")]


def pins(packages: Sequence[Package]) -> list[str]:
    return [package.sha256 for package in packages]


def unpack(packages: Sequence[Package], root: Path, wanted: archive.Filter = bool) -> None:
    """Puts the packages' files below `root`, less the documentation. No maintainer script is run."""

    def unpack_one(package: Package) -> None:
        with archive.open_deb(fetch(package)) as tar:
            archive.extract(tar, root, lambda name: wanted(name) and not DOCUMENTATION.match(name))

    in_parallel(unpack_one, packages)


def fetch(package: Package) -> Path:
    try:
        return download(f"{mirror()}/{package.path}", package.sha256)
    except NotFoundError:
        successor = _successor(package)
    progress.say(f"Debian has withdrawn {package.name} {package.version}: taking {successor.version} instead")
    return download(f"{mirror()}/{successor.path}", successor.sha256)


def _successor(package: Package) -> Package:
    gone = f"{mirror()} does not have {package.name} {package.version}"
    fix = "Upgrade condor-mesos, or set CONDOR_MESOS_DEBIAN_MIRROR to a dated archive on snapshot.debian.org."
    stanza = index(package.suite).get(package.name)
    if stanza is None or stanza["Filename"] == package.path:
        raise InstallError(f"{gone}, nor a replacement in {package.suite}. {fix}")
    successor = Package.from_stanza(package.suite, stanza)
    if package.name in SAME_UPSTREAM and successor.upstream_version != package.upstream_version:
        raise InstallError(f"{gone}, and its replacement {successor.version} is another upstream release. {fix}")
    return successor


_index_lock = threading.Lock()


def index(suite: str) -> dict[str, Stanza]:
    """The suite's current packages, by name."""
    with _index_lock:
        return _read_index(f"{mirror()}/dists/{suite}/{INDEX}")


@functools.cache
def _read_index(url: str) -> dict[str, Stanza]:
    packed, address = read(url), urlsplit(mirrored(url))
    if address.scheme != "https" and address.hostname not in LOOPBACK and not _is_signed(url, packed):
        raise InstallError(
            f"{address.geturl()} is trusted only over HTTPS, or with Debian's signature. "
            "Use a mirror that has either, and install gpgv and debian-archive-keyring."
        )
    try:
        text = lzma.decompress(packed).decode()
    except lzma.LZMAError as error:
        raise InstallError(f"{url} is not a package index. Check CONDOR_MESOS_DEBIAN_MIRROR.") from error
    field = re.compile(r"^(Package|Version|Filename|SHA256|Depends|Pre-Depends): (.*)$", re.MULTILINE)
    stanzas = (dict(field.findall(paragraph)) for paragraph in text.split("\n\n"))
    return {stanza["Package"]: stanza for stanza in stanzas if stanza}


def _is_signed(url: str, packed: bytes) -> bool:
    """Whether Debian's keys vouch for the index. gpgv's status is no guide: one unknown key of several fails it."""
    command = ["gpgv", f"--keyring={KEYRING}", "--status-fd=2", "--output=-"]
    try:
        result = subprocess.run(command, input=read(f"{url.removesuffix(INDEX)}InRelease"), capture_output=True)
    except (NotFoundError, FileNotFoundError):
        return False
    signed = re.search(rb"(?m)^\[GNUPG:\] GOODSIG ", result.stderr)
    return bool(signed) and hashlib.sha256(packed).hexdigest().encode() in result.stdout
