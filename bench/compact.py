"""The memory that a compact node uses under load, on the test cloud."""

import tempfile
import time
from pathlib import Path

from bench.results import TRIES, Row
from tests.cluster import image
from tests.cluster.rig.cloud import Cloud
from tests.cluster.site import BOOTED, SMALLEST, Site, output
from tests.harness import wait_for

AGENTS, SLOTS, QUEUED, PAUSE = 20, 8, 1000, 10
# Shared pages count once. Files that the kernel has only cached do not count.
IN_USE = "cat /proc/[0-9]*/smaps_rollup 2>/dev/null | awk '/^Pss:/ { sum += $2 } END { print sum / 1024 }'"


def compact_memory() -> list[Row]:
    """The agents are real ones. Each has one worker, which claims more cores than this machine has."""
    row = Row(f"A compact node with {AGENTS} workers, {AGENTS * SLOTS} running jobs and {QUEUED:,} idle ones", "MB")
    workers = {"cpu_x_wn": SLOTS, "docker_cpu_x_wn": 1, "ram_x_wn": 1024, "max_workers": AGENTS}
    with tempfile.TemporaryDirectory() as folder:
        cloud = Cloud.start(Path(folder, "cloud"), image.prebuilt())
        try:
            with cloud.enter():
                site = Site(cloud, folder)
                site.set(**BOOTED | SMALLEST | workers, compact=True, schedd_flavor="m1.medium", cvmfs_repositories=[])
                site.set(number_of_slaves=AGENTS, boot_timeout=1800)
                output(site.deploy())
                site.submit("load", "sleep 3600", "request_memory = 64", f"queue {AGENTS * SLOTS + QUEUED}")
                wait_for(lambda: site.status().get("jobs", {}).get("running") == AGENTS * SLOTS, 900, 5)
                for _ in range(TRIES):
                    time.sleep(PAUSE)
                    row.values.append(float(output(site.node("schedd").run("sh", "-c", IN_USE))))
        finally:
            cloud.stop()
    return [row.must("under 3 GB in every try", max(row.values) < 3000)]
