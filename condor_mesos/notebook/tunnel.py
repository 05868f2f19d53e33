"""The way from the user's own machine to a notebook."""

import getpass
import os
import shlex
from dataclasses import dataclass

from condor_mesos.node import ports
from condor_mesos.notebook import queue
from condor_mesos.notebook.files import Address
from condor_mesos.web import relay


@dataclass(frozen=True)
class Way:
    ssh: str | None  # Nobody needs a tunnel to a local pool on their own machine.
    url: str


def entry() -> tuple[str, str] | None:
    """The host and the port at which the user logs in. On a cluster, a session knows only the proxy's side of that."""
    if relay.SOCKET.exists():
        return queue.setting("TCP_FORWARDING_HOST") or queue.setting("NETWORK_INTERFACE"), str(ports.SSH_ENTRY)
    session = os.environ.get("SSH_CONNECTION", "").split()
    return (session[2], session[3]) if len(session) == 4 else None


def way_to(address: Address, local_port: int) -> Way:
    page = f"lab?token={address.token}"
    if not (found := entry()):
        return Way(None, f"http://{address.host}:{address.port}/{page}")
    host, port = found
    # Without 127.0.0.1, ssh would settle for ::1 if another program had the port, which would then get the token.
    forward = f"127.0.0.1:{local_port}:{address.host}:{address.port}"
    command = ["ssh", "-N", "-o", "ExitOnForwardFailure=yes", "-L", forward, "-p", port, f"{getpass.getuser()}@{host}"]
    return Way(shlex.join(command), f"http://127.0.0.1:{local_port}/{page}")
