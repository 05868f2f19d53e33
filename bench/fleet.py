"""What the cloud spends on a large pool, on the real control plane with servers that boot nothing."""

import contextlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import psutil

from bench.results import TRIES, Row, cpu_seconds
from condor_mesos.scheduler.events import VmsListed
from condor_mesos.scheduler.vms import cloud_work
from condor_mesos.scheduler.vms.reconciler import DesiredVms
from condor_mesos.settings import MAX_MACHINES, Settings
from tests.cluster import providers
from tests.cluster.providers import TIMERS, RealCloud
from tests.cluster.proxy import Proxied, Proxy
from tests.cluster.rig.cloud import Cloud
from tests.cluster.rig.plane.config import REQUESTS
from tests.cluster.site import Site
from tests.unit import test_busy_cloud as on_fakes
from tests.unit.fake_nova import FakeNova
from tests.unit.fake_stack import ElasticPool

SMALL, LARGE = 20, int(os.environ.get("VMS", MAX_MACHINES))
# For each server that comes or goes, Nova asks Placement about every other on the same host.
HOSTS = int(os.environ.get("HOSTS", 15))
PATIENCE, LAST_DELETIONS = 7200, 1200


@contextlib.contextmanager
def blank_site() -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder:
        cloud = Cloud.start(Path(folder, "cloud"), hosts=HOSTS)
        try:
            with cloud.enter():
                providers.deploy_blank(site := Site(cloud, folder), "10.43.0.0/22")
                yield site
        finally:
            cloud.stop()


def requests(site: Site) -> int:
    return (site.cloud.folder / REQUESTS).stat().st_size


def spent(site: Site, action: Callable[[], object]) -> tuple[int, float]:
    """The requests to all services, and those services' CPU time."""
    services = psutil.Process(site.cloud.hub_pid()).children(recursive=True)
    before = requests(site), cpu_seconds(services)
    action()
    return requests(site) - before[0], cpu_seconds(services) - before[1]


def fleet(kind: str) -> list[Row]:
    """The VM that comes and goes is the 20th or the 300th, so on Heat it fills its group, which costs most."""

    def order() -> None:
        providers.grow(pool, 1)

    def remove() -> None:
        pool.finish_on(name := max(pool.vms, key=lambda name: pool.vms[name].ordered_at))
        providers.until(pool, lambda: name not in pool.vms and providers.settled(pool))

    rows = []
    with blank_site() as site:
        before, cloud = providers.holdings(site), RealCloud(site, kind)
        settings = Settings(pools={"cpu": {"flavor": "m1.large", "max": LARGE}}, max_workers=LARGE, **TIMERS)
        pool = ElasticPool(settings, cloud, cloud.running)
        for size in (SMALL, LARGE):
            providers.grow(pool, size - 1 - len(pool.vms), PATIENCE)
            pair = [Row(f"{kind}: one {step} at {size} VMs", "requests") for step in ("order", "removal")]
            for _ in range(TRIES):
                for row, action in zip(pair, (order, remove), strict=True):
                    count, cpu = spent(site, action)
                    row.values.append(count)
                    row.cpu.append(cpu)
            rows += pair
        order()
        peak = len(pool.busy())
        providers.shrink(pool, PATIENCE)
        deadline = time.monotonic() + LAST_DELETIONS  # Nova lists a server as DELETED until it has done its accounts.
        while (leftovers := providers.holdings(site) - before) and time.monotonic() < deadline:
            time.sleep(10)
        print(*sorted(leftovers), sep="\n", file=sys.stderr)
        left = Row(f"{kind}: servers, ports and volumes left after {peak} VMs", "", [len(leftovers)])
    for small, large in zip(rows[:2], rows[2:], strict=True):
        flat = large.median <= 2 * small.median and sum(large.cpu) <= 2 * sum(small.cpu)
        large.must(f"twice the requests and CPU time at {SMALL}", flat)
    return [*rows, left.must(f"none, after {LARGE}", (left.median, peak) == (0, LARGE))]


def heat_fleet() -> list[Row]:
    return fleet("heat")


def nova_fleet() -> list[Row]:
    return fleet("nova")


def fake_fleet() -> list[Row]:
    """The planner and the Nova provider, on stand-ins for the cloud, Mesos and HTCondor."""
    began, pool = time.process_time(), on_fakes.pool_on(nova := FakeNova(), 1000, vm_provider="nova")
    on_fakes.fill(pool, 1000)
    peak = len(pool.busy())
    pool.finish_on(*pool.vms)
    on_fakes.until(pool, lambda: not (nova.template or nova.ports or pool.leader.status()["vms"]))
    row = Row("Busy VMs on the fakes, from none and back to none", "VMs", [peak], [time.process_time() - began])
    return [row.must("1,000, each made once", peak == nova.calls["create_server"] == 1000)]


def quiet_hour() -> list[Row]:
    """The requests of the leader's cloud thread in its second hour. Its clock skips each pause."""

    def clock(real: Callable[[], float]) -> Callable[[], float]:
        return lambda: real() + skipped

    rows, skipped = [], 0.0
    with blank_site() as site, tempfile.NamedTemporaryFile("w") as document, Proxy() as proxy:
        json.dump(site.heat("GET", "resources/master_document/metadata").json()["metadata"], document)
        document.flush()
        for kind in providers.PROVIDERS:
            settings = Settings(pools={"cpu": {"flavor": "m1.large"}}, cluster_document=document.name, vm_provider=kind)
            with mock.patch.object(cloud_work, "RetryPolicy", lambda: Proxied(proxy)):
                work = cloud_work.CloudWork(settings, (posted := []).append, lambda: None)
            with mock.patch.multiple(time, time=clock(time.time), monotonic=clock(time.monotonic)):
                for _ in range(2):
                    proxy.seen.clear()
                    until = skipped + 3600
                    while skipped < until:
                        skipped += work(DesiredVms(settings.elastic_pools))
            row = Row(f"{kind}: requests in an hour with an empty queue", "requests", [len(proxy.seen)])
            rows.append(row.must("under 300", row.median < 300 and all(isinstance(one, VmsListed) for one in posted)))
    return rows
