"""Why a job waits: the planner's reason as one sentence on the cause, and one on what to do."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from condor_mesos.condor.messages import Findings, Jobs, Offers
from condor_mesos.errors import Advice, UnknownNameError
from condor_mesos.planner import reasons
from condor_mesos.planner.actions import Waiting
from condor_mesos.planner.problems import ProblemCode
from condor_mesos.planner.profile import Profile, profiles_of
from condor_mesos.planner.reasons import TELL, Outlook, Reason
from condor_mesos.planner.snapshot import Server, Shape, Vm, VmNote, is_for_images
from condor_mesos.planner.vms.pools import next_vms_of
from condor_mesos.report import models
from condor_mesos.report.fates import fate_of, with_growth
from condor_mesos.report.problems import problems
from condor_mesos.report.records import Report
from condor_mesos.report.sentences import Answer, about, subject, target
from condor_mesos.settings.units import count, format_duration

MAX_ANSWERS = 100
OUTAGES = {
    ProblemCode.NEGOTIATOR: "HTCondor's negotiator is not matching jobs",
    ProblemCode.MESOS: "the scheduler is cut off from Mesos",
}


def needs_findings(report: Report, job: str) -> bool:
    """Whether the answer needs more from HTCondor than the last reading has."""
    fresh = report.at <= report.snapshot.condor.fresh_until
    unmatched = (one.why.outlook is Outlook.NEVER for one in report.plan.waiting)
    return fresh and bool(job or report.reading.held or any(unmatched))


def explain(report: Report, job: str, findings: Findings | None) -> models.Why:
    """`findings` is None if they were not needed, or if HTCondor did not give them."""
    explainer = Explainer(report, findings.offers if findings else {})
    if not job:
        answers = list(explainer.everything(findings))
    elif not findings:
        answers = [silence(job)]
    elif not (answers := list(map(explainer.fate, findings.groups))):
        raise UnknownNameError(
            f"Job {job} is neither in the queue nor in its recent history. `condor_q` lists the ids."
        )
    return {"job": job or None, "answers": [one.finished() for one in answers]}


def explain_own(report: Report, owner: str, findings: Findings | None) -> list[models.Answer]:
    """One owner's idle and held jobs. `findings` are for that owner alone."""
    theirs = {shape.job_ids for shape in report.snapshot.condor.shapes if shape.owner == owner}
    explainer = Explainer(report, findings.offers if findings else {})
    answers = [*explainer.idle([one for one in report.plan.waiting if one.job_ids in theirs])]
    answers += map(explainer.fate, findings.groups) if findings else [silence("")]
    return [one.finished() for one in answers]


def silence(job: str) -> Answer:
    stale = reasons.Stale()
    return Answer(job, 0, "unknown", stale.code, stale.cause, stale.advice(job))


class Explainer:
    def __init__(self, report: Report, offers: Mapping[str, Mapping[str, Offers]]) -> None:
        self._report, self._offers, self._problems = report, offers, {one.code for one in problems(report)}
        snapshot, settings = report.snapshot, report.settings
        future = next_vms_of(snapshot.cloud, snapshot.memory.offered, settings) if snapshot.cloud else {}
        profiles = (*profiles_of(snapshot.agents, settings).values(), *(one.profile for one in future.values()))
        self._profiles = {profile.key: profile for profile in profiles}
        self._shapes = {shape.job_ids: shape for shape in snapshot.condor.shapes}

    def idle(self, groups: Sequence[Waiting]) -> Iterator[Answer]:
        for waiting in groups[:MAX_ANSWERS]:
            shape = self._shapes[waiting.job_ids]
            yield self._answer(waiting, shape, waiting.job_ids, shape.idle)
        if more := sum(waiting.jobs for waiting in groups[MAX_ANSWERS:]):
            cause = f"{count(more, 'further job')} {'waits' if more == 1 else 'wait'}"
            yield Answer("", more, "idle", "idle", cause, "`condor-mesos why JOB` gives the reason for any of them")

    def everything(self, findings: Findings | None) -> Iterator[Answer]:
        report, held = self._report, findings.groups if findings else ()
        yield from self.idle(report.plan.waiting)
        yield from map(self.fate, held)
        if (more := report.reading.held - sum(one.jobs for one in held)) > 0:
            cause = f"{count(more, 'further job' if held else 'job')} {'is' if more == 1 else 'are'} held"
            yield Answer("", more, "held", "held", cause, "`condor_q -hold` gives the reasons")
        if ProblemCode.STALE in self._problems and not report.plan.waiting:
            yield silence("")

    def fate(self, jobs: Jobs) -> Answer:
        shape = next((one for one in self._shapes.values() if one.key == jobs.shape), None)
        # The outcomes are in the order of service, and the last is the one worth knowing.
        outcomes = [one for one in self._report.plan.waiting if one.job_ids == shape.job_ids] if shape else []
        if jobs.state == "idle" and shape and outcomes:
            return with_growth(self._answer(outcomes[-1], shape, jobs.job_ids, jobs.jobs), jobs)
        if jobs.state == "running" and jobs.detail and self._is_silent(jobs.detail):
            jobs = replace(jobs, state="disconnected")
        return with_growth(fate_of(jobs), jobs)

    def _is_silent(self, worker: str) -> bool:
        """The collector has listed it before, and does not now. The schedd goes on calling its jobs running."""
        snapshot = self._report.snapshot
        known = {one.name for one in snapshot.workers if one.joined}.union(one.name for one in self._report.endings)
        return worker in known and worker not in snapshot.condor.slots

    def _answer(self, waiting: Waiting, shape: Shape, ids: str, jobs: int) -> Answer:
        """For `jobs` of this shape. Which of a shape's jobs get the room that there is, only the negotiator knows."""
        why = self._outage(waiting.why, shape) or self._advised(waiting, shape, target(ids, jobs))
        if waiting.jobs < shape.idle:
            who = f"{waiting.jobs:,} of the {shape.idle:,} jobs like {ids.split()[0]} wait{'s' * (waiting.jobs == 1)}"
        elif jobs == 1 and waiting.why.plural and why.code == waiting.code:
            who = f"Jobs like {ids} wait"
        else:
            who = subject(ids, jobs, "waits", "wait")
        why = replace(why, owner=shape.owner, accounting_user=shape.accounting_user)
        return replace(why, job_ids=ids, jobs=min(jobs, waiting.jobs), cause=f"{who} because {why.cause}")

    def _outage(self, why: Reason, shape: Shape) -> Answer | None:
        """A service that is down, and so makes the wait endless, is the cause that counts."""
        if why.blocked_by and why.blocked_by in self._problems:
            return Answer("", 0, "idle", why.blocked_by, OUTAGES[why.blocked_by], TELL)
        cloud = self._report.snapshot.cloud
        if not (ProblemCode.CLOUD in self._problems and cloud and (error := cloud.error)):
            return None
        unmade = isinstance(why, reasons.Booting) and all(vm.server is Server.PENDING for vm in self._coming(shape))
        if not (unmade or isinstance(why, reasons.CloudTrouble)):
            return None
        fault, advice = (
            (error.cause, f"Tell the operator: {error.remedy}") if isinstance(error, Advice) else (error, TELL)
        )
        return Answer("", 0, "idle", reasons.CannotOrder.code, reasons.CannotOrder(error=fault).cause, advice)

    def _advised(self, waiting: Waiting, shape: Shape, job: str) -> Answer:
        why = waiting.why
        if isinstance(why, reasons.Learning) and (failing := self._failing_setup(shape)):
            return Answer("", 0, "idle", failing.code, failing.cause, failing.advice(job))
        answer = Answer("", 0, "idle", waiting.code, why.cause, why.advice(job), waiting.clause)
        if why.code == reasons.Booting.code:
            return self._booting(answer, shape)
        if why.outlook is Outlook.NEVER:
            return self._mismatch(answer, shape, job)
        return replace(answer, advice=answer.advice or "`condor-mesos status` shows the pool")

    def _mismatch(self, answer: Answer, shape: Shape, job: str) -> Answer:
        offered = self._offers.get(shape.key, {}).get(answer.clause, {})
        answer = replace(answer, offers={pool: values for pool, values in offered.items() if not is_for_images(pool)})
        judged = {self._profiles[key]: one for key, one in shape.verdicts.items() if key in self._profiles}
        judged = {profile: verdict for profile, verdict in judged.items() if not is_for_images(profile.pool)}
        if answer.advice:
            return answer
        if judged and not any(profile.holds(verdict.request) for profile, verdict in judged.items()):
            sizes = " or ".join(f"{one.largest} (pool {one.pool})" for one in largest(list(judged)))
            advice = f"Ask for no more than the largest that fits, which is {sizes}, or ask the operator for more"
            return replace(answer, advice=advice)
        offers = "; ".join(
            f"pool {pool} has " + ", ".join(f"{name} = {value}" for name, value in values.items())
            for pool, values in answer.offers.items()
        )
        advice = f"Submit it anew or run `condor_qedit {job} ATTRIBUTE VALUE`, or ask the operator for a pool that fits"
        return replace(answer, cause=answer.cause + (offers and f" ({offers})"), advice=advice)

    def _failing_setup(self, shape: Shape) -> Reason | None:
        """Of a VM that is to show whether the jobs fit."""
        cloud, limit = self._report.snapshot.cloud, format_duration(self._report.settings.machine_join_timeout)
        for vm in self._coming(shape, perhaps=True):
            if cloud and (fault := cloud.faults.get(vm.name)):
                return reasons.SetupFailing(host=vm.name, error=fault.summary, limit=limit)
        return None

    def _coming(self, shape: Shape, perhaps: bool = False) -> list[Vm]:
        """The VMs that have yet to join a pool that fits, or that perhaps does."""
        snapshot = self._report.snapshot
        fitting = (
            key for key, verdict in shape.verdicts.items() if not verdict.refusal or (perhaps and verdict.unknown)
        )
        pools = {self._profiles[key].pool for key in fitting if key in self._profiles}
        vms = snapshot.cloud.vms if snapshot.cloud else ()
        return [vm for vm in vms if vm.pool in pools and snapshot.memory.notes.get(vm.name, VmNote()) == VmNote()]

    def _booting(self, answer: Answer, shape: Shape) -> Answer:
        report = self._report
        times = [
            (statistics.median(report.boots[vm.pool]), report.at - vm.ordered_at)
            for vm in self._coming(shape)
            if report.boots.get(vm.pool)
        ]
        limit = f"a VM that has not joined in {format_duration(report.settings.machine_join_timeout)} is replaced"
        if not times:
            return replace(answer, advice=f"Just wait: a boot usually takes minutes, and {limit}")
        usual, age = min(times, key=lambda time: (time[0] < time[1], abs(time[0] - time[1])))
        if age > usual:
            return replace(answer, advice=f"Just wait: the usual {about(usual)} are over, and {limit}")
        advice = f"Just wait: the first is expected in about {about(usual - age)}, as recent boots took {about(usual)}"
        return replace(answer, advice=advice, expected_seconds=round(usual - age))


def largest(profiles: list[Profile]) -> list[Profile]:
    """Those that no other exceeds in every way."""
    kept: list[Profile] = []
    for profile in sorted(profiles, key=lambda one: one.largest, reverse=True):
        if not any(other.largest.covers(profile.largest) for other in kept):
            kept.append(profile)
    return kept[:3]
