"""One pass: serve each shape from free slots, then from workers on their way, then from new ones."""

from collections.abc import Iterator
from dataclasses import replace

from condor_mesos.planner import retirement
from condor_mesos.planner.actions import Launch, Plan, Waiting
from condor_mesos.planner.machines import Machines
from condor_mesos.planner.profile import Profile, profiles_of
from condor_mesos.planner.resources import SMALLEST_JOB, pack
from condor_mesos.planner.snapshot import Shape, Snapshot, Stall, State, Verdict
from condor_mesos.planner.supply import Arrivals, Vacancies
from condor_mesos.settings import Settings

SILENCE_GRACE = 60  # A running worker that the collector does not list counts as supply for this many seconds.
STALL_RETRY = 600  # After this many seconds a stalled shape gets room for one job, to try again.


def plan(snapshot: Snapshot, settings: Settings, now: float) -> Plan:
    return Pass(snapshot, settings, now).run()


class Pass:
    def __init__(self, snapshot: Snapshot, settings: Settings, now: float) -> None:
        self.snapshot, self.settings, self.now = snapshot, settings, now
        self.view = snapshot.condor
        self.acting = now <= self.view.fresh_until and not snapshot.levers.paused
        by_agent = profiles_of(snapshot.agents, settings)
        self.profiles = {
            profile.key: profile for profile in sorted(by_agent.values(), key=lambda one: (one.total.gpus, one.key))
        }
        self.plan = Plan(retirements=retirement.drained(snapshot))
        going = self.plan.retirements
        if self.acting:
            going |= retirement.overdue(snapshot, settings, going)
            going |= retirement.outdated(snapshot, by_agent, settings, now, going)
        self.machines = Machines(snapshot, by_agent, settings, now, self.plan)
        self.vacancies, self.unclaimed, self.arrivals = Vacancies(), Vacancies(), Arrivals()
        self.needed: set[str] = set()
        self.teachers: set[tuple[str, bool]] = set()  # The kinds whose ad is about to be seen, with or without GPUs.
        self.standing = {worker.name for worker in snapshot.workers if worker.standing and not worker.retiring}
        self.new_standing = 0
        self.take_stock()

    def take_stock(self) -> None:
        for worker in retirement.serving(self.snapshot, self.plan.retirements):
            self.teachers |= {(worker.kind, False), (worker.kind, bool(worker.size.gpus))}
            if slot := self.view.slots.get(worker.name):
                self.vacancies.add(worker.profile, worker.name, worker.hostname, slot.free)
                if self.view.taken_at - slot.changed_at > self.settings.claim_timeout:
                    self.unclaimed.add(worker.profile, worker.name, worker.hostname, slot.free)
                continue
            silent_since = max(worker.changed_at, self.view.missing_since.get(worker.name, self.now))
            if worker.state is State.STARTING or self.now - silent_since < SILENCE_GRACE:
                self.arrivals.add(worker.profile, worker.hostname, worker.size)

    def run(self) -> Plan:
        if self.acting:
            for shape in sorted(self.view.shapes, key=self.priority, reverse=True):
                self.serve(shape)
            self.plan.retirements |= retirement.idle(self.snapshot, self.settings, self.plan.retirements, self.needed)
        else:
            self.plan.stalls = dict(self.snapshot.stalls)
            why = ("paused", "scaling is paused; `condor-mesos resume` ends that")
            if not self.snapshot.levers.paused:
                why = ("stale", "HTCondor does not answer, so the queue is not known")
            self.plan.waiting = [Waiting(shape.job_ids, shape.idle, *why) for shape in self.view.shapes]
        if not self.snapshot.levers.paused:
            self.keep_minimum()
        return self.plan

    @staticmethod
    def priority(shape: Shape) -> tuple[float, float, float]:
        """Large jobs first, since small ones fill the gaps. Jobs that may not run at all come last."""
        fits = (one.request for one in shape.verdicts.values() if not one.refusal)
        return max(((request.gpus, request.cpus, request.memory) for request in fits), default=(0, 0, 0))

    def serve(self, shape: Shape) -> None:
        verdicts = {key: shape.verdicts[key] for key in self.profiles if key in shape.verdicts}
        fits = {key: verdict for key, verdict in verdicts.items() if not verdict.refusal}
        outcomes = list(self.place(shape, fits) if fits else [self.refuse(shape, verdicts)])
        if shape.held_back:
            outcomes.append(Waiting(shape.job_ids, shape.idle, "limit", shape.held_back))
        left = shape.idle
        for outcome in outcomes:
            if jobs := min(outcome.jobs, left):
                self.plan.waiting.append(replace(outcome, jobs=jobs))
                left -= jobs

    def place(self, shape: Shape, fits: dict[str, Verdict]) -> Iterator[Waiting]:
        allowed = self.allowance(shape, fits)
        left = allowed
        for key, verdict in fits.items():
            for worker, placed in self.vacancies.fill(key, verdict, left):
                if worker not in self.plan.retirements:
                    self.needed.add(worker)
                    self.machines.keep(worker)
                    left -= placed
        yield Waiting(shape.job_ids, allowed - left, "matching", "a free slot fits; HTCondor is about to match them")
        coming = self.arrivals.fill(fits, left)
        coming += self.start(fits, left - coming, f"jobs {shape.job_ids} are waiting")
        yield Waiting(shape.job_ids, coming, "starting", "workers are starting for them")
        left -= coming
        booked = self.book(fits, left, f"jobs {shape.job_ids}")
        yield Waiting(shape.job_ids, booked, "offers", "room is being freed, or Mesos is about to offer it")
        if left > booked:
            yield Waiting(shape.job_ids, left - booked, *self.obstacle())
        reason = "a slot that fits stayed unclaimed, so HTCondor holds them back; see `condor_q -better-analyze`"
        yield Waiting(shape.job_ids, shape.demand - allowed, "unclaimed", reason)

    def allowance(self, shape: Shape, fits: dict[str, Verdict]) -> int:
        """The demand that counts. A shape that leaves a fitting slot unclaimed gets nothing until it changes."""
        waited = self.view.taken_at - shape.grew_at > self.settings.claim_timeout
        if waited and shape.demand and any(self.unclaimed.any_fits(*fit) for fit in fits.items()):
            self.plan.stalls[shape.key] = Stall(shape.demand, self.now)
            return 0
        stall = self.snapshot.stalls.get(shape.key)
        if not stall or stall.demand != shape.demand:
            return shape.demand
        self.plan.stalls[shape.key] = stall
        return int(self.now - stall.at > STALL_RETRY)

    def start(self, fits: dict[str, Verdict], jobs: int, reason: str) -> int:
        """Launch workers for up to `jobs`; return how many they hold."""
        left = jobs
        for key, verdict in fits.items():
            profile = self.profiles[key]
            standard = profile.sizes()[1].covers(verdict.request)
            launches = self.machines.launches(profile, verdict.request, verdict.hosts, reason, standing=False)
            while left and (launch := next(launches, None)):
                placed, rest = pack(launch.size, verdict.request, left)
                left -= placed
                self.arrivals.add(key, launch.agent.hostname, rest)
                self.add(replace(launch, standing=True) if standard and self.shortfall() > 0 else launch)
        return jobs - left

    def book(self, fits: dict[str, Verdict], jobs: int, purpose: str) -> int:
        """Set room aside for up to `jobs`, at need by retiring idle workers; return how many it holds."""
        left = jobs
        for make_way_for in ("", purpose):
            for key, verdict in fits.items():
                sizes = self.machines.bookings(self.profiles[key], verdict.request, verdict.hosts, make_way_for)
                while left and (size := next(sizes, None)):
                    left -= pack(size, verdict.request, left)[0]
        return jobs - left

    def add(self, launch: Launch) -> None:
        self.plan.launches.append(launch)
        self.new_standing += launch.standing
        self.teachers |= {(launch.profile.kind, False), (launch.profile.kind, bool(launch.size.gpus))}

    def refuse(self, shape: Shape, verdicts: dict[str, Verdict]) -> Waiting:
        """No profile is known to fit. Where only unknown attributes decide, one worker starts to show them."""
        unknown = {key: verdict for key, verdict in verdicts.items() if verdict.unknown}
        for key, verdict in unknown.items():
            if shape.demand and (self.profiles[key].kind, bool(verdict.request.gpus)) not in self.teachers:
                purpose = f"jobs {shape.job_ids} ask about attributes that no worker has shown yet"
                _ = self.start({key: verdict}, 1, purpose) or self.book({key: verdict}, 1, f"jobs {shape.job_ids}")
        if not verdicts:
            reason = "they are being matched" if self.profiles else "Mesos has no agent"
            return Waiting(shape.job_ids, shape.idle, "no_agents" if not self.profiles else "matching", reason)
        nearest = max(unknown or verdicts, key=lambda key: self.nearness(self.profiles[key], verdicts[key]))
        verdict = verdicts[nearest]
        return Waiting(
            shape.job_ids, shape.idle, "learning" if unknown else "no_match", verdict.refusal, verdict.clause
        )

    @staticmethod
    def nearness(profile: Profile, verdict: Verdict) -> tuple[bool, float, float]:
        return profile.total.covers(verdict.request), profile.total.cpus, profile.total.memory

    def obstacle(self) -> tuple[str, str]:
        if self.machines.places_soon <= 0:
            return "max_workers", f"the pool is at its limit; raise max_workers ({self.settings.max_workers}) for more"
        for backoff in self.snapshot.backoffs.values():
            return "backoff", f"no healthy agent has room; on another, {backoff.error}"
        if self.snapshot.levers.drained:
            return "drained", "no agent has room but drained ones; `condor-mesos undrain` gives them back"
        return "full", "every agent that fits them is full"

    def shortfall(self) -> int:
        wanted = self.settings.number_of_wn_instances - self.new_standing
        return wanted - len(self.standing) + len(self.standing & self.plan.retirements.keys())

    def keep_minimum(self) -> None:
        missing = self.shortfall()
        for profile in self.profiles.values():
            launches = self.machines.launches(profile, SMALLEST_JOB, None, "number_of_wn_instances", standing=True)
            while missing > 0 and (launch := next(launches, None)):
                self.add(launch)
                missing -= 1
        for profile in self.profiles.values():
            sizes = self.machines.bookings(profile, SMALLEST_JOB, None, make_way_for="")
            while missing > 0 and next(sizes, None):
                missing -= 1
