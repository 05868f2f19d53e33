"""Stand-ins for ZooKeeper, Mesos, the workers and HTCondor, around the real scheduler callbacks and core."""

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace

from condor_mesos.condor.messages import Reading, Silence
from condor_mesos.errors import DeposedError
from condor_mesos.executor import tails
from condor_mesos.executor.spec import Spec
from condor_mesos.mesos import resources
from condor_mesos.planner.resources import Resources, total
from condor_mesos.planner.snapshot import CondorView, Shape, Slot, Verdict
from condor_mesos.report import status
from condor_mesos.scheduler import events
from condor_mesos.scheduler.core import Core
from condor_mesos.scheduler.store.encoding import decode, encode
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.scheduler.workers.framework import CondorScheduler
from tests.unit.builders import NOW

ALIVE = ("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING", "TASK_KILLING")
FRESH_SECONDS = 15


class CrashError(Exception):
    """The leader's process dies."""


class ZooKeeper:
    def __init__(self):
        self.records, self.holder = {}, None

    def state(self):
        return StoredState.from_records({path: decode(path, data) for path, data in self.records.items()})


class FakeStore:
    """Making one takes the lock from the last."""

    def __init__(self, zookeeper):
        self.zookeeper, zookeeper.holder = zookeeper, self
        self.crash_after_write = False

    def load(self):
        self._stored = self.zookeeper.state().records() if self.zookeeper.records else {}
        return StoredState.from_records(self._stored)

    def save(self, state):
        if state.records() == self._stored:
            return False
        self.fence()
        before, self._stored, kept = self._stored, state.records(), self.zookeeper.records
        self.zookeeper.records = {
            path: kept[path] if path in kept and before.get(path) == value else encode(path, value)
            for path, value in self._stored.items()
        }
        if self.crash_after_write:
            raise CrashError
        return True

    def fence(self):
        if self.zookeeper.holder is not self:
            raise DeposedError("our entry for the lock is gone")


class FakeSigner:
    def for_worker(self, name):
        return f"secret-token-of-{name}"


class FakeExecutorDriver:
    def __init__(self, on_update=lambda update: None):
        self.updates, self.messages, self.stopped, self._on_update = [], [], False, on_update

    def sendStatusUpdate(self, update):
        self._on_update(update)
        self.updates.append(update)

    def sendFrameworkMessage(self, data):
        self.messages.append(data)

    def stop(self):
        self.stopped = True

    def states(self):
        return [update["state"] for update in self.updates]


class FakeDriver:
    """pymesos's scheduler driver, less every call that could end a job."""

    def __init__(self, mesos, scheduler):
        self.mesos, self.scheduler = mesos, scheduler

    def launchTasks(self, offer_ids, tasks, filters=None):
        self.mesos.call(self, "accept", offer_ids, tasks, filters)

    def declineOffer(self, offer_ids, filters=None):
        self.mesos.call(self, "decline", offer_ids, filters)

    def reviveOffers(self):
        self.mesos.call(self, "revive")

    def suppressOffers(self):
        self.mesos.call(self, "suppress")

    def killTask(self, task_id):
        self.mesos.call(self, "kill", task_id["value"])

    def reconcileTasks(self, tasks):
        self.mesos.call(self, "reconcile", tasks)

    def sendFrameworkMessage(self, executor_id, agent_id, data):
        self.mesos.call(self, "message", executor_id["value"], data)

    def acknowledgeStatusUpdate(self, update):
        if "uuid" in update:
            self.mesos.call(self, "acknowledge", update)


@dataclass
class Task:
    id: str
    agent_id: str
    reserved: Resources
    spec: Spec
    state: str = "TASK_STAGING"
    killed: bool = False
    unacknowledged: list = field(default_factory=list)

    def logs(self):
        return tails.pack(self.spec.name, {"StartLog": f"{self.spec.name} is {self.state}"})


class FakeMesos:
    def __init__(self, agents):
        self.agents = {one.id: one for one in agents}
        self.unreachable, self.removed, self.now = set(), set(), NOW
        self.tasks, self.offers, self.filters = {}, {}, {}
        self.driver, self.suppressed = None, False
        self.calls, self.on_call = [], lambda driver, kind, *arguments: None
        self.dropped = set()  # Kinds of call that are taken, and then have no effect.
        self.failing = 0  # So many of the next calls fail, which ends the subscription.
        self._ids = map(str, itertools.count())

    def subscribe(self, scheduler, framework_id):
        driver = FakeDriver(self, scheduler)
        if framework_id in self.removed:
            return scheduler.error(driver, "Framework has been removed")
        if self.driver:
            self.driver.scheduler.error(self.driver, "Framework failed over")
        self.driver, self.framework_id, self.suppressed, self.offers, self.filters = driver, framework_id, False, {}, {}
        scheduler.registered(driver, {"value": framework_id}, {})
        return self.resend()

    def disconnect(self):
        driver, self.driver, self.offers = self.driver, None, {}
        if driver:
            driver.scheduler.disconnected(driver)

    def call(self, driver, kind, *arguments):
        self.calls.append((kind, *arguments))
        self.on_call(driver, kind, *arguments)
        if driver is self.driver and self.failing:
            self.failing -= 1
            self.disconnect()
        elif driver is self.driver and (kind == "accept" or kind not in self.dropped):
            getattr(self, f"_{kind}")(*arguments)

    def made(self, kind):
        return [call[1:] for call in self.calls if call[0] == kind]

    def reachable(self):
        return [one for one in self.agents.values() if one.id not in self.unreachable]

    def live(self, agent_id):
        return [task for task in self.tasks.values() if task.agent_id == agent_id and task.state in ALIVE]

    def allocate(self):
        for agent in self.reachable() if self.driver and not self.suppressed else ():
            out = [amount for agent_id, amount in self.offers.values() if agent_id == agent.id]
            free = agent.total.minus(total([agent.foreign, *out, *(task.reserved for task in self.live(agent.id))]))
            until, refused = self.filters.get(agent.id, (0, free))
            if free.cpus > 0 and not (self.now < until and refused.covers(free)):
                self.offer(agent.id, free)

    def offer(self, agent_id, amount):
        self.offers[offer_id := next(self._ids)] = agent_id, amount
        offer = {"id": {"value": offer_id}, "agent_id": {"value": agent_id}, "resources": resources.request(amount)}
        self.driver.scheduler.resourceOffers(self.driver, [offer | {"url": {"address": {"ip": "192.0.2.1"}}}])
        return offer_id

    def rescind(self, offer_id):
        del self.offers[offer_id]
        self.driver.scheduler.offerRescinded(self.driver, {"value": offer_id})

    def report(self, task, state, source="SOURCE_EXECUTOR", message=""):
        """An agent's update holds back the later ones until it is acknowledged."""
        task.state = state
        update = {"state": state, "source": source, "message": message, "uuid": next(self._ids)}
        if source == "SOURCE_EXECUTOR" and state not in ALIVE:
            update["data"] = task.logs()
        update["executor_id"] = {"value": task.id}
        task.unacknowledged.append(update | {"task_id": {"value": task.id}, "agent_id": {"value": task.agent_id}})
        if len(task.unacknowledged) == 1:
            self.resend([task])

    def resend(self, tasks=None):
        for task in tasks or self.tasks.values():
            if self.driver and task.unacknowledged and task.agent_id not in self.unreachable:
                self.driver.scheduler.statusUpdate(self.driver, task.unacknowledged[0])

    def tell(self, task_id, state, reason="REASON_RECONCILIATION"):
        """The master's own updates are sent once, and need no acknowledgement."""
        if self.driver:
            update = {"task_id": {"value": task_id}, "state": state, "source": "SOURCE_MASTER", "reason": reason}
            update |= {"executor_id": {"value": task_id}} if task_id in self.tasks else {}
            self.driver.scheduler.statusUpdate(self.driver, update)

    def cut_off(self, agent_id):
        self.unreachable.add(agent_id)
        for offer_id in [key for key, (owner, _) in self.offers.items() if owner == agent_id]:
            self.rescind(offer_id)
        for task in self.live(agent_id):
            self.tell(task.id, "TASK_UNREACHABLE", "REASON_AGENT_REMOVED")

    def reconnect(self, agent_id):
        self.unreachable.discard(agent_id)
        for task in self.live(agent_id):
            self.tell(task.id, task.state, "REASON_AGENT_REREGISTERED")
        self.resend()

    def _accept(self, offer_ids, infos, filters):
        taken = [self.offers.pop(one["value"], None) for one in offer_ids]
        for info in infos:
            task_id, agent_id = info["task_id"]["value"], info["agent_id"]["value"]
            if None in taken:
                self.tell(task_id, "TASK_DROPPED", "REASON_INVALID_OFFERS")
            elif "accept" not in self.dropped:
                assert task_id not in self.tasks and {owner for owner, _ in taken} == {agent_id}
                reserved = resources.amounts(info["resources"])
                self.tasks[task_id] = Task(task_id, agent_id, reserved, Spec.decode(info["data"]))
        if None not in taken:
            used = total([resources.amounts(info["resources"]) for info in infos])
            left = total([amount for _, amount in taken]).minus(used)
            assert left.covers(Resources()), "the tasks need more than was offered"
            self.filters[taken[0][0]] = self.now + filters["refuse_seconds"], left

    def _decline(self, offer_ids, filters):
        for agent_id, amount in filter(None, (self.offers.pop(one["value"], None) for one in offer_ids)):
            self.filters[agent_id] = self.now + filters["refuse_seconds"], amount

    def _message(self, executor_id, data):
        if (task := self.tasks[executor_id]).agent_id not in self.unreachable:
            self.driver.scheduler.frameworkMessage(self.driver, {"value": executor_id}, {}, task.logs())

    def _revive(self):
        self.suppressed, self.filters = False, {}

    def _suppress(self):
        self.suppressed = True

    def _kill(self, task_id):
        if not (task := self.tasks.get(task_id)):
            self.tell(task_id, "TASK_UNKNOWN")
        elif task.agent_id not in self.unreachable:
            task.killed = True

    def _reconcile(self, questions):
        for task in [] if questions else [task for agent in self.reachable() for task in self.live(agent.id)]:
            self.tell(task.id, task.state)
        for question in questions:
            task_id, agent_id = question["task_id"]["value"], question.get("agent_id", {}).get("value")
            if (task := self.tasks.get(task_id)) and task.agent_id not in self.unreachable:
                self.tell(task_id, task.state)
            elif agent_id in self.unreachable:
                self.tell(task_id, "TASK_UNREACHABLE")
            else:
                self.tell(task_id, "TASK_GONE" if agent_id in self.agents else "TASK_UNKNOWN")

    def _acknowledge(self, update):
        task = self.tasks.get(update["task_id"]["value"])
        if task and task.agent_id not in self.unreachable and task.unacknowledged[:1] == [update]:
            task.unacknowledged.pop(0)
            self.resend([task])
            if not task.unacknowledged and task.state not in ALIVE:
                del self.tasks[task.id]


class Leader:
    """The daemon's loop, with no thread."""

    def __init__(self, pool):
        self.pool, self.store, self.inbox = pool, FakeStore(pool.zookeeper), []
        self.core = Core(pool.settings, self.store, FakeSigner())
        self.scheduler, self.report = CondorScheduler(self.inbox.append), None

    def step(self):
        while self.inbox:
            self.core.handle(self.inbox.pop(0), self.pool.mesos.now)
        self.report = self.core.step(self.pool.mesos.now)
        if not self.core.driver:
            self.store.fence()
            self.pool.mesos.subscribe(self.scheduler, self.core.state.framework_id)

    def status(self):
        return status.describe(self.report)


@dataclass
class Container:
    hostname: str
    size: Resources
    changed_at: float
    pool: str
    ready: bool = False
    retiring: bool = False
    exited: bool = False
    jobs: list = field(default_factory=list)  # Each job is its number of cores.

    def free(self):
        return self.size.minus(Resources(sum(self.jobs)))


class FakePool:
    """Mesos, the executors, their containers and HTCondor. Time passes only in `tick`."""

    def __init__(self, settings, agents):
        self.settings, self.zookeeper, self.mesos = settings, ZooKeeper(), FakeMesos(agents)
        self.containers, self.idle, self.finished, self.submitted_at = {}, [], 0, NOW
        self.silent = self.collector_empty = self.pulling = False
        self.unlisted = set()  # Hosts that cannot reach HTCondor.
        self.start_error, self.user = "", "ada"
        self.leader = Leader(self)

    def submit(self, jobs=1, cpus=1):
        self.idle += [cpus] * jobs
        self.submitted_at = self.mesos.now

    def finish(self, container):
        self.finished, container.changed_at = self.finished + 1, self.mesos.now
        container.jobs.pop()

    def crash_executor(self, task):
        self.mesos.report(task, "TASK_FAILED", "SOURCE_AGENT", "Executor terminated")
        if container := self.containers.get(task.spec.name):
            container.retiring = True

    def tick(self, seconds=1):
        self.mesos.now += seconds
        for task in [task for task in self.mesos.tasks.values() if task.state in ALIVE]:
            self._execute(task)
        for container in self.containers.values():
            container.exited |= container.retiring and not container.jobs
            self._match(container)
        self.mesos.allocate()
        self.leader.inbox += [events.AgentsListed(self.mesos.reachable()), self.reading()]
        self.leader.step()

    def _execute(self, task):
        name, report = task.spec.name, self.mesos.report
        container = self.containers.get(name)
        if task.state == "TASK_STAGING":
            report(task, "TASK_KILLING" if task.spec.sweep else "TASK_STARTING")
            if not task.spec.sweep:
                agent = self.mesos.agents[task.agent_id]
                self.containers[name] = Container(agent.hostname, task.reserved, 0, agent.pool)
        elif not container or container.exited:
            self.containers.pop(name, None)
            report(task, "TASK_FINISHED" if task.spec.sweep else "TASK_KILLED")
        elif task.killed and task.state != "TASK_KILLING":
            container.retiring = True
            report(task, "TASK_KILLING")
        elif task.state == "TASK_STARTING" and self.start_error:
            del self.containers[name]
            report(task, "TASK_FAILED", message=self.start_error)
        elif task.state == "TASK_STARTING" and not self.pulling:
            container.ready, container.changed_at = True, self.mesos.now
            report(task, "TASK_RUNNING")

    def _listed(self, container):
        hidden = self.collector_empty or container.hostname in self.unlisted
        return container.ready and not container.exited and not hidden

    def _match(self, container):
        for cpus in sorted(self.idle, reverse=True) if self._listed(container) and not self.silent else ():
            if not container.retiring and cpus <= container.free().cpus:
                self.idle.remove(cpus)
                container.jobs.append(cpus)
                container.changed_at = self.mesos.now

    def reading(self):
        if self.silent:
            return Silence("HTCondor does not answer")
        now, profiles, shapes = self.mesos.now, self.leader.core.question().profiles, []
        for cpus in sorted(set(self.idle)):
            fits = Verdict(Resources(cpus, 1, 1))
            refused = replace(fits, refusal="no agent has that many cores")
            verdicts = {one.key: fits if cpus <= one.total.cpus and not one.takes else refused for one in profiles}
            jobs = self.idle.count(cpus)
            shapes.append(Shape(str(cpus), f"{cpus}.0", jobs, jobs, self.submitted_at, verdicts))
        listed = {name: one for name, one in self.containers.items() if self._listed(one)}
        slots = {name: Slot(one.free(), len(one.jobs), one.changed_at) for name, one in listed.items()}
        running = sum(len(one.jobs) for one in self.containers.values())
        claims = Counter()
        for container in listed.values():
            if container.jobs:
                claims[container.pool, self.user] += sum(container.jobs)
        return Reading(CondorView(now, now + FRESH_SECONDS, shapes, slots), running=running, claims=claims)
