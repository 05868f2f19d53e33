"""A cloud, Mesos and HTCondor around the planner, on a fake clock. HTCondor's own matching judges the jobs.

It checks the promises whenever it carries out a plan.
"""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime

from classad2 import ClassAd
from pydantic import TypeAdapter

from condor_mesos.condor.matching import Matcher
from condor_mesos.condor.messages import Question, ad_key
from condor_mesos.planner import plan
from condor_mesos.planner.actions import Plan
from condor_mesos.planner.profile import profiles_of
from condor_mesos.planner.resources import Quota, Resources
from condor_mesos.planner.snapshot import (
    Agent,
    AgentReport,
    Cloud,
    CondorView,
    Hardware,
    Levers,
    Server,
    Shape,
    Slot,
    Snapshot,
    TaskState,
    VmMemory,
)
from condor_mesos.planner.vms.pools import NEW_HOST, next_vms_of
from condor_mesos.settings import Settings
from tests.unit.builders import offer

MONDAY = datetime.fromisoformat("2024-01-01T00:00Z").timestamp()
FLAVORS = {
    "c2": Resources(2, 8192, 100_000),
    "c4": Resources(4, 16384, 100_000),
    "c8": Resources(8, 32768, 100_000),
    "gpu": Resources(4, 16384, 100_000, 1),
}
OVERHEAD = Resources(memory=1292, disk=8000)  # What an agent does not offer.
STORED = TypeAdapter(VmMemory)


@dataclass(eq=False)
class Job:
    ad: str
    request: Resources
    seconds: float
    submitted_at: float
    priority: float
    worker: str = ""
    ends_at: float = math.inf
    starts: int = 0


@dataclass
class Faults:
    """Each set holds names of VMs, or of pools. `no_capacity` may hold zones too."""

    never_joins: set = field(default_factory=set)
    no_capacity: set = field(default_factory=set)
    cut_off: set = field(default_factory=set)
    stray_container: set = field(default_factory=set)
    down: set = field(default_factory=set)  # Of mesos, condor and cloud.
    amnesia: bool = False  # Mesos and the collector answer, and list nothing.


class World:
    def __init__(self, pools, boot=120, quota=None, tick=10, **settings):
        self.now, self.boot, self.tick, self.quota = MONDAY, boot, tick, quota or Quota()
        self.configure(pools, **settings)
        self.faults, self.levers, self.backoffs, self.plan = Faults(), Levers(), {}, Plan()
        self.vms, self.agents, self.workers, self.changed_at, self.reports, self.ads = {}, {}, {}, {}, {}, {}
        self.jobs, self.finished, self.bought = [], [], []  # The last holds each order's pool.
        self.updates, self.removed = [], {}  # The names that each pass ordered; each removal's time and reason.
        self._totals, self._numbers, self._question = {}, itertools.count(1), None

    def configure(self, pools, **settings):
        self.settings = Settings(pools=pools, **{"spare_cores": 0} | settings)

    def submit(self, jobs=1, seconds=600, cpus=1, memory=128, gpus=0, requires="true", priority=0):
        sizes = f"RequestCpus = {cpus}; RequestMemory = {memory}; RequestDisk = 1; RequestGPUs = {gpus}"
        ad = f"[{sizes}; Priority = {priority}; Requirements = TARGET.Memory >= RequestMemory && ({requires})]"
        made = [Job(ad, Resources(cpus, memory, 1, gpus), seconds, self.now, priority) for _ in range(jobs)]
        self.jobs += made
        return made

    def run(self, seconds):
        for _ in range(math.ceil(seconds / self.tick)):
            self.step()
        return self

    def fail_over(self):
        self.plan = Plan(memory=STORED.validate_json(STORED.dump_json(self.plan.memory)))

    def vanish(self, name):
        self.vms[name] = replace(self.vms[name], server=Server.GONE)
        self._lose(name)

    def _lose(self, name):
        self.agents.pop(name, None)
        for job in self.jobs_on(name):
            job.worker, job.ends_at = "", math.inf
        self.workers = {key: worker for key, worker in self.workers.items() if worker.hostname != name}

    @property
    def ordered(self):
        return [name for update in self.updates for name in update]

    @property
    def pools(self):
        return sorted(vm.pool for vm in self.vms.values())

    @property
    def waiting(self):
        return {one.code: one for one in self.plan.waiting}

    def jobs_on(self, host):
        return [job for job in self.jobs if job.worker and self.workers[job.worker].hostname == host]

    def free(self, worker):
        free = worker.size
        for job in self.jobs:
            free = free.minus(job.request.rounded()) if job.worker == worker.name else free
        return free

    def step(self):
        self.now += self.tick
        self._build()
        self._work()
        self.snapshot = self.look()
        self.plan = plan(self.snapshot, self.settings, self.now)
        self.carry_out(self.plan)

    def _build(self):
        for name, vm in self.vms.items():
            if vm.server is Server.PENDING and self.now - vm.ordered_at > self.tick:
                failed = {name, vm.pool, vm.zone} & self.faults.no_capacity
                self.vms[name] = replace(vm, server=Server.PRESENT, error="No valid host" if failed else "")
            elif vm.error or {name, vm.pool} & self.faults.never_joins:
                continue
            elif vm.server is Server.PRESENT and self.now - vm.ordered_at >= self.boot:
                self.agents.setdefault(name, Agent(f"id-{name}", name, vm.pool, self._totals[name]))

    def _work(self):
        for job in [job for job in self.jobs if job.ends_at <= self.now]:
            self.jobs.remove(job)
            self.finished.append(job)
            self.changed_at[job.worker] = self.now
        for name, worker in list(self.workers.items()):
            if worker.retiring and not any(job.worker == name for job in self.jobs):
                del self.workers[name]
            elif worker.state is TaskState.STARTING:
                self.workers[name], self.changed_at[name] = (
                    replace(worker, state=TaskState.RUNNING, joined=True),
                    self.now,
                )
                self.ads[ad_key(worker.kind, worker.size.gpus)] = '[OpSysName = "Debian"; Requirements = true]'
        profiles = profiles_of(self.agents.values(), self.settings)
        for job in [job for job in self.jobs if not job.worker and job.submitted_at < self.now - self.tick]:
            fitting = [
                (free.cpus, name)
                for name, worker in self.workers.items()
                if not worker.retiring and worker.hostname not in self.faults.cut_off
                if (free := self.free(worker)).covers(job.request)
                if (verdict := self._judge(job.ad).get(profiles[worker.agent_id].key)) and not verdict.refusal
            ]
            if fitting:
                job.worker, job.ends_at, job.starts = min(fitting)[1], self.now + job.seconds, job.starts + 1
                self.changed_at[job.worker] = self.now

    def _ask(self, cloud):
        """The question that the daemon puts to its HTCondor child."""
        profiles, hosts = {}, defaultdict(set)
        by_agent = profiles_of(self.agents.values(), self.settings)
        future = next_vms_of(cloud, self.plan.memory.offered, self.settings).values()
        for host, profile in [
            *((agent.hostname, by_agent[agent.id]) for agent in self.agents.values()),
            *((NEW_HOST, one.profile) for one in future),
        ]:
            profiles[profile.key] = profile
            hosts[profile.key].add(host)
        question = Question(tuple(profiles.values()), dict(hosts), dict(self.ads))
        if question != self._question:
            self._question, self._matcher, self._verdicts = question, Matcher(question), {}

    def _judge(self, ad):
        if ad not in self._verdicts:
            self._verdicts[ad] = self._matcher.judge(ClassAd(ad))
        return self._verdicts[ad]

    def look(self):
        faults, quota = self.faults, self.quota
        fresh = {source: self.now + (-1 if source in faults.down else 5) for source in ("condor", "cloud")}
        for vm in self.vms.values():
            quota = quota if vm.server is Server.PENDING else quota.minus(vm.uses)
        flavors = {name: FLAVORS.get(pool.flavor) for name, pool in self.settings.elastic_pools.items()}
        hardware = {name: Hardware(size) for name, size in flavors.items() if size}
        cloud = Cloud(fresh["cloud"], tuple(self.vms.values()), hardware, quota, dict(self.reports), "401 Unauthorized")
        self._ask(cloud)
        idle = defaultdict(list)
        for job in self.jobs:
            if not job.worker:
                idle[job.ad].append(job)
        shapes = [
            Shape(ad, "1.0", len(jobs), len(jobs), jobs[-1].submitted_at, self._judge(ad), "", jobs[0].priority)
            for ad, jobs in idle.items()
        ]
        seen = () if faults.amnesia else self.agents.keys() - faults.cut_off
        workers = tuple(self.workers.values())
        slots = {
            one.name: Slot(self.free(one), sum(job.worker == one.name for job in self.jobs), self.changed_at[one.name])
            for one in workers
            if one.joined and one.hostname in seen
        }
        agents = [agent for name, agent in self.agents.items() if name in seen]
        return Snapshot(
            agents,
            {agent.id: offer(agent, workers) for agent in agents if agent.active},
            workers,
            CondorView(self.now, fresh["condor"], shapes, slots),
            self.plan.stalls,
            self.backoffs,
            self.levers,
            cloud=cloud,
            agents_known="mesos" not in faults.down,
            memory=self.plan.memory,
            timers=self.plan.timers,
        )

    def carry_out(self, decided):
        for name in decided.retirements:
            self.workers[name] = replace(self.workers[name], retiring=True)
        for launch in decided.launches:
            worker = launch.worker(f"worker-{next(self._numbers)}", self.now)
            self.workers[worker.name] = worker
        for agent_id in (*decided.cordons, *decided.uncordons):
            name, off = agent_id.removeprefix("id-"), agent_id in decided.cordons
            self.agents[name] = replace(self.agents[name], active=not off, deactivated=off)
        for name in set(decided.probes) - self.faults.cut_off:
            tasks = sum(worker.hostname == name for worker in self.workers.values())
            self.reports[name] = AgentReport(self.now, tasks, int(name in self.faults.stray_container))
        for removal in decided.removals:
            self._delete(removal)
        if decided.orders:
            self.updates.append([self._create(order) for order in decided.orders])

    def _create(self, order):
        name, free = f"vm-{len(self._totals) + 1}", self.quota
        for vm in self.vms.values():
            free = free.minus(vm.uses)
        assert not free.lacks(order.uses), "the create would fail"
        assert self.pools.count(order.pool) < self.settings.pools[order.pool].max
        self.vms[name] = order.vm(name, self.now)
        self.bought.append(order.pool)
        self._totals[name] = FLAVORS[self.settings.pools[order.pool].flavor].minus(OVERHEAD)
        return name

    def _delete(self, removal):
        """Heat is slow: it takes the second request."""
        name = removal.name
        assert removal.reason
        if name in self.removed:
            del self.vms[name]
            self._lose(name)
            return
        self.removed[name] = self.now, removal.reason
        if name not in self.faults.cut_off:
            assert not self.jobs_on(name), f"{name} has jobs"
            assert name not in self.agents or name not in self.faults.stray_container
