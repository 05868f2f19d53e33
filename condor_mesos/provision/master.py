"""A master's services: ZooKeeper, Consul's tokens, the Mesos master and the scheduler."""

import contextlib
import json
import logging
import socket
from pathlib import Path
from typing import Any

import consul
import requests
from kazoo.client import KazooClient
from kazoo.exceptions import KazooException
from kazoo.handlers.threading import KazooTimeoutError

from condor_mesos.condor.tokens import scramble
from condor_mesos.errors import UnavailableError
from condor_mesos.mesos.operator import Operator
from condor_mesos.node import consul as consul_node
from condor_mesos.node import mesos, ports, scheduler, zookeeper
from condor_mesos.node.document import CLOUD_CA, TRUSTED, Document
from condor_mesos.provision import host, software, systemd
from condor_mesos.provision.systemd import Service
from condor_mesos.settings import Settings
from condor_mesos.settings import file as settings_file
from condor_mesos.settings.file import NODE_SETTINGS

SYSTEM_CAS = Path("/etc/ssl/certs/ca-certificates.crt")
CONSUL_ID = Path("/var/lib/consul/node-id")


def get(url: str, **options: Any) -> requests.Response:
    """With no proxy, since it asks one of this node's own services."""
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=5, **options)


def write_settings(document: Document, values: dict[str, Any]) -> None:
    """Settings that are not valid leave the old ones in place."""
    settings_file.validate(values)
    host.write_secret(scheduler.SIGNING_KEY, scramble(document.secret("signing").encode()))
    host.write_secret(NODE_SETTINGS, settings_file.dump(values))


def configure(document: Document) -> None:
    """OpenStack's clients would trust only a list of their own, which lacks what a cloud has put in its images."""
    host.write(TRUSTED, b"\n".join(file.read_bytes() for file in (SYSTEM_CAS, CLOUD_CA) if file.exists()))
    write_settings(document, scheduler.master_values(document, host.address(document)))


def settings() -> Settings:
    return settings_file.load(NODE_SETTINGS)


def start_zookeeper(document: Document) -> None:
    address, ensemble = host.address(document), [str(master) for master in document.network.masters]
    host.system_account("zookeeper")
    data = host.folder("/var/lib/zookeeper", "zookeeper", 0o700)
    host.write(data / "myid", f"{ensemble.index(address) + 1}\n")
    config = host.write(host.ETC / "zoo.cfg", zookeeper.server_config(data, address, ports.ZOOKEEPER, ensemble))
    logins = host.write_secret(host.ETC / "zoo.jaas", zookeeper.peer_logins(document.secret("zookeeper")), "zookeeper")
    command = [
        software.program("java"),
        *("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:+ExitOnOutOfMemoryError"),
        *(f"-Djava.security.auth.login.config={logins}", "-cp", software.ZOOKEEPER_JARS),
        *("org.apache.zookeeper.server.quorum.QuorumPeerMain", config),
    ]
    systemd.start(Service("zookeeper", command, [config, logins], service={"User": "zookeeper"}))


def close_zookeeper(document: Document) -> None:
    address, login = host.address(document), (settings().zookeeper_username, document.secret("zookeeper"))

    def closed() -> bool:
        with socket.create_connection((address, ports.ZOOKEEPER), 2) as server:
            server.sendall(b"srvr")
            if b"Mode:" not in server.makefile("rb").read():
                return False
        client = KazooClient(f"{address}:{ports.ZOOKEEPER}", auth_data=[("digest", ":".join(login))])
        with contextlib.ExitStack() as stack:
            client.start()
            stack.callback(client.stop)
            zookeeper.close_root(client, *login)
        return True

    logging.getLogger("kazoo").setLevel(logging.CRITICAL)
    systemd.wait("zookeeper", closed, "the masters have no quorum", KazooException, KazooTimeoutError)


def grant_tokens(document: Document) -> None:
    def granted() -> bool:
        with consul.Consul("127.0.0.1", ports.CONSUL_HTTP, document.token("consul_admin", "admin")) as admin:
            admin.http.session.trust_env = False
            consul_node.grant_nodes(admin, document)
            consul_node.grant_workers(admin, service, document.token("consul_member", "workers"))
        return True

    service = settings().consul_service
    systemd.wait("consul", granted, "Consul has no leader", consul.ConsulException)

    def votes() -> bool:
        """A server that joins gets its vote some seconds later. Until then, losing another master could end Consul."""
        url = f"http://127.0.0.1:{ports.CONSUL_HTTP}/v1/operator/raft/configuration"
        servers = get(url, headers={"X-Consul-Token": document.token("consul_admin", "admin")}).json()["Servers"]
        return any(one["Voter"] and one["ID"] == CONSUL_ID.read_text().strip() for one in servers)

    systemd.wait("consul", votes, "this master has no vote in Consul")


def start_mesos(document: Document) -> None:
    own = settings()
    host.system_account("mesos")
    known = {own.mesos_principal: document.secret("framework"), mesos.AGENT_PRINCIPAL: document.secret("agent")}
    logins = host.write_secret(host.ETC / "mesos-logins.json", json.dumps(mesos.credentials(known)), "mesos")
    url = f"zk://{own.zookeeper_username}:{document.secret('zookeeper')}@{','.join(own.zookeeper_hosts)}"
    url_file = host.write_secret(host.ETC / "mesos-zk", url + zookeeper.MESOS_PATH, "mesos")
    work = host.folder("/var/lib/mesos", "mesos", 0o700)
    flags = mesos.master_flags(
        host.address(document), ports.MESOS_MASTER, work, len(own.mesos_masters), url_file, logins
    )
    flags["agent_ping_timeout"] = "5secs"  # An agent is unreachable after five. That ends none of its jobs.
    command = [software.program("mesos-master"), *mesos.arguments(flags)]
    systemd.start(Service("mesos-master", command, [logins, url_file], service={"User": "mesos"}))
    operator = Operator(own.mesos_masters, own.mesos_login)
    systemd.wait("mesos-master", lambda: operator.call("GET_MASTER"), "Mesos has no leader", UnavailableError)

    def has_the_log() -> bool:
        """Until a new master has copied the others' log, it does not count towards their quorum."""
        url = f"http://{host.address(document)}:{ports.MESOS_MASTER}/metrics/snapshot"
        return bool(get(url, auth=own.mesos_login).json()["registrar/log/recovered"])

    systemd.wait("mesos-master", has_the_log, "Mesos has not copied its log from the other masters", KeyError)


def start_scheduler(document: Document) -> None:
    """It reads its settings again by itself. Another release has another path, and so restarts it."""
    command = [software.program("condor-mesos").resolve(), "run", f"--config={NODE_SETTINGS}"]
    systemd.start(Service("condor-mesos", command))
    health = f"http://{host.address(document)}:{ports.API}/health"
    systemd.wait("condor-mesos", lambda: get(health).ok, "the scheduler is not healthy")


def reach_cloud(document: Document) -> None:
    """As the leader will, so that a cluster which could make no VM is not called ready."""
    if document.credential.get("id") and settings().elastic_pools:
        from condor_mesos.cloud import login, project, retries  # OpenStack's clients take a second to import.

        project.Project(login.as_master(document, TRUSTED, retries.RetryPolicy())).flavors()
