"""What each role installs, and the steps that set it up. Every step is safe to run again."""

import contextlib
import fcntl
import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence

from condor_mesos.errors import CondorMesosError, SetupError
from condor_mesos.executor.spec import NODE_IMAGE
from condor_mesos.node.document import FILE, Document, Role
from condor_mesos.node.sources import Software
from condor_mesos.provision import (
    agent,
    balancer,
    cvmfs,
    faults,
    host,
    master,
    network,
    restarts,
    schedd,
    sealing,
    shares,
    software,
    storage,
)
from condor_mesos.provision.updates import packages, unit

PROGRAMS: dict[str, Callable[[Software], None]] = {
    "the command": software.install_own,
    "network tools": software.install_network_tools,
    "ZooKeeper": software.install_zookeeper,
    "Docker": software.install_docker,
    "HAProxy": software.install_haproxy,
    "keepalived": software.install_keepalived,
    "squid": software.install_squid,
    "the NFS client": software.install_nfs_client,
    "the NFS server": software.install_nfs_server,
    "the storage tools": software.install_storage_tools,
    "the CephFS client": software.install_ceph_client,
    "Consul": software.install_consul,
    "Mesos": software.install_mesos,
    "HTCondor": software.install_condor,
    "the tools for jobs": software.install_job_tools,
    "micromamba": software.install_micromamba,
    "Apptainer": software.install_apptainer,
    "`packages`": software.install_packages,
    "CVMFS": software.install_cvmfs,
    "the GPU driver": software.install_gpu_support,
}

Act = Callable[[Document], None]
Step = tuple[str, Act]
Say = Callable[[str], None]


def needs(document: Document) -> list[str]:
    return [*dict.fromkeys(name for role in document.roles for name in needs_of(role, document))]


def needs_of(role: Role, document: Document) -> list[str]:
    member = ["the command", "network tools", "Consul"]
    kinds, homes = {mount.type for mount in document.shares.shared_mounts.values()}, document.shares.shared_homes
    clients = {
        "CVMFS": document.cvmfs.repositories,
        "the NFS client": homes or "nfs" in kinds,
        "the CephFS client": "ceph" in kinds,
    }
    folders = [name for name, needed in clients.items() if needed]
    for_jobs, image = ["the tools for jobs", "micromamba", "Apptainer"], document.software.worker_image
    match role:
        case "master":
            return [*member, "ZooKeeper", "Mesos"]
        case "agent":
            for_image = ["HTCondor", *for_jobs, "`packages`"] if image == NODE_IMAGE else []
            return [*member, "Docker", "Mesos", *for_image, *folders, *(["the GPU driver"] if agent.has_gpu() else [])]
        case "schedd":
            squid = ["squid"] if document.cvmfs.ams_use_local_squid else []
            for_users = [*(for_jobs if image else []), "`packages`"]
            for_volume = ["the storage tools", *(["the NFS server"] if homes else [])]
            return [*member, "HTCondor", *for_users, *folders, *squid, *for_volume]
        case "balancer":
            return ["the command", "keepalived"]


def steps(document: Document) -> list[Step]:
    """A compact node takes the master's step where both roles have one, and has its firewall before any service."""
    found: dict[str, Act] = {"raise the firewall": network.raise_firewall} if document.roles[1:] else {}
    for role in document.roles:
        for name, act in steps_of(role, document):
            found.setdefault(name, act)
    return [*found.items()]


def steps_of(role: Role, document: Document) -> list[Step]:
    member: list[Step] = [("start Consul", network.start_consul), ("start DNS", network.start_dns)]
    firewall = "raise the firewall", network.raise_firewall
    software_area = [("set up CVMFS", cvmfs.start_client)] if document.cvmfs.repositories else []
    match role:
        case "master":
            return [
                ("write the settings", master.configure),
                ("start ZooKeeper", master.start_zookeeper),
                *member,
                ("join ZooKeeper's quorum", master.close_zookeeper),
                ("make Consul's tokens", master.grant_tokens),
                ("start Mesos", master.start_mesos),
                ("start the scheduler", master.start_scheduler),
            ]
        case "agent":
            return [
                firewall,
                *member,
                ("mount the scratch volume", agent.mount_scratch),
                *software_area,
                ("set Docker's proxy", agent.route_pulls),
                ("start Docker", agent.start_docker),
                ("mount the shared folders", shares.mount),
                *([("run the pool's bootstrap", agent.run_bootstrap)] if document.bootstrap else []),
                *([("answer the leader's probes", agent.open_census)] if document.pool else []),
                *(
                    [("make the worker image", agent.make_image)]
                    if document.software.worker_image == NODE_IMAGE
                    else []
                ),
                *([("refresh the worker image", agent.refresh_image)] if agent.PULLED_BY_BUILDER.exists() else []),
                ("retire outdated workers", agent.announce_revision),
                ("start Mesos", agent.start_mesos),
            ]
        case "schedd":
            return [
                ("write the settings", schedd.configure),
                firewall,
                *member,
                ("mount the data volume", schedd.mount_volume),
                ("keep room for the queue", storage.keep_reserve),
                ("open the logins", schedd.open_logins),
                ("open /project", storage.open_project),
                ("share the homes", shares.export_homes),
                ("set up squid", cvmfs.run_squid),
                *software_area,
                ("mount the shared folders", shares.mount),
                ("start HTCondor", schedd.start_condor),
                ("start the ledger", schedd.start_ledger),
                ("answer users' `why`", schedd.open_relay),
            ]
        case "balancer":
            return [("start keepalived", balancer.start_keepalived)]


@contextlib.contextmanager
def step(name: str, say: Say) -> Iterator[None]:
    say(f"==> {name}")
    faults.STEP.set(name)
    try:
        yield
    except (CondorMesosError, OSError) as error:
        raise SetupError(f"step '{name}' failed: {error}") from None


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """As root, and after any other set-up has ended."""
    if os.geteuid():
        raise SetupError("Only root can set up a node. Use sudo.")
    os.umask(0o022)
    os.environ["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:" + os.environ.get("PATH", "")
    host.ETC.mkdir(exist_ok=True)
    with (host.ETC / "lock").open("w") as lock:
        os.fchmod(lock.fileno(), 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def read_document(role: Role) -> Document:
    document = Document.read(FILE)
    if role not in document.roles:
        raise SetupError(f"This node's role is {document.role}, not {role}.")
    return document


def install(programs: Sequence[str], sources: Software, say: Say) -> None:
    for name in programs:
        # What is on stderr becomes the text of a fault, which a download's progress would bury.
        with step(f"install {name}", say), contextlib.redirect_stderr(sys.stdout):
            host.with_downloads(sources, functools.partial(PROGRAMS[name], sources))


def setup(role: Role, say: Say) -> None:
    document = read_document(role)
    with alone():
        restarts.forbid()
        if ("balancer" if document.network.balancers else "schedd") in document.roles:
            install(["HAProxy"], document.software, say)  # First, so that the operator can log in if the rest fails.
            with step("start HAProxy", say):
                balancer.start_haproxy(document)
        install(needs(document), document.software, say)
        first, last = ("name the node", network.name_itself), ("set up system updates", unit.configure)
        for name, act in [first, *steps(document), last]:
            with step(name, say):
                act(document)
        if "master" in document.roles:  # Last, so that all else works even if this does not.
            with step("reach the cloud", say):
                master.reach_cloud(document)


def build(say: Say) -> None:
    """What an agent does that needs no secret and is the same on each."""
    if (document := read_document("agent")).secrets:
        raise SetupError("This machine is an agent, and not the builder of an image.")
    with alone():
        restarts.forbid()
        sealing.stop_upgrades()
        install(needs(document), document.software, say)
        if document.automatic_updates:
            with step("install the system's updates", say):
                host.with_downloads(document.software, packages.install)
        for name, act in [
            ("set Docker's proxy", agent.route_pulls),
            ("start Docker", agent.start_docker),
            ("get the worker image", agent.get_image),
            ("forget this machine", sealing.seal),
        ]:
            with step(name, say):
                act(document)
