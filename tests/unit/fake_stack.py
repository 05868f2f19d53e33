"""The fake pool with elastic VMs: the real core and reconciler, on a stand-in for Heat and Nova or on the real ones."""

import itertools
from dataclasses import replace

from condor_mesos.cloud.provider import GroupState, Instance, RefusedError
from condor_mesos.errors import CloudError
from condor_mesos.planner.resources import Quota, Resources
from condor_mesos.planner.snapshot import Agent, AgentReport, Hardware
from condor_mesos.scheduler import events
from condor_mesos.scheduler.vms.reconciler import Reconciler
from tests.unit.fakes import FakeMesos, FakePool, Leader

FLAVORS = {"m1.small": 1, "m1.medium": 2, "m1.large": 4}


class FakeHeat:
    """A `Group`. Each `work` takes the members one step nearer to the template."""

    def __init__(self):
        self.template, self.servers, self.errors, self.built, self.key = {}, {}, {}, set(), ""
        self.cores, self.no_capacity, self.refusing, self.down, self.undeletable = 1000, set(), "", False, False
        self.next_call, self.late, self.writes = "answered", [], []
        self.stuck, self.locked, self.imageless, self.quota_down = set(), set(), set(), False
        self.ports = set()
        self._numbers = map(str, itertools.count())

    def _reach(self):
        if self.down:
            raise CloudError("Heat does not answer")

    def read(self):
        self._reach()
        vms = {name: replace(vm, error=self.errors.get(name, "")) for name, vm in self.template.items()}
        leaving = self.ports - vms.keys()
        busy = bool(vms.keys() - self.built - self.errors.keys() or leaving - self.stuck)
        failed = not busy and bool(self.stuck or self.errors)
        return GroupState(vms, frozenset(self.built & vms.keys()), self.key, busy, failed)

    def clear_failure(self, state, name):
        del self.errors[name]

    def update_by_user(self):
        """Heat rewrites the template with no key, and without the members that have failed."""
        self.template = {name: vm for name, vm in self.template.items() if name not in self.errors}
        self.key, self.errors = "", {}

    def _validate(self, template):
        if self.refusing or (missing := self.imageless & template.keys()):
            raise RefusedError(self.refusing or f"Property error: resources.{min(missing)}.properties.image")

    def rekey(self, state):
        self._reach()
        self._validate(self.template)
        self.key = next(self._numbers)
        return self.key

    def write(self, state, add, drop):
        self._reach()
        template = {name: vm for name, vm in state.vms.items() if name not in drop} | {vm.name: vm for vm in add}
        fate, self.next_call = self.next_call, "answered"
        if fate == "late":
            self.late.append((state.key, template))
        else:
            self.land(state.key, template)
            self.writes.append(([vm.name for vm in add], sorted(drop)))
        if fate != "answered":
            raise CloudError("Heat did not answer in time")
        return self.key

    def land(self, key, template):
        if self.key not in ("", key):
            raise RefusedError("The following parameters are immutable")
        self._validate(template)
        self.stuck = set()
        self.template, self.key = {name: replace(vm, error="") for name, vm in template.items()}, next(self._numbers)
        self.errors = {name: error for name, error in self.errors.items() if name in template}

    def work(self):
        """A deletion that fails leaves its port too, and only another update tries it again."""
        for name in sorted(self.ports - self.template.keys() - self.stuck):
            if self.undeletable or name in self.locked:
                self.stuck.add(name)
            else:
                self.ports.remove(name)
                self.servers.pop(name, None)
        for name, vm in self.template.items():
            if name in self.built or name in self.errors:
                continue
            if vm.pool in self.no_capacity or vm.uses.cores > self._free_cores():
                self.errors[name] = "No valid host was found" if vm.pool in self.no_capacity else "Quota exceeded"
            else:
                self.servers[name] = vm
                self.built.add(name)
                self.ports.add(name)

    def instances(self, state):
        return {name: Instance(vm, name, f"address-of-{name}", False) for name, vm in self.servers.items()}

    def hardware(self, pools):
        return {name: Hardware(Resources(FLAVORS[pool.flavor], 16384, 100_000)) for name, pool in pools.items()}

    def quota(self):
        if self.quota_down:
            raise CloudError("Cinder does not answer")
        return Quota(cores=self._free_cores())

    def _free_cores(self):
        return self.cores - sum(vm.uses.cores for vm in self.servers.values())

    def console(self, instance):
        return f"console of {instance.vm.name}"

    def delete(self, instance):
        if instance.id in self.locked:
            raise CloudError("The instance is locked")
        del self.servers[instance.id]

    def running(self):
        return self.servers


class CordoningMesos(FakeMesos):
    def offer(self, agent_id, amount):
        return super().offer(agent_id, amount) if self.agents[agent_id].active else None


class ElasticLeader(Leader):
    """The two slow threads each take a turn after the pass."""

    def __init__(self, pool):
        super().__init__(pool)
        self.reconciler = Reconciler(self.store.fence)

    def step(self):
        super().step()
        self.reconcile()
        self.call_agents()

    def reconcile(self):
        try:
            desired = self.core.vms.desired(self.core.settings)
            self.inbox.append(self.reconciler.sync(self.pool.group, desired, self.pool.mesos.now))
        except CloudError as error:
            self.inbox.append(events.VmsUnknown(str(error)))

    def call_agents(self):
        calls, pool, mesos = self.core.vms.agent_calls(self.core.agents or ()), self.pool, self.pool.mesos
        self.store.fence()
        for agent_id in (calls.cordons | calls.uncordons) & mesos.agents.keys():
            off = agent_id in calls.cordons
            mesos.agents[agent_id] = replace(mesos.agents[agent_id], active=not off, deactivated=off)
        for name in calls.probes:
            if name in mesos.agents and name not in mesos.unreachable and not pool.probes_fail:
                containers = sum(one.hostname == name and not one.exited for one in pool.containers.values())
                self.inbox.append(events.Probed(name, AgentReport(mesos.now, len(mesos.live(name)), containers)))
        for name, agent_id in calls.departed.items():
            assert name not in pool.vms, "marked gone while it runs"
            for task in [task for task in mesos.tasks.values() if task.agent_id == agent_id]:
                mesos.tell(mesos.tasks.pop(task.id).id, "TASK_GONE_BY_OPERATOR")
            mesos.agents.pop(agent_id, None)
            self.inbox.append(events.Forgotten(name))


class ElasticPool(FakePool):
    """A VM's agent joins as soon as `running` lists it. A VM that goes with a job on it fails the test."""

    def __init__(self, settings, group, running):
        super().__init__(settings, ())
        self.mesos, self.group, self._running = CordoningMesos(()), group, running
        self.vms, self.never_join, self.preempted = {}, set(), set()
        self.probes_fail = False
        self.leader = ElasticLeader(self)

    def restart(self):
        self.mesos.disconnect()
        self.leader = ElasticLeader(self)

    def configure(self, settings):
        self.settings = settings
        self.leader.inbox.append(events.Reloaded(settings))

    def busy(self):
        return {one.hostname for one in self.containers.values() if one.jobs}

    def finish_on(self, *hosts):
        for container in self.containers.values():
            while container.jobs and container.hostname in hosts:
                self.finish(container)

    def tick(self, seconds=1):
        before, self.vms = self.vms, dict(self._running())
        for name in before.keys() - self.vms.keys():
            assert name in self.preempted or name not in self.busy(), f"{name} was removed with a job on it"
            self._lose(name)
        for name, vm in self.vms.items():
            if name not in before and not {name, vm.pool} & self.never_join:
                self.mesos.agents[name] = Agent(name, name, vm.pool, Resources(vm.uses.cores, 8000, 5000))
        super().tick(seconds)

    def _lose(self, host):
        for name, container in list(self.containers.items()):
            if container.hostname == host:
                self.idle += self.containers.pop(name).jobs
        if host in self.mesos.agents:
            self.mesos.cut_off(host)

    def _execute(self, task):
        if task.agent_id in self.vms:
            super()._execute(task)
