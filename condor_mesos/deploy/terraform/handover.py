"""Giving the standing nodes their documents and our code through ssh, and waiting for their reports."""

import base64
import contextlib
import json
import shlex
import subprocess
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from condor_mesos.cloud.heat.stack import Json
from condor_mesos.cloud.project import Server
from condor_mesos.deploy import access
from condor_mesos.deploy.progress import POLL_SECONDS, Say
from condor_mesos.errors import DeployError
from condor_mesos.node.document import FILE, Document

BOOTSTRAP, HANDED, REPORT = (
    "/opt/condor-mesos/bootstrap.py",
    FILE.with_name("handed.json"),
    FILE.with_name("report.json"),
)
UNATTENDED = ("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5", "ControlPath=none")
AT_ONCE = 6  # sshd turns logins away when ten are under way.
TELL_SECONDS = 60
DENIED_SECONDS = 300  # cloud-init may not have made the account yet.
SSH_FAILED = 255


class Delivery(NamedTuple):
    document: Json
    files: Mapping[str, str] = {}  # By their names in /etc/condor-mesos.
    bootstrap: str = ""  # A node that has the program keeps its own, which `upgrade` replaces.

    def script(self) -> str:
        def write(path: object, text: str) -> str:
            encoded = base64.b64encode(text.encode()).decode()
            return f"echo '{encoded}' | base64 -d >{path}.new; sync {path}.new; mv {path}.new {path}"

        files = {FILE.with_name(name): text for name, text in self.files.items()} | {HANDED: json.dumps(self.document)}
        return "\n".join(
            [
                "cloud-init status --wait >/dev/null",
                f"set -e; umask 022; mkdir -p {FILE.parent} {Path(BOOTSTRAP).parent}; umask 077",
                *(write(path, text) for path, text in files.items()),
                f"if [ ! -e {BOOTSTRAP} ]; then {write(BOOTSTRAP, self.bootstrap)}; fi",
                f"systemctl -q is-enabled condor-mesos-node.timer || python3 {BOOTSTRAP} --start",
            ]
        )


class Shell:
    """Runs scripts as root on a cluster's nodes."""

    def __init__(
        self, schedd: Document, servers: Mapping[str, Server], identity: Path | None, known_hosts: Path
    ) -> None:
        self._schedd, self._servers, self._identity, self._known_hosts = schedd, servers, identity, known_hosts
        # A new schedd node has a host key of its own until it has mounted the volume, which may have an older one.
        self._alias = servers["schedd"].id if "schedd" in servers else ""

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


def hand_over(shell: Shell, deliveries: Mapping[str, Delivery], timeout: float, say: Say) -> None:
    """Returns when each has applied its document. Connections break as nodes come up, so every call may be repeated."""
    waiting, delivered = dict.fromkeys(deliveries, ""), set[str]()  # With the last thing that ssh said.
    denied_since: dict[str, float] = {}

    def advance(name: str) -> Json:
        if name not in delivered and not attempt(name, deliveries[name].script()).returncode:
            delivered.add(name)
            say(f"{name}: has its description")
        if name not in delivered:
            return {}
        reported = f"grep -s {shlex.quote(deliveries[name].document['update_id'])} {REPORT}"
        answer = attempt(name, f"{reported} || {{ timeout 10 systemctl start condor-mesos-node; {reported}; }}").stdout
        with contextlib.suppress(ValueError):
            return dict(json.loads(answer))
        return {}

    def attempt(name: str, script: str) -> "subprocess.CompletedProcess[str]":
        result = shell.run(name, script)
        failed = result.returncode == SSH_FAILED or (result.returncode and name not in delivered)
        waiting[name] = " ".join(result.stderr.split())[-300:] if failed else "it is setting itself up"
        if "Permission denied" not in waiting[name]:
            denied_since.pop(name, None)
        elif time.monotonic() > denied_since.setdefault(name, time.monotonic()) + DENIED_SECONDS:
            raise DeployError(f"{name} refuses ssh. {access.KEY_ADVICE} Then apply again.")
        return result

    deadline, tell_at = time.monotonic() + timeout, time.monotonic() + TELL_SECONDS
    with ThreadPoolExecutor(AT_ONCE) as threads:
        while waiting:
            for name, report in [*zip([*waiting], threads.map(advance, [*waiting]), strict=True)]:
                if report.get("status") == "FAILURE":
                    raise DeployError(f"{report['reason']}\nMend the cause and apply again, or destroy the cluster.")
                if report:
                    say(f"{name}: ready")
                    del waiting[name]
            lines = [f"{name}: {state}" for name, state in waiting.items()]
            if waiting and time.monotonic() > deadline:
                advice = "This machine must reach the cluster's port 31042: check floating_ip and allowed_cidrs."
                raise DeployError("\n".join(["These nodes are not ready after boot_timeout:", *lines, advice]))
            if waiting and time.monotonic() > tell_at:
                say("\n".join(lines))
                tell_at = time.monotonic() + TELL_SECONDS
            time.sleep(POLL_SECONDS if waiting else 0)
