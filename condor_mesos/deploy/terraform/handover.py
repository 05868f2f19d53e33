"""Giving the standing nodes their documents and our code through ssh, and waiting for their reports."""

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
from condor_mesos.deploy import access
from condor_mesos.deploy.progress import POLL_SECONDS, Say
from condor_mesos.deploy.shell import Shell, writing
from condor_mesos.errors import DeployError
from condor_mesos.node.document import FILE

BOOTSTRAP, HANDED, REPORT = (
    "/opt/condor-mesos/bootstrap.py",
    FILE.with_name("handed.json"),
    FILE.with_name("report.json"),
)
AT_ONCE = 6  # sshd turns logins away when ten are under way.
TELL_SECONDS = 60
DENIED_SECONDS = 300  # cloud-init may not have made the account yet.
SSH_FAILED = 255


class Delivery(NamedTuple):
    document: Json
    files: Mapping[str, str] = {}  # By their names in /etc/condor-mesos.
    bootstrap: str = ""  # A node that has the program keeps its own, which `upgrade` replaces.
    first: str = ""  # A script to run before the node gets its document.

    def script(self) -> str:
        files = {FILE.with_name(name): text for name, text in self.files.items()} | {HANDED: json.dumps(self.document)}
        return "\n".join(
            [
                "cloud-init status --wait >/dev/null",
                f"set -e; umask 022; mkdir -p {FILE.parent} {Path(BOOTSTRAP).parent}; umask 077",
                self.first,
                *(writing(path, text) for path, text in files.items()),
                f"if [ ! -e {BOOTSTRAP} ]; then {writing(BOOTSTRAP, self.bootstrap)}; fi",
                f"systemctl -q is-enabled condor-mesos-node.timer || python3 {BOOTSTRAP} --start",
            ]
        )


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
