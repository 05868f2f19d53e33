"""Running scripts as root on a cluster's nodes, with nobody at the terminal."""

import base64
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import click

from condor_mesos.cloud.project import Server
from condor_mesos.deploy import access
from condor_mesos.errors import DeployError
from condor_mesos.node.document import Document

TIME_LIMITS = ("ConnectTimeout=10", "ServerAliveInterval=5")  # Without them, ssh waits for a hung node without end.
UNATTENDED = ("BatchMode=yes", "ControlPath=none", *TIME_LIMITS)


def known_hosts() -> Path:
    if not shutil.which("ssh"):
        raise DeployError("There is no `ssh` on the PATH. Install OpenSSH's client.")
    return Path(click.get_app_dir("condor-mesos"), "known_hosts")


def writing(path: object, text: str) -> str:
    """A script that replaces the file in one step."""
    encoded = base64.b64encode(text.encode()).decode()
    return f"echo '{encoded}' | base64 -d >{path}.new; sync {path}.new; mv {path}.new {path}"


class Shell:
    def __init__(
        self, schedd: Document, servers: Mapping[str, Server], identity: Path | None, known_hosts: Path
    ) -> None:
        self._schedd, self._servers, self._identity, self._known_hosts = schedd, servers, identity, known_hosts
        # A new schedd node has a host key of its own until it has mounted the volume, which may have an older one.
        self._alias = servers["schedd"].id if "schedd" in servers else ""

    @classmethod
    def to(cls, cluster: access.Deployed, identity: Path | None, new_schedd: bool = False) -> Self:
        servers = {name: node.server for name, node in access.nodes(cluster).items() if node.server}
        shell = cls(access.document(cluster, "schedd"), servers, identity, known_hosts())
        shell._alias = shell._alias if new_schedd else ""
        return shell

    def is_up(self, name: str) -> bool:
        return name in self._servers and self._servers[name].status == "ACTIVE"

    def run(self, name: str, script: str) -> "subprocess.CompletedProcess[str]":
        server = None if name == "schedd" else self._servers[name]
        ssh = access.route(self._schedd, server, self._identity, self._known_hosts, self._alias, UNATTENDED)
        whole = f"{{\n{script}\n}} </dev/null\n"  # The shell runs none of it unless all of it arrives.
        result = subprocess.run([*ssh, "sudo sh"], input=whole, capture_output=True, text=True, errors="replace")
        if name == "schedd" and "HOST IDENTIFICATION HAS CHANGED" in result.stderr:
            self._alias = ""
        return result

    def pin(self) -> None:
        """Notes the volume's host key, so that no later login has to take it on trust."""
        self._alias = ""
        self.run("schedd", "true")
