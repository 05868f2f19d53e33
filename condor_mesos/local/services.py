"""Each service of a local pool: its configuration, its command, and how to tell that it is ready."""

import base64
import contextlib
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

import consul
import psutil
from kazoo.client import KazooClient

from condor_mesos.condor.tokens import Signer, scramble
from condor_mesos.errors import CondorMesosError
from condor_mesos.local import processes
from condor_mesos.local.install import Software
from condor_mesos.local.pool import CONSUL_TOKEN_FILE, HOST, Pool, account, as_user
from condor_mesos.local.processes import Service
from condor_mesos.node import condor, mesos, zookeeper
from condor_mesos.node import consul as consul_node
from condor_mesos.node.templating import render
from condor_mesos.planner.resources import Resources
from condor_mesos.scheduler.store.zookeeper import ROOT, make_client
from condor_mesos.settings import Settings
from condor_mesos.web.client import Client

KEY_FILE = "etc/POOL"
AGENT_PRINCIPAL = mesos.AGENT_PRINCIPAL


def listens(pool: Pool, name: str) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex((HOST, pool.port(name)))


def zookeeper_server(pool: Pool, software: Software, settings: Settings) -> Service:
    def ready() -> bool:
        with contextlib.suppress(OSError), socket.create_connection((HOST, pool.port("zookeeper")), 2) as server:
            server.sendall(b"srvr")
            if b"Mode:" in server.makefile("rb").read():
                close_root()
                return True
        return False

    def close_root() -> None:
        login = settings.zookeeper_username, pool.password("zookeeper")
        client = KazooClient(pool.address("zookeeper"), auth_data=[("digest", ":".join(login))])
        client.start()
        zookeeper.close_root(client, *login)
        client.stop()
        client.close()

    config = pool.write("etc/zoo.cfg", zookeeper.server_config(pool.folder("zookeeper"), HOST, pool.port("zookeeper")))
    return Service("zookeeper", [*software.zookeeper, config], ready, software.zookeeper_env)


def consul_server(pool: Pool, software: Software, settings: Settings) -> Service:
    def ready() -> bool:
        with contextlib.suppress(OSError, consul.ConsulException), consul.Consul(HOST, ports["http"]) as client:
            client.token, client.http.session.trust_env = admin, False
            consul_node.grant_workers(client, settings.consul_service, pool.password("consul"))
            return True
        return False

    ports = {"http": pool.port("consul"), "server": pool.port("consul-server"), "serf_lan": pool.port("consul-serf")}
    admin, key = pool.password("consul-admin"), base64.b64encode(pool.password("gossip")[:32].encode()).decode()
    pool.write(CONSUL_TOKEN_FILE, admin)
    config = consul_node.server_config(pool.folder("consul"), "local", HOST, ports, admin, key)
    return Service(
        "consul", [software.consul, "agent", "-config-file", pool.write("etc/consul.json", json.dumps(config))], ready
    )


def condor_head(pool: Pool, software: Software, settings: Settings) -> Service:
    def ready() -> bool:
        if not listens(pool, "condor"):
            return False
        command = as_user([str(software.condor / "bin/condor_status"), "-schedd", "-af", "Name"])
        return bool(subprocess.run(command, env=pool.user_environment(), capture_output=True).stdout.strip())

    user, home = account(), pool.folder("condor")
    for folder in ("spool", "execute", "lock"):
        (home / folder).mkdir(exist_ok=True)
    key_file = pool.hand_over(pool.write(KEY_FILE, scramble(pool.password("condor").encode())))
    token = Signer(key_file, settings.condor_trust_domain).mint(user.pw_name, ["READ", "WRITE"])
    pool.hand_over(pool.write("state/condor/tokens.d/user", token + "\n"))
    local = render("condor_local.conf", release=software.condor, home=home, directory=pool.directory, user=user)
    for name in condor.LEDGER_FOLDERS:
        pool.folder(f"ledger/{name}")
    pool.write(f"state/ledger/{condor.SENDMAIL}", render("sendmail.sh")).chmod(0o755)
    config = condor.head_config(settings, HOST, "localhost", [user.pw_name], pool.folder("ledger"))
    pool.write("etc/condor.conf", config + local)
    command = as_user([str(software.condor / "sbin/condor_master"), "-f"])
    return Service("condor-master", command, ready, {"CONDOR_CONFIG": str(pool.condor_config)})


def ledger(pool: Pool) -> Service:
    command = [sys.executable, "-P", "-m", "condor_mesos.ledger", pool.settings_file, pool.folder("ledger"), pool.home]
    return Service("ledger", [*map(str, command)], lambda: listens(pool, "ledger"))


def forget_workers(pool: Pool, settings: Settings) -> None:
    """Mesos's state, the workers and the lock do not outlive a stopped pool. All else in ZooKeeper does."""
    client, root = make_client(settings), f"{ROOT}/{settings.cluster_name}"
    client.start()
    of_mesos = [f"{zookeeper.MESOS_PATH}/{name}" for name in client.get_children(zookeeper.MESOS_PATH)]
    for path in (*of_mesos, *(f"{root}/{name}" for name in ("lock", "framework", "workers", "machines"))):
        client.delete(path, recursive=True)
    client.stop()
    client.close()


def requeue_jobs(pool: Pool) -> None:
    """Otherwise they would count as running after the next start, until their lease ran out."""

    def tool(*command: str) -> bytes:
        arguments = as_user([*command, "-constraint", "JobStatus == 2 && member(JobUniverse, {5, 11})"])
        return subprocess.run(arguments, env=pool.user_environment(), capture_output=True, timeout=5).stdout

    with contextlib.suppress(psutil.Error, OSError, subprocess.TimeoutExpired):
        if negotiator := processes.find(pool, "negotiator"):
            negotiator.suspend()
        deadline = time.monotonic() + 10
        while tool("condor_q", "-af", "ProcId") and time.monotonic() < deadline:
            tool("condor_vacate_job", "-fast")
            time.sleep(0.2)


def mesos_servers(pool: Pool, software: Software, settings: Settings) -> Iterator[Service]:
    agent_login = {"principal": AGENT_PRINCIPAL, "secret": pool.password("mesos-agent")}
    login = pool.write("etc/mesos-agent-login.json", json.dumps(agent_login))
    known = {settings.mesos_principal: pool.password("mesos"), AGENT_PRINCIPAL: agent_login["secret"]}
    logins = pool.write("etc/mesos-logins.json", json.dumps(mesos.credentials(known)))
    zk = pool.address("zookeeper") + zookeeper.MESOS_PATH
    zk_url = pool.write("etc/mesos-zk", f"zk://{settings.zookeeper_username}:{pool.password('zookeeper')}@{zk}")

    def service(name: str, program: str, flags: mesos.Flags, user: bool = False) -> Service:
        command = [str(software.mesos / program), *mesos.arguments(flags)]
        return Service(name, as_user(command) if user else command, lambda: listens(pool, name), software.mesos_env)

    for name in pool.masters:
        flags = mesos.master_flags(HOST, pool.port(name), pool.folder(name), pool.size.masters, zk_url, logins)
        yield service(name, "mesos-master", flags | {"agent_ping_timeout": "2secs"})
    size = pool.size
    total = Resources(size.agent_cpus, size.agent_memory, size.agent_disk, size.agent_gpus)
    for number in range(1, size.agents + 1):
        name = f"agent-{number}"
        flags = mesos.agent_flags(HOST, pool.port(name), pool.folder(name), f"zk://{zk}", login, logins) | {
            "hostname": name,
            "resources": mesos.resources_flag(total, [f"GPU-{number}{gpu:07x}" for gpu in range(size.agent_gpus)]),
            "switch_user": False,
            "registration_backoff_factor": "100ms",
            "authentication_backoff_factor": "100ms",
            "executor_environment_variables": f"file://{executor_environment(pool)}",
        }
        yield service(name, "mesos-agent", flags, user=settings.worker_runtime == "process")


def executor_environment(pool: Pool) -> str:
    wanted = ("PATH", "HOME", "DOCKER_", "LD_LIBRARY_PATH", "PYTHONPATH")
    variables = {name: value for name, value in pool.environment().items() if name.startswith(wanted)}
    return str(pool.write("etc/executor-environment.json", json.dumps(variables | processes.mark(pool))))


def schedulers(pool: Pool, settings: Settings) -> Iterator[Service]:
    def serving() -> bool:
        with contextlib.suppress(CondorMesosError):
            status = Client(settings).status()
            agents = [machine for machine in status["machines"] if machine["state"] != "inactive"]
            starting = {"stale", "mesos", "agents"} & {problem["code"] for problem in status["problems"]}
            current = status["settings_read_at"] >= pool.settings_file.stat().st_mtime
            return len(agents) >= pool.size.agents and current and not starting
        return False

    for name in pool.schedulers:
        flags = [f"--config={pool.settings_file}", f"--scheduler-name={name}", f"--api-port={pool.port(name)}"]
        command = [sys.executable, "-P", "-m", "condor_mesos", "run", *flags]
        yield Service(name, command, lambda name=name: listens(pool, name) and serving())  # type: ignore[misc]
