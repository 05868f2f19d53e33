"""Would this job run on a worker of that profile? HTCondor's own matching answers."""

import math
import platform
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

import classad2
import htcondor2  # noqa: F401  Loading it gives classad2 HTCondor's functions and its rules for unscoped names.
from classad2 import ClassAd, ExprTree

from condor_mesos.condor import clauses, new_worker
from condor_mesos.condor.ads import whole
from condor_mesos.condor.messages import ON_TRIAL, Question, ad_key, hardware_key
from condor_mesos.planner import reasons
from condor_mesos.planner.profile import Profile
from condor_mesos.planner.resources import SMALLEST_JOB, Resources
from condor_mesos.planner.snapshot import Verdict
from condor_mesos.settings.units import count

# Each request, and its factor to the planner's units.
REQUESTS = {"RequestCpus": 1, "RequestMemory": 1, "RequestDisk": 1 / 1024, "RequestGPUs": 1}
HOST_ATTRIBUTES = ("Machine", "UtsnameNodename")
HARDWARE_NAMES = frozenset(map(str.lower, new_worker.HARDWARE))
AGE_NAMES = frozenset(map(str.lower, new_worker.BEGINNINGS))
CONTAINERS = {"WantContainer": "TARGET.HasContainer", "WantDocker": "TARGET.HasDocker"}
ADVICE = {
    "FileSystemDomain": "workers do not share their folder, so set should_transfer_files = YES",
    **dict.fromkeys(
        ("HasContainer", "HasDockerURL", "HasSIF", "HasSandboxImage", "HasSingularity"),
        "Apptainer does not work on the workers, so check that worker_image has it",
    ),
    "HasDocker": "they were submitted before container_jobs was set, so submit them again",
}
UNREADABLE = reasons.BadRequest(
    fault="their requirements or requests cannot be evaluated",
    remedy="submit them again with fewer conditions, from a file that is saved as UTF-8",
)
# What nearly every worker advertises. Until one has been seen, these can accept a job but never refuse it.
LIKELY = {
    "MyType": "Machine",
    "Arch": {"x86_64": "X86_64"}.get(platform.machine(), platform.machine()),
    "OpSys": "LINUX",
    "HasFileTransfer": True,
    "HasJobDeferral": True,
    "PartitionableSlot": True,
    "CondorVersion": f"$CondorVersion: {classad2.version()} $",
    "Requirements": True,
}


def sizes(size: Resources) -> dict[str, int]:
    amounts = {"Cpus": size.cpus, "Memory": size.memory, "Disk": size.disk * 1024, "GPUs": size.gpus}
    return {prefix + name: int(amount) for name, amount in amounts.items() for prefix in ("", "Total", "TotalSlot")}


def references(job: ClassAd, expression: str) -> set[str]:
    """The worker's attributes that an expression reads, directly or through the job's."""
    return {name.lower().removeprefix("target.") for name in job.externalRefs(ExprTree(expression)) if name}


def evaluate(expression: ExprTree, own: ClassAd, other: ClassAd) -> object:
    return expression.simplify(own, other).eval()


def holds(clause: str, own: ClassAd, other: ClassAd) -> bool:
    return evaluate(ExprTree(f"({clause}) ? true : false"), own, other) is True


class Model:
    """The ad of a worker that does not exist yet."""

    def __init__(self, profile: Profile, learned: str | None) -> None:
        self.ad = ClassAd(learned) if learned else ClassAd(LIKELY)
        self.ad.update({name: value for name, value in new_worker.NAMES.items() if name not in self.ad})
        self.ad.update({**new_worker.ADDRESSES, **new_worker.UNUSED, **profile.attributes})
        self._hardware = {name: self.ad[name] for name in new_worker.HARDWARE if name in self.ad}
        self._own = {name.lower() for name in profile.attributes}
        certain = (*sizes(profile.total), *profile.attributes, "Machine", ON_TRIAL)
        self.certain = None if learned else {name.lower() for name in certain}
        devices = [name for name in self.ad if name.startswith("GPUs_") and isinstance(self.ad[name], ClassAd)]
        self._device = devices[0] if devices else "[]"

    def resize(self, size: Resources, host: str) -> None:
        self.ad.update(sizes(size) | new_worker.clock())
        self.ad.update(dict.fromkeys(HOST_ATTRIBUTES, host))
        self.ad["AvailableGPUs"] = ExprTree("{" + ", ".join([self._device] * int(size.gpus)) + "}")

    def fit_with(self, hardware: str | None) -> None:
        """Use what a worker has shown of its own machine, or with None what the pool's learned ad has."""
        values = ClassAd(hardware) if hardware else self._hardware
        for name in (name for name in new_worker.HARDWARE if name.lower() not in self._own):
            self.ad[name] = values.get(name, classad2.Value.Undefined)

    def suits_when_older(self, job: ClassAd) -> bool:
        older = ClassAd(dict(self.ad))
        for age in new_worker.AGES:
            older.update(new_worker.clock(age))
            if job.symmetricMatch(older):
                return True
        return False

    def failures(self, job: ClassAd, host: str) -> list[str]:
        self.ad.update(dict.fromkeys(HOST_ATTRIBUTES, host))
        if job.symmetricMatch(self.ad):
            return []
        sides = ((job, self.ad), (self.ad, job))
        failed = [
            clause
            for own, other in sides
            if "Requirements" in own
            for clause in clauses.split(str(own.lookup("Requirements")))
            if not holds(clause, own, other)
        ]
        return failed or ["Requirements"]


class Matcher:
    def __init__(self, question: Question) -> None:
        self._question = question
        self._models = {
            (profile.key, gpus): Model(profile, learned_ad(question.ads, profile.kind, gpus))
            for profile in question.profiles
            for gpus in (False, True)
        }

    @property
    def job_attributes(self) -> list[str]:
        """What the pools' rules read of a job."""
        rules = {profile.takes for profile in self._question.profiles if profile.takes}
        return sorted({name for rule in rules if parsed(rule) is not None for name in references(ClassAd(), rule)})

    def judge(self, job: ClassAd) -> dict[str, Verdict]:
        """One user's odd job must not keep the rest of the queue from being read."""
        try:
            return {profile.key: self._verdict(job, profile) for profile in self._question.profiles}
        except Exception:  # The bindings raise errors of many types on values that they cannot convert.
            return {profile.key: Verdict(SMALLEST_JOB, UNREADABLE) for profile in self._question.profiles}

    def _verdict(self, job: ClassAd, profile: Profile) -> Verdict:
        if not profile.containers and (needs := [need for want, need in CONTAINERS.items() if job.get(want) is True]):
            fault = f"workers start no containers, so none meets {needs[0]}"
            remedy = "have the operator set container_jobs, or submit the job with no container image"
            return Verdict(SMALLEST_JOB, reasons.Curable(fault=fault, remedy=remedy), needs[0])
        largest = profile.largest
        hosts = sorted(self._question.hosts[profile.key])
        model = self._models[profile.key, False]
        model.resize(profile.sizes()[1].at_most(largest), hosts[0])
        request = read_request(job, model.ad)
        if isinstance(request, str):
            fault, remedy = f"their {request} is not a number on a worker", "correct it with condor_qedit"
            return Verdict(
                SMALLEST_JOB, reasons.BadRequest(fault=fault, remedy=remedy), f"{request} = {job.lookup(request)}"
            )
        least, most = profile.sizes(request)
        model = self._models[profile.key, bool(request.gpus)]
        model.resize(most.at_most(largest), hosts[0])
        asked = references(job, "Requirements")
        by_hardware = not asked.isdisjoint(HARDWARE_NAMES)
        by_host, failures = by_hardware or not asked.isdisjoint(map(str.lower, HOST_ATTRIBUTES)), {}
        for host in hosts if by_host else hosts[:1]:
            if by_hardware:
                model.fit_with(self._question.ads.get(hardware_key(profile.kind, host)))
            failures[host] = model.failures(job, host)
            if failures[host] and not asked.isdisjoint(AGE_NAMES) and model.suits_when_older(job):
                failures[host] = []
        if not largest.covers(least):
            return too_large(request, largest, failures[hosts[0]])
        if refusal := breach(job, profile, model.ad):
            return Verdict(request, refusal, profile.takes)
        if accepted := frozenset(host for host, failed in failures.items() if not failed):
            return Verdict(request, hosts=accepted if by_host else None)
        return explain(job, request, model, failures, by_host)


def parsed(expression: str) -> ExprTree | None:
    try:
        return ExprTree(expression)
    except classad2.ClassAdException:
        return None


def breach(job: ClassAd, profile: Profile, worker: ClassAd) -> str:
    """Why the pool's own rule keeps this job out, if it does."""
    if profile.takes and parsed(profile.takes) is None:
        fault = f"`takes` of pool {profile.pool} is no ClassAd expression"
        return reasons.Curable(fault=fault, remedy="correct it in the settings")
    if profile.takes and not holds(profile.takes, worker, job):
        return reasons.PoolRule(pool=profile.pool, rule=profile.takes)
    return ""


def learned_ad(ads: Mapping[str, str], kind: str, gpus: bool) -> str | None:
    """A worker with GPUs teaches all that one without them does."""
    return ads.get(ad_key(kind, gpus)) or ads.get(ad_key(kind, True))


def read_request(job: ClassAd, worker: ClassAd) -> Resources | str:
    """What the job asks of this worker, or the name of a request that is no number."""
    amounts = []
    for name, factor in REQUESTS.items():
        value = evaluate(ExprTree(f"MY.{name}"), job, worker)
        if value is classad2.Value.Undefined and (name not in job or name == "RequestGPUs"):
            value = 0
        if type(value) not in (int, float) or not math.isfinite(value):  # type: ignore[arg-type]
            return name
        amounts.append(math.ceil(value * factor))  # type: ignore[operator]
    return Resources(*amounts).at_least(SMALLEST_JOB)


def too_large(request: Resources, largest: Resources, failed: list[str]) -> Verdict:
    dimensions: tuple[tuple[str, Callable[[float], str]], ...] = (
        ("Cpus", lambda amount: count(amount, "core")),
        ("Memory", "{:,.0f} MiB of memory".format),
        ("Disk", "{:,.0f} MiB of disk".format),
        ("GPUs", lambda amount: count(amount, "GPU")),
    )
    for (name, say), asked, there in zip(dimensions, request, largest, strict=True):
        if asked > there:
            clause = next((clause for clause in failed if name in clause), f"TARGET.{name} >= Request{name}")
            return Verdict(request, reasons.TooLarge(asked=say(asked), held=say(there), clause=clause), clause)
    return Verdict(request, reasons.WorkerTooLarge(holder=f"an agent holds ({largest})"))


def start_time(job: ClassAd) -> str:
    if 0 < (moment := whole(job, "DeferralTime")) < 2**35:
        return f"{datetime.fromtimestamp(moment, UTC):%F %T} UTC"
    return "in their DeferralTime"


def explain(job: ClassAd, request: Resources, model: Model, failures: dict[str, list[str]], by_host: bool) -> Verdict:
    def certain(clause: str) -> bool:
        return model.certain is None or references(job, clause) <= model.certain | {"currenttime"}

    hopeful = frozenset(host for host, failed in failures.items() if not any(map(certain, failed)))
    if hopeful:
        clause = failures[min(hopeful)][0]
        refusal = reasons.UnseenAttribute(clause=clause)
        return Verdict(request, refusal, clause, unknown=True, hosts=hopeful if by_host else None)
    fewest = min(failures.values(), key=len)
    clause = next(filter(certain, fewest))
    names = set(re.findall(r"\w+", clause.lower()))
    if "deferraltime" in names:
        return Verdict(request, reasons.TooEarly(time=start_time(job)), clause)
    if names & {"time", "currenttime"} and references(job, clause) <= {"currenttime"}:
        return Verdict(request, reasons.NotNow(clause=clause), clause)
    unmet = reasons.Unmet(clause=clause)
    remedy = next((text for attribute, text in ADVICE.items() if attribute.lower() in names), "")
    return Verdict(request, reasons.Curable(fault=unmet, remedy=remedy) if remedy else unmet, clause)
