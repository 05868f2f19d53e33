"""The schedd's idle jobs, grouped into shapes."""

import hashlib
import re
from typing import Any

import htcondor2
from classad2 import ClassAd

from condor_mesos.condor import gangs
from condor_mesos.condor.ads import has, source, text, whole
from condor_mesos.condor.limits import ConcurrencyLimits
from condor_mesos.condor.matching import CONTAINERS, REQUESTS, Matcher
from condor_mesos.condor.verdicts import Verdicts
from condor_mesos.errors import UnavailableError
from condor_mesos.planner.reasons import UserLimit
from condor_mesos.planner.snapshot import Gang, Shape
from condor_mesos.planner.workers.allowances import Promised

# Scheduler and local universe jobs, DAGMan among them, run beside the schedd; grid jobs run elsewhere.
IDLE = "JobStatus == 1 && member(JobUniverse, {5, 10, 11, 13})"
FACTORY = "JobMaterializeDigestFile"
USER = ("AccountingGroup", "Owner")  # Whose priority counts.
OWNER = ("Owner", "AcctGroupUser")  # Whose usage it is.
# A grouping query is silently empty unless it projects every attribute of its constraint.
SHAPE = ["JobStatus", "JobUniverse", "Requirements", *REQUESTS, "ConcurrencyLimits", FACTORY, *CONTAINERS]
SHAPE += dict.fromkeys((*USER, *OWNER))
FACTORY_COUNTS = ["TotalSubmitProcs", "JobMaterializeNextProcId", "JobMaterializeLimit", "JobMaterializePaused"]
JOB_STATES = ("JobsIdle", "JobsRunning", "JobsHeld")
KNOB_LIFETIME = 10
LAST_CYCLE = "LastNegotiationCycleTime0"


class Demand:
    def __init__(self, collector: Any) -> None:
        self._collector = collector
        self._schedd: Any = None
        self._verdicts = Verdicts()
        self._shapes: dict[str, Shape] = {}
        self.groups: dict[str, ClassAd] = {}  # What the jobs of each shape have in common, as of the last reading.
        self.gangs: dict[str, Gang] = {}  # As of that reading too.
        self._knobs: tuple[float, Any] = 0, None

    def reconnect(self) -> None:
        """A restarted schedd has a new address, so the old handle is dead for good."""
        self._schedd, self._knobs = None, (0, None)

    def counts(self) -> tuple[int, int, int]:
        """Idle, running and held jobs, at little cost to the schedd."""
        (summary,) = self._query("false", [], htcondor2.QueryOpt.SummaryOnly)
        return summary["AllusersIdle"], summary["AllusersRunning"], summary["AllusersHeld"]

    def shapes(self, matcher: Matcher, now: float, has_gangs: bool = False) -> list[Shape]:
        """Each query reads the whole queue, so gangs are looked for only if one waits, or if the pool `has_gangs`."""
        projection = SHAPE + matcher.job_attributes
        groups, self.gangs = self._query(IDLE, projection, htcondor2.QueryOpt.GroupBy), {}
        if has_gangs or any(map(gangs.is_parallel, groups)):
            idle_gangs = self._query(
                f"{IDLE} && {gangs.PARALLEL}", [*projection, "ClusterId"], htcondor2.QueryOpt.GroupBy
            )
            self.gangs = gangs.gangs_of(self.schedd.query(gangs.QUEUED, gangs.ATTRIBUTES))
            groups = [group for group in groups if not gangs.is_parallel(group)]
            groups += [group for group in idle_gangs if group["JobIds"].partition(".")[0] in self.gangs]
        groups.sort(key=first_job)
        users = [user_of(group) for group in groups]
        to_come = self._jobs_to_come() if any(has(group, FACTORY) for group in groups) else {}
        limits = self._limits(now) if any(has(group, "ConcurrencyLimits") for group in groups) else None
        priorities = self._priorities() if len(set(users)) > 1 else {}
        found = [(group["JobIds"], group["JobCount"], identify(group)[0]) for group in groups]
        self.groups = {key: group for (*_, key), group in zip(found, groups, strict=True)}
        self._verdicts.follow(matcher, self.groups, {key: job_ids.partition(".")[0] for job_ids, _, key in found})
        self.judge_more()
        shapes = {}
        for (job_ids, idle, key), group, user in zip(found, groups, users, strict=True):
            verdicts = self._verdicts.of(key)
            limited = limits and any(one.unknown or not one.refusal for one in verdicts.values())
            allowances = limits.allowances(text(group, "ConcurrencyLimits")) if limits and limited else ()
            demand = idle + (to_come.pop(text(group, FACTORY), 0) if to_come else 0)
            demand, held_back = Promised().within(allowances, demand)
            before = self._shapes.get(key)
            grew_at = before.grew_at if before and demand <= before.demand else now
            standing = priorities.get(user, 0), user, isinstance(held_back, UserLimit), allowances
            owner, accounting_user = (text(group, name) for name in OWNER)
            gang = job_ids.partition(".")[0] if gangs.is_parallel(group) else ""
            shapes[key] = Shape(
                key, job_ids, idle, demand, grew_at, verdicts, held_back, *standing, owner, accounting_user, gang
            )
        self._shapes = shapes
        return list(shapes.values())

    @property
    def unjudged(self) -> int:
        """How many shapes of the last reading are still to be judged."""
        return len(self._verdicts.due)

    def judge_more(self) -> bool:
        """Returns whether any verdict has changed."""
        return self._verdicts.judge_some()

    @property
    def schedd(self) -> Any:
        if self._schedd is None:
            schedds = self._collector.locateAll(htcondor2.DaemonType.Schedd)
            if len(schedds) != 1:
                raise UnavailableError(f"the collector lists {len(schedds)} schedds, and we need exactly one")
            self._schedd = htcondor2.Schedd(schedds[0])
        return self._schedd

    def _query(self, constraint: str, projection: list[str], options: Any) -> list[ClassAd]:
        return list(self.schedd.query(constraint, projection, opts=options))

    def negotiated_at(self) -> float:
        ads = self._collector.query(htcondor2.AdType.Negotiator, projection=[LAST_CYCLE, "DaemonStartTime"])
        return float(max((ad.get(LAST_CYCLE, ad["DaemonStartTime"]) for ad in ads), default=0))

    def _priorities(self) -> dict[str, float]:
        """The negotiator's. A user whom it has not listed yet has used nothing."""
        ads = self._collector.query(htcondor2.AdType.Accounting, "isReal(Priority)", ["Name", "Priority"])
        return {text(ad, "Name").partition("@")[0]: ad["Priority"] for ad in ads}

    def _jobs_to_come(self) -> dict[str, int]:
        """For each late-materializing cluster, the further jobs that it would run at once if there were room."""
        constraint = f"ProcId is undefined && {FACTORY} isnt undefined"
        clusters = self._query(constraint, [FACTORY, *FACTORY_COUNTS, *JOB_STATES], htcondor2.QueryOpt.IncludeClusterAd)
        to_come = {}
        for cluster in clusters:
            total, made, limit, paused = (whole(cluster, name) for name in FACTORY_COUNTS)
            room = (limit or total) - sum(whole(cluster, state) for state in JOB_STATES)
            to_come[text(cluster, FACTORY)] = 0 if paused else max(0, min(total - made, room))
        to_come.pop("", None)  # Every job that has no factory would answer to this name.
        return to_come

    def _limits(self, now: float) -> ConcurrencyLimits:
        if now - self._knobs[0] > KNOB_LIFETIME:
            negotiators = self._collector.locateAll(htcondor2.DaemonType.Negotiator)
            self._knobs = now, htcondor2.RemoteParam(negotiators[0]) if negotiators else {}
        constraint = "JobStatus == 2 && isString(ConcurrencyLimits)"
        projection = ["JobStatus", "ConcurrencyLimits", "JobUniverse", "MaxHosts"]
        running = self._query(constraint, projection, htcondor2.QueryOpt.GroupBy)
        knobs = self._knobs[1]
        spelled = {name.lower(): name for name in knobs}  # The negotiator ignores case, and this mapping does not.
        return ConcurrencyLimits(
            lambda name: knobs.get(spelled.get(name.lower(), name)),
            [(text(one, "ConcurrencyLimits"), one["JobCount"] * gangs.slots_of(one)) for one in running],
        )


def identify(group: ClassAd) -> tuple[str, str]:
    """Cuts a group down to what its jobs have in common. Returns the key of that shape, and its text."""
    for name in ("JobIds", "JobCount", "Id"):
        del group[name]
    common = source(group)
    return hashlib.sha256(common.encode()).hexdigest()[:16], common


def user_of(group: ClassAd) -> str:
    return next(filter(None, (text(group, name) for name in USER)), "")


def first_job(group: ClassAd) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", group["JobIds"])[:2]]
