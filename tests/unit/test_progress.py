"""A job that fits some pool starts within a bound: beside a full zone, and under a limit that all pools share."""

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Levers
from tests.unit.fake_cloud import World

HOUR, STARVATION, SMALL_JOB, BOOT = 3600, 900, 300, 120
POOLS = {"small": {"flavor": "c2"}, "large": {"flavor": "c8"}}
CAPS = {"max_cores": {"max_cores": 8}, "quota": {"quota": Quota(cores=8)}}


def test_a_full_zone_costs_one_round_of_failures_and_holds_up_no_other_zone():
    world = World({"a": {"flavor": "c4", "max": 20, "zones": ["north", "south"]}})
    world.faults.no_capacity.add("south")
    jobs = world.submit(20, seconds=HOUR, cpus=4)
    assert "in zone south" in dict(world.run(60).plan.problems)["pool_backoff"]
    world.run(240)
    assert ([job.starts for job in jobs], len(world.removed)) == ([1] * 20, 10)


def test_a_zone_that_was_full_is_used_again_when_the_other_is():
    world = World({"a": {"flavor": "c4", "zones": ["north", "south"]}})
    world.faults.no_capacity.add("south")
    world.submit(2, seconds=2 * HOUR, cpus=4)
    world.run(600).faults.no_capacity = {"north"}
    (job,) = world.submit(cpus=4)
    assert (world.run(300), job.starts) == (world, 1)


def with_small_jobs(world, seconds, until=lambda: False):
    """More arrive than eight cores can run."""
    end = world.now + seconds
    while world.now < end and not until():
        if sum(not job.worker and job.request.cpus == 1 for job in world.jobs) < 10:
            world.submit(4, seconds=SMALL_JOB - world.now % 70, priority=900)
        world.step()
    return world


def crowded(pools=POOLS, **options):
    world = World(pools, **options)
    for _ in range(4):
        world.submit(2, seconds=SMALL_JOB + 100, priority=900)
        world.step()
    assert with_small_jobs(world, 200).pools == ["small"] * 4
    return world


@pytest.mark.parametrize("cap", CAPS)
def test_small_vms_make_way_for_the_vm_of_a_job_that_has_long_waited(cap):
    world = crowded(**CAPS[cap])
    (large,) = world.submit(cpus=8, priority=500)
    assert not with_small_jobs(world, STARVATION - 20).removed
    assert "pool large can get one" in with_small_jobs(world, 60).waiting["making_room"].reason
    with_small_jobs(world, SMALL_JOB + BOOT + 60, until=lambda: large.starts)
    assert (large.starts, world.bought.count("large"), world.bought.count("small")) == (1, 1, 4)
    assert {job.starts for job in world.finished} == {1}


@pytest.mark.parametrize("cap", CAPS)
@pytest.mark.parametrize("holder", [{}, {"scale_down_delay": "4h"}, {"number_of_wn_instances": 1}], ids=str)
def test_a_vm_makes_way_though_there_are_moments_with_no_running_job(cap, holder):
    """With no setting to keep the small VM, a workflow does, whose next step comes when the last has ended."""
    world = World(POOLS, **CAPS[cap], **holder)
    world.submit(seconds=SMALL_JOB, priority=900)
    (large,) = world.run(200).submit(cpus=8, priority=500)
    end = world.now + STARVATION + SMALL_JOB + BOOT + 120
    while world.now < end and not large.starts:
        if not holder and world.jobs == [large]:
            world.submit(seconds=SMALL_JOB, priority=900)
        world.step()
    assert large.starts == 1


@pytest.mark.parametrize("cap", [{"max_cores": 4}, {"quota": Quota(cores=4)}], ids=str)
def test_no_one_is_told_to_wait_for_a_vm_that_alone_exceeds_the_limit(cap):
    world = World(POOLS, **cap)
    world.submit(seconds=HOUR)
    world.run(200).submit(cpus=8)
    (waiting,) = world.run(2 * STARVATION).plan.waiting
    assert (waiting.why.advice("1.0").startswith("Ask the operator"), len(world.removed)) == (True, 0)


def test_a_full_zone_does_not_hold_up_a_new_image():
    pool = {"flavor": "c4", "min": 8, "max": 12, "zones": ["north", "south"]}
    world = World({"a": pool})
    world.faults.no_capacity.add("north")
    old = set(world.run(600).vms)
    world.configure({"a": pool | {"image": "new"}})
    assert (len(old), old & set(world.run(HOUR).vms)) == (8, set())


def test_no_more_vms_make_way_than_are_needed_and_none_below_a_pools_min():
    world = crowded({"small": {"flavor": "c2", "max": 4, "min": 2}, "large": {"flavor": "c8"}}, max_cores=14)
    (large,) = world.submit(cpus=8)
    with_small_jobs(world, HOUR, until=lambda: large.starts)
    assert (large.starts, len(world.removed)) == (1, 1)
    world = crowded({"small": {"flavor": "c2", "min": 1}, "large": {"flavor": "c8"}}, max_cores=8)
    world.submit(cpus=8)
    assert not with_small_jobs(world, 2 * STARVATION).removed


@pytest.mark.parametrize("change", ["the job is removed", "scale-down is paused"])
def test_the_vms_are_opened_again_if(change):
    world = crowded(max_cores=8)
    (large,) = world.submit(cpus=8)
    assert not any(agent.active for agent in with_small_jobs(world, STARVATION + 40).agents.values())
    if change == "the job is removed":
        world.jobs.remove(large)
    else:
        world.levers = Levers(scale_down_paused=True)
        with_small_jobs(world, 20).levers = Levers()
    assert all(agent.active for agent in with_small_jobs(world, 40).agents.values())


class Progress(RuleBasedStateMachine):
    """One large job at a time arrives among endless small ones. The world fails the test if a busy VM goes."""

    # It starves, the jobs in its way end, and its VM is ordered in the full zone and then boots in the other.
    BOUND = STARVATION + SMALL_JOB + 2 * BOOT + 120

    @initialize(cap=st.sampled_from([*CAPS.values(), {"max_cores": 12}]), full=st.sampled_from(["north", "south"]))
    def start(self, cap, full):
        self.world = World({name: pool | {"zones": ["north", "south"]} for name, pool in POOLS.items()}, **cap)
        self.world.faults.no_capacity.add(full)
        self.job, self.deadline = None, 0
        for _ in range(6):
            self.world.submit(2, seconds=SMALL_JOB, priority=900)
            self.world.step()

    @rule(seconds=st.sampled_from([900, 100, 400]))
    def run_small_jobs(self, seconds):
        with_small_jobs(self.world, seconds)

    @rule(cpus=st.sampled_from([8, 3, 2]), seconds=st.sampled_from([60, SMALL_JOB]))
    def submit_a_large_job(self, cpus, seconds):
        if not self.job or self.job.starts:
            (self.job,) = self.world.submit(seconds=seconds, cpus=cpus, priority=500)
            self.deadline = self.world.now + self.BOUND

    @rule()
    def fail_over(self):
        """A new leader starts `starvation_timeout` afresh."""
        self.world.fail_over()
        self.deadline = self.world.now + self.BOUND

    @invariant()
    def the_large_job_starts_in_time(self):
        if self.job:
            started_at = self.job.ends_at - self.job.seconds if self.job.starts else self.world.now
            assert started_at <= self.deadline, self.world.plan.waiting

    def teardown(self):
        if getattr(self, "job", None):
            with_small_jobs(self.world, self.BOUND + 20, until=lambda: self.job.starts)
            self.the_large_job_starts_in_time()


TestProgress = Progress.TestCase
TestProgress.settings = settings(
    max_examples=15,
    stateful_step_count=8,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
