"""The status, for Prometheus. No label holds the name of a user, job, worker or machine, so the series stay few."""

from collections import Counter
from collections.abc import Iterator, Mapping
from importlib import metadata
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from condor_mesos.errors import UnavailableError
from condor_mesos.report.models import STATES, Status
from condor_mesos.scheduler.leadership.daemon import Daemon

PREFIX = "condor_mesos_"
RESOURCES = {"cores": ("cpus", 1), "memory_bytes": ("memory", 2**20), "gpus": ("gpus", 1)}


def registry(daemon: Daemon) -> CollectorRegistry:
    made = CollectorRegistry()
    made.register(Scheduler(daemon))
    ProcessCollector(registry=made)
    return made


class Scheduler(Collector):
    """Only the leader describes the pool, so a sum over all schedulers counts nothing twice."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._version = daemon, metadata.version("condor-mesos")

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily(f"{PREFIX}build", "The release that runs.", {"version": self._version})
        yield gauge("healthy", "1 if this scheduler leads or could.", not self._daemon.trouble())
        try:
            status, usage = self._daemon.status(), self._daemon.usage()
        except UnavailableError:
            status, usage = None, None
        yield gauge("leader", "1 if this scheduler leads.", bool(status))
        if status and usage:
            yield from of_scaling(status)
            yield from of_pools(status)
            yield from of_budget(status)
            yield from of_volume(status)
            yield from of_usage(usage)
            if not status["jobs"]["stale"]:
                yield from of_queue(status)


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(PREFIX + name, meaning, value)


def gauges(name: str, meaning: str, label: str, values: dict[str, float] | Counter[str]) -> Metric:
    family = GaugeMetricFamily(PREFIX + name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def of_scaling(status: Status) -> Iterator[Metric]:
    yield gauge("last_pass_timestamp_seconds", "When the leader last decided.", status["at"])
    yield gauge("paused", "1 if scaling is paused.", status["paused"])
    yield gauge("scale_down_paused", "1 if scale-down is paused, alone or with the rest.", status["scale_down_paused"])
    yield gauges("problems", "Problems in the status.", "code", Counter(one["code"] for one in status["problems"]))


def of_budget(status: Status) -> Iterator[Metric]:
    if budget := status.get("budget"):
        yield gauge("budget", "The setting budget.", budget["total"])
        yield gauge("budget_spent", "What the servers have cost of it.", budget["spent"])
        yield gauge("budget_reserved", "What the standing servers need until budget_until.", budget["reserved"])


def of_volume(status: Status) -> Iterator[Metric]:
    if (volume := status.get("volume")) and not volume["stale"]:
        yield gauge("volume_used_bytes", "What the data volume holds.", volume["used_bytes"])
        yield gauge("volume_free_bytes", "What users can still write to it.", volume["free_bytes"])
        yield gauge("volume_used_files", "The files and folders on the data volume.", volume["used_files"])
        yield gauge("volume_free_files", "How many more of them users can make.", volume["free_files"])


def of_queue(status: Mapping[str, Any]) -> Iterator[Metric]:
    jobs = status["jobs"]
    yield gauges("jobs", "Jobs in the queue.", "state", {key: jobs[key] for key in ("idle", "running", "held")})
    waiting: Counter[str] = Counter()
    for group in status["waiting"]:
        waiting[group["code"]] += group["jobs"]
    yield gauges("waiting_jobs", "Idle jobs, by the reason that they wait.", "code", waiting)


def of_pools(status: Mapping[str, Any]) -> Iterator[Metric]:
    pools = sorted({pool["name"] for pool in status["pools"]})
    # Each pool has a series for every state, so that a count falls to 0 instead of vanishing.
    for kind, states in STATES.items():
        counts = Counter({(pool, state): 0 for pool in pools for state in states})
        counts.update((one["pool"], one["state"]) for one in status[kind])
        family = GaugeMetricFamily(PREFIX + kind, f"Each pool's {kind}, by state.", labels=["pool", "state"])
        for labels, number in counts.items():
            family.add_metric(labels, number)
        yield family
    for name, (key, unit) in RESOURCES.items():
        total, reserved = dict.fromkeys(pools, 0.0), dict.fromkeys(pools, 0.0)
        for machine in status["machines"]:
            total[machine["pool"]] += machine[key] * unit
            reserved[machine["pool"]] += machine["used"][key] * unit
        yield gauges(name, "What each pool's machines have.", "pool", total)
        yield gauges(f"reserved_{name}", "What each pool's workers hold.", "pool", reserved)


def of_usage(usage: Mapping[str, Any]) -> Iterator[Metric]:
    for kind, meaning in (("used", "Core time that jobs held."), ("idle", "Core time that no job held.")):
        family = CounterMetricFamily(f"{PREFIX}{kind}_core_seconds", meaning, labels=["pool"])
        for pool in usage["pools"]:
            family.add_metric([pool["name"]], pool[f"{kind}_core_hours"] * 3600)
        yield family
