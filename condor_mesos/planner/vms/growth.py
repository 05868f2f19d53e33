"""Demand that no agent has room for: packed onto VMs that are on their way, then onto the cheapest new ones."""

import functools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from condor_mesos.planner import reasons
from condor_mesos.planner.actions import Order, Waiting
from condor_mesos.planner.capacity.slots import ComingSlots, Room
from condor_mesos.planner.problems import Problem, ProblemCode
from condor_mesos.planner.profile import Profile
from condor_mesos.planner.reasons import Reason
from condor_mesos.planner.resources import SMALLEST_JOB, Resources, pack
from condor_mesos.planner.snapshot import Shape, Verdict, is_for_builders
from condor_mesos.planner.vms.fleet import Fleet, Member
from condor_mesos.planner.vms.limits import Limits
from condor_mesos.planner.vms.pools import NEW_HOST, NextVm
from condor_mesos.planner.vms.spare import Spare, usable
from condor_mesos.settings.units import format_duration

Fits = dict[str, Verdict]  # By profile.
EXPECTED = reasons.MaxMachines, reasons.Soon, reasons.Budget  # These pass in time, or are a problem of their own.


@functools.lru_cache(4096)
def workers_in(room: Resources, profile: Profile, request: Resources) -> tuple[tuple[Resources, Resources], ...]:
    """The workers that an agent with this room would get for such jobs: each one's size, and the room after it."""
    least, most = profile.sizes(request)
    workers = []
    while room.covers(profile.reservation(least)):
        size = most.at_most(profile.largest_in(room)).at_least(least)
        workers.append((size, room := room.minus(profile.reservation(size))))
    return tuple(workers)


def jobs_in(room: Resources, profile: Profile, request: Resources) -> int:
    return sum(pack(size, request, int(size.cpus))[0] for size, _ in workers_in(room, profile, request))


def is_on_its_way(one: Member, fleet: Fleet) -> bool:
    """Booting, or soon to take workers again. Another VM in the place of one whose workers fail would fail too."""
    if one.agent and one.agent.active and one.agent.id not in fleet.snapshot.backoffs:
        return False
    next_vm = fleet.next_vms.get(one.vm.pool)
    if one.note.reason or not next_vm or next_vm.uses != one.vm.uses:
        return False
    return not one.jobs if one.agent else not one.note.agent_id


class Growth:
    """The room on the VMs that are to come, and the orders that add to it.

    VMs fill in the order in which they were ordered, so the next pass finds the same room and adds nothing.
    """

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self.limits = fleet, Limits(fleet)
        self.next_vms = {one.profile.key: one for one in fleet.next_vms.values()}  # By profile.
        self.orders: list[Order] = []
        self.capped: list[Shape] = []  # With jobs that a limit keeps from their VMs.
        self.crowded = False  # Jobs would get a VM if those of other pools went.
        self.workers = 0  # That the VMs on their way will get.
        self._coming: list[Room] = []  # One for each VM.
        self._zones: list[str] = []  # Of each of those.
        self._coming_in: defaultdict[str, set[str]] = defaultdict(set)  # By pool, their zones.
        self._rooms: dict[str, Room] = {}  # Of those that were ordered before this pass, by name.
        self._to_learn: set[str] = set()  # The profiles whose first VM is to show their ad.
        self._leftovers = ComingSlots()
        for one in fleet.members:
            if is_on_its_way(one, fleet):
                self._rooms[one.vm.name] = self._expect(fleet.next_vms[one.vm.pool], one.vm.zone)

    def rooms(self) -> Iterator[tuple[str, Resources]]:
        yield from ((room.profile, room.free) for room in self._coming)
        yield from self._leftovers.rooms()

    def unused(self) -> list[str]:
        """The VMs on their way for which this pass has found no use."""
        first = {room.profile: name for name, room in reversed(self._rooms.items())}
        return [
            name
            for name, room in self._rooms.items()
            if room.free == self.next_vms[room.profile].profile.total
            if not (room.profile in self._to_learn and first[room.profile] == name)
        ]

    def fits(self, shape: Shape) -> Fits:
        verdicts = {key: next_vm.verdict(shape) for key, next_vm in self.next_vms.items()}
        return {key: verdict for key, verdict in verdicts.items() if verdict and not verdict.refusal}

    def why_not(self, next_vm: NextVm) -> Reason | None:
        """What keeps this pool from one more VM."""
        return self.limits.obstacle(next_vm, self._coming_in[next_vm.name])

    def coming_to(self, next_vm: NextVm, zone: str) -> list[Room]:
        rooms = zip(self._coming, self._zones, strict=True)
        return [room for room, own in rooms if room.profile == next_vm.profile.key and own == zone]

    def commit(self, next_vm: NextVm, reason: str, zone: str = "") -> Room:
        """Order one VM, of a pool that `why_not` has cleared. With no `zone`, it goes to the best one."""
        zone = zone or self.limits.zone(next_vm, self._coming_in[next_vm.name])
        self.orders.append(order := Order(next_vm.name, next_vm.spec, zone, next_vm.uses, reason))
        self.limits.use.add([order.vm("", self._fleet.now)])
        return self._expect(next_vm, zone)

    def _expect(self, next_vm: NextVm, zone: str) -> Room:
        self._coming.append(room := Room(next_vm.profile.key, NEW_HOST, next_vm.profile.total))
        self._zones.append(zone)
        self._coming_in[next_vm.name].add(zone)
        return room

    def order_minimums(self) -> list[Problem]:
        """Returns a problem for each pool that stays below its `min`."""
        problems = []
        for next_vm in (one for one in self.next_vms.values() if one.pool.min):
            staying = sum(one.vm.pool == next_vm.name and not one.note.reason for one in self._fleet.members)
            missing, why = next_vm.pool.min - staying, None
            builds = is_for_builders(next_vm.name)
            while missing > 0 and not (why := self.why_not(next_vm)):
                self.commit(next_vm, "it builds an image" if builds else f"the pool's min is {next_vm.pool.min}")
                missing -= 1
            if why and not builds and not isinstance(why, EXPECTED):
                problems.append(Problem(ProblemCode.POOL_MINIMUM, f"{next_vm.name} is {missing} short of min: {why}"))
        return problems

    def order_spare(self, spare: Spare, free: int) -> int:
        """Returns the free cores with those that are ordered."""
        for next_vm in spare.sources:
            cores = usable(next_vm.profile.total)
            while spare.is_worth(cores, free) and not self.why_not(next_vm):
                self.commit(next_vm, "jobs keep arriving, so spare cores are kept ready")
                free += cores
        return free

    def order_one(self, next_vm: NextVm, reason: str) -> None:
        """One VM unless one is coming, for a worker that shows the pool's ad."""
        self._to_learn.add(next_vm.profile.key)
        if not self._coming_in[next_vm.name] and not self.why_not(next_vm):
            self.commit(next_vm, reason)

    def serve(self, shape: Shape, jobs: int, most_workers: int, judged: bool) -> Iterable[Waiting]:
        """Find VMs for `jobs`, with at most `most_workers` workers on all VMs to come. `judged`: for every profile."""
        fits, ids = self.fits(shape), shape.job_ids
        left = jobs - self._fill_coming(fits, jobs, most_workers)
        why: Reason | None = reasons.NotJudgedYet()
        if judged:
            left, why = self._grow(fits, left, most_workers, reasons.are_waiting(ids, shape.idle))
        booting = Waiting.of(ids, jobs - left, self.why_coming(fits))
        if not (left and why):
            return [booting]
        if isinstance(why, reasons.VmLimit):
            self.capped.append(shape)
        return [booting, Waiting.of(ids, left, why)]

    def why_coming(self, fits: Container[str]) -> Reason:
        """Which VM a job will get is not known, so a fault of any that fits is worth telling."""
        for name, fault in self._fleet.cloud.faults.items():
            if (room := self._rooms.get(name)) and room.profile in fits:
                limit = format_duration(self._fleet.settings.machine_join_timeout)
                return reasons.SetupFailing(host=name, error=fault.summary, limit=limit)
        return reasons.Booting()

    def order_standing(self, workers: int, most_workers: int) -> int:
        """Find VMs for this many of `number_of_wn_instances`; return how many are left without."""
        fits = {
            key: Verdict(one.profile.sizes()[1].at_most(one.certain).at_least(SMALLEST_JOB))
            for key, one in self.next_vms.items()
            if one.general
        }
        left = max(0, workers - self.workers)  # Those that start for jobs will stay.
        if not fits or not left:
            return left
        return self._grow(
            fits, left - self._fill_coming(fits, left, most_workers), most_workers, "number_of_wn_instances"
        )[0]

    def _fill_coming(self, fits: Fits, jobs: int, most_workers: int) -> int:
        """Jobs that may not fit get only the first VM of a pool, or they would push others onto ever new ones."""
        left, open_to = jobs - self._leftovers.fill(fits, jobs), dict(fits)
        for room in self._coming:
            if not left:
                break
            if verdict := open_to.get(room.profile):
                left -= self._fill(room, verdict.request, left, most_workers) if room.free.cpus > 0 else 0
                if not self.next_vms[room.profile].certain.covers(verdict.request):
                    del open_to[room.profile]
        return jobs - left

    def _fill(self, room: Room, request: Resources, jobs: int, most_workers: int) -> int:
        profile, left = self.next_vms[room.profile].profile, jobs
        for size, free in workers_in(room.free, profile, request):
            if not left or self.workers >= most_workers:
                break
            placed, rest = pack(size, request, left)
            left -= placed
            self.workers += 1
            room.free = free
            self._leftovers.add(room.profile, NEW_HOST, rest)
        return jobs - left

    def _grow(self, fits: Fits, jobs: int, most_workers: int, reason: str) -> tuple[int, Reason | None]:
        """Order for `jobs`, each VM from the pool where a job costs least. Returns the jobs that are left, and why."""
        profiles = {key: self.next_vms[key].profile for key in fits} if jobs else {}
        holds = {key: jobs_in(profile.total, profile, fits[key].request) for key, profile in profiles.items()}
        options, obstacles = [key for key in holds if holds[key]], []
        while jobs and options:
            if self.workers >= most_workers:
                return jobs, reasons.MaxWorkers(limit=self._fleet.settings.max_workers)
            key = min(options, key=lambda key: self.next_vms[key].cost / min(holds[key], jobs))
            next_vm, request = self.next_vms[key], fits[key].request
            if why := self._barely_fits(next_vm, request) or self.why_not(next_vm):
                options.remove(key)
                obstacles.append(why)
            else:
                jobs -= self._fill(self.commit(next_vm, reason), request, jobs, most_workers)
        if not jobs:
            return 0, None
        self.crowded |= any(type(why) in (reasons.MaxCores, reasons.QuotaUsedUp) for why in obstacles)
        return jobs, reasons.joined(obstacles) if obstacles else reasons.WorkerTooLarge(holder="a VM holds")

    def _barely_fits(self, next_vm: NextVm, request: Resources) -> Reason | None:
        if self._coming_in[next_vm.name] and not next_vm.certain.covers(request):
            return reasons.BarelyFits(pool=next_vm.name)
        return None
