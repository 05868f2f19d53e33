"""Why a job waits: the planner's reason as one sentence on the cause, and one on what to do."""

import re
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace

from condor_mesos.condor.messages import Findings, Jobs, Offers
from condor_mesos.errors import UnknownNameError
from condor_mesos.mesos.subscription import Json
from condor_mesos.planner.actions import Waiting
from condor_mesos.planner.pools import prospects
from condor_mesos.planner.profile import Profile, profiles_of
from condor_mesos.planner.snapshot import Note, Server, Shape, Vm
from condor_mesos.scheduler.status import Report, problems
from condor_mesos.units import count, format_duration

TELL = "Tell the operator if this lasts; `condor-mesos status` shows the problem"
# A code that is not here has its advice in its reason, after a semicolon.
ADVICE = {
    "matching": "Just wait: that takes a few seconds",
    "starting": "Just wait: that takes seconds, or longer when a machine must first pull the worker image",
    "offers": "Just wait: a worker starts as soon as Mesos offers the room",
    "learning": "Ask again once a worker has started to find out",
    "limit": "Wait for the jobs that hold it to end, or ask the operator to raise it",
    "user_limit": "Wait for that user's other jobs to end, or ask the operator to raise max_cores_per_user",
    "fair_share": "Wait for your turn, which comes as their use catches up; `condor_userprio` shows the order",
    "making_room": "Just wait: they start there once its running jobs have ended",
    "unclaimed": "`condor_q -better-analyze {job}` shows what HTCondor objects to",
    "full": "Wait for running jobs to end, or ask the operator for more machines",
    "max_workers": "Wait for running jobs to end, or ask the operator to raise max_workers ({settings.max_workers})",
    "no_agents": "Ask the operator to add an agent or an elastic pool",
    "backoff": "It is tried again by itself; the operator finds that worker's logs with `condor-mesos logs`",
    "drained": "Wait for room elsewhere, or ask the operator to run `condor-mesos undrain`",
    "inactive": "Wait for room elsewhere, or ask the operator to check the Mesos agent on that machine",
    "draining": "Wait until that VM is open again, or another has taken its place",
    "quota": "Wait for running jobs to end, or ask the operator to free or raise the project's quota",
    "max_machines": "Wait for running jobs to end, or ask the operator to raise the pool's max",
    "max_cores": "Wait for running jobs to end, or ask the operator to raise max_cores",
    "pool_backoff": "It is tried again by itself; if that keeps failing, show this error to the operator",
    "cloud": TELL,
    "paused": "Ask the operator to run `condor-mesos resume`",
    "stale": "Ask again in a minute, and if this lasts tell the operator to check HTCondor on the schedd node",
}
CUT = ("unclaimed", "max_workers", "drained", "paused")  # Their reasons end in advice for the operator.
STALE = "HTCondor does not answer, so the queue is not known"
BLOCKED_BY = {"matching": "negotiator", "offers": "mesos", "booting": "mesos"}  # What makes such a wait endless.
OUTAGES = {"negotiator": "HTCondor's negotiator is not matching jobs", "mesos": "the scheduler is cut off from Mesos"}
HELD_BY_REQUEST = (1, 15)  # condor_hold, and `hold = true`.
SPOOLING = 16
OUT_OF_MEMORY = 34


@dataclass(frozen=True)
class Answer:
    job_ids: str
    jobs: int
    state: str
    code: str
    cause: str
    advice: str
    clause: str = ""
    offers: Offers = field(default_factory=dict)
    expected_seconds: int | None = None


def needs_findings(report: Report, job: str) -> bool:
    fresh = report.at <= report.snapshot.condor.fresh_until
    return fresh and bool(job or report.reading.held or any(one.code == "no_match" for one in report.plan.waiting))


def explain(report: Report, job: str, findings: Findings | None) -> Json:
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
    finished = (replace(one, cause=sentence(one.cause), advice=sentence(one.advice)) for one in answers)
    return {"job": job or None, "answers": list(map(asdict, finished))}


def silence(job: str) -> Answer:
    return Answer(job, 0, "unknown", "stale", STALE, ADVICE["stale"])


def sentence(text: str) -> str:
    text = " ".join(text.split()).rstrip(".")
    return f"{text[:1].upper()}{text[1:]}."


def subject(ids: str, jobs: int, one: str, many: str) -> str:
    return f"Job {ids} {one}" if jobs == 1 else f"{count(jobs, 'job')} ({ids}) {many}"


def target(ids: str, jobs: int) -> str:
    """How a command names them: the job, their cluster, or a placeholder if they are of several."""
    clusters = set(re.findall(r"(\d+)\.\d", ids))
    return ids if jobs == 1 else clusters.pop() if len(clusters) == 1 else "JOB"


def about(seconds: float) -> str:
    return f"{max(5, round(seconds / 5) * 5)} s" if seconds < 100 else count(round(seconds / 60), "minute")


class Explainer:
    def __init__(self, report: Report, offers: Mapping[str, Mapping[str, Offers]]) -> None:
        self._report, self._offers, self._problems = report, offers, dict(problems(report))
        snapshot, settings = report.snapshot, report.settings
        future = prospects(snapshot.cloud, snapshot.memory.offered, settings) if snapshot.cloud else {}
        profiles = (*profiles_of(snapshot.agents, settings).values(), *(one.profile for one in future.values()))
        self._profiles = {profile.key: profile for profile in profiles}
        self._shapes = {shape.job_ids: shape for shape in snapshot.condor.shapes}

    def everything(self, findings: Findings | None) -> Iterator[Answer]:
        report = self._report
        for waiting in report.plan.waiting:
            shape = self._shapes[waiting.job_ids]
            yield self._answer(waiting, shape, waiting.job_ids, shape.idle)
        held = findings.groups if findings else ()
        yield from map(self.fate, held)
        if (more := report.reading.held - sum(one.jobs for one in held)) > 0:
            cause = f"{count(more, 'further job' if held else 'job')} {'is' if more == 1 else 'are'} held"
            yield Answer("", more, "held", "held", cause, "`condor_q -hold` gives the reasons")
        if "stale" in self._problems and not report.plan.waiting:
            yield silence("")

    def fate(self, jobs: Jobs) -> Answer:
        answer = self._fate(jobs)
        if not jobs.outgrown:
            return answer
        it, times = "It" if jobs.jobs == 1 else "Each", "once" if jobs.outgrown == 1 else f"{jobs.outgrown} times"
        note = f"{it} gave no request_memory and outgrew the default {times}, which doubles it up to the largest worker"
        if jobs.hold_code == OUT_OF_MEMORY and not jobs.may_grow:
            answer = replace(answer, advice="No worker has more: make the job use less, or ask for a larger machine")
        return replace(answer, cause=f"{sentence(answer.cause)} {note}")

    def _fate(self, jobs: Jobs) -> Answer:
        ids, name, detail = jobs.job_ids, target(jobs.job_ids, jobs.jobs), jobs.detail
        code = jobs.state
        match jobs.state:
            case "idle" if jobs.shape is None:
                code, verbs = "elsewhere", ("needs no worker", "need no worker")
                detail = ": the schedd itself runs the scheduler and local universes, and passes grid jobs on"
                advice = f"`condor_q -better-analyze {name}` shows what the schedd waits for"
            case "idle":
                shape = next((one for one in self._shapes.values() if one.key == jobs.shape), None)
                # The outcomes are in the order of service, and the last is the one worth knowing.
                outcomes = [one for one in self._report.plan.waiting if shape and one.job_ids == shape.job_ids]
                if shape and outcomes:
                    return self._answer(outcomes[-1], shape, ids, jobs.jobs)
                code, verbs = "new", ("has only just become idle", "have only just become idle")
                advice = "Ask again in a few seconds, when the pool has looked at the queue"
            case "held":
                verbs, detail = ("is held", "are held"), f": {detail or 'no reason was given'}"
                advice = f"Mend that, and then run `condor_release {name}`"
                if jobs.hold_code in HELD_BY_REQUEST:
                    advice = f"`condor_release {name}` ends the hold"
                elif jobs.may_grow:
                    advice = "Just wait: a job that gave no request_memory runs again by itself, with twice as much"
                elif jobs.hold_code == OUT_OF_MEMORY:
                    advice = (
                        f"Give it more with `condor_qedit {name} RequestMemory MIB`, and run `condor_release {name}`"
                    )
                elif jobs.hold_code == SPOOLING:
                    advice = "Just wait: the hold ends when the input files have arrived"
            case "running":
                verbs, detail = ("is running", "are running"), detail and f" on {detail}"
                advice = f"`condor_q -run {name}` shows where, and for how long"
            case "suspended":
                verbs, advice = ("is suspended", "are suspended"), f"`condor_continue {name}` ends that"
            case "removed":
                verbs, detail = ("was removed", "were removed"), detail and f": {detail}"
                advice = "Submit again if that was not meant"
            case _:
                verbs, detail = ("has finished", "have finished"), f" with {detail}"
                advice = f"`condor_history -long {name}` has the details"
        return Answer(ids, jobs.jobs, jobs.state, code, subject(ids, jobs.jobs, *verbs) + detail, advice)

    def _answer(self, waiting: Waiting, shape: Shape, ids: str, jobs: int) -> Answer:
        """For `jobs` of this shape. Which of a shape's jobs get the room that there is, only the negotiator knows."""
        answer = self._reason(waiting, shape, target(ids, jobs))
        if waiting.jobs < shape.idle:
            who = f"{waiting.jobs:,} of the {shape.idle:,} jobs like {ids.split()[0]} wait{'s' * (waiting.jobs == 1)}"
        elif jobs == 1 and re.search(r"\bthe(y|m|ir)\b", answer.cause):
            who = f"Jobs like {ids} wait"
        else:
            who = subject(ids, jobs, "waits", "wait")
        return replace(answer, job_ids=ids, jobs=min(jobs, waiting.jobs), cause=f"{who} because {answer.cause}")

    def _reason(self, waiting: Waiting, shape: Shape, job: str) -> Answer:
        code, cause, report = waiting.code, waiting.reason, self._report
        advice = ADVICE.get(code, "").format(job=job, settings=report.settings)
        if not advice or code in CUT:
            start = cause.find(waiting.clause) + len(waiting.clause) if waiting.clause in cause else 0
            rest, _, own = cause[start:].partition("; ")
            cause, advice = cause[:start] + rest, advice or own
        answer = Answer("", 0, "idle", code, cause, advice, waiting.clause)
        if (blocker := BLOCKED_BY.get(code, "")) in self._problems:
            return replace(answer, code=blocker, cause=OUTAGES[blocker], advice=TELL)
        if "cloud" in self._problems and (cloud := report.snapshot.cloud) and cloud.error:
            unmade = code == "booting" and all(vm.server is Server.PENDING for vm in self._coming(shape))
            if code == "cloud" or unmade:
                error, _, remedy = cloud.error.partition(". ")
                advice = f"Tell the operator: {remedy}" if remedy else TELL
                return replace(answer, code="cloud", cause=f"no VM can be ordered: {error}", advice=advice)
        if code == "booting":
            return self._booting(answer, shape)
        if code == "no_match":
            return self._mismatch(answer, shape, job)
        return replace(answer, advice=advice or "`condor-mesos status` shows the pool")

    def _mismatch(self, answer: Answer, shape: Shape, job: str) -> Answer:
        answer = replace(answer, offers=self._offers.get(shape.key, {}).get(answer.clause, {}))
        judged = {self._profiles[key]: one for key, one in shape.verdicts.items() if key in self._profiles}
        if answer.advice:
            return answer
        if judged and not any(profile.holds(verdict.request) for profile, verdict in judged.items()):
            sizes = " or ".join(f"{one.largest} (pool {one.pool})" for one in largest(list(judged)))
            advice = f"Ask for no more than the largest that fits, which is {sizes}, or ask the operator for more"
            return replace(answer, cause=answer.cause.removesuffix(f": {answer.clause}"), advice=advice)
        if "DeferralTime" in answer.clause:
            advice = "Just wait: a worker starts shortly before then"
            return replace(answer, cause=answer.cause.removesuffix(f": {answer.clause}"), advice=advice)
        offers = "; ".join(
            f"pool {pool} has " + ", ".join(f"{name} = {value}" for name, value in values.items())
            for pool, values in answer.offers.items()
        )
        advice = f"Change the job with `condor_qedit {job}` or submit it anew, or ask the operator for a pool that fits"
        return replace(answer, cause=answer.cause + (offers and f" ({offers})"), advice=advice)

    def _coming(self, shape: Shape) -> list[Vm]:
        """The VMs that have yet to join a pool that fits."""
        snapshot = self._report.snapshot
        fitting = (key for key, verdict in shape.verdicts.items() if not verdict.refusal and key in self._profiles)
        pools = {self._profiles[key].pool for key in fitting}
        vms = snapshot.cloud.vms if snapshot.cloud else ()
        return [vm for vm in vms if vm.pool in pools and snapshot.memory.notes.get(vm.name, Note()) == Note()]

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
