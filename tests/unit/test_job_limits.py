"""The decisions about a job's disk, memory and claim, and the holds that older workers still need."""

import re

import pytest
from classad2 import ClassAd, ExprTree

from condor_mesos.executor import disk
from condor_mesos.executor.disk import MIB, Space, Use
from condor_mesos.node.condor import head_config
from condor_mesos.planner.profile import profile_of
from condor_mesos.planner.resources import SMALLEST_JOB, Resources
from condor_mesos.planner.snapshot import Shape, Verdict
from condor_mesos.planner.workers import claims, default_memory
from condor_mesos.settings import Settings

ROOMY = Space(size=100_000 * MIB, free=50_000 * MIB, worker=10_000 * MIB)


def use(used, due, asked):
    return Use(used * MIB, due * MIB, asked)


@pytest.mark.parametrize(
    ("uses", "free", "held"),
    [
        ({"a": use(170, 50, True), "b": use(180, 50, True)}, 50_000, {"b"}),
        ({"a": use(9000, 1000, False)}, 50_000, set()),
        ({"a": use(6000, 1000, False), "b": use(5000, 4000, True)}, 50_000, {"a"}),
        ({"a": use(3000, 2500, False), "b": use(1000, 100, False)}, 1000, {"b"}),
        ({"a": use(3000, 4000, True), "b": use(1000, 1000, False)}, 0, set()),
    ],
    ids=["past a request", "room to spare", "the worker is short", "the disk is short", "nobody's fault"],
)
def test_who_is_held_for_disk(uses, free, held):
    assert disk.to_hold(uses, ROOMY._replace(free=free * MIB)).keys() == held


def advertised(settings, **sizes):
    profiles = {pool: profile_of(pool, Resources(*size), settings) for pool, size in sizes.items()}
    return {
        pool: tuple(default_memory.advertised(one, profiles.values(), settings.default_memory).values())
        for pool, one in profiles.items()
    }


def test_the_default_memory_is_a_share_of_the_smallest_worker_and_grows_only_into_pools_that_take_the_job():
    settings = Settings(pools={"gpu": {"flavor": "g1"}})
    found = advertised(settings, small=(2, 2900, 1), large=(16, 64000, 1), gpu=(8, 128000, 1, 1))
    assert found == {"small": (1408, 2816, 64000), "large": (1408, 64000, 64000), "gpu": (1408, 128000, 128000)}
    assert advertised(Settings(cpu_x_wn=2, ram_x_wn=1024), only=(16, 64000, 1))["only"] == (512, 64000, 64000)
    assert advertised(Settings(default_memory="3 GB"), only=(2, 8192, 1))["only"] == (3072, 8192, 8192)


def shape(user, demand=1, refusal=""):
    return Shape("", "", 1, demand, 0, {"any": Verdict(SMALLEST_JOB, refusal)}, user=user)


def test_only_users_whose_jobs_could_run_compete():
    assert claims.contested([shape("ada"), shape("bob")])
    assert not claims.contested([shape("ada"), shape("ada"), shape("bob", demand=0), shape("eve", refusal="no")])


def transformed(name):
    text = re.search(rf"^    SET {name} (.*)", head_config(Settings(), "127.0.0.1", "head", []), re.MULTILINE)[1]
    return ExprTree(text)


@pytest.mark.parametrize(("limits", "held"), [(None, {137, 213}), ("worker", {137}), ("job", set()), ("none", set())])
def test_an_exit_code_holds_a_job_only_on_a_worker_that_cannot_tell_its_cause(limits, held):
    ran_on = {"MachineAttrCondorMesosLimits0": limits} if limits else {}
    ads = {code: ClassAd({"ExitCode": code, "Held": transformed("OnExitHold")} | ran_on) for code in (1, 137, 213)}
    assert {code for code, ad in ads.items() if ad.eval("Held") is True} == held


@pytest.mark.parametrize(
    ("cores", "outgrown", "new", "memory"),
    [(1, 0, True, 1000), (8, 0, True, 4000), (1, 3, True, 8000), (1, 5, True, 9000), (2, 0, False, 2048)],
)
def test_what_a_job_with_no_request_asks_of_a_worker(cores, outgrown, new, memory):
    amounts = {"CondorMesosCoreMemory": 1000, "CondorMesosOwnMemory": 4000, "CondorMesosMostMemory": 9000}
    worker = ClassAd({"TotalMemory": 4096, "TotalCpus": 4.0} | (amounts if new else {}))
    job = ClassAd({"RequestCpus": cores, "TimesOutgrown": outgrown})
    assert transformed("RequestMemory").simplify(job, worker).eval() == memory
