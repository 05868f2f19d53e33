"""Parallel jobs, through the real leader on a fake cloud. A VM of m1.medium has two cores."""

import pytest

from condor_mesos.planner import plan
from condor_mesos.planner.gangs.serving import RETRY_AFTER, START_WITHIN
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Agent
from condor_mesos.settings import Settings
from tests.unit.fake_gangs import GangPool
from tests.unit.fake_stack import FakeHeat

TIMERS = {"machine_idle_timeout": 5, "worker_idle_timeout": 2, "spare_cores": 0, "cluster_document": "/node.json"}
TIMERS |= {"starvation_timeout": 60, "machine_join_timeout": 100, "worker_start_timeout": 50}
CPU = {"flavor": "m1.medium", "max": 4}


def new_pool(pools=None, agents=0, **settings):
    cloud = FakeHeat()
    pool = GangPool(Settings(pools={"cpu": CPU} if pools is None else pools, **TIMERS | settings), cloud, cloud.running)
    for name in "abcd"[:agents]:
        pool.mesos.agents[name] = Agent(name, name, "default", Resources(2, 8000, 5000))
    run(pool, 3)
    return pool


def run(pool, passes, seconds=1, until=lambda: False):
    """Returns whether `until` has come true."""
    for _ in range(passes):
        pool.cloud.work()
        pool.tick(seconds)
        if until():
            return True
    return False


def waiting(pool, gang):
    return next(one for one in pool.leader.report.plan.waiting if one.job_ids == f"{gang}.0")


def runs(pool, gang, passes=40, seconds=1):
    return run(pool, passes, seconds, lambda: pool.gangs[gang].running)


def test_all_its_vms_are_ordered_at_once_in_one_zone_and_go_with_it():
    pool = new_pool({"cpu": CPU | {"zones": ["east", "west"]}})
    gang = pool.submit_gang(5)
    pool.tick()
    assert [order.zone for order in pool.leader.report.plan.orders] == ["east"] * 3
    assert runs(pool, gang) and len(pool.cloud.template) == 3
    pool.finish_on(*pool.vms)
    assert run(pool, 60, until=lambda: not pool.cloud.template)


def test_a_pool_that_holds_it_whole_wins_over_a_cheaper_one_that_does_not():
    pool = new_pool({"cheap": CPU | {"max": 1, "cost": 0.1}, "dear": CPU}, agents=1)
    assert runs(pool, pool.submit_gang(3))
    assert [vm.pool for vm in pool.vms.values()] == ["dear"] * 2


@pytest.mark.parametrize(
    ("settings", "quota", "most"),
    [({}, 1000, 8), ({"max_cores": 5}, 1000, 4), ({}, 6, 6), ({"max_workers": 3}, 1000, 3)],
)
def test_one_that_can_never_fit_starts_nothing(settings, quota, most):
    pool = new_pool(**settings)
    pool.cloud.cores = quota
    run(pool, 3, 60)
    gang, small = pool.submit_gang(9), pool.submit_gang(2)
    assert runs(pool, small)
    run(pool, 20, 10)
    assert len(pool.vms) == 1 and len(pool.containers) == 2
    assert waiting(pool, gang).code == "no_match" and f"no more than {most} such" in waiting(pool, gang).reason


def test_two_at_a_cap_never_hold_half_each():
    pool = new_pool()
    first, second = pool.submit_gang(3, 2), pool.submit_gang(3, 2)
    assert not run(pool, 30, until=lambda: pool.containers_of(second))
    assert pool.gangs[first].running and len(pool.vms) == 3 and waiting(pool, second).code == "gang"
    pool.finish_on(*pool.vms)
    assert runs(pool, second)


def test_of_two_that_each_lose_a_vm_the_later_one_gives_way():
    pool = new_pool()
    pool.refusing, first, second = True, pool.submit_gang(2, 2), pool.submit_gang(2, 2)
    assert run(pool, 30, until=lambda: sum(one.ready for one in pool.containers.values()) == 4)
    pool.cloud.cores = 4
    for gang in (first, second):
        pool.preempted.add(host := pool.containers_of(gang)[0].hostname)
        pool.cloud.preempt(host)
    assert run(pool, 60, until=lambda: not pool.containers_of(second))
    assert pool.containers_of(first)
    pool.refusing = False
    assert runs(pool, first, 100)


def test_waiting_workers_take_no_other_job_and_are_released_at_the_deadline_with_the_cause():
    pool = new_pool({"cpu": CPU | {"max": 2}})
    gang = pool.submit_gang(2, 2)
    assert run(pool, 10, until=lambda: pool.cloud.template)
    pool.never_join = {min(pool.cloud.template)}
    assert run(pool, 20, until=lambda: pool.containers)
    pool.cloud.no_capacity = {"cpu"}
    (worker,) = pool.containers.values()
    pool.submit()
    assert not run(pool, 14, 10, lambda: worker.jobs or worker.retiring)
    assert run(pool, 4, 10, lambda: worker.retiring)
    why = waiting(pool, gang)
    assert why.code == "gang_released" and "when 1 of 2 were ready: pool cpu is backing off" in why.reason
    assert run(pool, 20, until=lambda: not pool.idle)
    pool.finish_on(*pool.vms)
    pool.cloud.no_capacity = set()
    assert runs(pool, gang, 100, RETRY_AFTER / 60)


def test_the_schedd_gets_one_at_a_time_and_one_that_it_does_not_start_makes_way():
    pool = new_pool()
    pool.refusing, first, second = True, pool.submit_gang(2), pool.submit_gang(2)
    assert not run(pool, 60, until=lambda: pool.gangs[second].admitted)
    assert run(pool, START_WITHIN, until=lambda: waiting(pool, first).code == "gang_released")
    assert "HTCondor did not start" in waiting(pool, first).reason


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pools": {}, "agents": 3},
        {"pools": {}, "agents": 4, "max_workers": 3},
        {"pools": {"cpu": CPU | {"zones": ["east", "west"]}}},
        {"pools": {"small": {"flavor": "m1.small", "max": 8, "cost": 0.1}, "cpu": CPU}, "max_cores": 6},
    ],
    ids=["max", "fixed", "max_workers", "zones", "max_cores"],
)
def test_an_endless_stream_of_small_jobs_does_not_starve_it(options):
    pool = new_pool(**options)
    pool.submit(1000)
    run(pool, 20)
    gang = pool.submit_gang(3, 2)
    for turn in range(60):
        busy = [one for one in pool.containers.values() if one.jobs]
        pool.finish(busy[turn % len(busy)]) if busy else None
        if runs(pool, gang, 2, 4):
            break
    assert pool.gangs[gang].running and turn * 8 >= 60


def test_an_endless_stream_of_gangs_does_not_starve_a_small_job():
    pool = new_pool({"cpu": CPU | {"max": 2}})
    first, *_ = (pool.submit_gang(2, 2) for _ in range(5))
    assert runs(pool, first)
    pool.submit()
    run(pool, 30, 10)
    pool.finish_on(*pool.vms)
    assert run(pool, 30, until=lambda: not pool.idle) and len(pool.gangs) == 4


def test_an_endless_stream_of_small_gangs_does_not_starve_a_large_one():
    pool = new_pool({"cpu": CPU | {"max": 2}})
    assert runs(pool, pool.submit_gang(2))
    large, *_ = pool.submit_gang(2, 2), *(pool.submit_gang(2) for _ in range(10))
    for _ in range(6):
        if runs(pool, large, 15, 3):
            return
        pool.finish(next(gang for gang in pool.gangs.values() if gang.running).running[0])
    pytest.fail("it has not started")


@pytest.mark.parametrize("after", range(1, 12))
def test_a_new_leader_at_any_moment_adds_nothing_and_restarts_nothing(after):
    pool = new_pool()
    gang = pool.submit_gang(3, 2)
    run(pool, after)
    pool.restart()
    run(pool, 30)
    assert pool.gangs[gang].starts == 1 and len(pool.cloud.built) == len(pool.containers) == 3
    report = pool.leader.report
    assert not plan(report.snapshot, report.settings, report.at).retirements
