"""Ads in which a user has put an expression, or a value of the wrong type."""

from types import SimpleNamespace

import htcondor2
import pytest
from classad2 import ClassAd

from condor_mesos.condor import ads, inquiry, limits, slots
from condor_mesos.condor.demand import FACTORY, FACTORY_COUNTS, JOB_STATES, SHAPE, Demand
from condor_mesos.condor.matching import Matcher
from condor_mesos.condor.messages import Question
from condor_mesos.condor.outcomes import HOST, JOB, Outcomes
from condor_mesos.planner.profile import profile_of
from condor_mesos.settings import Settings
from tests.unit.builders import agent

ODD = ["2 * 10", '"text"', r'"caf\351"', "{1}", "[a = 1]", "undefined", "error", 'real("NaN")', "absTime(1e18)", "-1"]
USUAL = {
    **dict.fromkeys(("ClusterId", "ProcId", "Id", "JobCount", "JobStatus", "RequestCpus", "EnteredCurrentStatus"), 1),
    "JobIds": '"1.1"',
    "JobUniverse": 5,
    "Requirements": "true",
    FACTORY: '"digest"',
    HOST: '"agent"',
    "TotalSubmitProcs": 100,
    "JobMaterializeNextProcId": 1,
    "JobsIdle": 1,
}


def ad(**changes):
    return ClassAd(f"[{'; '.join(f'{name} = {value}' for name, value in (USUAL | changes).items())}]")


def variants(names, **common):
    """The schedd itself keeps a job's id as it is."""
    return [common | {name: odd} for name in names if name not in ("ClusterId", "ProcId") for odd in ODD]


def shapes(*groups, cluster):
    def query(constraint, _, opts):
        return [cluster] if opts == htcondor2.QueryOpt.IncludeClusterAd else groups * ("JobStatus == 1" in constraint)

    demand = Demand(SimpleNamespace(query=lambda *_: [], locateAll=lambda _: []))
    demand._schedd = SimpleNamespace(query=query)
    profile = profile_of("default", agent().total, Settings())
    return demand.shapes(Matcher(Question((profile,), {profile.key: frozenset("a")}, {})), now=100)


def test_a_factorys_limit_may_be_an_expression():
    assert [shape.demand for shape in shapes(ad(), cluster=ad(JobMaterializeLimit="2 * 10"))] == [20]


def test_no_odd_job_or_factory_hides_the_demand_of_another_job():
    for changes in variants([*SHAPE, *FACTORY_COUNTS, *JOB_STATES]):
        del (plain := ad(JobIds='"2.0"'))[FACTORY]
        _, shape = shapes(ad(**changes), plain, cluster=ad(**changes))
        assert (shape.demand, [one.refusal for one in shape.verdicts.values()]) == (1, [""]), changes


@pytest.mark.parametrize("status", [2, 4, 5])
def test_no_odd_job_stops_the_search_for_failing_agents_or_an_inquiry(status):
    for changes in variants([*JOB, *inquiry.FATE, "JobIds", "JobCount"], JobStatus=status):
        jobs = [ad(**changes), ad(JobStatus=status)]
        schedd, outcomes = SimpleNamespace(query=lambda *_, jobs=jobs: jobs), Outcomes()
        schedd.history = lambda *_, jobs=jobs, **__: jobs
        assert outcomes.black_holes(schedd, 2, 0, 10) == outcomes.black_holes(schedd, 0, 1, 20) == frozenset()
        found = inquiry.describe(jobs[0], inquiry.shape_of(ad(), {"odd": jobs[0]}))
        assert [type(field) for field in (found.job_ids, found.jobs, found.hold_code)] == [str, int, int]


def test_a_weight_too_long_for_a_number_only_uses_up_its_limit():
    allowances = limits.Allowances(lambda _: "2", [(f"licence:{'9' * 400}", 1)])
    assert [allowances.take(name, 1)[0] for name in ("licence", "other")] == [0, 1]


def test_a_claim_under_a_name_that_is_not_utf_8_hides_no_other_worker():
    workers = [ad(CondorMesosPool='"a"', ChildRemoteUser=f'{{"{user}"}}', ChildCpus="{1}") for user in (r"\351", "b")]
    assert slots.claims_in(workers)["a", "b"] == 1


@pytest.mark.parametrize("odd", ["undefined", "error", "Missing + 1"])
def test_what_is_no_number_does_not_read_as_one(odd):
    assert ads.whole(ad(Odd=odd), "Odd") == 0
