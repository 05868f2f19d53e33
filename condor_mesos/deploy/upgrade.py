"""Putting the stack's code on its running nodes. Jobs, workers and their executors run on."""

import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from condor_mesos.cloud import marks
from condor_mesos.deploy import access, deployment
from condor_mesos.deploy.progress import POLL_SECONDS, Say
from condor_mesos.errors import CondorMesosError, DeployError

ELASTIC_AT_ONCE = 4
LEADER_WITHIN = 120


def roll(stack: access.Deployed, identity: Path | None, known_hosts: Path, say: Say) -> None:
    """Agents first, and the leader last, so that a release that fails does so where it matters least."""
    deployment.require_up(nodes := access.nodes(stack))
    schedd, client = access.document(stack, "schedd"), access.api(stack)
    command = ["sudo", "python3", "/opt/condor-mesos/bootstrap.py", "--upgrade", schedd.software.package_url or ""]

    def upgrade(name: str) -> bool:
        ssh = access.route(schedd, None if name == "schedd" else nodes[name].server, identity, known_hosts)
        result = subprocess.run([*ssh, shlex.join(command)], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        said = result.stderr.strip() if result.returncode else result.stdout.splitlines()[-1]
        say(f"{name}: {said}")
        return not result.returncode

    def leader() -> str:
        """Nobody, if the present release is too broken to lead."""
        try:
            return str(client.status()["leader"]["name"])
        except CondorMesosError:
            return ""

    fixed = sorted(name for name, node in nodes.items() if deployment.FIXED_PART.fullmatch(node.part.name))
    last = leader()
    for name in sorted(fixed, key=lambda name: (name.startswith("master"), name == last)):
        if not upgrade(name):
            raise DeployError(
                f"The upgrade stopped at {name}, and the nodes after it are as they were. Mend the cause and upgrade "
                "again, or deploy the earlier folder and upgrade to go back. If ssh was refused, give --identity."
            )
    deadline = time.monotonic() + LEADER_WITHIN
    while not leader():
        if time.monotonic() > deadline:
            raise DeployError("No master leads with this release. Deploy the earlier folder and upgrade, to go back.")
        time.sleep(POLL_SECONDS)
    with ThreadPoolExecutor(ELASTIC_AT_ONCE) as threads:
        elastic = [name for name, node in nodes.items() if name not in fixed and is_agent(node, stack)]
        if left := [name for name, done in zip(elastic, threads.map(upgrade, elastic), strict=True) if not done]:
            raise DeployError(
                f"Every node is upgraded but for {', '.join(left)}. If they are starting or going, try later."
            )


def is_agent(elastic: access.Node, stack: access.Deployed) -> bool:
    """An image's builder has nothing to upgrade. The new leader replaces it."""
    vm = elastic.server and marks.read(elastic.server.marks, stack.id)
    return bool(elastic.server) and not (vm and vm.is_builder)
