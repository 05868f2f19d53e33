"""The nodes' root file systems: a stock Debian, and layers on top of it. Files have the nodes' shifted owners."""

import contextlib
import os
import re
import shutil
import ssl
from pathlib import Path

from condor_mesos.software.cache import Component, ensure, scratch

from . import system

REVISION = "1"
SUITE = os.environ.get("TEST_DEBIAN", "bookworm")
ROOT_UID = 1048576
"""The machine's uid for a node's root."""
NSPAWN = (
    *("systemd-nspawn", "--quiet", "--register=no", "--keep-unit", "--link-journal=no"),
    *("--resolv-conf=off", "--timezone=off", f"--private-users={ROOT_UID}:65536"),
)
PACKAGES = (
    "systemd,systemd-sysv,dbus,cloud-init,openssh-server,sudo,python3,ca-certificates,iproute2,curl,e2fsprogs,procps"
)
SOURCES = (
    "deb http://deb.debian.org/debian {suite} main",
    "deb http://deb.debian.org/debian {suite}-updates main",
    "deb http://deb.debian.org/debian-security {suite}-security main",
)
FILES = {
    "etc/cloud/cloud.cfg.d/99-source.cfg": "datasource_list: [NoCloud]\nnetwork: {config: disabled}\nlocale: false\n",
    "etc/hostname": "localhost\n",
    "etc/hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "etc/machine-id": "",
    "etc/resolv.conf": "",
}
BUILD_BUNDLE = "/etc/ssl/build-bundle.crt"
BUNDLE_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "MAMBA_SSL_VERIFY")
# nspawn leaves folders in /run.
OWN_RUN = ("sh", "-ec", 'mount -t tmpfs -o mode=755 run /run; exec "$@"', "-")
ON_OVERLAY = ("sh", "-ec", 'mount -t overlay overlay -o "$1" "$2"; shift 2; exec "$@"', "-")


def stock_component(suite=SUITE):
    sources = [line.format(suite=suite) for line in SOURCES]
    pins = [REVISION, PACKAGES, *sources, repr(FILES), str(ROOT_UID)]
    return Component("rig-stock", pins, lambda folder: _build_stock(folder, suite, sources))


def stock(suite=SUITE):
    ensure(component := stock_component(suite))
    return component.folder / "root"


def _nothing(_folder):
    return contextlib.nullcontext(({}, {}))


def derive(name, key, command, binds=None, below=(), suite=SUITE, beside=_nothing):
    """The folder of a cached layer, made by running `command` as root on top of the stock image.

    `command` is a list or a shell script. `binds` maps the machine's paths to read-only paths inside, where only what
    everyone may read is readable. `key` must cover their content. The log is `build.log`, beside the layer.
    `below` names layers between this one and the stock image, topmost first.
    `beside` gives a context for the build, which yields more binds and variables for the command.
    """
    command = ["sh", "-ec", command] if isinstance(command, str) else [str(part) for part in command]
    binds = {Path(source).resolve(): str(target) for source, target in dict(binds or {}).items()}
    bases = [*below, stock(suite)]
    pins = [stock_component(suite).key, str(key), *command, *binds.values(), *(layer.parent.name for layer in below)]

    def build(folder):
        with beside(folder) as (more_binds, variables):
            _build_layer(folder, bases, command, binds | more_binds, variables)

    ensure(component := Component(f"rig-{name}", pins, build))
    return component.folder / "root"


def write(root, files):
    """A text makes a file, and a Path a symbolic link."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            if content[:2] == "#!":
                path.chmod(0o755)


def give_to_node(path):
    system.run("chown", "-R", "--no-dereference", f"{ROOT_UID}:{ROOT_UID}", path)


def on_overlay(layers, upper, work, target):
    """A command prefix that mounts the layers, topmost first, in the command's own mount namespace."""
    return (*ON_OVERLAY, f"lowerdir={':'.join(map(str, layers))},upperdir={upper},workdir={work}", str(target))


@contextlib.contextmanager
def _contained(folder):
    """Yields a command prefix. The cgroup is named for the folder, so the next try clears what a killed one left."""
    name = re.sub(r"[^\w-]", "-", folder.name)
    system.remove_cgroups(name)
    try:
        yield (*system.WITH_PARENT, *system.in_cgroup(name), *system.CONTAINED, *OWN_RUN)
    finally:
        system.remove_cgroups(name)


def _build_stock(folder, suite, sources):
    root, log = folder / "root", folder / "build.log"
    with _contained(folder) as contained:
        options = ("--mode=root", "--variant=apt", f"--include={PACKAGES}")
        system.run_logged(log, *contained, "mmdebstrap", *options, suite, root, *sources)
        write(root, FILES)
        for path in [*root.glob("etc/ssh/ssh_host_*"), *root.glob("etc/systemd/system/timers.target.wants/*")]:
            path.unlink()
        system.run_logged(log, "systemctl", f"--root={root}", "enable", "systemd-networkd", "ssh")
        options = ("--console=pipe", "--private-network", "--private-users-ownership=chown")
        system.run_logged(log, *contained, *NSPAWN, *options, f"--directory={root}", "true")


def _build_layer(folder, bases, command, binds, given):
    with scratch(folder) as work, _contained(folder) as contained:
        upper, tools, mounted = folder / "root", work / "tools", work / "mounted"
        for path in (upper, work / "overlay", mounted):
            path.mkdir()
        give_to_node(upper)
        _write_build_tools(tools, bases[-1], binds)
        variables = given | {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
        variables |= dict.fromkeys(BUNDLE_VARIABLES, BUILD_BUNDLE) | {"DEBIAN_FRONTEND": "noninteractive"}
        system.run_logged(
            folder / "build.log",
            *contained,
            *on_overlay([tools, *bases], upper, work / "overlay", mounted),
            *(*NSPAWN, "--console=pipe", "--as-pid2", "--private-users-ownership=off", f"--directory={mounted}"),
            f"--machine=build-{os.getpid()}-{folder.name[-12:]}",
            *(f"--setenv={name}={value}" for name, value in variables.items()),
            *(f"--bind-ro={source}:{target}" for source, target in binds.items()),
            *("--", *command),
        )
        (upper / "etc/resolv.conf").unlink(missing_ok=True)


def _write_build_tools(root, base, binds):
    """A layer that is there only during a build."""
    bundle = Path(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt").read_bytes()
    files = {
        "etc/resolv.conf": Path("/etc/resolv.conf").read_text(),
        "etc/ssl/certs/ca-certificates.crt": bundle,
        BUILD_BUNDLE.lstrip("/"): bundle,
        "etc/apt/apt.conf.d/99-build": f'Acquire::https::CaInfo "{BUILD_BUNDLE}";\n',
        "etc/dpkg/dpkg.cfg.d/build": "force-unsafe-io\n",
    }
    write(root, files)
    # Mount points that nspawn made would stay in the layer, and belong to the machine's root.
    for source, target in binds.items():
        point = root / target.lstrip("/")
        (point if source.is_dir() else point.parent).mkdir(parents=True, exist_ok=True)
        point.touch()
    for path in root.rglob("*"):
        if path.is_dir() and (hidden := base / path.relative_to(root)).is_dir():
            shutil.copymode(hidden, path)
    give_to_node(root)
