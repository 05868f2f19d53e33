"""HTCondor and the cloud's bill, on a simulated clock. Which VMs and workers exist is up to a policy."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from condor_mesos.planner.resources import SMALLEST_JOB, Resources, pack
from condor_mesos.planner.snapshot import Slot, Spending
from condor_mesos.simulate.allowances import Allowances
from condor_mesos.simulate.trace import Job, user_of


class Policy(Protocol):
    next_at: float  # When it wants a step even if nothing happens.

    def step(self) -> None:
        """Called whenever anything has happened. It calls `match` for the jobs that have just arrived."""


class Sample(NamedTuple):
    at: float
    paid_cores: float
    busy_cores: float
    idle_jobs: int


@dataclass(slots=True)
class Terms:
    """What ranks a slot that takes jobs, and which jobs it takes."""

    size: Resources
    tier: float
    age: int
    only_gpu_jobs: bool
    our_rank: bool
    starts: list[float] = field(default_factory=list)  # Of its running jobs, in order.

    def rank(self, free: Resources) -> tuple[float, ...]:
        """The lowest is best: the lowest tier, then the fewest free cores, then the newest slot.

        Under our negotiator's rank, a core is only free while its share of the memory is, and of equal slots the one
        whose jobs began last comes first.
        """
        if not self.our_rank:
            return free.gpus, self.tier, free.cpus, 0, self.age
        cores = min(free.cpus, free.memory * self.size.cpus / self.size.memory)
        return free.gpus, self.tier, cores, -self.starts[-1] if self.starts else 0, self.age


@dataclass(slots=True)
class Line:
    """The idle jobs that make one request, each with its place in the trace."""

    jobs: deque[tuple[int, Job]] = field(default_factory=deque)
    grew_at: float = 0


@dataclass
class Log:
    started: list[tuple[Job, float]] = field(default_factory=list)  # With each job's wait.
    samples: list[Sample] = field(default_factory=list)
    core_seconds: float = 0
    cost: float = 0
    boots: int = 0
    peak_vms: int = 0
    peak_workers: int = 0
    over_budget: int = 0  # Jobs that a budget kept from starting.


class Cluster:
    def __init__(self, billing_period: float | None = None, allowances: Allowances | None = None) -> None:
        self._billing_period, self._allowances = billing_period, allowances
        self._users: set[str] = set()  # Those who may have jobs in the queue, if there are allowances.
        self.now = 0.0
        self.queue: dict[Resources, Line] = {}
        self.slots: dict[str, Slot] = {}
        self.log = Log()
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._rented: dict[str, tuple[float, float, float]] = {}
        self._terms: dict[str, Terms] = {}
        self._vacant: set[str] = set()
        self._leaving: dict[str, Callable[[], object]] = {}
        self._paid = self._busy = 0.0
        self._idle = 0

    def after(self, seconds: float, event: Callable[[], object]) -> None:
        if seconds:
            heapq.heappush(self._events, (self.now + seconds, next(self._order), event))
        else:
            event()

    def rent(self, vm: str, cores: float, hourly: float) -> None:
        self._rented[vm] = self.now, cores, hourly
        self._paid += cores
        self.log.boots += 1
        self.log.peak_vms = max(self.log.peak_vms, len(self._rented))

    def release(self, vm: str) -> None:
        since, cores, hourly = self._rented.pop(vm)
        self._paid -= cores
        self.log.core_seconds += cores * self._billed(since)
        self.log.cost += hourly * self._billed(since) / 3600

    def _billed(self, since: float) -> float:
        seconds, period = self.now - since, self._billing_period
        return period * math.ceil(seconds / period) if period else seconds

    def spending(self) -> Spending:
        running = sum(hourly * self._billed(since) / 3600 for since, _, hourly in self._rented.values())
        return Spending(self.log.cost + running, elastic_rate=sum(hourly for _, _, hourly in self._rented.values()))

    def _withdraw(self) -> None:
        """The jobs of a user who is past their budget would wait for ever, and cause nothing."""
        allowances = self._allowances
        if not (over := {user for user in self._users if allowances and allowances.is_over(user, self.now)}):
            return
        for request, line in list(self.queue.items()):
            kept = deque(entry for entry in line.jobs if user_of(entry[1]) not in over)
            self.log.over_budget += len(line.jobs) - len(kept)
            self._idle -= len(line.jobs) - len(kept)
            line.jobs = kept
            if not kept:
                del self.queue[request]
        self._users -= over

    def open(
        self, worker: str, size: Resources, tier: float = 0, only_gpu_jobs: bool = False, our_rank: bool = False
    ) -> None:
        self._terms[worker] = Terms(size, tier, -next(self._order), only_gpu_jobs, our_rank)
        self._set(worker, size, 0)
        self.log.peak_workers = max(self.log.peak_workers, len(self.slots))

    def close(self, worker: str, then: Callable[[], object]) -> None:
        """It takes no new job, and goes after its last one."""
        del self._terms[worker]
        self._leaving[worker] = then
        self._set(worker, self.slots[worker].free, self.slots[worker].jobs)

    def _set(self, worker: str, free: Resources, jobs: int) -> None:
        self.slots[worker] = Slot(free, jobs, self.now)
        if worker in self._terms and free.covers(SMALLEST_JOB):
            self._vacant.add(worker)
        else:
            self._vacant.discard(worker)
        if not jobs and worker in self._leaving:
            del self.slots[worker]
            self._leaving.pop(worker)()

    def match(self) -> int:
        """Start every job that a slot fits, in the order of submission; return how many."""
        heads = sorted((line.jobs[0][0], request) for request, line in self.queue.items()) if self._vacant else []
        before = self._idle
        while heads and self._vacant:
            _, request = heapq.heappop(heads)
            if worker := self._best_slot(request):
                jobs = self.queue[request].jobs
                self._start(jobs.popleft()[1], worker)
                if jobs:
                    heapq.heappush(heads, (jobs[0][0], request))
                else:
                    del self.queue[request]
        return before - self._idle

    def _best_slot(self, request: Resources) -> str | None:
        ranked = [
            (terms.rank(free), worker)
            for worker in self._vacant
            if (free := self.slots[worker].free).covers(request)
            for terms in [self._terms[worker]]
            if request.gpus or not terms.only_gpu_jobs
        ]
        return min(ranked)[-1] if ranked else None

    def _start(self, job: Job, worker: str) -> None:
        slot, starts, began = self.slots[worker], self._terms[worker].starts, self.now
        left = pack(slot.free, job.request, 1)[1].at_least(Resources())
        taken = slot.free.minus(left)

        def end() -> None:
            starts.remove(began)
            self._hold(job, -taken.cpus)
            self._set(worker, self.slots[worker].free.plus(taken), self.slots[worker].jobs - 1)

        starts.append(began)
        self._set(worker, left, slot.jobs + 1)
        self._idle -= 1
        self._hold(job, taken.cpus)
        self.log.started.append((job, self.now - job.submit))
        self.after(job.run, end)

    def _hold(self, job: Job, cores: float) -> None:
        self._busy += cores
        if self._allowances:
            self._allowances.hold(user_of(job), cores, self.now)

    def run(self, jobs: Sequence[Job], policy: Policy) -> Log:
        """Until nothing more would happen. VMs that stay for good are paid until then."""
        arrivals = deque(enumerate(jobs))
        while True:
            arrival = arrivals[0][1].submit if arrivals else math.inf
            moment = min(arrival, self._events[0][0] if self._events else math.inf, policy.next_at)
            if moment == math.inf:
                break
            self.now = moment
            while self._events and self._events[0][0] <= moment:
                heapq.heappop(self._events)[2]()
            self._withdraw()
            self.match()
            while arrivals and arrivals[0][1].submit <= moment:
                line = self.queue.setdefault(arrivals[0][1].request, Line())
                line.jobs.append(arrivals.popleft())
                line.grew_at = moment
                self._idle += 1
                if self._allowances:
                    self._users.add(user_of(line.jobs[-1][1]))
            self._withdraw()
            policy.step()
            self.log.samples.append(Sample(moment, self._paid, self._busy, self._idle))
        for vm in list(self._rented):
            self.release(vm)
        return self.log
