"""Whether this node does its work."""

import socket
from collections.abc import Iterator

import requests

from condor_mesos.node import ports
from condor_mesos.node.document import Document
from condor_mesos.provision import agent, gpu, host, systemd

TIMEOUT = 5


def faults(document: Document) -> Iterator[str]:
    """The most telling one comes first, and a caller that takes only that spares the other checks."""
    units = sorted(stamp.name for stamp in systemd.STAMPS.glob("*.service"))
    states = host.attempt("systemctl", "is-active", *units).stdout.split()
    if down := [unit for unit, state in zip(units, states, strict=False) if state != "active"]:
        yield f"systemd does not have {', '.join(down)} running"
    if not (host.ETC / "applied.json").exists():
        yield "its set-up is under way or has failed; see `journalctl -u condor-mesos-node`"
    if not host.succeeds("systemctl", "is-active", "ssh.service", "ssh.socket"):  # Either will do.
        yield "sshd does not run"
    address = host.address(document)
    if "master" in document.roles:
        if not in_quorum(address):
            yield "its ZooKeeper is not in a quorum"
        yield from silent("its Mesos master", f"{address}:{ports.MESOS_MASTER}/health")
        yield from silent("its scheduler", f"{address}:{ports.API}/health")
    if "schedd" in document.roles and not responds("condor_q", "-totals"):
        yield "the schedd does not answer"
    if document.role == "agent":
        if not responds("docker", "version"):
            yield "Docker does not answer"
        if agent.has_gpu() and not responds(gpu.nvidia_smi() or "nvidia-smi"):
            yield "its GPU's driver does not work"
    if document.role == "balancer":
        yield from silent("HAProxy", f"127.0.0.1:{ports.BALANCER_MONITOR}/up")
    else:
        yield from silent("Consul", f"127.0.0.1:{ports.CONSUL_HTTP}/v1/status/leader")


def responds(*command: str) -> bool:
    return host.succeeds("timeout", str(4 * TIMEOUT), *command)


def in_quorum(address: str) -> bool:
    try:
        with socket.create_connection((address, ports.ZOOKEEPER), TIMEOUT) as server:
            server.sendall(b"srvr")
            return b"Mode:" in server.makefile("rb").read()
    except OSError:
        return False


def silent(service: str, place: str) -> Iterator[str]:
    try:
        with requests.Session() as session:
            session.trust_env = False
            session.get(f"http://{place}", timeout=TIMEOUT).raise_for_status()
    except requests.RequestException:
        yield f"{service} fails its health check"
