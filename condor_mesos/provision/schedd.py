"""The schedd node: the data volume, logins, and HTCondor's head daemons."""

import math
import socket
import sys
from pathlib import Path

from condor_mesos.ledger.volume import RULES
from condor_mesos.node import condor, ports, scheduler
from condor_mesos.node.document import Document
from condor_mesos.node.templating import render
from condor_mesos.provision import disks, host, master, network, shares, software, storage, systemd, users
from condor_mesos.provision.systemd import Service
from condor_mesos.provision.updates.jobs import NO_STARTS
from condor_mesos.provision.users import HOMES, KEYS, VOLUME
from condor_mesos.settings.file import NODE_SETTINGS
from condor_mesos.web import relay

SPOOL, HOST_KEYS, LEDGER = VOLUME / "spool", VOLUME / "ssh", VOLUME / "ledger"
SSHD = f"""AuthorizedKeysFile .ssh/authorized_keys {KEYS}/%u
PasswordAuthentication no
ClientAliveInterval 30
ClientAliveCountMax 10
"""


def configure(document: Document) -> None:
    master.write_settings(document, scheduler.schedd_values(document))


def mount_volume(document: Document) -> None:
    assert document.data_volume
    disks.mount(document.data_volume, VOLUME)


def open_logins(document: Document) -> None:
    """The homes and the host's keys are the volume's, so a new schedd node looks like the old one."""
    operator, home = document.admin_user, Path("/home")
    if not (KEYS / operator).exists():  # The key pair's, from the home that the volume is about to hide.
        host.write(KEYS / operator, (home / operator / ".ssh/authorized_keys").read_bytes())
    for key in Path("/etc/ssh").glob("ssh_host_*_key*"):
        if not (kept := HOST_KEYS / key.name).exists():
            host.write_secret(kept, key.read_bytes())
        key.write_bytes(kept.read_bytes())
    host.write("/etc/ssh/sshd_config.d/10-condor-mesos.conf", SSHD)
    host.run("systemctl", "try-reload-or-restart", "ssh")
    HOMES.mkdir(exist_ok=True)
    systemd.mount(HOMES, home, Type="none", Options="bind,nofail")
    users.make_home(operator)
    users.apply(users.Registry.read(), operator)


def open_relay(_: Document) -> None:
    systemd.listen("condor-mesos-why", relay.SOCKET, f"{sys.executable} -P -m {relay.__name__}")


def start_ledger(document: Document) -> None:
    """Another release has another path, and so restarts it."""
    python = software.program("condor-mesos").resolve().with_name("python")
    command = [python, "-P", "-m", "condor_mesos.ledger", NODE_SETTINGS, LEDGER, HOMES]
    if storage.device_of(document):
        command += [VOLUME, str(document.storage.home_quota or 0)]
    unit = {**network.BEHIND_FIREWALL, "RequiresMountsFor": f"{VOLUME} /home"}
    systemd.start(Service("condor-mesos-ledger", command, unit=unit))

    def listens() -> bool:
        with socket.create_connection((str(document.network.schedd), ports.LEDGER), 2):
            return True

    systemd.wait("condor-mesos-ledger", listens, "the ledger does not answer")


def start_condor(document: Document) -> None:
    host.system_account("condor")
    for path in ("/var/lib/condor", "/var/log/condor", SPOOL):
        host.folder(path, "condor")
    host.write(LEDGER / condor.SENDMAIL, render("sendmail.sh")).chmod(0o755)
    for name in condor.LEDGER_FOLDERS:
        host.folder(LEDGER / name, "condor", 0o700)
    program, registry = software.program("condor_master").resolve(), users.Registry.read()
    submitters = [document.admin_user, *(name for name, user in registry.users.items() if not user.removed), "root"]
    revoked = {name: user.revoked_at for name, user in registry.users.items() if user.revoked_at}
    config = condor.head_config(master.settings(), str(document.network.schedd), host.name(), submitters, LEDGER)
    config += render(
        "condor_node.conf", release=program.parent.parent, spool=SPOOL, network=document.network, revoked=revoked
    )
    config += f"\ninclude ifexist : {LEDGER / RULES}\ninclude ifexist : {NO_STARTS}\n"
    file = host.write("/etc/condor/condor_config", config)
    patience = math.ceil(master.settings().job_lease / 4)
    service = {
        "ExecStartPre": [
            "install --directory --owner=condor --group=condor /run/condor",
            # The schedd holds a running job whose folder it cannot enter.
            f"-timeout {patience} sh -c 'until systemctl start {shares.SERVICE}; do sleep 2; done'",
        ],
        "TimeoutStartSec": patience + 60,
        "ExecReload": "kill -HUP $MAINPID",
        "KillMode": "mixed",
        "KillSignal": "SIGQUIT",  # Running jobs go on, and the next schedd finds them again.
        "TasksMax": "infinity",
    }
    unit = {**network.BEHIND_FIREWALL, "RequiresMountsFor": f"{VOLUME} /home", "AssertPathIsDirectory": SPOOL}
    unit["After"] = f"{unit['After']} {storage.PROJECT_UNIT}"
    systemd.start(Service("condor", [program, "-f"], [file], reloads=True, unit=unit, service=service))

    def takes_jobs() -> bool:
        allowed = host.attempt("condor_config_val", "-schedd", "SCHEDD.ALLOW_WRITE").stdout.split()
        known = {name.partition("@")[0] for name in allowed}
        return known == {*submitters} and bool(host.attempt("condor_status", "-schedd", "-af", "Name").stdout)

    systemd.wait("condor", takes_jobs, "the schedd does not answer; see /var/log/condor")
