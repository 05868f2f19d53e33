"""When a VM goes, and when it must not."""

from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from condor_mesos.planner import plan
from condor_mesos.planner.resources import Quota, Resources
from condor_mesos.planner.snapshot import AgentReport, Levers, TaskState
from tests.unit.fake_cloud import MONDAY, World

HOUR = 3600
POOL = {"flavor": "c2", "max": 30}


def busy(*seconds, pool=None, **options):
    """A VM for each job, from vm-1 on, just after they have started."""
    world = World({"a": POOL | (pool or {})}, **options)
    for length in seconds:
        world.submit(seconds=length, cpus=2)
        world.run(10)
    return world.run(150)


def test_a_vm_that_never_joins_holds_up_no_other_and_goes_at_its_deadline():
    world = World({"a": POOL})
    world.faults.never_joins.add("vm-4")
    world.submit(10, seconds=200, cpus=2)
    assert (len(world.run(880).finished), list(world.vms)) == (10, ["vm-4"])
    (removal,) = world.run(30).plan.removals
    assert (removal.name, removal.agent_id, removal.reason) == ("vm-4", "", "it has not joined in 15m")
    assert (world.run(HOUR).vms, len(world.ordered)) == ({}, 10)


def test_exactly_the_idle_and_the_failed_vm_go_though_each_removal_is_asked_for_twice():
    world = World({"a": POOL})
    world.faults.no_capacity.add("vm-5")
    for seconds in (100, HOUR, HOUR, HOUR, 100):
        world.submit(seconds=seconds, cpus=2)
    asked = [removal.name for _ in range(12) for removal in world.run(10).plan.removals]
    world.jobs.pop()
    asked += [removal.name for _ in range(60) for removal in world.run(10).plan.removals]
    assert (asked, list(world.vms)) == (["vm-5", "vm-5", "vm-1", "vm-1"], ["vm-2", "vm-3", "vm-4"])


def test_a_vm_goes_only_on_an_empty_report_made_after_its_agent_was_seen_deactivated():
    world = busy(60)
    while not world.plan.probes:
        world.step()
    before = world.look()
    reports = {
        AgentReport(world.now): True,
        AgentReport(world.now - 1): False,
        AgentReport(world.now, tasks=1): False,
        AgentReport(world.now, containers=1): False,
    }
    for report, goes in reports.items():
        snapshot = replace(before, cloud=replace(before.cloud, reports={"vm-1": report}))
        assert bool(plan(snapshot, world.settings, world.now).removals) == goes
    world.now += 20
    assert not plan(world.look(), world.settings, world.now).removals


def test_a_job_that_starts_as_its_vm_is_cordoned_ends_there():
    world = busy(60)
    while not world.plan.cordons:
        world.step()
    (job,) = world.submit()
    job.worker, job.starts, job.ends_at = next(iter(world.workers)), 1, world.now + HOUR
    assert world.run(HOUR - 10).agents["vm-1"].active
    assert (world.run(300).vms, job.starts) == ({}, 1)


def test_another_frameworks_task_keeps_a_vm_open():
    world = busy(60)
    world.agents["vm-1"] = replace(world.agents["vm-1"], foreign=Resources(1))
    assert world.run(HOUR).agents["vm-1"].active


def test_an_orphan_on_a_draining_vm_is_swept():
    world = busy(HOUR)
    world.levers = Levers(drained=frozenset({"vm-1"}))
    ((name, worker),) = world.run(30).workers.items()
    assert world.agents["vm-1"].deactivated
    world.workers[name] = replace(worker, state=TaskState.ORPHANED)
    assert [sweep.worker.name for sweep in world.run(20).plan.sweeps] == [name]


@pytest.mark.parametrize(
    ("worked", "options", "idles"),
    [
        (100, {}, 60),
        (4300, {}, 90),
        (6 * HOUR, {}, 120),
        (100, {"machine_idle_timeout": "20m"}, 1200),
        (100, {"scale_down_delay": "10m"}, 370),
        (100, {"eagerness": 0}, 10),
        (100, {"eagerness": 7}, 200),
        (100, {"eagerness": 10, "machine_idle_timeout": "1m"}, 60),
    ],
)
def test_the_idle_time_follows_the_settings_or_the_time_worked(worked, options, idles):
    world = busy(worked, **options)
    while not world.plan.cordons:
        world.step()
    assert world.now - world.finished[0].ends_at == idles


@pytest.mark.parametrize(("worked", "periods"), [(100, 1), (3300, 1), (3600, 2)])
def test_an_idle_vm_goes_just_before_its_paid_period_ends(worked, periods):
    world = busy(worked, billing_period="1h")
    ordered_at = world.vms["vm-1"].ordered_at
    assert world.run(ordered_at + periods * HOUR - 130 - world.now).agents["vm-1"].active
    assert world.run(120).vms == {}


def test_a_vm_that_is_only_paid_makes_way_for_jobs_that_need_its_cores():
    world = World({"a": POOL, "b": {"flavor": "c8"}}, billing_period="1h", max_cores=8)
    world.submit(seconds=60)
    (job,) = world.run(600).submit(seconds=60, cpus=8)
    assert job in world.run(400).finished


@pytest.mark.parametrize("outage", [10 * 60, 3 * HOUR])
def test_no_vm_goes_when_mesos_and_the_collector_forget_all_and_heat_fails_a_busy_member(outage):
    world = busy(*[4 * HOUR] * 4)
    world.faults.amnesia = True
    world.vms["vm-2"] = replace(world.vms["vm-2"], error="CHECK_FAILED")
    world.fail_over()
    assert "4 of 4 VMs are silent" in dict(world.run(outage).plan.problems)["many_silent"]
    world.faults.amnesia = False
    assert (world.run(1800).removed, len(world.ordered), world.plan.problems) == ({}, 4, [])


def test_a_vm_with_a_worker_has_joined_even_if_that_was_never_noted():
    world = busy(HOUR)
    world.faults.amnesia, world.plan = True, type(world.plan)()
    assert not world.run(1000).removed


def test_a_drained_vm_stays_while_scale_down_is_paused():
    world = busy(60)
    world.levers = Levers(drained=frozenset({"vm-1"}), scale_down_paused=True)
    assert (world.run(600).removed, world.agents["vm-1"].deactivated) == ({}, True)


def test_nothing_is_ordered_for_jobs_that_are_not_yet_judged_for_every_pool():
    world = World({"a": POOL, "b": POOL})
    world.submit()
    snapshot = world.look()
    snapshot.condor.shapes[0].verdicts.popitem()
    decided = plan(snapshot, world.settings, world.now)
    assert (decided.orders, [one.code for one in decided.waiting]) == ([], ["matching"])


def test_many_vms_that_drain_at_once_do_not_look_dead():
    world = World({"a": POOL})
    world.submit(10, seconds=60)
    assert not any(world.run(10).plan.problems for _ in range(60))
    assert len(world.removed) == 5


def test_a_vm_whose_worker_the_collector_does_not_list_is_not_idle():
    world = busy(HOUR)
    for _ in range(100):
        world.now += 10
        snapshot = world.look()
        world.plan = plan(replace(snapshot, condor=replace(snapshot.condor, slots={})), world.settings, world.now)
        assert not world.plan.cordons


@pytest.mark.parametrize("source", ["mesos", "condor"])
def test_a_silent_vm_goes_after_a_whole_lease_in_which_mesos_and_the_schedd_answered(source):
    world = busy(2 * HOUR, 2 * HOUR)
    world.faults.cut_off.add("vm-1")
    world.run(1000).faults.down.add(source)
    world.run(600).faults.down.clear()
    assert not world.run(1190).removed
    assert list(world.run(400).vms) == ["vm-2", "vm-3"]
    assert "silent for job_lease" in world.removed["vm-1"][1]


def test_a_vm_that_dies_while_it_drains_goes_after_the_lease():
    world = busy(2 * HOUR)
    world.levers = Levers(drained=frozenset({"vm-1"}))
    world.run(HOUR).faults.cut_off.add("vm-1")
    seen = world.agents["vm-1"]
    for _ in range(130):
        assert not world.plan.removals or world.now >= world.reports["vm-1"].asked_at + 1200
        world.now += 10
        world.plan = plan(replace(world.look(), agents=[seen]), world.settings, world.now)
    assert [(one.name, one.agent_id) for one in world.plan.removals] == [("vm-1", "id-vm-1")]


def test_vms_that_nova_says_are_gone_are_replaced_however_many():
    world = busy(*[HOUR] * 5)
    for name in list(world.vms):
        world.vanish(name)
    assert (len(world.run(200).removed), len(world.vms), world.waiting) == (5, 5, {})


@pytest.mark.parametrize("pools", [{}, {"b": POOL}, {"a": POOL | {"max": 0, "min": 1}}, {"a": {"cpu_x_wn": 2}}])
def test_a_pool_that_is_removed_renamed_or_set_to_zero_drains(pools):
    world = busy(HOUR, 200, machine_idle_timeout="1d")
    world.run(200).configure(pools, machine_idle_timeout="1d")
    assert list(world.run(60).vms) == ["vm-1"]
    world.submit()
    assert (world.run(HOUR).pools, len(world.finished)) == ((["b"], 3) if "b" in pools else ([], 2))


def test_a_lowered_max_takes_the_booting_vm_first_and_raising_it_calls_a_drain_off():
    world = busy(HOUR, HOUR)
    world.submit(cpus=2)
    world.run(30).configure({"a": POOL | {"max": 1}})
    assert sorted(agent.active for agent in world.run(60).agents.values()) == [False, True]
    assert list(world.removed) == ["vm-3"]
    world.configure({"a": POOL | {"max": 2}})
    assert all(agent.active for agent in world.run(20).agents.values())


def test_vms_with_an_old_image_are_replaced_in_the_window_within_the_budget_after_their_jobs():
    options = {"maintenance_window": "02:00-06:00", "disruption_budget": 2}
    world = busy(*[2.5 * HOUR] * 5, pool={"min": 5}, **options)
    world.configure({"a": POOL | {"min": 5, "image": "new"}}, **options)
    old, fewest = set(world.vms), 5
    while world.now < MONDAY + 4 * HOUR:
        fewest = min(fewest, sum(agent.active for agent in world.run(10).agents.values()))
        assert fewest == 5 or world.now >= MONDAY + 2 * HOUR
    assert (fewest, set(world.removed), len(world.vms)) == (3, old, 5)
    assert [job.starts for job in world.finished] == [1] * 5


def test_a_new_image_that_does_not_boot_costs_one_vm():
    world = busy(pool={"min": 4})
    world.faults.never_joins.add("a")
    world.configure({"a": POOL | {"min": 4, "image": "broken"}})
    assert len(world.run(6 * HOUR).agents) == 3


def test_a_busy_worker_on_an_elastic_vm_outlives_max_worker_age():
    world = busy(HOUR, max_worker_age="10m").run(HOUR / 2)
    assert [worker.retiring for worker in world.workers.values()] == [False]


def test_an_old_vm_is_replaced():
    world = busy(pool={"min": 1}, max_machine_age="1h").run(1.5 * HOUR)
    assert (list(world.vms), world.removed["vm-1"][1]) == (["vm-2"], "it is older than 1h")


def test_with_scale_down_paused_vms_come_and_none_goes_until_it_resumes():
    world = busy(60)
    while not world.plan.cordons:
        world.step()
    world.levers = Levers(scale_down_paused=True)
    world.run(20).submit(2, cpus=2)
    assert (len(world.run(HOUR).finished), list(world.vms)) == (3, ["vm-1", "vm-2"])
    world.levers = Levers()
    assert world.run(60).vms == {}


@pytest.mark.parametrize("source", ["mesos", "condor", "cloud"])
def test_no_vm_goes_while_a_source_is_silent(source):
    world = busy(60)
    world.faults.down.add(source)
    assert not world.run(HOUR).removed
    world.faults.down.clear()
    assert world.run(120).vms == {}


POOLS = st.dictionaries(
    st.sampled_from("abc"),
    st.fixed_dictionaries(
        {"flavor": st.sampled_from(["c2", "c4", "c8", "gpu"]), "max": st.integers(0, 6)},
        optional={"cpu_x_wn": st.integers(1, 3), "cost": st.integers(0, 9), "image": st.sampled_from("xy")},
    ),
    min_size=1,
)
JOBS = st.fixed_dictionaries(
    {
        "jobs": st.integers(1, 8),
        "seconds": st.integers(1, 900),
        "cpus": st.sampled_from([1, 1, 2, 3, 8, 9]),
        "memory": st.sampled_from([100, 3000, 8000, 16000]),
        "gpus": st.sampled_from([0, 0, 0, 1]),
    }
)
FAULTS = ["never_joins", "no_capacity", "cut_off", "stray_container"]
EVENTS = st.one_of(
    st.tuples(st.just("submit"), JOBS),
    st.tuples(st.just("submit"), JOBS),
    st.tuples(st.just("configure"), POOLS),
    st.tuples(st.sampled_from([*FAULTS, "vanish"]), st.integers(1, 6).map("vm-{}".format)),
    st.tuples(st.just("down"), st.sampled_from(["mesos", "condor", "cloud"])),
    st.tuples(st.sampled_from(["fail_over", "repair"]), st.none()),
)
THOROUGH = settings(max_examples=40, deadline=None, suppress_health_check=[HealthCheck.too_slow])


@THOROUGH
@given(POOLS, st.lists(st.tuples(EVENTS, st.sampled_from([10, 60, 200, 1300])), max_size=10), st.integers(4, 40))
def test_whatever_happens_no_busy_vm_goes_each_job_has_a_reason_and_no_vm_is_left(pools, events, cores):
    world = World(pools, quota=Quota(cores=cores), spare_cores=None)
    for (event, detail), seconds in events:
        if event == "submit":
            world.submit(**detail)
        elif event == "configure":
            world.configure(detail, spare_cores=None)
        elif event == "vanish" and detail in world.agents:
            world.vanish(detail)
        elif event == "fail_over":
            world.fail_over()
        elif event == "repair":
            world.faults = type(world.faults)()
        elif event != "vanish":
            getattr(world.faults, event).add(detail)
        world.run(seconds)
        assert sum(one.jobs for one in world.plan.waiting) == sum(one.idle for one in world.snapshot.condor.shapes)
    world.faults = type(world.faults)()
    world.jobs = [job for job in world.jobs if job.worker]
    assert world.run(HOUR).vms == {}


@THOROUGH
@given(POOLS, st.lists(JOBS, min_size=1, max_size=5))
def test_the_passes_after_an_order_add_nothing_to_it(pools, batches):
    world = World(pools)
    for batch in batches:
        world.submit(**batch)
    assert len(world.run(100).updates) <= 1
