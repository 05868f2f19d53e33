"""A copy of Terraform's state on the masters, which hold the cluster's secrets anyway.

An exported folder has no secret, and so no state. The first command that needs the state fetches this copy.
"""

import hashlib
from pathlib import Path

from condor_mesos.deploy import changes
from condor_mesos.deploy.progress import Say
from condor_mesos.deploy.shell import Shell, writing
from condor_mesos.deploy.terraform import program
from condor_mesos.deploy.terraform.cluster import Cluster
from condor_mesos.errors import DeployError
from condor_mesos.node.document import FILE

LOCAL, EXPORTED, COPY = "terraform.tfstate", "exported-from.txt", FILE.with_name("terraform.tfstate")


def digest(package: str) -> str:
    return hashlib.sha256(package.encode()).hexdigest()


def save(cluster: Cluster, directory: Path, identity: Path | None, say: Say) -> None:
    shell, state = Shell.to(cluster, identity), program.ask(directory, "state", "pull").stdout
    for master in changes.masters(cluster.require_record().parameters):
        if not state or shell.run(master, f"set -e; umask 077; {writing(COPY, state)}").returncode:
            say(f"{master} did not get a copy of Terraform's state. Deploy again, or `export` may not work.")


def expect(directory: Path, cluster: Cluster) -> None:
    (directory / EXPORTED).write_text(f"{cluster.id}\n")


def fetch_if_exported(cluster: Cluster, directory: Path, identity: Path | None) -> None:
    if not (mark := directory / EXPORTED).exists() or mark.read_text().strip() != cluster.id:
        return
    if not (directory / LOCAL).exists():
        state = fetch(cluster, identity)
        (draft := directory / f"{LOCAL}.new").touch(0o600)
        draft.write_text(state)
        draft.replace(directory / LOCAL)
    mark.unlink()


def fetch(cluster: Cluster, identity: Path | None) -> str:
    """A copy that lacks a standing server is from before a plain `apply`, and would make that server a second time."""
    shell, error = Shell.to(cluster, identity), "No master is running."
    standing = [server.id for server in cluster.servers().values() if "node" in server.marks]
    for master in filter(shell.is_up, changes.masters(cluster.require_record().parameters)):
        result = shell.run(master, f"cat {COPY}")
        if not result.returncode and all(server in result.stdout for server in standing):
            return result.stdout
        error = result.stderr.strip() or "It is out of date."
    raise DeployError(
        f"Cannot get the masters' copy of Terraform's state. {error}\nIf ssh was refused, give --identity. Only "
        f"`condor-mesos deploy` makes that copy, so after a plain `apply` you need the old folder's {LOCAL}."
    )
