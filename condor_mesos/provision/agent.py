"""An agent's services: Docker and the Mesos agent."""

import hashlib
import json
from pathlib import Path

import requests

from condor_mesos.executor.docker import CLUSTER_LABEL
from condor_mesos.executor.spec import NODE_IMAGE, REVISION_FILE
from condor_mesos.node import mesos, ports, zookeeper
from condor_mesos.node.document import Document
from condor_mesos.node.templating import render
from condor_mesos.planner.resources import Resources
from condor_mesos.provision import disks, ephemeral, gpu, host, network, shares, software, systemd, worker_image
from condor_mesos.provision.systemd import Service

SCRATCH, SCRATCH_VOLUME = host.STATE / "scratch", host.ETC / "scratch-volume"
# In the place of a volume's id, so that after going back an earlier release leaves Docker's files where they are.
EPHEMERAL = "the-ephemeral-disk"
DOCKER_PROXY = systemd.UNITS / "docker.service.d/condor-mesos-proxy.conf"
# Ubuntu's rule would stop Apptainer. Without container_jobs, Docker's own profiles still forbid them to jobs.
USER_NAMESPACES = "kernel/apparmor_restrict_unprivileged_userns"
PULLED_BY_BUILDER = host.STATE / "pulled-by-builder"
LAST_CHANGE = r"%p %C@\n"  # A format of `find`.
NVIDIA, DISPLAY = "0x10de", "0x03"


def has_gpu(devices: Path = Path("/sys/bus/pci/devices")) -> bool:
    return any(
        (device / "vendor").read_text().startswith(NVIDIA) and (device / "class").read_text().startswith(DISPLAY)
        for device in devices.glob("*")
    )


def gpu_ids() -> list[str]:
    if not has_gpu():
        return []
    gpu.load_driver()
    return gpu.ids()


def scratch_volume() -> str:
    return SCRATCH_VOLUME.read_text().strip() if SCRATCH_VOLUME.exists() else ""


def mount_scratch(_: Document) -> None:
    """Docker's files go there, and with them the jobs'. So do Mesos's, which offers the room that it finds."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    if (volume := scratch_volume()) not in ("", EPHEMERAL):
        disks.mount(volume, SCRATCH)
    elif disks.mounted(SCRATCH) or any(SCRATCH.iterdir()):
        return  # An agent that has begun on its root disk stays there, since jobs may be running.
    else:
        try:
            device = ephemeral.prepare()
        except ephemeral.UnusableError as error:
            if volume:
                raise
            print(f"{error}, so jobs get the root disk", flush=True)
        else:
            host.write(SCRATCH_VOLUME, EPHEMERAL)
            disks.attach(device, SCRATCH)


def route_pulls(document: Document) -> None:
    if proxy := document.software.proxy:
        host.write(DOCKER_PROXY, systemd.ini(Service={"Environment": f"HTTP_PROXY={proxy} HTTPS_PROXY={proxy}"}))
    else:
        DOCKER_PROXY.unlink(missing_ok=True)


def start_docker(_: Document) -> None:
    """Workers use the node's network, so Docker needs no bridge and no firewall rules."""
    options = {"live-restore": True, "bridge": "none", "iptables": False, "ip-forward": False, "ip-masq": False}
    if scratch_volume():
        # From Docker 29, containerd would otherwise keep the images and containers, and on the root disk.
        options |= {"data-root": str(SCRATCH / "docker"), "features": {"containerd-snapshotter": False}}
    if has_gpu():  # Under systemd's driver, a `daemon-reload` takes the GPUs from running containers.
        options["exec-opts"] = ["native.cgroupdriver=cgroupfs"]
    if Path("/proc/sys", USER_NAMESPACES).exists():
        host.run("sysctl", "--load", host.write("/etc/sysctl.d/60-condor-mesos.conf", f"-{USER_NAMESPACES} = 0\n"))
    files = [host.write("/etc/docker/daemon.json", json.dumps(options)), *filter(Path.exists, [DOCKER_PROXY])]
    systemd.start(Service("docker", files=files, restarts_itself=True, unit={"RequiresMountsFor": SCRATCH}))
    systemd.wait("docker", lambda: host.succeeds("docker", "version"), "Docker does not answer")


def run_bootstrap(document: Document) -> None:
    """Until it has succeeded once. A worker image that came with the machine lacks what it writes, and so goes."""
    if (done := systemd.STAMPS / "bootstrap").exists():
        return
    text = document.bootstrap.replace("\r\n", "\n")
    script = host.write(host.ETC / "bootstrap", text if text.startswith("#!") else f"#!/bin/sh -e\n{text}", 0o700)
    before = worker_image.files(worker_image.COPIED, LAST_CHANGE)
    try:
        host.run(script)
    finally:
        if worker_image.files(worker_image.COPIED, LAST_CHANGE) != before:
            host.attempt("docker", "image", "rm", NODE_IMAGE)
    host.write(done, "")


def make_image(_: Document) -> None:
    """It is made again each day if the system's packages have changed, so that security fixes reach new workers."""
    worker_image.make()
    systemd.daily("condor-mesos-image", f"{software.PROGRAMS}/condor-mesos node make-image")


def get_image(document: Document) -> None:
    """A builder has no login for a private registry, whose image each VM then pulls for itself."""
    if (image := document.software.worker_image) == NODE_IMAGE:
        worker_image.make()
    elif image and host.succeeds("docker", "pull", "--quiet", "--", image):
        host.write(PULLED_BY_BUILDER, "")


def refresh_image(document: Document) -> None:
    """Its tag may have moved since the builder pulled it. If the registry is away, the older image serves."""
    host.attempt("docker", "pull", "--quiet", "--", document.software.worker_image)
    PULLED_BY_BUILDER.unlink()


def announce_revision(document: Document) -> None:
    """Running workers see this file change, finish their jobs and make way for new ones."""
    parts = (sorted(document.software.packages), document.shares.model_dump(), bool(document.cvmfs.repositories))
    host.write(REVISION_FILE, hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest())


def open_census(document: Document) -> None:
    """Mesos does not know of a container whose executor has died, so the leader asks Docker before it deletes a VM."""
    script = render("census.sh", token=document.token("agent", "census"), label=CLUSTER_LABEL, name=host.name())
    systemd.listen("condor-mesos-census", f"0.0.0.0:{ports.CENSUS}", host.write(host.ETC / "census", script, 0o700))


def start_mesos(document: Document) -> None:
    address, login = host.address(document), (mesos.AGENT_PRINCIPAL, document.secret("agent"))
    own = host.write_secret(host.ETC / "mesos-login.json", json.dumps({"principal": login[0], "secret": login[1]}))
    known = host.write_secret(host.ETC / "mesos-logins.json", json.dumps(mesos.credentials(dict([login]))))
    servers = ",".join(f"{master}:{ports.ZOOKEEPER}" for master in document.network.masters)
    work = host.folder(SCRATCH / "mesos", "root", 0o700)
    flags = mesos.agent_flags(address, ports.MESOS_AGENT, work, f"zk://{servers}{zookeeper.MESOS_PATH}", own, known)
    flags["hostname"] = host.name()
    if document.pool:
        flags["attributes"] = f"pool:{document.pool}"
    if gpus := gpu_ids():
        flags["resources"] = mesos.resources_flag(Resources(0, 0, 0, len(gpus)), gpus)
    unit = {**network.BEHIND_FIREWALL, "RequiresMountsFor": SCRATCH}
    unit["After"] = f"{unit['After']} docker.service"
    command = [software.program("mesos-agent"), *mesos.arguments(flags)]
    # The executors, and so the jobs, outlive the agent. Unlike a dependency, a command that failed is tried again.
    service = {"KillMode": "process", "ExecStartPre": f"systemctl start {shares.SERVICE}"}
    systemd.start(Service("mesos-agent", command, [own], unit=unit, service=service))

    def registered() -> bool:
        with requests.Session() as session:
            session.trust_env = False
            metrics = session.get(f"http://{address}:{ports.MESOS_AGENT}/metrics/snapshot", auth=login, timeout=5)
        return bool(metrics.json().get("slave/registered"))

    systemd.wait("mesos-agent", registered, "no Mesos master has taken this agent")
