"""Judging real ClassAds against workers that do not exist yet."""

import pytest
from classad2 import ClassAd

from condor_mesos.condor import clauses, demand, inquiry, limits, outcomes
from condor_mesos.condor.matching import Matcher
from condor_mesos.condor.messages import Question, ad_key, hardware_key
from condor_mesos.node.condor import head_config
from condor_mesos.planner import reasons
from condor_mesos.planner.profile import profile_of
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.workers.allowances import Promised
from condor_mesos.settings import Settings
from tests.unit.builders import agent

USUAL = (
    '(TARGET.Arch isnt undefined) && (TARGET.OpSys == "LINUX") && (TARGET.Disk >= RequestDisk)'
    " && (TARGET.Memory >= RequestMemory) && (TARGET.Cpus >= RequestCpus) && (TARGET.HasFileTransfer)"
)
LEARNED = """
    Arch = "X86_64"; OpSys = "LINUX"; OpSysAndVer = "Debian13"; HasFileTransfer = true; Machine = "teacher";
    Cpus = 1; Memory = 128; Disk = 1024; Start = true; Requirements = START && WithinResourceLimits;
    WithinResourceLimits = MY.Cpus >= TARGET.RequestCpus && MY.Memory >= TARGET.RequestMemory
"""
CENTOS = 'TARGET.OpSysAndVer == "CentOS7"'


def job(requires="true", **attributes):
    attributes = {"JobUniverse": 5, "RequestCpus": 1, "RequestMemory": 128, "RequestDisk": 100} | attributes
    own = "; ".join(f"{name} = {value}" for name, value in attributes.items())
    return ClassAd(f"[{own}; Requirements = ({requires}) && {USUAL}]")


def judge(ad, learned=None, gpus=0, taught_with_gpus=False, **settings):
    profile = profile_of("default", agent(gpus=gpus).total, Settings(**settings))
    ads = {ad_key(profile.kind, taught_with_gpus): f"[{learned}]"} if learned else {}
    return Matcher(Question((profile,), {profile.key: frozenset({"a", "b"})}, ads)).judge(ad)[profile.key]


@pytest.mark.parametrize("learned", [None, LEARNED])
class TestWithOrWithoutALearnedAd:
    def test_an_ordinary_job_fits_and_its_request_is_in_mebibytes(self, learned):
        verdict = judge(job(RequestCpus=2, RequestMemory=1500.5, RequestDisk=2049), learned)
        assert (verdict.refusal, verdict.hosts, verdict.request) == ("", None, Resources(2, 1501, 3))

    def test_a_job_larger_than_the_configured_worker_fits(self, learned):
        assert not judge(job(RequestCpus=8, RequestMemory=16384), learned, cpu_x_wn=1, ram_x_wn=1000).refusal

    @pytest.mark.parametrize(
        ("asks", "clause", "words"),
        [
            ({"RequestCpus": 64}, "TARGET.Cpus >= RequestCpus", "64 cores, and an agent holds 8 cores"),
            ({"RequestMemory": 16385}, "TARGET.Memory >= RequestMemory", "16,385 MiB of memory"),
            ({"RequestDisk": 2**30}, "TARGET.Disk >= RequestDisk", "MiB of disk"),
            ({"RequestGPUs": 1}, "TARGET.GPUs >= RequestGPUs", "1 GPU, and an agent holds 0 GPUs"),
        ],
    )
    def test_a_job_larger_than_the_agent_is_refused_with_its_clause(self, learned, asks, clause, words):
        verdict = judge(job(**asks), learned)
        assert (verdict.clause, verdict.unknown) == (clause, False)
        assert words in verdict.refusal

    def test_a_worker_larger_than_the_agent_is_the_reason(self, learned):
        assert "configured worker size" in judge(job(), learned, cpu_x_wn=16).refusal

    def test_a_pinned_job_runs_only_on_its_host(self, learned):
        verdict = judge(job('Machine == "b" || Machine == "elsewhere"'), learned)
        assert (verdict.refusal, verdict.hosts) == ("", {"b"})

    def test_a_host_may_be_named_through_an_attribute_of_the_job(self, learned):
        assert judge(job("MY.Elsewhere", Elsewhere='TARGET.Machine != "a"'), learned).hosts == {"b"}

    def test_a_job_pinned_to_unknown_hosts_is_refused(self, learned):
        verdict = judge(job('TARGET.Machine == "elsewhere"'), learned)
        assert (verdict.clause, verdict.unknown) == ('TARGET.Machine == "elsewhere"', False)

    @pytest.mark.parametrize(
        ("expression", "memory"),
        [
            ("ifThenElse(MemoryUsage isnt undefined, MemoryUsage, 1)", 1),
            ("1000 * (NumHolds + 1)", 3000),
            ("RequestCpus * 700", 700),
            ("TARGET.TotalSlotMemory / 2", 1000),
        ],
    )
    def test_a_request_may_be_an_expression(self, learned, expression, memory):
        verdict = judge(job(RequestMemory=expression, NumHolds=2), learned, ram_x_wn=2000)
        assert (verdict.refusal, verdict.request.memory) == ("", memory)

    @pytest.mark.parametrize("expression", ['"lots"', "Missing * 2", "1 / 0", "{1}", 'real("INF")'])
    def test_a_request_that_is_no_number_is_the_reason(self, learned, expression):
        assert "RequestMemory is not a number" in judge(job(RequestMemory=expression), learned).refusal

    def test_configured_attributes_decide(self, learned):
        north = 'TARGET.Site == "north"'
        assert not judge(
            job(f"{north} && HasData"), learned, worker_attributes={"Site": "north", "HasData": True}
        ).refusal
        verdict = judge(job(north), learned, worker_attributes={"Site": "south"})
        assert (verdict.clause, verdict.unknown) == (north, False)

    def test_quotes_in_an_attribute_stay_text(self, learned):
        assert judge(job('Site == "x"'), learned, worker_attributes={"Site": '"x"'}).refusal

    def test_a_job_whose_time_has_not_come_starts_nothing(self, learned):
        verdict = judge(job("time() >= DeferralTime - 300", DeferralTime=2**40), learned)
        assert "not their time" in verdict.refusal
        assert not verdict.unknown

    def test_the_job_that_tries_an_image_starts_no_other_pools_worker(self, learned):
        verdict = judge(job("TARGET.ImageOnTrial =?= MY.ImageOnTrial", ImageOnTrial='"id"'), learned)
        assert verdict.refusal and not verdict.unknown

    def test_a_member_of_a_parallel_job_is_judged_as_any_job_is(self, learned):
        assert judge(job(JobUniverse=11), learned) == judge(job(), learned)

    def test_a_job_with_no_requirements_at_all_is_refused(self, learned):
        assert judge(ClassAd({"RequestCpus": 1, "RequestMemory": 1}), learned).refusal


def test_an_attribute_is_unknown_until_a_worker_has_shown_it():
    before, after = judge(job(CENTOS)), judge(job(CENTOS), LEARNED)
    assert (before.unknown, before.clause) == (True, CENTOS)
    assert (after.unknown, after.refusal) == (False, f"no worker meets {CENTOS}")
    assert not judge(job(CENTOS), LEARNED.replace("Debian13", "CentOS7")).refusal


def test_a_certain_refusal_outweighs_an_unknown_attribute():
    verdict = judge(job(f"{CENTOS} && TARGET.Site == 1"), worker_attributes={"Site": 2})
    assert (verdict.unknown, verdict.clause) == (False, "TARGET.Site == 1")


def test_an_ad_learned_under_other_settings_does_not_count():
    old, new = (profile_of("default", agent().total, Settings(worker_image=image)) for image in ("old", "new"))
    question = Question((new,), {new.key: frozenset({"a"})}, {old.kind: f"[{LEARNED}]"})
    assert Matcher(question).judge(job(CENTOS))[new.key].unknown


def test_the_workers_own_requirements_count():
    picky = LEARNED.replace("Start = true", "Start = TARGET.Project =?= 7")
    assert judge(job(), picky).clause == "START"
    assert not judge(job(Project=7), picky).refusal


def test_a_gpus_properties_are_learned_only_from_a_worker_that_has_one():
    wants = "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs"
    modern, future = (job(wants, RequestGPUs=2, RequireGPUs=f"Capability >= {least}") for least in (7, 99))
    with_gpu = f"{LEARNED}; GPUs_GPU_a0 = [Capability = 8.0]"
    assert judge(modern, gpus=2).unknown
    assert judge(modern, LEARNED, gpus=2).unknown
    assert not judge(modern, with_gpu, gpus=2, taught_with_gpus=True).refusal
    verdict = judge(future, with_gpu, gpus=2, taught_with_gpus=True)
    assert (verdict.unknown, "countMatches" in verdict.clause) == (False, True)


def test_a_plain_gpu_job_needs_nothing_learned():
    verdict = judge(job("TARGET.GPUs >= RequestGPUs", RequestGPUs=1), gpus=2, cpu_x_wn=1)
    assert (verdict.refusal, verdict.request.gpus) == ("", 1)


def test_a_verdict_does_not_depend_on_the_jobs_judged_before():
    profile = profile_of("default", agent().total, Settings())
    matcher = Matcher(Question((profile,), {profile.key: frozenset({"a"})}))
    asks = job(RequestMemory='TARGET.Machine =?= "a" ? 500 : 900')
    assert matcher.judge(asks) == matcher.judge(asks)


@pytest.mark.parametrize(
    ("expression", "parts"),
    [
        ("((a) && (b && c))", ["a", "b", "c"]),
        ("(a || b) && f(c && d, {e})", ["a || b", "f(c && d, {e})"]),
        ("a && b || c", ["a && b || c"]),
        ("a && b ? c : d", ["a && b ? c : d"]),
        ("a =?= 1 && !(b && c)", ["a =?= 1", "!(b && c)"]),
        (r'a == "\") && (" && b', [r'a == "\") && ("', "b"]),
        ("(a) + (b)", ["(a) + (b)"]),
    ],
)
def test_requirements_split_at_their_outermost_ands(expression, parts):
    assert clauses.split(expression) == parts


def test_requirements_nested_hundreds_deep_are_split():
    assert len(clauses.split("(" * 600 + "a" + " && b)" * 600)) == 601


def allowed(knobs, asked, jobs, running=()):
    return Promised().within(limits.ConcurrencyLimits(knobs.get, running).allowances(asked), jobs)


class TestConcurrencyLimits:
    def test_names_have_weights_and_no_case(self):
        assert limits.parse("Matlab, db.big:2.5 x:0") == {"matlab": 1, "db.big": 2.5, "x": 1}

    def test_running_jobs_use_a_limit_up(self):
        assert allowed({"db_LIMIT": "10"}, "db", 3, [("db:2", 2)]) == (3, "")
        assert allowed({"db_LIMIT": "10"}, "db:2", 500, [("db:2", 2)]) == (
            3,
            "the concurrency limit db (10) is reached",
        )

    def test_the_tightest_limit_decides(self):
        jobs, reason = allowed({"a_LIMIT": "5", "b_LIMIT": "2", "c_LIMIT": "3"}, "a,b,c", 9)
        assert (jobs, "limit b" in reason) == (2, True)

    def test_a_limit_falls_back_to_its_groups_default_and_then_the_general_one(self):
        knobs = {"CONCURRENCY_LIMIT_DEFAULT_big": "3", "CONCURRENCY_LIMIT_DEFAULT": "7"}
        assert [allowed(knobs, name, 99)[0] for name in ("big.x", "big", "other.x")] == [3, 7, 7]

    def test_a_limit_that_is_not_set_holds_nothing_back(self):
        assert allowed({}, "db", 500, [("db", 99)]) == (500, "")

    def test_a_limit_lowered_below_its_use_allows_none(self):
        assert allowed({"db_LIMIT": "1"}, "db", 9, [("db", 5)])[0] == 0


def test_the_negotiator_prefers_fixed_agents_then_small_elastic_workers_then_full_ones_and_gpus_last():
    lines = head_config(Settings(), "127.0.0.1", "head", []).splitlines()
    knobs = dict(line.split(" = ", 1) for line in lines if " = " in line)
    rank = knobs["NEGOTIATOR_PRE_JOB_RANK"].replace("$(ELASTIC_CORES)", knobs["ELASTIC_CORES"])
    best_first = [
        "Cpus = 6; TotalSlotCpus = 8; Memory = 1536",
        "Cpus = 2; TotalSlotCpus = 64",
        "Cpus = 8; TotalSlotCpus = 8",
        "Cpus = 1; TotalSlotCpus = 2; Preemptible = false",
        "Cpus = 2; TotalSlotCpus = 2; Preemptible = true",
        "Cpus = 1; TotalSlotCpus = 256; Preemptible = false",
        "Cpus = 1; TotalSlotCpus = 1; GPUs = 1",
    ]
    memory = "Memory = Cpus * 1024; TotalSlotMemory = TotalSlotCpus * 1024"
    ranks = [ClassAd(f"[{memory}; {slot}; Rank = {rank}]").eval("Rank") for slot in best_first]
    assert ranks == sorted(set(ranks), reverse=True)


LATIN_1 = r'"caf\351"'


@pytest.mark.parametrize(
    "odd",
    [
        job(" && ".join(f'Machine != "host-{number}"' for number in range(600))),
        job(r"'caf\351' == 1"),
        job(RequestCpus=LATIN_1),
    ],
    ids=["deep", "name", "request"],
)
def test_a_job_that_cannot_be_evaluated_is_refused_and_ends_no_reading(odd):
    assert "cannot be evaluated; submit them again" in judge(odd, LEARNED).refusal


def test_a_group_or_a_program_need_not_be_named_in_utf_8():
    ad = job(AccountingGroup=LATIN_1, Cmd=LATIN_1, JobStatus=4, MachineAttrMachine0='"a"')
    assert demand.user_of(ad).startswith("caf") and "caf" in outcomes.outcome(ad, 0).program


def test_jobs_whose_requirements_read_their_age_are_still_a_group():
    group = job("time() - QDate > 60", QDate=1, ClusterId=3, JobStatus=1, JobIds='"3.0 3.1"', JobCount=2)
    found = inquiry.describe(group)
    assert (found.job_ids, found.jobs) == ("3.0 3.1", 2)


BUSY = f'{LEARNED}; LoadAvg = 7.9; NumDynamicSlots = 8; State = "Claimed"; MyCurrentTime = 5; ClockDay = 9'


@pytest.mark.parametrize("learned", [None, BUSY])
@pytest.mark.parametrize(
    "requires",
    [
        "TARGET.Name =!= LastMatchName1",
        'TARGET.Name != "slot1@wn-0a1b2c3d4e@pool"',
        "TARGET.MyAddress =!= LastAddress && TARGET.CondorMesosWorker =!= LastWorker",
        'TARGET.LoadAvg < 0.5 && TARGET.NumDynamicSlots == 0 && TARGET.State == "Unclaimed"',
        "time() - TARGET.MyCurrentTime < 60 && TARGET.ClockDay < 7",
        "time() - TARGET.DaemonStartTime > 5",
        "time() - TARGET.EnteredCurrentState > 60 && time() - TARGET.DaemonStartTime < 600",
    ],
)
def test_what_differs_from_one_worker_to_the_next_refuses_no_job(learned, requires):
    assert judge(job(requires), learned).refusal == ""


@pytest.mark.parametrize(
    ("requires", "kind"),
    [
        ("TARGET.DaemonStartTime > time() + 60", reasons.Unmet),
        ("TARGET.DeferralTimeSupport =?= true", reasons.Unmet),
        ("TARGET.HasSIFTools", reasons.Unmet),
        ("time() > 4000000000", reasons.NotNow),
        ('member(TARGET.Arch, {"a", "b  c"})', reasons.Unmet),
    ],
)
def test_a_refusal_is_of_the_right_kind_and_on_one_line(requires, kind):
    refusal = judge(job(requires), LEARNED).refusal
    assert (type(refusal), "\n" in refusal) == (kind, False)


def test_each_fixed_agent_is_judged_by_its_own_hardware_once_it_has_shown_it():
    profile = profile_of("default", agent().total, Settings())
    shown = {hardware_key(profile.kind, "a"): "[has_avx2 = true]", hardware_key(profile.kind, "b"): "[has_avx = true]"}
    ads = {profile.kind: f"[{LEARNED}; has_avx = true]", **shown}
    matcher = Matcher(Question((profile,), {profile.key: frozenset("abc")}, ads))
    hosts = [matcher.judge(job(f"TARGET.{name}"))[profile.key].hosts for name in ("has_avx2", "has_avx")]
    assert hosts == [{"a"}, {"b", "c"}]
