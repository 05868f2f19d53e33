"""The machine that is being set up: its commands, files, accounts and addresses."""

import contextlib
import http.client
import os
import pwd
import shlex
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import psutil

from condor_mesos.errors import DownloadError, SetupError
from condor_mesos.node.document import Document
from condor_mesos.node.sources import Software
from condor_mesos.provision import faults
from condor_mesos.software.download import mirrored

ETC, STATE = Path("/etc/condor-mesos"), Path("/var/lib/condor-mesos")
TAIL = 1200
POLL_SECONDS = 0.5
PATIENCE = 1800  # A master's wait covers the other masters' installs.
MAX_DOWNLOAD = 2**20
RETRY_SECONDS = 10
TELL_SECONDS = 60  # A wait that lasts this long is told to the leader.


def attempt(*command: str | Path) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", "LC_ALL": "C"}
    return subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )


def run(*command: str | Path) -> str:
    result = attempt(*command)
    if result.returncode:
        output = (result.stderr.strip() or result.stdout.strip())[-TAIL:]
        raise SetupError(f"`{shlex.join(map(str, command[:2]))}` ended with status {result.returncode}: {output}")
    return result.stdout


def succeeds(*command: str | Path) -> bool:
    return not attempt(*command).returncode


@contextlib.contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    """Sets these in the environment for a while."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def write(path: str | Path, content: str | bytes, mode: int = 0o644, owner: str = "root") -> Path:
    """Replaces the file in one step, unless it is as wanted already."""
    path, data, user = Path(path), content.encode() if isinstance(content, str) else content, pwd.getpwnam(owner)
    if not path.is_symlink() and path.is_file() and path.read_bytes() == data:
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as draft:
        os.fchown(draft.fileno(), user.pw_uid, user.pw_gid)
        os.fchmod(draft.fileno(), mode)
        draft.write(data)
        draft.flush()
        os.fsync(draft.fileno())
    return Path(draft.name).replace(path)


def write_secret(path: str | Path, content: str | bytes, owner: str = "root") -> Path:
    return write(path, content, 0o600, owner)


def has_account(name: str) -> bool:
    return succeeds("getent", "passwd", name)


def system_account(name: str) -> None:
    if not has_account(name):
        run("useradd", "--system", "--user-group", f"--home-dir=/var/lib/{name}", "--shell=/usr/sbin/nologin", name)


def folder(path: str | Path, owner: str, mode: int = 0o755) -> Path:
    """On an adopted volume the account may have had another number, so what that number owned changes hands."""
    (path := Path(path)).mkdir(mode, parents=True, exist_ok=True)
    if (before := path.stat().st_uid) != pwd.getpwnam(owner).pw_uid:
        run("chown", "--recursive", "--no-dereference", f"--from={before}", f"{owner}:", path)
    return path


def name() -> str:
    return socket.gethostname().partition(".")[0]


def address(document: Document) -> str:
    """The one from which it reaches the masters. No packet is sent."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((str(document.network.masters[0]), 1))
        return str(probe.getsockname()[0])


def interface(address: str) -> str:
    return next(name for name, known in psutil.net_if_addrs().items() if address in (one.address for one in known))


def download(url: str) -> bytes:
    """A key."""
    try:
        with urllib.request.build_opener().open(url := mirrored(url), timeout=60) as response:
            return bytes(response.read(MAX_DOWNLOAD))
    except (OSError, http.client.HTTPException) as error:
        passing = url.startswith("http") and getattr(error, "code", None) != 404
        raise (DownloadError if passing else SetupError)(f"cannot download {url}: {error}") from None


def with_downloads(software: Software, action: Callable[[], object]) -> None:
    """Runs it with the user's mirror and proxy.

    After a failed download it is run again, through a third of boot_timeout, which leaves time to tell Heat why.
    """
    deadline = time.monotonic() + software.boot_timeout / 3
    route = {"CONDOR_MESOS_MIRROR": software.mirror, "http_proxy": software.proxy, "https_proxy": software.proxy}
    with variables({name: value for name, value in route.items() if value}), faults.passing() as tell:
        while True:
            try:
                action()
                return
            except DownloadError as error:
                if time.monotonic() > deadline:
                    raise
                print(f"{error}\nTrying again", flush=True)
                tell(str(error))
                time.sleep(RETRY_SECONDS)


def wait(condition: Callable[[], object], failure: str) -> None:
    deadline, tell_at = time.monotonic() + PATIENCE, time.monotonic() + TELL_SECONDS
    with faults.passing() as tell:
        while not condition():
            if time.monotonic() > deadline:
                raise SetupError(f"{failure} after {PATIENCE // 60} minutes")
            if time.monotonic() >= tell_at:
                tell(failure)
                tell_at = time.monotonic() + TELL_SECONDS
            time.sleep(POLL_SECONDS)
