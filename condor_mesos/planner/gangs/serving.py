"""A gang gets room for all its members in one pass, or none. Its workers take no other job, and end with it.

Gangs that have begun are served before all other jobs, so their room stays theirs, and so is one that has waited for
`starvation_timeout`. The others are served last, so that a stream of gangs starves no small job.
"""

import functools
import math
from dataclasses import replace
from typing import Protocol

from condor_mesos.planner import reasons
from condor_mesos.planner.actions import Plan, Waiting
from condor_mesos.planner.capacity.agents import AgentCapacity
from condor_mesos.planner.gangs import placing
from condor_mesos.planner.gangs.clearing import Clearing, clear
from condor_mesos.planner.gangs.queue import IdleGang, admissions, finished, idle_gangs
from condor_mesos.planner.gangs.sites import NoVms, fits_of, sites_of
from condor_mesos.planner.profile import Profile
from condor_mesos.planner.reasons import Outlook, Reason, as_reason
from condor_mesos.planner.snapshot import GangNote, Shape, Snapshot, Verdict
from condor_mesos.planner.workers.allowances import Promised
from condor_mesos.settings import Settings
from condor_mesos.settings.units import format_duration

START_WITHIN = 120  # Seconds from a gang's admission, after which it must make way for the next.
RETRY_AFTER = 600  # Seconds from the release of a gang's workers to its next try.


class Host(Protocol):
    """What gangs need of the pass that they are part of."""

    snapshot: Snapshot
    settings: Settings
    now: float
    plan: Plan
    agents: AgentCapacity
    promised: Promised
    gang_vms: NoVms
    by_agent: dict[str, Profile]
    profiles: dict[str, Profile]

    def refuse(self, shape: Shape, verdicts: dict[str, Verdict]) -> Waiting: ...
    def why_no_room(self, fits: dict[str, Verdict]) -> Reason: ...


def gathering_time(settings: Settings, pool: str) -> float:
    """How long a gang's first worker waits for the others."""
    return settings.worker_start_timeout + settings.machine_join_timeout * (pool in settings.elastic_pools)


class Gangs:
    """The gangs' part of one pass. It keeps a plan of its own until `write`, but its retirements count at once."""

    def __init__(self, host: Host) -> None:
        self._host, self._snapshot, self._now, self._settings = host, host.snapshot, host.now, host.settings
        self._plan = Plan(retirements=host.plan.retirements)
        self._blocking = ""  # A gang that holds room and lacks more. No other begins before it.
        self._first = ""  # The first gang that waits for room which the end of running jobs would give it.
        self._gangs: list[IdleGang] = []
        self._late: list[IdleGang] = []
        self.hosts: set[str] = set()  # Where gangs wait, or are to start.

    def serve_early(self) -> None:
        self._plan.retirements |= finished(self._snapshot, self._plan.retirements)
        self._gangs = idle_gangs(self._snapshot, self._plan.retirements)
        self.hosts.update(one.hostname for one in self._snapshot.workers if one.gang and not one.retiring)
        for gang in self._gangs:
            if gang.workers or gang.note.begun:
                self._carry_on(gang)
            elif self._now >= gang.note.overtaken_at + self._settings.starvation_timeout:
                self._begin(gang, starved=True)
            else:
                self._late.append(gang)

    def serve_late(self) -> None:
        for gang in self._late:
            self._begin(gang, starved=False)

    def write(self, plan: Plan) -> None:
        own = self._plan
        plan.admissions = admissions(self._gangs, self._snapshot.condor.slots, own.retirements)
        plan.launches += own.launches
        plan.waiting += own.waiting
        plan.wanted |= own.wanted
        plan.timers.gangs, plan.timers.making_way = own.timers.gangs, own.timers.making_way
        plan.next_at = min(plan.next_at, own.next_at)

    def _carry_on(self, gang: IdleGang) -> None:
        """Of the gangs that have lost part of their room, only the first keeps the rest, until its deadline."""
        limit = gathering_time(self._settings, gang.workers[0].pool) if gang.workers else 0
        admitted_at = min(gang.note.admitted_at, self._now) if gang.admitted else math.inf
        deadline = min(gang.first_launch + limit, admitted_at + START_WITHIN)
        note = GangNote(overtaken_at=gang.note.overtaken_at, admitted_at=admitted_at)
        if self._now >= deadline:
            why: Reason = self._released(gang, round(deadline - gang.first_launch))
            note = GangNote(released=why, retry_at=self._now + RETRY_AFTER)
        elif (why := self._obstacle(gang) or self._place(gang)[1]).outlook is Outlook.SOON:
            note = replace(note, begun=True)
        elif gang.workers and not self._blocking and why.outlook is not Outlook.NEVER:
            self._blocking, note = gang.id, replace(note, begun=True)
        if note.begun:
            self._wake(deadline)
        else:
            reason = f"the parallel job {gang.id} cannot start: {why.cause}"
            self._plan.retirements |= {worker.name: reason for worker in gang.workers}
        self._tell(gang, why, replace(note, lack=why.cause))

    def _released(self, gang: IdleGang, limit: float) -> Reason:
        ready = sum(worker.name in self._snapshot.condor.slots for worker in gang.workers)
        lack = gang.note.lack if ready < gang.members else "HTCondor did not start the job on them"
        times = {"limit": format_duration(limit), "pause": format_duration(RETRY_AFTER)}
        return reasons.GangReleased(ready=ready, members=gang.members, lack=lack or "the rest were late", **times)

    def _begin(self, gang: IdleGang, starved: bool) -> None:
        note = GangNote(overtaken_at=gang.note.overtaken_at)
        if self._now < gang.note.retry_at:
            self._wake(gang.note.retry_at)
            why, note = as_reason(gang.note.released, reasons.GangReleased), gang.note
        elif obstacle := self._obstacle(gang):
            why = obstacle
        elif self._blocking:
            why = reasons.GangBehind(other=self._blocking)
        else:
            placed, why = self._place(gang)
            if placed:
                note = replace(note, begun=True)
                if self._first:
                    self._plan.timers.gangs[self._first] = self._overtaken(self._plan.timers.gangs[self._first])
            elif not self._first and (clearing := self._clearing(gang)):
                self._first = gang.id
                note = self._overtaken(note) if clearing.workers or clearing.way.leaving else note
                why = self._empty(gang, clearing) if starved else why
        self._wake(note.overtaken_at + self._settings.starvation_timeout)
        self._tell(gang, why, note)

    def _overtaken(self, note: GangNote) -> GangNote:
        """Its wait is timed once small jobs or a later gang have its room. A wait for earlier gangs is only fair."""
        return replace(note, overtaken_at=min(note.overtaken_at, self._now))

    def _obstacle(self, gang: IdleGang) -> Reason | None:
        """What keeps it waiting however much room there is. If nothing does, it has its `sites` afterwards."""
        host, first = self._host, gang.shapes[0]
        if any(not shape.verdicts.keys() >= host.profiles.keys() for shape in gang.shapes):
            return reasons.NotJudgedYet()
        for shape in gang.shapes:
            verdicts = {key: shape.verdicts[key] for key in host.profiles}
            if all(verdict.refusal for verdict in verdicts.values()):
                gang.clause = (refusal := host.refuse(shape, verdicts)).clause
                return refusal.why
        if held_back := first.held_back or host.promised.within(first.allowances, gang.members)[1]:
            return as_reason(held_back, reasons.Limit)
        agents = ((one, host.by_agent[one.id].key, self._zones.get(one.hostname, "")) for one in self._snapshot.agents)
        sites = sites_of(fits_of(gang.shapes, host.profiles), agents, host.gang_vms)
        for worker in gang.workers[:1]:
            own = worker.pool, self._zones.get(worker.hostname, "")
            sites = [site for site in sites if (site.pool, site.zone) == own]
        sizes = [min(host.gang_vms.most_members(site), self._settings.max_workers) for site in sites]
        gang.sites = [site for site, size in zip(sites, sizes, strict=True) if size >= gang.members]
        return None if gang.sites else reasons.GangTooLarge(members=gang.members, most=max(sizes, default=0))

    @functools.cached_property
    def _zones(self) -> dict[str, str]:
        return {vm.name: vm.zone for vm in self._snapshot.cloud.vms} if self._snapshot.cloud else {}

    def _place(self, gang: IdleGang) -> tuple[bool, Reason]:
        """Whether all its members now have room, and what it waits for."""
        host, missing = self._host, gang.members - len(gang.workers)
        why: Reason = reasons.SlotFits() if all(worker.joined for worker in gang.workers) else reasons.Starting()
        if missing > 0:
            best = placing.propose(gang.sites, missing, host.agents, host.gang_vms)[0]
            if missing > host.agents.workers_left - host.gang_vms.workers_to_come():
                return False, self._lacking(gang, reasons.MaxWorkers(limit=self._settings.max_workers))
            if isinstance(best.orders.obstacle, reasons.Full):
                return False, self._lacking(gang, host.why_no_room(best.site.verdicts()))
            if best.orders.obstacle:
                return False, self._lacking(gang, best.orders.obstacle)
            why = placing.commit(best, gang.id, gang.starts, host.agents, host.gang_vms, self._plan)
        host.promised.commit(gang.shapes[0].allowances, gang.members)
        return True, why

    def _lacking(self, gang: IdleGang, why: Reason) -> Reason:
        if why.outlook is not Outlook.NO_ROOM:
            return why
        shortage = "the agents lack the room for that" if isinstance(why, reasons.Full) else why.cause
        limit = format_duration(self._settings.starvation_timeout)
        return reasons.GangLacksRoom(members=gang.members, shortage=shortage, limit=limit)

    def _clearing(self, gang: IdleGang) -> Clearing | None:
        """At a site that is being emptied already, if there is one. Fixed pools come before elastic ones."""
        details = gang.members, self._snapshot, self._host.gang_vms, self._settings.max_workers, self._plan.retirements
        found = filter(None, (clear(site, *details) for site in gang.sites))
        return min(found, key=lambda one: (bool(one.workers), one.way.vms), default=None)

    def _empty(self, gang: IdleGang, clearing: Clearing) -> Reason:
        hosts = [agent.hostname for agent in clearing.agents]
        self._blocking = gang.id
        self.hosts.update(hosts)
        for agent in clearing.agents:
            self._host.agents.close(agent.id)
        self._host.agents.reserve(gang.members)
        self._host.gang_vms.keep_way(clearing.site, clearing.way)
        self._plan.retirements |= dict.fromkeys(clearing.workers, f"the parallel job {gang.id} needs its room")
        self._plan.timers.making_way = dict.fromkeys(clearing.way.leaving, gang.id)
        if clearing.way.leaving:
            self._wake(self._now + 1)  # The next pass begins the drains.
        return reasons.MakingRoomForGang(pool=clearing.site.pool)

    def _tell(self, gang: IdleGang, why: Reason, note: GangNote) -> None:
        self._plan.timers.gangs[gang.id] = note
        self._plan.waiting += [Waiting.of(shape.job_ids, shape.idle, why, gang.clause) for shape in gang.shapes]

    def _wake(self, at: float) -> None:
        if at > self._now:
            self._plan.next_at = min(self._plan.next_at, at)
