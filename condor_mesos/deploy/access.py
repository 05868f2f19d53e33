"""Reaching a deployed cluster from outside: its nodes by ssh, and its API through the balancers."""

import contextlib
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from condor_mesos.cloud.heat.stack import SERVER, Part, Stack
from condor_mesos.cloud.power import OFF
from condor_mesos.cloud.project import Project, Server
from condor_mesos.deploy.terraform.cluster import Cluster
from condor_mesos.errors import CloudError, UnavailableError, UnknownNameError
from condor_mesos.node import certificate, ports, scheduler
from condor_mesos.node.document import Document
from condor_mesos.settings import Settings
from condor_mesos.settings import file as settings_file
from condor_mesos.web.client import Client

Deployed = Stack | Cluster
STANDING = re.compile(r"schedd|(master|balancer|agent)-\d{1,4}")
KEY_ADVICE = "Give the key pair's private key to `ssh-add`, or name its file in CONDOR_MESOS_IDENTITY."


class Node(NamedTuple):
    part: Part
    server: Server | None  # None if it was deleted behind Heat's back.


def nodes(stack: Deployed) -> dict[str, Node]:
    if isinstance(stack, Cluster):
        return {name: Node(Part(name, SERVER, one.id, "", "", ""), one) for name, one in stack.servers().items()}
    servers = {server.id: server for server in Project(stack.session).servers()}
    parts, found = stack.parts(), {}
    holders = {part.id: part for part in parts if part.kind == "scratch_agent.yaml"}  # Each stands for its server.
    for part in parts:
        if part.kind == SERVER:
            own = holders.get(part.stack_id.rpartition("/")[2], part)
            found[f"agent-{own.name}" if own.name.isdigit() else own.name] = Node(own, servers.get(part.id))
    return found


def node(stack: Deployed, name: str) -> Node:
    known = nodes(stack)
    if found := known.get(name.removeprefix(f"{stack.name}-")):
        return found
    raise UnknownNameError(f"The stack has no node named {name!r}. It has {', '.join(sorted(known)) or 'none'}.")


def standing(stack: Deployed) -> dict[str, Server]:
    """The servers of all nodes but the elastic VMs."""
    return {name: node.server for name, node in nodes(stack).items() if node.server and STANDING.fullmatch(name)}


def require_started(stack: Deployed) -> None:
    """A cluster is stopped if its schedd node and its masters are all off. One short request usually rules that out."""
    with contextlib.suppress(CloudError):  # The caller then meets the cluster as it is.
        if any(one.status in OFF for one in Project(stack.session).servers(name=f"{stack.name}-schedd")):
            heads = [one for name, one in standing(stack).items() if name.startswith(("schedd", "master"))]
            if heads and all(one.status in OFF for one in heads):
                raise UnavailableError(f"The cluster {stack.name} is stopped. `condor-mesos start` brings it back.")


class ClusterClient(Client):
    """When no leader answers, it asks the cloud whether that is because the cluster is stopped."""

    def __init__(self, stack: Deployed, settings: Settings, fingerprint: str) -> None:
        super().__init__(settings, fingerprint)
        self._stack = stack

    def leader(self) -> str:
        try:
            return super().leader()
        except UnavailableError:
            require_started(self._stack)
            raise


def document(stack: Deployed, role: str) -> Document:
    """With no stack, the cloud has only a part of the schedd node's."""
    if isinstance(stack, Cluster):
        return Document.parse(stack.require_record().schedd)
    return Document.parse(stack.metadata(f"{role}_document"))


def api(stack: Deployed) -> Client:
    """The cloud login is enough: the stack knows the password, and the certificate to expect."""
    if isinstance(stack, Cluster):
        record = stack.require_record()
        schedd, fingerprint = Document.parse(record.schedd), record.fingerprint
    else:
        schedd = document(stack, "schedd")
        entrance = document(stack, "balancer") if schedd.network.balancers else schedd
        fingerprint = certificate.fingerprint(certificate.of(entrance))
    url = f"https://{schedd.network.public}:{ports.DASHBOARD}"
    settings = settings_file.validate(scheduler.chosen(schedd.settings, {}) | {"api_urls": [url]})
    return ClusterClient(stack, settings, fingerprint)


def ssh_command(stack: Deployed, name: str, identity: Path | None, known_hosts: Path) -> list[str]:
    require_started(stack)
    schedd, server = document(stack, "schedd"), None
    if name not in ("schedd", *["master-0"] * schedd.network.compact) and not (server := node(stack, name).server):
        raise UnknownNameError(f"The server of {name} is gone. `condor-mesos deploy --replace {name}` makes another.")
    return route(schedd, server, identity, known_hosts)


def route(
    schedd: Document,
    server: Server | None,
    identity: Path | None,
    known_hosts: Path,
    alias: str = "",
    more: Sequence[str] = (),
) -> list[str]:
    """To the schedd node, or through it. Addresses come back in other stacks, so a host's key is kept by an id."""
    known_hosts.parent.mkdir(parents=True, exist_ok=True)

    def hop(host_id: str | None, *route: str) -> list[str]:
        options = ("StrictHostKeyChecking=accept-new", f'UserKnownHostsFile="{known_hosts}"', f"HostKeyAlias={host_id}")
        key = [f"-i{identity}"] if identity else []
        return ["ssh", *key, *(f"-o{option}" for option in (*options, *more)), f"-l{schedd.admin_user}", *route]

    entry = hop(alias or schedd.data_volume, f"-p{ports.SSH_ENTRY}", str(schedd.network.public))
    if not server:
        return entry
    return hop(server.id, f"-oProxyCommand={shlex.join(entry).replace('%', '%%')} -W %h:%p", server.address)


def has_key(public_key: str, identity: Path | None) -> bool:
    """Whether ssh can use the private half without asking for a passphrase."""

    def said(*command: str | Path) -> str:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout

    if not all(map(shutil.which, ("ssh", "ssh-add", "ssh-keygen"))):
        return False
    usual = (
        line.partition(" ")[2] for line in said("ssh", "-G", "cluster").splitlines() if line.startswith("identityfile ")
    )
    files = [identity] if identity else [Path(name).expanduser() for name in usual]
    known = said("ssh-add", "-L") + "".join(said("ssh-keygen", "-y", "-P", "", "-f", file) for file in files)
    return any(word in known.split() for word in public_key.split()[1:2])
