"""Looking up jobs for `why`: their state, the shape of those that are idle, and what the pools offer them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import classad2
import htcondor2
from classad2 import ClassAd, ExprTree

from condor_mesos.condor import clauses
from condor_mesos.condor.ads import source, text, value, whole
from condor_mesos.condor.demand import IDLE, OWNER, SHAPE, first_job, identify
from condor_mesos.condor.matching import HOST_ATTRIBUTES, Model, holds, learned_ad, references
from condor_mesos.condor.messages import OWNED, Findings, Jobs, Offers, Question
from condor_mesos.planner.snapshot import Shape
from condor_mesos.planner.vms.pools import NEW_HOST

STATES = {1: "idle", 2: "running", 3: "removed", 4: "finished", 5: "held", 6: "running", 7: "suspended"}
FATE = ["JobStatus", "HoldReason", "HoldReasonCode", "RemoveReason", "ExitBySignal", "ExitCode", "ExitSignal"]
FATE += ["HoldReasonSubCode", "MemoryProvisioned"]
DAG = "DAG_NodesTotal"  # DAGMan writes it into its own job.
RECONNECTING = "JobCurrentReconnectAttempt"
GROWTH = ["NumHoldsByReason", "TimesOutgrown", "MayGrow", "RequestMemory"]
MAX_GROUPS, MAX_HISTORY, MAX_TEXT, MAX_VALUES = 100, 1000, 1000, 5


class Inquirer:
    """For one inquiry. `shapes` are those of the last reading, and `attributes` what the pools' rules read of a job."""

    def __init__(
        self,
        schedd: Any,
        question: Question,
        shapes: Sequence[Shape],
        attributes: list[str],
        groups: Mapping[str, ClassAd] | None = None,
    ) -> None:
        """With that reading's `groups`, the schedd need not group its whole queue again."""
        self._known_groups = groups
        self._schedd, self._question, self._projection = schedd, question, SHAPE + attributes
        self._shapes = {shape.key: shape for shape in shapes}

    def find(self, job: str) -> Findings:
        """With no job, the held ones."""
        if job and not job.startswith(OWNED):
            ads = self._ads(job)
            if any(DAG in ad for ad in ads):
                ads += self._grouped_fates(of_dag(job))
            groups = self._groups() if any(holds(IDLE, ad, ClassAd()) for ad in ads) else {}
            found = [describe(ad, shape_of(ad, groups)) for ad in ads] or self._history(job)
            keys = [one.shape for one in found]
        else:
            owner = job.removeprefix(OWNED)
            found = [describe(ad) for ad in self._held(owner)]
            theirs = (shape for shape in self._shapes.values() if owner in ("", shape.owner))
            keys = [shape.key for shape in theirs if all(one.refusal for one in shape.verdicts.values())]
            groups = self._groups() if keys else {}
        known = [key for key in keys if key in groups and key in self._shapes][:MAX_GROUPS]
        return Findings(job, found, {key: self._offers(groups[key], self._shapes[key]) for key in known})

    def _ads(self, job: str) -> list[ClassAd]:
        if "." in job:
            return list(self._schedd.query(constraint(job)))
        return self._grouped_fates(constraint(job))

    def _grouped_fates(self, constraint: str) -> list[ClassAd]:
        """The schedd applies the constraint to each group too, so a group needs the attributes that it reads."""
        attributes = [*self._projection, "ClusterId", "DAGManJobId", *FATE, *GROWTH, RECONNECTING, DAG]
        return self._grouped(constraint, attributes)[:MAX_GROUPS]

    def _held(self, owner: str) -> list[ClassAd]:
        whose = f" && Owner =?= {classad2.quote(owner)}" if owner else ""
        return self._grouped(f"JobStatus == 5{whose}", [*FATE, *OWNER, "MayGrow"])[:MAX_GROUPS]

    def _grouped(self, constraint: str, projection: list[str]) -> list[ClassAd]:
        unique = list(dict.fromkeys(projection))
        return sorted(self._schedd.query(constraint, unique, opts=htcondor2.QueryOpt.GroupBy), key=first_job)

    def _groups(self) -> dict[str, ClassAd]:
        """What the jobs of each shape have in common, under the key that `Demand` gives it."""
        if self._known_groups is not None:
            return dict(self._known_groups)
        return {identify(group)[0]: group for group in self._grouped(IDLE, self._projection)}

    def _history(self, job: str) -> list[Jobs]:
        """With a DAG that has failed come those of its jobs that did."""
        projection = ["ClusterId", "ProcId", *FATE, *GROWTH, DAG, "DAGNodeName"]
        ads = self._schedd.history(constraint(job), projection, 1 if "." in job else MAX_HISTORY)
        if any(DAG in ad and value(ad, "ExitCode") != 0 for ad in ads):
            ads += self._schedd.history(f"{of_dag(job)} && ExitCode =!= 0", projection, MAX_GROUPS)
        alike = defaultdict(list)
        for one in map(describe, sorted(ads, key=lambda ad: (ad["ClusterId"], ad["ProcId"]))):
            alike[Jobs("", 0, one.state, one.detail, outgrown=one.outgrown, runs_dag=one.runs_dag)].append(one.job_ids)
        return [
            replace(fate, job_ids=" ".join(ids if len(ids) < 4 else (ids[0], "...", ids[-1])), jobs=len(ids))
            for fate, ids in alike.items()
        ][:MAX_GROUPS]

    def _offers(self, job: ClassAd, shape: Shape) -> Mapping[str, Offers]:
        own = clauses.split(source(job, "Requirements"))
        failing = {verdict.clause for verdict in shape.verdicts.values()}.intersection(own)
        return {clause: self._offers_for(job, shape, clause) for clause in failing}

    def _offers_for(self, job: ClassAd, shape: Shape, clause: str) -> Offers:
        spelled = {word.lower(): word for word in re.findall(r"\w+", clause)}
        names = [spelled.get(name, name) for name in sorted(references(job, clause) - {"currenttime"})]
        values: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for profile in self._question.profiles:
            if verdict := shape.verdicts.get(profile.key):
                model = Model(profile, learned_ad(self._question.ads, profile.kind, bool(verdict.request.gpus)))
                model.resize(profile.sizes(verdict.request)[1].at_most(profile.largest), NEW_HOST)
                for name in names:
                    values[profile.pool][name].update(offered(model, name, self._question.hosts[profile.key]))
        return {pool: {name: listing(found) for name, found in values[pool].items()} for pool in sorted(values)}


def constraint(job: str) -> str:
    return " && ".join(map("{} == {}".format, ("ClusterId", "ProcId"), map(int, job.split("."))))


def of_dag(job: str) -> str:
    return f"DAGManJobId =?= {int(job.partition('.')[0])}"


def shape_of(job: ClassAd, groups: Mapping[str, ClassAd]) -> str | None:
    """The schedd abbreviates a shape's job ids, so the job is found by its attributes."""
    if not holds(IDLE, job, ClassAd()):
        return None
    alike = [key for key, group in groups.items() if all(source(job, name) == source(group, name) for name in group)]
    return max(alike, key=lambda key: len(groups[key]), default="")


def describe(ad: ClassAd, shape: str | None = None) -> Jobs:
    """One job, or a group, which also has any attribute that its requirements read."""
    state = STATES.get(whole(ad, "JobStatus"), "idle")
    details = {"held": "HoldReason", "removed": "RemoveReason"}
    detail = text(ad, details[state])[:MAX_TEXT] if state in details else ""
    if state == "running" and (slot := re.search(r"@([^@]+)@", text(ad, "RemoteHost"))):
        detail = slot[1]
    elif state == "finished":
        how, name = ("signal", "ExitSignal") if value(ad, "ExitBySignal") is True else ("exit code", "ExitCode")
        detail = f"{how} {number if type(number := value(ad, name)) is int else 'unknown'}"
        if node := text(ad, "DAGNodeName")[:MAX_TEXT]:
            detail += f", as the DAG's node {node}"
    if state == "running" and whole(ad, RECONNECTING):
        state = "disconnected"
    ids, jobs = text(ad, "JobIds"), whole(ad, "JobCount")
    if not (ids and jobs):
        ids, jobs = f"{ad['ClusterId']}.{ad['ProcId']}", 1
    outgrown = whole(ad, "TimesOutgrown") if "TimesOutgrown" in source(ad, "RequestMemory") else 0
    hold = whole(ad, "HoldReasonCode"), outgrown, value(ad, "MayGrow") is True
    owner, accounting_user = (text(ad, name) for name in OWNER)
    more = whole(ad, "HoldReasonSubCode"), whole(ad, "MemoryProvisioned"), DAG in ad
    return Jobs(ids, jobs, state, detail, shape, *hold, owner, accounting_user, *more)


def offered(model: Model, name: str, hosts: frozenset[str]) -> Iterator[str]:
    if name.lower() in map(str.lower, HOST_ATTRIBUTES):
        yield from ("a new name" if host == NEW_HOST else f'"{host}"' for host in hosts)
    elif name in model.ad:
        yield str(ExprTree(f"'{name}'").simplify(model.ad))[:MAX_TEXT]
    else:
        yield "undefined" if model.certain is None else "not known yet"


def listing(values: set[str]) -> str:
    more = [f"{len(values) - MAX_VALUES} others"] if len(values) > MAX_VALUES else []
    return " or ".join([*sorted(values)[:MAX_VALUES], *more])
