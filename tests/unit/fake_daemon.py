"""A daemon for the web server to show: a made-up snapshot, judged and described by the real code."""

import math
import random
import time
from dataclasses import replace

from condor_mesos.condor.messages import Reading
from condor_mesos.errors import UnavailableError, UnknownNameError
from condor_mesos.planner import plan
from condor_mesos.planner.resources import Quota, Resources
from condor_mesos.planner.snapshot import (
    Backoff,
    Cloud,
    Hardware,
    Levers,
    Server,
    Spending,
    TaskState,
    Vm,
    VmMemory,
    VmNote,
)
from condor_mesos.planner.vms.pools import next_vms_of, spec_of
from condor_mesos.report import accounts, status, why
from condor_mesos.report.records import Entry, Sample, Usage, VolumeUse
from condor_mesos.scheduler import levers
from condor_mesos.scheduler.accounting.client import NO_LEDGER
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.settings import Settings
from tests.unit import builders
from tests.unit.builders import NOW

LOGIN = ("admin", "pä:ss€")
POOLS = {"large": {"flavor": "c32", "max": 4}, "gpu": {"flavor": "g8", "max": 0}}
SPENDING = Spending(spent=9936, standing_rate=20, elastic_rate=128, pace=46)


class FakeDaemon:
    """An empty pool of one agent, until its fields are changed. Snapshots are as of `NOW`, and shown as of now."""

    def __init__(self, password=LOGIN[1], leads=True, fault="", **settings):
        self.settings = Settings(marathon_password=password, scheduler_name="master-0", **settings)
        self.leads, self.fault, self.stuck_for, self.requests = leads, fault, 0, []
        self.entries, self.samples, self.used = [], [], Usage(time.time())
        self.findings = self.ledger = None
        self.show(builders.snapshot([builders.agent("a")]))

    def show(self, snapshot, errors=None):
        decided, running = plan(snapshot, self.settings, NOW), sum(one.jobs for one in snapshot.condor.slots.values())
        reading = Reading(snapshot.condor, running=running)
        self.report = status.Report(self.settings, snapshot, decided, reading, errors or {}, True, NOW)
        return self

    def leading(self):
        return self.leads

    def trouble(self):
        return self.fault

    def status(self):
        return self._answer(status.describe(self.report) | {"at": time.time() - self.stuck_for})

    def events(self, after=0, limit=100):
        return self._answer(accounts.describe_events(self.entries, after, limit))

    def usage(self):
        return self._answer(accounts.describe_usage(self.used))

    def history(self):
        return self._answer(accounts.describe_history(self.samples))

    def why(self, job=""):
        return self._answer(why.explain(self.report, job, self.findings))

    def ask_ledger(self, topic, question):
        if not self.ledger:
            raise UnknownNameError(NO_LEDGER)
        return self.ledger(topic, question)

    def secret_for(self, purpose):
        return f"secret for {purpose}"

    def request(self, request):
        snapshot = self._answer(self.report.snapshot)
        self.requests.append((request.lever, request.name))
        state = StoredState(workers={one.name: one for one in snapshot.workers}, levers=snapshot.levers)
        if isinstance(answer := levers.pull(request, state, snapshot.agents), UnknownNameError):
            raise answer
        self.show(replace(snapshot, workers=tuple(state.workers.values()), levers=state.levers), self.report.errors)
        return answer

    def _answer(self, answer):
        if not self.leads:
            raise UnavailableError("master-0 does not lead: it stands by")
        return answer


def busy():
    """Two fixed agents, and an elastic pool that has reached its `max`."""
    daemon, rng = FakeDaemon(cluster_name="physics", pools=POOLS, budget=250_000), random.Random(1)
    settings, large = daemon.settings, Resources(32, 131_072, 400_000)
    names = [f"large-{rng.getrandbits(24):06x}" for _ in range(4)]
    agents = [replace(builders.agent(name), hostname=name) for name in ("agent-0", "agent-1")]
    agents += [replace(builders.agent(name, *large, pool="large"), hostname=name) for name in names[:3]]
    workers = [builders.worker(f"wn-{rng.getrandbits(40):010x}", one, settings, at=NOW - 900) for one in agents]
    slots = {one.name: builders.slot(one, jobs=int(one.size.cpus)) for one in workers}
    spec = spec_of(settings, "large", Hardware(large))
    ages = zip(names, (7500, 7400, 1900, 50), strict=True)
    vms = [Vm(name, "large", spec, "nova", Quota(), NOW - age, Server.PRESENT) for name, age in ages]
    cloud = Cloud(NOW + 10, vms, {"large": Hardware(large), "gpu": Hardware(Resources(8, 65_536, 80_000, 1))})
    memory = VmMemory({one.hostname: VmNote(one.id) for one in agents[2:]})
    clause = 'OpSysAndVer == "CentOS7"'
    hosts = agents + [
        builders.agent(name, *one.profile.total, pool=name) for name, one in next_vms_of(cloud, {}, settings).items()
    ]
    shapes = [
        builders.shape(hosts, settings, idle=148, key="412"),
        builders.shape(hosts, settings, idle=6, key="415", refusal=f"no worker meets {clause}", clause=clause),
    ]
    daemon.show(builders.snapshot(agents, shapes, workers, slots, cloud=cloud, memory=memory, spending=SPENDING))
    return with_a_past(daemon)


def with_a_past(daemon):
    """A day of samples that ends at the present figures, with its events and core-hours."""
    now, present = time.time(), daemon.status()
    cores, jobs = sum(one["cpus"] for one in present["machines"]), present["jobs"]
    for minutes in range(24 * 60, -1, -1):
        wave = max(0, math.cos(minutes / 37) * (1 - 0.35 * math.sin(minutes / 11) ** 2))
        size = cores * (1 + 2 * min(3, math.ceil(4 * wave))) // 7
        running = min(size, round(jobs["running"] * (0.08 + 1.4 * wave)))
        daemon.samples.append(Sample(int(now - 60 * minutes), round(jobs["idle"] * wave**4), running, 0, size, running))
    for number, worker in enumerate(present["workers"][:100], 1):
        message = f"{worker['name']} starts on {worker['machine']}: jobs wait for it."
        daemon.entries.append(Entry(number, now - 7000 / number, "launch", worker["name"], message))
    used = {"default": {"ada": 1210.4, "grace": 402.0}, "large": {"ada": 3391.7, "emmy": 2260.2, "grace": 96.5}}
    daemon.used = Usage(now - 9 * 86400, used, {"default": 1843.6, "large": 731.9})
    return daemon


def filling():
    """A cluster whose data volume is nearly full."""
    daemon = FakeDaemon()
    volume = VolumeUse(45 * 2**30, 2**30, 80_000, 3_000_000, users=())
    daemon.report = replace(daemon.report, volume=volume, volume_at=NOW)
    return daemon


def failing():
    """The busy pool, once HTCondor, the cloud and three of its agents are in trouble."""
    daemon = busy()
    snapshot = daemon.report.snapshot
    first, second, third = snapshot.agents[:3]
    error = f"wn-7c01d2e9aa failed on {second.hostname}: docker: write /var/lib/docker/tmp: no space left on device"
    snapshot = replace(
        snapshot,
        workers=[
            replace(one, state=TaskState.UNREACHABLE) if one.agent_id == third.id else one for one in snapshot.workers
        ],
        condor=replace(snapshot.condor, fresh_until=NOW - 60),
        cloud=replace(snapshot.cloud, fresh_until=0, error="Keystone rejects the credential"),
        backoffs={second.id: Backoff(3, NOW + 40, error)},
        levers=Levers(drained=frozenset({first.hostname}), set_aside=frozenset({first.hostname})),
    )
    return daemon.show(snapshot, {"condor": "The schedd has not answered for 60 s"})
