"""Debian packages, from the distribution or from their makers' repositories."""

import contextlib
import functools
import platform
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from condor_mesos.errors import DownloadError, SetupError
from condor_mesos.node.sources import Name, Software, Source
from condor_mesos.provision import dependencies, host, restarts
from condor_mesos.software.download import mirrored

# We try again ourselves, since apt can hang for good in the pause between two tries of its own.
APT = ("apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600", "-o", "Acquire::Retries=0")
SYSTEMS = {("ubuntu", "noble"), ("debian", "bookworm"), ("debian", "trixie")}
# These must be of the pinned packages' own version, in later upgrades too.
FAMILIES = {"cuda": ["*nvidia*", "libcuda*", "libnv*"], "cvmfs": ["cvmfs-libs", "cvmfs-fuse3"]}
# The first release had these three here.
SERVICES = restarts.SERVICES
FILE_SERVICES = restarts.FILE_SERVICES
SOCKETS = restarts.SOCKETS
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


def install(*packages: str, beside: Sequence[str] = ()) -> None:
    """Those that are missing, so a prebuilt image needs no network. They must not conflict with any in `beside`."""
    status = ("dpkg-query", "--show", "--showformat=${db:Status-Status}")
    together = host.attempt(*status, *packages)  # One call is enough for a VM that has them all.
    if (together.returncode, together.stdout) == (0, "installed" * len(packages)):
        return
    if missing := [package for package in packages if host.attempt(*status, package).stdout != "installed"]:
        system()
        update_once()
        with services_held():
            host.attempt("dpkg", "--configure", "--pending")  # After a power cut.
            exact = ("-o", "APT::Cmd::Pattern-Only=true")  # Or a name with a dot could match other packages.
            command = (*APT, *exact, "-o", "Dpkg::Options::=--force-confold", "install", "--no-install-recommends")
            host.run(*command, "--simulate", *missing, *beside)  # A wrong name fails here, and is not tried again.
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
    """The repository gives the pinned packages, and whatever they need that the distribution cannot give."""
    source = software.source(name, *system())
    if not source.repository:
        raise SetupError(
            f"{name} has no known repository for {platform.freedesktop_os_release()['PRETTY_NAME']}. "
            f"{advice(name)}, or set server_image to Ubuntu 24.04"
        )
    install("gpg")
    key = host.write(f"/etc/apt/keyrings/condor-mesos-{name}.gpg", signing_key(name, source))
    ranks = host.write(f"/etc/apt/preferences.d/condor-mesos-{name}", preferences(name, source, pinned))
    line = f"deb [signed-by={key}] {mirrored(source.repository)}\n"
    listed = host.write(f"/etc/apt/sources.list.d/condor-mesos-{name}.list", line)
    direct = Path(f"{listed}.direct.bak")
    if software.mirror:  # bootstrap.py goes by this copy when the mirror changes.
        host.write(direct, f"deb [signed-by={key}] {source.repository}\n")
    try:
        update()
        packages = [*dependencies.resolve(listed, pinned, str(source.version)), *others]
        dependencies.check(packages)
        install(*packages)
    except SetupError as error:
        # The list would fail every later update, and the pins would hide the distribution's own packages.
        for file in (listed, direct, ranks):
            file.unlink(missing_ok=True)
        raise type(error)(f"{error}\n{advice(name)}") from None


def preferences(name: Name, source: Source, pinned: Sequence[str]) -> str:
    """The first rule that matches counts, and one that names the package comes before any for `*`."""
    distribution, codename = system()
    suites = f"/^{codename}(-updates|-security)?$/"
    own = f"o=Ubuntu,a={suites}" if distribution == "ubuntu" else f"o=Debian,n={suites}"
    pins = [
        (" ".join([*pinned, *FAMILIES.get(name, [])]), f"version {source.version}", 900),
        (" ".join(pinned), "version *", -1),
        # The distribution keeps its usual rank where one mirror serves both it and the vendor.
        ("*", f"release {own}", 500),
        ("*", f'origin "{urlsplit(mirrored(str(source.repository)).split()[0]).hostname or ""}"', 100),
    ]
    return "\n".join(f"Package: {names}\nPin: {pin}\nPin-Priority: {rank}\n" for names, pin, rank in pins)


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
        if fault := key_fault(host.run(*gpg, "--with-colons", "--list-keys", *wanted)):
            raise SetupError(f"The key at {source.key_url} {fault}, so apt would refuse its repository. {advice(name)}")
        return kept.read_bytes()


def key_fault(listing: str) -> str:
    """Why none of the keys that `gpg --with-colons` lists can sign, or nothing if one can."""
    validity, expiry, abilities = 1, 6, 11
    rows = [line.split(":") for line in listing.splitlines() if line.startswith(("pub:", "sub:"))]
    signers = [row for row in rows if "s" in row[abilities]]
    if any(row[validity] not in ("e", "r") for row in signers):
        return ""
    if ends := [int(row[expiry]) for row in rows if row[expiry] and int(row[expiry]) <= time.time()]:
        return time.strftime("expired on %Y-%m-%d", time.gmtime(max(ends)))
    return "is revoked or cannot sign"
