"""Reaching a deployed cluster from outside: its nodes by ssh, and its API through the balancers."""

import shlex
from pathlib import Path
from typing import NamedTuple

from condor_mesos.cloud.heat.stack import SERVER, Part, Stack
from condor_mesos.cloud.project import Project, Server
from condor_mesos.errors import UnknownNameError
from condor_mesos.node import certificate, ports, scheduler
from condor_mesos.node.document import Document
from condor_mesos.settings import file as settings_file
from condor_mesos.web.client import Client


class Node(NamedTuple):
    part: Part
    server: Server | None  # None if it was deleted behind Heat's back.


def nodes(stack: Stack) -> dict[str, Node]:
    servers = {server.id: server for server in Project(stack.session).servers()}
    parts, found = stack.parts(), {}
    holders = {part.id: part for part in parts if part.kind == "scratch_agent.yaml"}  # Each stands for its server.
    for part in parts:
        if part.kind == SERVER:
            own = holders.get(part.stack_id.rpartition("/")[2], part)
            found[f"agent-{own.name}" if own.name.isdigit() else own.name] = Node(own, servers.get(part.id))
    return found


def node(stack: Stack, name: str) -> Node:
    known = nodes(stack)
    if found := known.get(name.removeprefix(f"{stack.name}-")):
        return found
    raise UnknownNameError(f"The stack has no node named {name!r}. It has {', '.join(sorted(known)) or 'none'}.")


def document(stack: Stack, role: str) -> Document:
    return Document.parse(stack.metadata(f"{role}_document"))


def api(stack: Stack) -> Client:
    """The cloud login is enough: the stack knows the password, and the certificate to expect."""
    schedd = document(stack, "schedd")
    entrance = document(stack, "balancer") if schedd.network.balancers else schedd
    url = f"https://{schedd.network.public}:{ports.DASHBOARD}"
    settings = settings_file.validate(scheduler.chosen(schedd.settings, {}) | {"api_urls": [url]})
    return Client(settings, certificate.fingerprint(certificate.of(entrance)))


def ssh_command(stack: Stack, name: str, identity: Path | None, known_hosts: Path) -> list[str]:
    server = None
    if name != "schedd" and not (server := node(stack, name).server):
        raise UnknownNameError(f"The server of {name} is gone. `condor-mesos deploy --replace {name}` makes another.")
    return route(document(stack, "schedd"), server, identity, known_hosts)


def route(schedd: Document, server: Server | None, identity: Path | None, known_hosts: Path) -> list[str]:
    """To the schedd node, or through it. Addresses come back in other stacks, so a host's key is kept by an id."""
    known_hosts.parent.mkdir(parents=True, exist_ok=True)

    def hop(host_id: str | None, *route: str) -> list[str]:
        options = ("StrictHostKeyChecking=accept-new", f'UserKnownHostsFile="{known_hosts}"', f"HostKeyAlias={host_id}")
        key = [f"-i{identity}"] if identity else []
        return ["ssh", *key, *(f"-o{option}" for option in options), f"-l{schedd.admin_user}", *route]

    entry = hop(schedd.data_volume, f"-p{ports.SSH_ENTRY}", str(schedd.network.public))
    if not server:
        return entry
    return hop(server.id, f"-oProxyCommand={shlex.join(entry).replace('%', '%%')} -W %h:%p", server.address)
