"""The real core and reconciler under random work and a faulty cloud. No busy VM goes, none leaks, every gang runs."""

import contextlib
import sys
from unittest import mock

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from condor_mesos.cloud.login import asking
from condor_mesos.cloud.provider import RefusedError
from condor_mesos.errors import DeposedError
from condor_mesos.scheduler import events
from condor_mesos.scheduler.vms import reconciler
from condor_mesos.settings import Settings
from tests.unit.fake_gangs import GangPool
from tests.unit.fake_nova import FakeNova
from tests.unit.fake_stack import ElasticLeader, FakeHeat
from tests.unit.fakes import ALIVE, CrashError
from tests.unit.test_model import often, pick, picks

POOLS = {
    "cheap": {"flavor": "m1.medium", "max": 3, "cost": 1},
    "dear": {"flavor": "m1.large", "max": 2, "cost": 9, "zones": ["east", "west"]},
}
TIMERS = {"machine_idle_timeout": 5, "worker_idle_timeout": 2, "machine_join_timeout": 100, "spare_cores": 0}
PLENTY = 10**9
TIMERS |= {"worker_start_timeout": 40, "starvation_timeout": 20}
TIMERS |= {"job_lease": 120, "cluster_document": "/node.json"}
ticks, pools = st.sampled_from([8, 0, 1, 2, 4]), st.sets(st.sampled_from(sorted(POOLS)))
on_heat = precondition(lambda self: isinstance(self.cloud, FakeHeat))


class Promises(RuleBasedStateMachine):
    """The pool itself fails the test when a VM goes with a job on it."""

    pool = None

    @initialize(jobs=st.sampled_from([5, 1, 12]), timeout=st.sampled_from([0, 3]), then=ticks)
    def start(self, jobs, timeout, then):
        self.cloud, self.submitted, self.deposed = self.make_cloud(), 0, []
        self.cloud.timeout, self.budget, self.owed, self.up_since = timeout, PLENTY, 0, {}
        self.pool = GangPool(Settings(pools=POOLS, budget=PLENTY, **TIMERS), self.cloud, self.cloud.running)
        self.submit(jobs, 1, then)

    @rule(jobs=st.integers(1, 5), cpus=st.sampled_from([2, 1, 4]), then=ticks)
    def submit(self, jobs, cpus, then):
        self.pool.submit(jobs, cpus)
        self.submitted += jobs
        self.wait(then)

    @rule(sizes=st.lists(st.sampled_from([(3, 2), (2, 4), (5, 1), (2, 1)]), min_size=1, max_size=2), then=ticks)
    def submit_gangs(self, sizes, then):
        for members, cpus in sizes:
            self.pool.submit_gang(members, cpus)
        self.wait(then)

    @rule(refusing=often, then=ticks)
    def have_the_schedd_start_no_gang(self, refusing, then):
        self.pool.refusing = refusing
        self.wait(then)

    @rule(index=picks, then=ticks)
    def end_a_vms_jobs(self, index, then):
        self.pool.finish_on(*pick([name for name in self.pool.vms if name in self.pool.busy()], index))
        self.wait(then)

    @rule(passes=st.integers(1, 10), seconds=st.sampled_from([1, 10]))
    def wait(self, passes, seconds=1):
        for _ in range(passes):
            self.tick(seconds)

    @rule(cores=st.sampled_from([4, 0, 1000]), then=ticks)
    def change_the_quota(self, cores, then):
        self.cloud.cores = cores
        self.wait(then)

    @rule(full=pools, unbootable=pools, then=ticks)
    def break_pools(self, full, unbootable, then):
        self.cloud.no_capacity, self.pool.never_join = full, unbootable
        self.wait(then)

    @rule(kept=pools, then=ticks)
    def remove_pools(self, kept, then):
        self.pool.configure(Settings(pools={name: POOLS[name] for name in kept}, budget=self.budget, **TIMERS))
        self.wait(then)

    @rule(more=st.sampled_from([0, 0.1, 0.5, PLENTY]), then=ticks)
    def change_the_budget(self, more, then):
        self.budget = self.owed + more
        self.remove_pools(self.pool.settings.pools, then)

    @rule(fault=st.sampled_from(["undeletable", "down", "refusing", "quota_down"]), then=ticks)
    def break_or_mend_the_cloud(self, fault, then):
        setattr(self.cloud, fault, "" if getattr(self.cloud, fault) else fault)
        self.wait(then)

    @rule(fate=st.sampled_from(["late", "unanswered"]), jobs=st.integers(0, 3), then=ticks)
    def lose_an_answer(self, fate, jobs, then):
        self.cloud.next_call = fate
        self.submit(jobs, 2, then)

    @rule(then=ticks)
    def deliver_late_updates(self, then):
        while self.cloud.late:
            with contextlib.suppress(RefusedError), asking("arrive late"):
                self.cloud.late.pop()()
        self.wait(then)

    @on_heat
    @rule(then=ticks)
    def update_the_stack(self, then):
        """Its stated limits: an update arrives late just then, or the leader has not yet seen a busy member fail."""
        if not self.cloud.errors.keys() & self.pool.vms.keys():
            self.cloud.late = []
            self.cloud.update_by_user()
        self.wait(then)

    @on_heat
    @rule(index=picks, then=ticks)
    def fail_a_member_in_heat(self, index, then):
        for name in pick([name for name in self.cloud.template if name in self.pool.busy()], index):
            self.cloud.errors[name] = "UPDATE_FAILED"
        self.wait(then)

    @rule(index=picks, locked=often, then=ticks)
    def lock_a_server_or_delete_its_image(self, index, locked, then):
        (self.cloud.locked if locked else self.cloud.imageless).update(pick(list(self.cloud.servers), index))
        self.wait(then)

    @rule(index=picks, by_probe=often)
    def lose_touch_with_a_busy_vm_for_longer_than_the_lease(self, index, by_probe):
        for name in pick([name for name in self.pool.vms if name in self.pool.busy()], index):
            self.pool.probes_fail = by_probe
            self.pool.leader.inbox.append(events.Request("drain", name))
            if not by_probe:
                self.pool.mesos.cut_off(name)
            self.wait(15, 10)
            self.pool.probes_fail = False
            if name in self.pool.vms:
                self.pool.mesos.reconnect(name)

    @rule(index=picks, then=ticks)
    def preempt(self, index, then):
        for name in pick(list(self.cloud.servers), index):
            self.pool.preempted.add(name)
            self.cloud.preempt(name)
        self.wait(then)

    @rule(index=picks, then=ticks)
    def crash_an_executor(self, index, then):
        for task in pick([task for task in self.pool.mesos.tasks.values() if task.state in ALIVE], index):
            self.pool.crash_executor(task)
        self.wait(then)

    @rule(with_mesos=often, passes=st.integers(1, 20))
    def restart_the_collector(self, with_mesos, passes):
        mesos = self.pool.mesos
        away = [name for name in self.pool.vms if name in mesos.agents and with_mesos]
        self.pool.collector_empty = True
        for name in away:
            mesos.cut_off(name)
        self.wait(passes)
        self.pool.collector_empty = False
        for name in away:
            if name in self.pool.vms:
                mesos.reconnect(name)

    @rule(how=st.sampled_from(["deposed", "after its next write", "at once"]), then=ticks)
    def lose_the_leader(self, how, then):
        if how == "deposed":
            self.deposed.append(self.pool.leader)
            self.pool.leader = ElasticLeader(self.pool)
        elif how == "at once":
            self.pool.restart()
        else:
            self.pool.leader.store.crash_after_write = True
        self.wait(then)

    @mock.patch("condor_mesos.cloud.nova.provider.AT_ONCE", 1)  # So that a run can be repeated.
    @mock.patch.object(reconciler, "GROUP_SIZE", 2)
    def tick(self, seconds):
        self.cloud.work()
        try:
            self.pool.tick(seconds)
        except CrashError:
            self.pool.restart()
        self.check_the_budget()
        for leader in self.deposed:
            before = self.cloud.revision
            with contextlib.suppress(DeposedError):
                leader.reconcile()
            assert self.cloud.revision == before, "a deposed leader changed the VMs"
        for name, pool in POOLS.items():
            assert sum(vm.pool == name for vm in self.cloud.template.values()) <= pool["max"], "over its max"

    def check_the_budget(self):
        """By the model's own count, which has each VM for as long as a leader has seen its agent at work."""
        report = self.pool.leader.report
        if report and report.plan.orders:
            assert self.owed < self.budget, "an order was made past the budget"
        working = {vm.name: vm for vm in self.pool.vms.values() if vm.name in self.pool.busy()}
        if report and report.snapshot.cloud and report.at <= report.snapshot.cloud.fresh_until:
            for name in working.keys() & {vm.name for vm in report.snapshot.cloud.vms if vm.server == "present"}:
                self.owed += POOLS[working[name].pool]["cost"] * (report.at - self.up_since.get(name, report.at)) / 3600
                self.up_since[name] = report.at

    def teardown(self):
        if not (pool := self.pool) or sys.exception():  # A second failure would hide the first.
            return
        cloud, pool.never_join = self.cloud, set()
        cloud.cores, cloud.no_capacity, cloud.refusing, cloud.down, cloud.next_call = 1000, set(), "", False, "answered"
        cloud.undeletable, cloud.locked, pool.refusing = False, set(), False
        self.budget = PLENTY
        self.remove_pools(POOLS, then=0)
        for _ in range(400):
            state = pool.zookeeper.state()
            left = (cloud.template, cloud.ports, state.memory.notes, state.departed, state.workers, pool.containers)
            left += (pool.gangs,)
            if pool.finished == self.submitted and not any(left):
                return
            pool.finish_on(*pool.vms)
            pool.mesos.resend()
            self.tick(10 if pool.vms else 60)
        raise AssertionError(f"never settled: {pool.idle} wait, and {left} are left")


class OnHeat(Promises):
    def make_cloud(self):
        return FakeHeat(groups=3)


class OnNova(Promises):
    make_cloud = FakeNova


TestOnHeat, TestOnNova = OnHeat.TestCase, OnNova.TestCase
TestOnHeat.settings = TestOnNova.settings = settings(
    max_examples=40,
    stateful_step_count=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
