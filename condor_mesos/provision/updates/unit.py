"""The step of a node's set-up that turns its automatic updates on or off."""

from pathlib import Path

from condor_mesos.node.document import Document
from condor_mesos.provision import host, software, systemd

NAME = "condor-mesos-updates"
NO_OWN_UPGRADES = Path("/etc/apt/apt.conf.d/99condor-mesos-updates")


def configure(document: Document) -> None:
    """The distribution's own timer would bring a bad update to all nodes at once, so ours takes its place."""
    if not document.automatic_updates:
        systemd.stop(NAME)
        NO_OWN_UPGRADES.unlink(missing_ok=True)
        return
    host.write(NO_OWN_UPGRADES, 'APT::Periodic::Unattended-Upgrade "0";\n')
    python = software.program("condor-mesos").resolve().with_name("python")  # Another release restarts it.
    systemd.start(systemd.Service(NAME, [python, "-Pu", "-m", __package__]))
