"""Making a machine fit to be copied: it forgets who it is, so that each copy starts as a new one."""

import os
import shutil
from pathlib import Path

from condor_mesos.node.document import Document
from condor_mesos.provision import host

OWN = (
    "etc/condor-mesos etc/ssh/ssh_host_* root/.ssh/authorized_keys",
    "var/lib/cloud/* var/log/cloud-init* var/log/journal/* var/cache/apt/archives/*.deb",
    "var/lib/dbus/machine-id var/lib/dhcp/*.leases var/lib/docker/engine-id",
    "var/lib/systemd/credential.secret var/lib/systemd/random-seed",
)


def stop_upgrades() -> None:
    """A copy made during an upgrade would be half old and half new. Each copy starts these timers again."""
    host.attempt("systemctl", "stop", "apt-daily.timer", "apt-daily-upgrade.timer")


def seal(document: Document) -> None:
    host.run("systemctl", "stop", "docker")
    host.attempt("journalctl", "--relinquish-var")
    forget(Path("/"), document.admin_user)
    os.sync()


def forget(root: Path, operator: str) -> None:
    for pattern in (*" ".join(OWN).split(), f"home/{operator}/.ssh/authorized_keys"):
        for path in sorted(root.glob(pattern)):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
    (root / "etc/machine-id").write_text("")  # systemd makes a new one at the next boot.
