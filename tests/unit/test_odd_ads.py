"""Ads in which a user has put an expression, or a value of the wrong type."""

from types import SimpleNamespace

import htcondor2
import pytest
from classad2 import ClassAd
from hypothesis import given, settings
from hypothesis import strategies as st

from condor_mesos.condor import ads, inquiry, limits, slots, verdicts
from condor_mesos.condor.demand import FACTORY, FACTORY_COUNTS, JOB_STATES, SHAPE, Demand
from condor_mesos.condor.matching import Matcher
from condor_mesos.condor.messages import Question
from condor_mesos.condor.outcomes import HOST, JOB, Outcomes, outcome
from condor_mesos.planner import plan
from condor_mesos.planner.profile import profile_of
from condor_mesos.planner.workers.allowances import Promised
from condor_mesos.settings import Settings
from tests.unit.builders import NOW, agent, snapshot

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
    return demand.shapes(Matcher(Question((profile,), {profile.key: frozenset("a")}, {})), now=NOW)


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
    found = limits.ConcurrencyLimits(lambda _: "2", [(f"licence:{'9' * 400}", 1)])
    assert [Promised().within(found.allowances(name), 1)[0] for name in ("licence", "other")] == [0, 1]


def test_a_claim_under_a_name_that_is_not_utf_8_hides_no_other_worker():
    workers = [ad(CondorMesosPool='"a"', ChildRemoteUser=f'{{"{user}"}}', ChildCpus="{1}") for user in (r"\351", "b")]
    assert slots.claims_in(workers)["a", "b"] == 1


@pytest.mark.parametrize("odd", ["undefined", "error", "Missing + 1"])
def test_what_is_no_number_does_not_read_as_one(odd):
    assert ads.whole(ad(Odd=odd), "Odd") == 0


SCALARS = st.one_of(
    st.integers(-(2**63) + 1, 2**63 - 1).map(str),
    st.floats().map('real("{}")'.format),
    st.binary(max_size=12).map(lambda data: '"' + "".join(f"\\{byte:03o}" for byte in data if byte) + '"'),
    st.sampled_from(
        [*ODD, "true", "false", "time()", "relTime(-1e18)", "TARGET.Memory", "RequestMemory", "Requirements"]
    ),
)
FORMS = ("{{{}, {}}}", "[a = {}; b = {}]", "({}) * ({})", "({}) / ({})", "({}) && ({})", "strcat({}, {})", "({})[{}]")
VALUES = st.recursive(SCALARS, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=4)
READ = {*SHAPE, *FACTORY_COUNTS, *JOB_STATES, *JOB, *inquiry.FATE, *inquiry.GROWTH, "ExitCode", "RemoteHost"}


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.dictionaries(st.sampled_from(sorted(READ - {"ClusterId", "ProcId"})), VALUES, min_size=1, max_size=6))
def test_any_value_in_any_attribute_leaves_another_job_its_worker(changes):
    del (plain := ad(JobIds='"2.0"', Owner='"bob"'))[FACTORY]
    found = shapes(ad(**changes), plain, cluster=ad(**changes))
    agents = [agent(name) for name in "ab"]
    decided = plan(snapshot(agents, found), Settings(), NOW)
    assert [one.code for one in decided.waiting if one.job_ids == "2.0"] in (["starting"], ["full"])
    assert inquiry.describe(ad(**changes), inquiry.shape_of(ad(**changes), {"plain": plain})).jobs == 1
    assert outcome(ad(**changes), 100).job == (1, 1)


def test_one_job_is_judged_before_the_many_shapes_of_a_sweep(monkeypatch):
    sweep = [
        ad(JobIds=f'"{2 * side}.{number}"', RequestMemory=number + side / 2) for side in (0, 1) for number in range(500)
    ]
    monkeypatch.setattr(verdicts, "SLICE", 0.02)
    judged = {shape.job_ids: bool(shape.verdicts) for shape in shapes(*sweep, ad(), cluster=ad())}
    assert judged["1.1"] and not all(judged.values())
