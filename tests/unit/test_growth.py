"""Which VMs are ordered, and why jobs wait for them."""

import pytest

from condor_mesos.planner.resources import Quota, Resources
from condor_mesos.planner.snapshot import Agent, Backoff, Levers
from tests.unit.fake_cloud import World

HOUR = 3600
SMALL, MEDIUM, LARGE = ({"flavor": flavor, "max": 30} for flavor in ("c2", "c4", "c8"))


def test_an_empty_pool_grows_for_jobs_and_returns_to_zero():
    world = World({"a": MEDIUM})
    world.submit(6)
    assert (world.run(60).pools, world.waiting["booting"].jobs) == (["a", "a"], 6)
    world.run(HOUR)
    assert (len(world.finished), len(world.ordered), world.vms, world.plan.memory.notes) == (6, 2, {}, {})


@pytest.mark.parametrize("jobs", [1, 20])
@pytest.mark.parametrize("larger", [{}, {"b": LARGE | {"cost": 100}}])
def test_one_vm_shows_that_its_agent_offers_too_little_and_no_loop_follows(jobs, larger):
    world = World({"a": SMALL} | larger, tick=15)
    world.submit(jobs, memory=8000)
    assert world.run(60).pools.count("a") == 1
    world.run(HOUR).fail_over()
    world.run(11 * HOUR)
    assert (world.bought.count("a"), len(world.finished), world.vms) == (1, jobs if larger else 0, {})
    assert larger or "8,000 MiB of memory, and an agent holds 6,900" in world.waiting["no_match"].reason


def test_jobs_that_may_not_fit_do_not_take_the_vms_of_those_that_do():
    world = World({"a": SMALL})
    world.submit(20, memory=8000)
    world.submit(memory=3000)
    assert world.run(100).updates == [["vm-1", "vm-2"]]


def test_a_failover_during_the_boots_orders_nothing_twice():
    world = World({"a": LARGE}, boot=300)
    world.submit(16)
    world.run(120).fail_over()
    assert (len(world.run(HOUR).finished), len(world.ordered)) == (16, 2)


def test_all_that_is_needed_is_ordered_in_one_update():
    world = World({"a": MEDIUM}, quota=Quota(instances=20))
    world.submit(20, cpus=4, memory=12_000)
    assert [len(update) for update in world.run(HOUR).updates] == [20]


@pytest.mark.parametrize(
    "limit", [{"cores": 20}, {"instances": 5}, {"ram": 90_000}, {"ports": 5}, {"volumes": 11}, {"gigabytes": 399}]
)
def test_the_quota_bounds_the_order_is_the_reason_and_does_not_stop_scale_down(limit):
    pool = MEDIUM | {"root_volume_size": "20 GB", "scratch_volume_size": "50 GB"}
    world = World({"a": pool}, quota=Quota(**limit))
    world.submit(100)
    assert (len(world.run(300).vms), world.waiting["quota"].jobs) == (5, 80)
    assert f"quota of {next(iter(limit))} " in world.waiting["quota"].reason
    assert (len(world.run(2 * HOUR).finished), len(world.ordered), world.vms) == (100, 5, {})


@pytest.mark.parametrize(
    ("pool", "settings", "code"),
    [({"max": 3}, {}, "max_machines"), ({}, {"max_cores": 15}, "max_cores"), ({}, {"max_workers": 3}, "max_workers")],
)
def test_a_limit_in_the_settings_is_kept_and_named(pool, settings, code):
    world = World({"a": MEDIUM | pool}, **settings)
    world.submit(20)
    assert (len(world.run(300).ordered), world.waiting[code].jobs) == (3, 8)


def test_each_vm_comes_from_the_pool_where_a_job_costs_least():
    world = World({"small": SMALL | {"cost": 1}, "large": LARGE | {"cost": 3}})
    world.submit(18)
    assert world.run(300).pools == ["large", "large", "small"]


def test_small_jobs_fill_the_gaps_beside_large_ones():
    world = World({"small": SMALL, "large": LARGE})
    world.submit(3)
    world.submit(cpus=5)
    assert world.run(300).pools == ["large"]


def test_vms_are_counted_by_the_workers_that_they_hold():
    world = World({"a": LARGE | {"cpu_x_wn": 3}})
    world.submit(4, cpus=2)
    assert (len(world.run(300).vms), len(world.workers), len(world.updates), world.waiting) == (2, 4, 1, {})


def test_a_fixed_agent_is_filled_first_and_never_removed():
    world = World({"a": MEDIUM})
    world.agents["fixed"] = Agent("id-fixed", "fixed", "default", Resources(4, 8192, 9000))
    world.submit(8)
    assert (len(world.run(HOUR).ordered), list(world.agents), world.agents["fixed"].active) == (1, ["fixed"], True)


def test_only_the_pool_that_sets_the_required_attribute_grows():
    world = World({"first": SMALL, "second": MEDIUM | {"worker_attributes": {"HasData": True}}})
    world.submit(8, requires="TARGET.HasData")
    assert (world.run(400).pools, len(world.ordered)) == (["second", "second"], 2)


@pytest.mark.parametrize(("system", "updates", "finished"), [("Debian", [1, 1], 8), ("CentOS", [1], 0)])
def test_one_vm_starts_to_show_an_unknown_attribute(system, updates, finished):
    world = World({"a": MEDIUM})
    world.submit(8, requires=f'TARGET.OpSysName == "{system}"')
    assert list(world.run(60).waiting) == ["learning"]
    assert ([len(one) for one in world.run(HOUR).updates], len(world.finished), world.vms) == (updates, finished, {})


@pytest.mark.parametrize("asks", [{"cpus": 64}, {"gpus": 1}, {"requires": 'TARGET.Machine == "elsewhere"'}])
def test_nothing_starts_for_a_job_that_no_pool_would_run(asks):
    world = World({"a": MEDIUM})
    world.submit(**asks)
    assert (world.run(300).ordered, list(world.waiting)) == ([], ["no_match"])


def test_a_job_that_is_tied_to_a_full_vm_gets_no_other():
    world = World({"a": SMALL})
    world.submit(2, seconds=HOUR)
    world.run(300).submit(requires='TARGET.Machine == "vm-1"')
    assert (world.run(300).ordered, list(world.waiting)) == (["vm-1"], ["full"])


@pytest.mark.parametrize(
    ("rule", "asks", "runs"),
    [
        ({}, {}, False),
        ({}, {"gpus": 1}, True),
        ({"takes": "all"}, {}, True),
        ({"takes": "TARGET.RequestCpus > 1"}, {"cpus": 2}, True),
        ({"takes": "TARGET.RequestCpus > 1"}, {"gpus": 1}, False),
        ({"takes": "TARGET.RequestCpus >"}, {"cpus": 2}, False),
    ],
)
def test_a_pool_takes_only_the_jobs_that_its_rule_allows(rule, asks, runs):
    world = World({"gpu": {"flavor": "gpu"} | rule})
    world.submit(**asks)
    assert len(world.run(1000).ordered) == len(world.finished) == runs
    assert runs or "pool gpu" in world.waiting["no_match"].reason


def test_a_job_can_refuse_preemptible_pools():
    world = World({"spot": SMALL | {"preemptible": True, "cost": 0.5}, "firm": SMALL})
    world.submit(2, requires="TARGET.Preemptible =!= true")
    world.submit(4)
    assert world.run(60).pools == ["firm", "spot", "spot"]


def test_a_preempted_vm_is_replaced_and_with_no_capacity_the_next_pool_takes_over():
    world = World({"spot": SMALL | {"preemptible": True, "cost": 0.5}, "firm": SMALL})
    (job,) = world.submit(seconds=HOUR)
    world.run(300).vanish("vm-1")
    assert (list(world.run(300).vms), world.pools, job.starts) == (["vm-2"], ["spot"], 2)
    world.faults.no_capacity.add("spot")
    world.vanish("vm-2")
    assert (world.run(300).pools, job.starts, len(world.ordered)) == (["firm"], 3, 4)


def test_a_failing_pool_backs_off_ever_longer_and_recovers_unaided():
    world = World({"a": SMALL})
    world.faults.no_capacity.add("a")
    world.submit(20)
    assert "No valid host" in world.run(60).waiting["pool_backoff"].reason
    assert [code for code, _ in world.plan.problems] == ["pool_backoff"]
    assert [len(update) for update in world.run(HOUR).updates] == [10, 10, 1, 1, 1]
    world.faults.no_capacity.clear()
    assert (len(world.run(HOUR).finished), world.plan.memory.backoffs) == (20, {})


def test_a_changed_pool_is_tried_at_once():
    world = World({"a": SMALL})
    world.faults.no_capacity.add("vm-1")
    world.submit()
    world.run(60).configure({"a": MEDIUM})
    assert list(world.run(10).vms) == ["vm-2"]


def test_a_vm_whose_workers_fail_brings_no_stream_of_others():
    world = World({"a": SMALL})
    world.backoffs = {f"id-vm-{number}": Backoff(3, world.now + HOUR, "no such image") for number in range(99)}
    world.submit(2)
    assert len(world.run(HOUR / 2).ordered) == 4
    assert "no such image" in world.waiting["pool_backoff"].reason


def test_vms_spread_over_the_zones_and_a_retry_moves_on():
    world = World({"a": SMALL | {"zones": ["north", "south"]}})
    world.faults.no_capacity |= {"vm-1", "vm-3"}
    world.submit(8, seconds=HOUR)
    assert [vm.zone for vm in world.run(10).vms.values()] == ["north", "south"] * 2
    assert [vm.zone for vm in world.run(600).vms.values()] == ["south"] * 4


def test_min_and_standing_workers_get_vms_that_stay():
    world = World({"a": SMALL | {"min": 1}, "b": LARGE | {"cost": 100}}, number_of_wn_instances=5, cpu_x_wn=1)
    assert (world.run(HOUR).pools, len(world.ordered), len(world.workers)) == (["a"] * 3, 3, 5)


def test_a_min_that_cannot_be_met_is_a_problem():
    world = World({"a": SMALL | {"min": 3}}, quota=Quota(instances=1)).run(60)
    assert "a is 2 short of min: the project's quota of instances" in dict(world.plan.problems)["pool_minimum"]


@pytest.mark.parametrize(("source", "code"), [("cloud", "cloud"), ("mesos", "cloud"), ("condor", "stale")])
def test_nothing_is_ordered_while_a_source_is_silent(source, code):
    world = World({"a": SMALL})
    world.faults.down.add(source)
    world.submit()
    assert (world.run(60).ordered, list(world.waiting)) == ([], [code])
    assert source != "cloud" or "401" in world.waiting[code].reason
    world.faults.down.clear()
    assert world.run(10).ordered


def test_a_pause_orders_nothing():
    world = World({"a": SMALL | {"min": 1}})
    world.levers = Levers(paused=True)
    world.submit()
    assert (world.run(60).ordered, list(world.waiting)) == ([], ["paused"])


def test_a_flavor_that_the_cloud_lacks_is_the_reason():
    world = World({"a": {"flavor": "typo"}})
    world.submit()
    assert "flavor or image of pool a" in world.run(10).waiting["cloud"].reason


def test_at_a_cap_the_user_with_the_better_priority_is_served():
    world = World({"small": SMALL, "large": LARGE}, max_cores=8)
    world.submit(10, cpus=8, priority=900)
    world.submit(2, cpus=2, priority=500)
    assert world.run(10).pools == ["small", "small"]


def test_at_a_cap_one_vm_drains_for_a_job_that_small_ones_starve():
    world = World({"a": MEDIUM | {"max": 2}})
    for seconds in range(200, 520, 40):
        world.submit(seconds=seconds)
    (large,) = world.run(150).submit(cpus=4)
    most = 0
    while not large.starts and world.now < large.submitted_at + HOUR:
        world.submit(2, seconds=300 + world.now % 70)
        most = max(most, len({worker.hostname for worker in world.run(40).workers.values() if worker.retiring}))
    assert (large.starts, most, world.removed) == (1, 1, {})


def stream(world, jobs, apart):
    """Returns the last job's wait."""
    for _ in range(jobs):
        (job,) = world.submit(seconds=HOUR)
        world.run(apart)
    return world.run(200) and job.ends_at - job.seconds - job.submitted_at


@pytest.mark.parametrize("spare", [None, 4])
def test_jobs_that_keep_arriving_find_spare_cores_which_go_afterwards(spare):
    assert stream(World({"a": SMALL}), 21, apart=60) > 120
    world = World({"a": SMALL}, spare_cores=spare)
    assert stream(world, 21, apart=60) <= 20
    assert world.run(2 * HOUR).vms == {}


@pytest.mark.parametrize(("pool", "jobs", "apart", "vms"), [(SMALL, 2, 1800, 1), (LARGE, 8, 200, 1)])
def test_a_trickle_of_jobs_pays_for_no_spare_vm(pool, jobs, apart, vms):
    world = World({"a": pool}, spare_cores=None)
    stream(world, jobs, apart)
    assert len(world.ordered) == vms


def quiet_world(**settings):
    """Its jobs have come one by one, and its VMs have gone."""
    world = World({"a": SMALL}, **{"spare_cores": None} | settings)
    for _ in range(12):
        world.submit(seconds=60)
        world.run(1800)
    assert world.vms == {}
    return world


def trickle(world, jobs, seconds=HOUR):
    for _ in range(jobs):
        world.submit(seconds=seconds)
        world.run(30)
    return world


def test_a_quiet_pool_gets_no_spare_vm_unless_the_setting_asks_for_one():
    assert len(trickle(World({"a": SMALL}, spare_cores=None, eagerness=9), 2).vms) == 2
    assert len(trickle(quiet_world(eagerness=9), 2).vms) == 1
    assert len(trickle(quiet_world(spare_cores=2), 2).vms) == 2


def test_a_quiet_pool_gets_its_spare_back_when_jobs_keep_arriving():
    assert stream(quiet_world(), 21, apart=60) <= 20


def test_a_pool_whose_rare_jobs_overlap_is_not_quiet():
    world = World({"a": SMALL}, spare_cores=None, eagerness=9)
    for _ in range(16):
        world.submit(seconds=10 * HOUR)
        world.run(1200)
    world.submit(2)
    assert "spare cores" in " ".join(order.reason for _ in range(9) for order in world.run(10).plan.orders)


@pytest.mark.parametrize(("settings", "stay"), [({}, 1), ({"machine_idle_timeout": "10m"}, 3)])
def test_a_quiet_pool_keeps_only_one_empty_vm_for_the_whole_idle_time(settings, stay):
    world = quiet_world(eagerness=9, **settings)
    world.submit(6, seconds=200)
    assert len(world.run(700).vms) == stay
    assert world.run(500).vms == {}


@pytest.mark.parametrize(("other_jobs", "stay"), [(1, 1), (2, 2)])
def test_a_quiet_pools_empty_vm_goes_early_only_if_a_busy_one_has_room(other_jobs, stay):
    world = quiet_world(eagerness=9)
    world.submit(other_jobs, seconds=HOUR)
    world.run(200).submit(seconds=100, cpus=2)
    assert len(world.run(600).vms) == stay


@pytest.mark.parametrize(
    ("make", "stay"),
    [(quiet_world, 1), (lambda: quiet_world(machine_idle_timeout="1m"), 2), (lambda: World({"a": SMALL}), 2)],
    ids=["quiet", "with a timeout", "not known to be quiet"],
)
def test_a_quiet_pool_cancels_a_booting_vm_whose_job_has_found_room(make, stay):
    world = make()
    world.submit(seconds=HOUR)
    world.submit(seconds=100)
    (job,) = world.run(200).submit(seconds=HOUR)
    assert len(world.run(30).vms) == 2
    assert (len(world.run(80).vms), job.starts, world.plan.memory.backoffs) == (stay, 1, {})


@pytest.mark.parametrize(("pool", "left", "stay"), [({}, 0, 0), ({}, 3, 3), ({"min": 2}, 0, 2)])
def test_booting_vms_whose_jobs_are_removed_are_deleted_and_are_no_failure(pool, left, stay):
    world = World({"a": MEDIUM | pool}, boot=600)
    world.submit(12, cpus=4)
    del world.run(60).jobs[left:]
    assert list(world.run(70).vms) == [f"vm-{number + 1}" for number in range(stay)]
    assert (world.plan.memory.backoffs, len(world.run(HOUR).finished), len(world.ordered)) == ({}, left, 12)


def test_a_corrected_submit_takes_over_the_vms_that_are_booting():
    world = World({"a": MEDIUM}, boot=600)
    world.submit(3, cpus=4)
    world.run(60).jobs.clear()
    world.run(20).submit(3, cpus=4)
    assert (len(world.run(1300).finished), len(world.ordered)) == (3, 3)
