"""From `condor_submit` to the job's start on a new VM, on the test cloud with a booted master and schedd node."""

import contextlib
import json
import socket
import tempfile
import time
from pathlib import Path

from bench.results import TRIES, Row
from tests.cluster import image
from tests.cluster.rig.cloud import Cloud
from tests.cluster.rig.mirror import Mirror
from tests.cluster.rig.plane.layout import ADDRESS
from tests.cluster.site import BOOTED, SMALLEST, Site, output
from tests.harness import wait_for


def heat_call() -> list[Row]:
    sent, joined = (
        Row("Submit to the Heat call for a VM"),
        Row("Submit to the job's start on that VM, in the test cloud"),
    )
    with tempfile.TemporaryDirectory() as folder:
        cloud = Cloud.start(Path(folder, "cloud"), image.prebuilt())
        try:
            with cloud.enter():
                site = Site(cloud, folder)
                settings = {"machine_idle_timeout": 1, "spare_cores": 0, "build_images": False}
                site.set(**BOOTED | SMALLEST, pools={"cpu": {"flavor": "m1.medium"}}, settings=settings)
                output(site.deploy())
                for number in range(TRIES):
                    wait_for(lambda: (status := site.status()) and not (status["vms"] or status["problems"]), 300, 2)
                    began, started = submit(site, f"job{number}")
                    sent.values.append(first_call_after(site, began) - began)
                    joined.values.append(started - began)
        finally:
            cloud.stop()
    return [sent.under(3), joined]


def from_zero() -> list[Row]:
    """The nodes have a prebuilt image, and the pool a bare Debian, which installs from a mirror on this machine."""
    at_boot, own = Row("Submit to start, on a VM that installs as it boots"), Row("The same on a self-made image")
    bare = Row("A bare server of that image, from its create call until ssh answers")
    with tempfile.TemporaryDirectory() as folder:
        cloud = Cloud.start(Path(folder, "cloud"), layer := image.prebuilt())
        try:
            with cloud.enter(), Mirror(layer.with_name(image.MIRROR), ADDRESS).serving() as mirror:
                site = Site(cloud, folder)
                pools = {"cpu": {"flavor": "m1.medium", "image": "stock"}}
                site.set(**BOOTED | SMALLEST, pools=pools, mirror=mirror.url, cvmfs_repositories=[])
                for row, tries in ((at_boot, 1), (own, TRIES)):
                    site.set(settings={"machine_idle_timeout": 1, "build_images": row is own})
                    output(site.deploy())
                    made = row is own and wait_for(lambda: [one for one in site.sdk.image.images() if one.tags], 900, 5)
                    for number in range(tries):
                        wait_for(lambda: site.status().get("vms") == [], 300, 2)
                        bare.values += [time_to_ssh(site, made[0].id)] if made else []
                        began, started = submit(site, f"job{len(at_boot.values)}{number}")
                        row.values.append(started - began)
        finally:
            cloud.stop()
    own.must("at most 10 s above the bare server", own.median <= bare.median + 10)
    return [bare, own, at_boot.must("3 times as long", at_boot.median >= 3 * own.median)]


def time_to_ssh(site: Site, image_id: str) -> float:
    def answers() -> bool:
        with contextlib.suppress(OSError), socket.create_connection((port.fixed_ips[0]["ip_address"], 22), 0.2) as ssh:
            return ssh.recv(4) == b"SSH-"
        return False

    flavor, network = site.sdk.compute.find_flavor("m1.medium"), site.sdk.network.find_network("private")
    port, began = site.sdk.network.create_port(network_id=network.id), time.monotonic()
    server = site.sdk.compute.create_server(
        name="bare", image_id=image_id, flavor_id=flavor.id, networks=[{"port": port.id}]
    )
    wait_for(answers, interval=0.05)
    seconds = time.monotonic() - began
    site.sdk.delete_server(server.id, wait=True)
    site.sdk.network.delete_port(port)
    return seconds


def submit(site: Site, name: str) -> tuple[float, float]:
    """Every node has the machine's clock."""
    description = f"executable = /bin/date\ntransfer_executable = false\narguments = +%s.%N\noutput = {name}.out"
    began = output(site.ssh(f"date +%s.%N; echo '{description}\nlog = {name}.log\nqueue' | condor_submit >&2"))
    return float(began), float(site.result(name, 900))


def first_call_after(site: Site, moment: float) -> float:
    """The leader logs this line just before it sends the update."""
    journal = output(site.node("master-0").run("journalctl", "--unit=condor-mesos", "--output=json"))
    entries = (json.loads(line) for line in journal.splitlines())
    times = (int(entry["__REALTIME_TIMESTAMP"]) / 1e6 for entry in entries if "Asking the cloud" in entry["MESSAGE"])
    return min(at for at in times if at > moment)
