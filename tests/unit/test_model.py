"""The real core under random work and random faults. The promises are checked after every pass."""

import contextlib
import sys
from collections import Counter

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from condor_mesos.errors import DeposedError
from condor_mesos.planner.resources import total
from condor_mesos.planner.snapshot import TaskState
from condor_mesos.scheduler import events
from condor_mesos.settings import Settings
from tests.unit.builders import agent
from tests.unit.fakes import ALIVE, CrashError, FakePool, Leader

AGENTS = {"a": agent("a", cpus=2), "b": agent("b", cpus=3)}
TOO_LARGE, LEASE, IDLE = 64, 300, 5
HARMLESS_CALLS = {"decline", "revive", "suppress", "reconcile", "acknowledge"}
# Hypothesis favours the first choice of each, so that is one which makes something happen.
ticks, often = st.sampled_from([6, 0, 1, 2, 3]), st.sampled_from([True, False])
picks, agent_ids = st.integers(0, 5), st.sampled_from(sorted(AGENTS))


def pick(things, index):
    """One of them, if there is any."""
    return [things[index % len(things)]] if things else []


class Promises(RuleBasedStateMachine):
    """Each rule lets a few passes go by, or none, so that faults also come together and in mid-flight."""

    pool = None

    @initialize(
        most=st.sampled_from([10, 2, 3]), standing=st.integers(0, 1), jobs=st.sampled_from([6, 1, 0]), then=ticks
    )
    def start(self, most, standing, jobs, then):
        chosen = Settings(
            cpu_x_wn=1, max_workers=most, number_of_wn_instances=standing, worker_idle_timeout=IDLE, job_lease=LEASE
        )
        self.pool = FakePool(chosen, AGENTS.values())
        self.mesos, self.deposed, self.submitted = self.pool.mesos, [], 0
        self.mesos.on_call = self.check_call
        self.cut_at, self.workers, self.given_up, self.wanted_at = {}, {}, set(), 0
        self.drained = set()
        self.submit(jobs, 1, then)

    @rule(jobs=st.integers(1, 4), cpus=st.sampled_from([1, 2, 3, TOO_LARGE]), then=ticks)
    def submit(self, jobs, cpus, then):
        self.pool.submit(jobs, cpus)
        self.submitted += jobs * (cpus != TOO_LARGE)
        self.wait(then)

    @rule(index=picks, then=ticks)
    def end_a_job(self, index, then):
        for container in pick([one for one in self.pool.containers.values() if one.jobs], index):
            self.pool.finish(container)
        self.wait(then)

    @rule(passes=st.integers(1, 8), seconds=st.sampled_from([1, 10, 100]))
    def wait(self, passes, seconds=1):
        for _ in range(passes):
            self.tick(seconds)

    @rule(kinds=st.sets(st.sampled_from(["accept", "kill", "reconcile", "acknowledge"]), max_size=1), then=ticks)
    def lose_calls(self, kinds, then):
        self.mesos.dropped = kinds
        self.wait(then)

    @rule(then=ticks)
    def fail_a_call(self, then):
        self.mesos.failing = 1
        self.wait(then)

    @rule(lost=often, then=ticks)
    def lose_or_repeat_updates(self, lost, then):
        if lost:
            self.pool.leader.inbox[:] = [one for one in self.pool.leader.inbox if not isinstance(one, events.Updated)]
            self.mesos.disconnect()
        self.mesos.resend()
        self.wait(then)

    @rule(index=picks, then=ticks)
    def crash_an_executor(self, index, then):
        for task in pick([task for task in self.mesos.tasks.values() if task.state in ALIVE], index):
            self.pool.crash_executor(task)
        self.wait(then)

    @rule(agent_id=agent_ids, from_condor=often, then=ticks)
    def cut_off_or_return(self, agent_id, from_condor, then):
        if self.cut_at.pop(agent_id, None):
            self.mesos.reconnect(agent_id)
            self.pool.unlisted.discard(AGENTS[agent_id].hostname)
        else:
            self.cut_at[agent_id] = self.mesos.now
            self.mesos.cut_off(agent_id)
            self.pool.unlisted |= {AGENTS[agent_id].hostname} if from_condor else set()
        self.wait(then)

    @rule(as_jobs_end=often, then=ticks)
    def silence_condor_or_end_that(self, as_jobs_end, then):
        for _ in range(6 * as_jobs_end):
            self.end_a_job(0, then=0)
        self.wait(as_jobs_end)
        self.pool.silent = not self.pool.silent
        self.wait(then)

    @rule(passes=st.integers(1, 10))
    def restart_the_collector(self, passes):
        self.pool.collector_empty = True
        self.wait(passes)
        self.pool.collector_empty = False

    @rule(after_its_next_write=often, then=ticks)
    def crash_the_leader(self, after_its_next_write, then):
        if after_its_next_write:
            self.pool.leader.store.crash_after_write = True
        else:
            self.restart()
        self.wait(then)

    @rule(index=picks, then=ticks)
    def drain_a_worker(self, index, then):
        for name in pick(list(self.workers), index):
            self.drained.add(name)
            self.pool.leader.inbox.append(events.Request("drain", name))
        self.wait(then)

    @rule(owing_a_kill=often, head_start=ticks, then=ticks)
    def depose_the_leader(self, owing_a_kill, head_start, then):
        """It has the subscription to itself until its successor's first pass."""
        if owing_a_kill:
            self.lose_calls({"kill"}, then=0)
            self.drain_a_worker(0, then=1)
        self.deposed.append(self.pool.leader)
        self.pool.leader = Leader(self.pool)
        for _ in range(head_start):
            self.mesos.now += 1
            self.mesos.allocate()
            self.step_the_deposed()
        self.wait(then)

    def restart(self):
        self.mesos.disconnect()
        self.pool.leader = Leader(self.pool)

    def step_the_deposed(self):
        records = self.pool.zookeeper.records
        for leader in list(self.deposed):
            leader.inbox.append(self.pool.reading())
            try:
                leader.step()
            except DeposedError:
                self.deposed.remove(leader)
                if self.mesos.driver is leader.core.driver:
                    self.mesos.disconnect()
        assert self.pool.zookeeper.records == records, "a deposed leader wrote"

    def tick(self, seconds):
        pool, now = self.pool, self.mesos.now + seconds
        self.wanted_at = now if set(pool.idle) - {TOO_LARGE} else self.wanted_at
        for name, container in pool.containers.items():
            if name in self.given_up and container.hostname in pool.unlisted:  # The limit of the promise.
                pool.idle, container.jobs = pool.idle + container.jobs, []
        self.step_the_deposed()
        leader = pool.leader
        with contextlib.suppress(CrashError):
            pool.tick(seconds)
        if leader.report and leader.report.at == now:
            self.check_reasons()
        else:
            self.restart()
        self.check_records()
        self.check_containers()

    def check_call(self, driver, kind, *arguments):
        """The fake driver has no SHUTDOWN or TEARDOWN, and its KILL retires, so no call can end a job."""
        if kind in HARMLESS_CALLS:
            return
        assert driver.scheduler is self.pool.leader.scheduler, "a deposed leader changed Mesos"
        workers = self.pool.zookeeper.state().workers
        if kind == "kill":
            assert arguments[0] not in workers or workers[arguments[0]].retiring, "killed before that was stored"
            return
        for info in arguments[1]:
            assert (worker := workers.get(info["name"])), "launched before it was stored"
            assert worker.sweeps or worker.standing or self.wanted_at == self.mesos.now, "started for no job it fits"

    def check_records(self):
        before, self.workers, now = self.workers, self.pool.zookeeper.state().workers, self.mesos.now
        assert len(self.workers) <= self.pool.settings.max_workers, "over max_workers"
        for name, old in before.items():
            if new := self.workers.get(name):
                chosen = new.retiring and not old.retiring and new.state is not TaskState.ORPHANED and not new.sweeps
                assert not chosen or name in self.drained or not self.pool.silent, "retired on a stale view"
            elif container := self.pool.containers.get(name):
                past_lease = now - self.cut_at.get(old.agent_id, now) > LEASE
                unseen = container.exited or container.hostname in self.pool.unlisted or not container.ready
                assert unseen and (past_lease or old.sweeps >= 3), "forgot a container"
                self.given_up.add(name)

    def check_containers(self):
        running = {name: one for name, one in self.pool.containers.items() if not one.exited}
        for name, container in running.items():
            assert name in self.workers or container.retiring or name in self.given_up, "a container has no record"
        for one in AGENTS.values():
            here = [found for name, found in running.items() if found.hostname == one.hostname]
            excused = [running[name] for name in self.given_up & running.keys() if running[name].retiring]
            sizes = [found.size for found in here if not any(found is other for other in excused)]
            assert one.total.covers(total(sizes)), "an agent is over-committed"

    def check_reasons(self):
        status, reasons = self.pool.leader.status(), Counter()
        for waiting in status["waiting"]:
            reasons[waiting["job_ids"]] += waiting["jobs"] * bool(waiting["reason"])
        if self.pool.silent:
            assert "stale" in {one["code"] for one in status["problems"]}, "silence does not show"
        else:
            assert reasons == Counter(f"{cpus}.0" for cpus in self.pool.idle), "an idle job has no reason"

    def teardown(self):
        if not (pool := self.pool) or sys.exception():  # A second failure would hide the first.
            return
        self.mesos.dropped, self.mesos.failing, pool.silent = set(), 0, False
        for agent_id in list(self.cut_at):
            self.cut_off_or_return(agent_id, False, then=0)
        for _ in range(300):
            if self.settled():
                return
            for container in [one for one in pool.containers.values() if one.jobs]:
                pool.finish(container)
            self.mesos.resend()
            self.tick(3)
        raise AssertionError(f"never settled: {pool.idle} wait, {self.workers} and {self.mesos.tasks} are left")

    def settled(self):
        """Every job has run once, and only the standing workers are left."""
        pool = self.pool
        standing = {name for name, one in self.workers.items() if one.standing and not one.retiring}
        left = {name for name, one in pool.containers.items() if not (one.exited and name in self.given_up)}
        return (
            pool.finished == self.submitted
            and len(standing) == pool.settings.number_of_wn_instances
            and standing == left == self.workers.keys() == self.mesos.tasks.keys()
        )


TestPromises = Promises.TestCase
TestPromises.settings = settings(
    max_examples=60,
    stateful_step_count=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
