"""From `condor_submit` to the call that asks Heat for a VM, on the test cloud with a booted master and schedd node."""

import json
import tempfile
from pathlib import Path

from bench.results import TRIES, Row
from tests.cluster import image
from tests.cluster.rig.cloud import Cloud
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


def submit(site: Site, name: str) -> tuple[float, float]:
    """Every node has the machine's clock."""
    description = f"executable = /bin/date\ntransfer_executable = false\narguments = +%s.%N\noutput = {name}.out"
    began = output(site.ssh(f"date +%s.%N; echo '{description}\nlog = {name}.log\nqueue' | condor_submit >&2"))
    return float(began), float(site.result(name, 300))


def first_call_after(site: Site, moment: float) -> float:
    """The leader logs this line just before it sends the update."""
    journal = output(site.node("master-0").run("journalctl", "--unit=condor-mesos", "--output=json"))
    entries = (json.loads(line) for line in journal.splitlines())
    times = (int(entry["__REALTIME_TIMESTAMP"]) / 1e6 for entry in entries if "Asking the cloud" in entry["MESSAGE"])
    return min(at for at in times if at > moment)
