"""Stands in for the daemon: it shows the planner a simulated cluster, and does what the plan says."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from condor_mesos import planner
from condor_mesos.errors import TraceError
from condor_mesos.planner.actions import Launch, Order, Plan
from condor_mesos.planner.reasons import Budget
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import (
    Agent,
    AgentReport,
    Cloud,
    CondorView,
    Offer,
    Server,
    Shape,
    Snapshot,
    Spending,
    TaskState,
    Verdict,
    Vm,
    VmNote,
    Worker,
)
from condor_mesos.planner.vms.pools import next_vms_of
from condor_mesos.simulate.allowances import Allowances
from condor_mesos.simulate.cluster import Cluster, Log
from condor_mesos.simulate.scenario import Scenario
from condor_mesos.simulate.trace import Job, user_of

NO_SPENDING = Spending()


def replay(jobs: Sequence[Job], scenario: Scenario) -> Log:
    """Jobs that no pool would run are left out. `min` and `number_of_wn_instances` are met before the first job."""
    settings = scenario.settings
    limited = settings.user_budget is not None or bool(settings.user_budgets)
    if limited and not any(map(user_of, jobs)):
        raise TraceError("user_budget needs a trace that names users. Save it with Owner, or sacct's column User.")
    cluster = Cluster(settings.billing_period, Allowances(settings) if limited else None)
    daemon = Daemon(cluster, scenario, jobs[0].submit - scenario.boot - scenario.worker_start)
    log = cluster.run(
        [job for job in jobs if not all(one.refusal for one in daemon.judge(job.request).values())], daemon
    )
    log.over_budget += daemon.waiting_for_budget()
    return log


class Daemon:
    """An agent's id and host name are its VM's name."""

    def __init__(self, cluster: Cluster, scenario: Scenario, start: float) -> None:
        self._cluster, self._scenario, self.next_at = cluster, scenario, start
        self._pools = next_vms_of(Cloud(hardware=scenario.hardware), {}, scenario.settings)
        self._boot_times = dict.fromkeys(self._pools, scenario.boot)
        self._plan = Plan()
        self._names = map(str, itertools.count(1))
        self._vms: dict[str, Vm] = {}
        self._agents: dict[str, Agent] = {}
        self._offers: dict[str, Offer] = {}
        self._workers: dict[str, Worker] = {}
        self._cordoned: set[str] = set()
        self.judge = functools.cache(self._judge)

    def _judge(self, request: Resources) -> dict[str, Verdict]:
        return {
            profile.key: Verdict(
                request, "" if profile.holds(request) and (request.gpus or not profile.takes) else "no"
            )
            for profile in (pool.profile for pool in self._pools.values())
        }

    def step(self) -> None:
        """The daemon's passes follow each other, so here they do until one has nothing left to answer."""
        cluster, again = self._cluster, True
        while again:
            plan = self._plan = planner.plan(self._snapshot(), self._scenario.settings, cluster.now)
            self._carry_out(plan)
            started = cluster.match()
            passed_over = any(not cluster.slots[name].jobs for name in plan.needed if name in cluster.slots)
            changed = (plan.launches and not started) or plan.retirements or plan.cordons or plan.uncordons
            again = bool(changed or (started and passed_over) or ((started or plan.removals) and cluster.queue))
        self.next_at = plan.next_at

    def waiting_for_budget(self) -> int:
        return sum(one.jobs for one in self._plan.waiting if one.code == Budget.code)

    def _snapshot(self) -> Snapshot:
        now = self._cluster.now
        shapes = [
            Shape(repr(request), "", len(line.jobs), len(line.jobs), line.grew_at, self.judge(request))
            for request, line in self._cluster.queue.items()
        ]
        reports, hardware = dict.fromkeys(self._cordoned, AgentReport(now)), self._scenario.hardware
        return Snapshot(
            agents=list(self._agents.values()),
            offers=self._offers,
            workers=list(self._workers.values()),
            condor=CondorView(now, math.inf, shapes, self._cluster.slots),
            stalls=self._plan.stalls,
            cloud=Cloud(math.inf, list(self._vms.values()), hardware, reports=reports, boot_times=self._boot_times),
            memory=self._plan.memory,
            timers=self._plan.timers,
            spending=NO_SPENDING if self._scenario.settings.budget is None else self._cluster.spending(),
        )

    def _carry_out(self, plan: Plan) -> None:
        for name in plan.retirements:
            self._retire(self._workers[name])
        for launch in plan.launches:
            self._launch(launch)
        for order in plan.orders:
            self._order(order)
        self._cordoned = self._cordoned.union(plan.cordons).difference(plan.uncordons)
        for name in (*plan.cordons, *plan.uncordons):
            cordoned = name in self._cordoned
            self._agents[name] = replace(self._agents[name], active=not cordoned, deactivated=cordoned)
        for removal in plan.removals:
            self._cluster.release(removal.name)
            self._cordoned.discard(removal.name)
            for records in (self._vms, self._agents, self._offers):
                records.pop(removal.name, None)

    def _order(self, order: Order) -> None:
        name, pool = next(self._names), self._pools[order.pool]
        total = pool.profile.total

        def join() -> None:
            if name in self._vms:
                self._agents[name] = Agent(name, name, order.pool, total)
                self._offers[name] = Offer(total)
                self._reserve(name, Resources())

        self._vms[name] = replace(order.vm(name, self._cluster.now), server=Server.PRESENT)
        memory = self._plan.memory  # With no note, the VM would pass for one that an earlier leader had left.
        self._plan.memory = replace(memory, notes={**memory.notes, name: VmNote()})
        self._cluster.rent(name, order.uses.cores, pool.cost)
        self._cluster.after(self._scenario.boot, join)

    def _reserve(self, agent: str, amount: Resources) -> None:
        gpus = tuple(map(str, range(int(self._agents[agent].total.gpus))))
        self._offers[agent] = Offer(self._offers[agent].resources.minus(amount), gpus)

    def _launch(self, launch: Launch) -> None:
        worker = launch.worker(next(self._names), self._cluster.now)

        def join() -> None:
            if worker.name in self._workers:
                self._workers[worker.name] = replace(worker, state=TaskState.RUNNING, joined=True)
                only_gpu_jobs = bool(launch.profile.takes)
                self._cluster.open(worker.name, worker.size, worker.size.cpus, only_gpu_jobs, our_rank=True)

        self._workers[worker.name] = worker
        self._reserve(worker.agent_id, worker.reserved)
        self._cluster.after(self._scenario.worker_start, join)

    def _retire(self, worker: Worker) -> None:
        def end() -> None:
            del self._workers[worker.name]
            self._reserve(worker.agent_id, Resources().minus(worker.reserved))

        self._workers[worker.name] = replace(worker, retiring=True)
        if worker.joined:
            self._cluster.close(worker.name, end)
        else:
            end()
