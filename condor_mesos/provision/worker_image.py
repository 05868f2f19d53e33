"""The default worker image, which is a copy of the agent's own system.

The schedd node has the same packages, so what is compiled there runs in a job. Nothing is downloaded to make it.
"""

import fcntl
import hashlib
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from condor_mesos.errors import SetupError
from condor_mesos.executor.spec import NODE_IMAGE
from condor_mesos.provision import host

LABEL = "condor-mesos.contents"
COPIED = ("bin", "sbin", "lib", "lib64", "usr", "opt", "etc", "var/lib")
EMPTY = ("dev", "home", "proc", "root", "run", "srv", "sys", "tmp", "var", "var/lock", "var/log", "var/run", "var/tmp")
LEFT_OUT = (
    # What no job needs.
    "usr/share/man usr/src/linux-* usr/lib/modules usr/lib/firmware usr/lib/snapd",
    # The node's own services, and their data.
    "usr/*bin/docker* usr/bin/containerd* usr/bin/ctr usr/*bin/runc usr/*bin/consul usr/local/bin/mesos-*",
    "usr/local/bin/condor-mesos opt/containerd opt/condor-mesos/*venv opt/condor-mesos/release-*",
    "opt/condor-mesos/*bootstrap.py opt/condor-mesos/software/locks",
    "opt/condor-mesos/software/consul-* opt/condor-mesos/software/mesos-*",
    "var/lib/apt var/lib/cloud var/lib/condor* var/lib/consul var/lib/containerd var/lib/cvmfs var/lib/dbus",
    "var/lib/dhcp* var/lib/dkms var/lib/docker var/lib/dpkg/info var/lib/nfs var/lib/snapd var/lib/systemd",
    # The GPU's driver, which Docker passes in.
    "usr/lib/*/libnvidia-* usr/lib/*/libcuda.* usr/bin/nvidia-* usr/src/nvidia-*",
    # The node's identity and configuration.
    "etc/condor-mesos etc/cloud etc/docker etc/fstab etc/hostname etc/hosts etc/machine-id etc/netplan",
    "etc/resolv.conf etc/systemd",
)


def files(tops: Iterable[str], form: str = r"%p\0", root: str = "/") -> bytes:
    """What the image has below these folders. A file that only some accounts may read is left out, as a secret."""
    patterns = [word for pattern in " ".join(LEFT_OUT).split() for word in ("-o", "-path", pattern)]
    unwanted = ["(", "!", "-perm", "-o=r", "-o", "-type", "s", *patterns, ")"]
    command = ["find", *tops, "-xdev", *unwanted, "-prune", "-o", "-printf", form]
    return subprocess.run(command, cwd=root, capture_output=True).stdout  # A folder may be missing, as lib64 is on Arm.


def contents() -> str:
    """A digest that changes with the packages, and with what was installed past them, as by a pool's bootstrap."""
    packages = host.run("dpkg-query", "--show", "--showformat=${Package} ${Version} ${db:Status-Status}\n")
    others = sorted(line for line in files(["usr/local", "opt"], r"%y %s %p %l\n").splitlines() if line[:1] != b"d")
    return hashlib.sha256(repr((packages, others, LEFT_OUT)).encode()).hexdigest()[:16]


def make() -> None:
    """Unless Docker has it already. Running workers keep the image that they began with."""
    with Path("/var/lib/dpkg/lock-frontend").open("a") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)  # A copy made during an upgrade would be half old and half new.
        label = f"{LABEL}={contents()}"
        if not host.run("docker", "images", "--quiet", f"--filter=label={label}", NODE_IMAGE):
            copy(label)
    host.attempt("docker", "image", "prune", "--force", f"--filter=label={LABEL}")


def copy(label: str) -> None:
    """The image gets its name last, since Docker also takes an archive that was cut short."""
    with tempfile.NamedTemporaryFile() as listing, tempfile.TemporaryFile("w+") as errors:
        listing.write("".join(f"{name}\0" for name in EMPTY).encode() + files(COPIED))
        listing.flush()
        options = ("--numeric-owner", "--mode=a-s", "--ignore-failed-read", "--no-recursion", "--null")
        archive = ["tar", "--create", "--directory=/", *options, f"--files-from={listing.name}"]
        with subprocess.Popen(archive, stdout=subprocess.PIPE, stderr=errors) as tar:
            command = ["docker", "import", f"--change=LABEL {label}", "-"]
            result = subprocess.run(command, stdin=tar.stdout, stdout=subprocess.PIPE, stderr=errors, text=True)
        if result.returncode or tar.returncode not in (0, 1):  # With 1, a service has changed a file meanwhile.
            errors.seek(0)
            raise SetupError(f"{errors.read().strip()[-host.TAIL :]}\nCheck that Docker's disk has 2 GB free")
    host.run("docker", "tag", result.stdout.strip(), NODE_IMAGE)
