"""Debian packages, from the distribution or from their makers' repositories."""

import contextlib
import functools
import platform
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from condor_mesos.errors import DownloadError, SetupError
from condor_mesos.local.install.download import mirrored
from condor_mesos.node.sources import Name, Software, Source
from condor_mesos.provision import host, restarts

APT = ("apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600", "-o", "Acquire::Retries=3")
SYSTEMS = {("ubuntu", "noble"), ("debian", "bookworm"), ("debian", "trixie")}
FAMILIES = {"cuda": ["*nvidia*", "libcuda*", "libnv*"]}  # Libraries that must be of the driver's own version.
ALTERNATIVES = {
    "clusterd": "mesos_source: apache",
    "htcondor": "condor_source: debian",
    "hashicorp": "consul_source: legacy",
}


def system() -> tuple[str, str]:
    release = platform.freedesktop_os_release()
    if (found := (release["ID"], release.get("VERSION_CODENAME", ""))) not in SYSTEMS:
        raise SetupError(
            f"cannot install on {release['PRETTY_NAME']}. Set server_image to Ubuntu 24.04, Debian 12 or Debian 13"
        )
    return found


def install(*packages: str) -> None:
    """Those that are missing, so a prebuilt image needs no network."""
    status = ("dpkg-query", "--show", "--showformat=${db:Status-Status}")
    if missing := [package for package in packages if host.attempt(*status, package).stdout != "installed"]:
        system()
        update_once()
        with services_held():
            host.attempt("dpkg", "--configure", "--pending")  # After a power cut.
            exact = ("-o", "APT::Cmd::Pattern-Only=true")  # Or a name with a dot could match other packages.
            command = (*APT, *exact, "-o", "Dpkg::Options::=--force-confold", "install", "--no-install-recommends")
            host.run(*command, "--simulate", *missing)  # A wrong name fails here, and is not tried again.
            download(*command, "--download-only", *missing)
            host.run(*command, "-o", "APT::Keep-Downloaded-Packages=false", *missing)


def update() -> None:
    """It also fails for a while if a new machine's own daily update holds the lock."""
    download(*APT, "update", "--error-on=any")


update_once = functools.cache(update)


def download(*command: str) -> None:
    try:
        host.run(*command)
    except SetupError as error:
        update_once.cache_clear()  # The file may have been replaced since the last update.
        raise DownloadError(f"{error}\nCheck the router and DNS, and the parameters mirror and proxy") from None


@contextlib.contextmanager
def services_held() -> Iterator[None]:
    """Packages would start their services with no login, and on every node made from a prebuilt image."""
    restarts.forbid()
    with host.variables({restarts.INSTALLING: "1"}):
        yield


def install_from(name: Name, software: Software, pinned: Sequence[str], *others: str) -> None:
    """The repository gives the pinned packages and what they need, and never outranks the distribution."""
    source = software.source(name, *system())
    assert source.repository and source.key_url
    install("gpg")
    key = host.write(f"/etc/apt/keyrings/condor-mesos-{name}.gpg", signing_key(name, source))
    pins = [
        (" ".join([*pinned, *FAMILIES.get(name, [])]), f"version {source.version}", 900),
        (" ".join(pinned), "version *", -1),
        ("*", f'origin "{urlsplit(mirrored(source.repository).split()[0]).hostname or ""}"', 100),
    ]
    preferences = "\n".join(f"Package: {names}\nPin: {pin}\nPin-Priority: {rank}\n" for names, pin, rank in pins)
    host.write(f"/etc/apt/preferences.d/condor-mesos-{name}", preferences)
    listed = Path(f"/etc/apt/sources.list.d/condor-mesos-{name}.list")
    host.write(listed, f"deb [signed-by={key}] {mirrored(source.repository)}\n")
    if software.mirror:  # bootstrap.py goes by this copy when the mirror changes.
        host.write(f"{listed}.direct.bak", f"deb [signed-by={key}] {source.repository}\n")
    try:
        update()
        install(*pinned, *others)
    except SetupError as error:
        listed.unlink()  # Or it would fail every later update, from any source.
        raise type(error)(f"{error}\n{advice(name)}") from None


def advice(name: Name) -> str:
    alternative = f", or set `{ALTERNATIVES[name]}`" if name in ALTERNATIVES else ""
    return f"Give another source for {name} in package_sources{alternative}"


def signing_key(name: Name, source: Source) -> bytes:
    """Only the pinned one, whatever else the file holds."""
    with tempfile.TemporaryDirectory() as home:
        gpg = ("gpg", f"--homedir={home}", "--batch", "--no-autostart")
        (given := Path(home, "given")).write_bytes(host.download(str(source.key_url)))
        host.attempt(*gpg, "--import", given)
        wanted = ["".join(source.fingerprint.split())] if source.fingerprint else []
        host.run(*gpg, f"--output={home}/kept", "--export", *wanted)
        if not (kept := Path(home, "kept")).exists() or not kept.stat().st_size:
            raise SetupError(
                f"{source.key_url} does not hold the key {source.fingerprint or 'of a repository'}. "
                f"Its publisher may have a new one. {advice(name)}"
            )
        return kept.read_bytes()
