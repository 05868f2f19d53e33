"""The fake pool with elastic VMs: the real core and reconciler, on a stand-in for Heat and Nova or on the real ones."""

import itertools
from dataclasses import replace

from condor_mesos.cloud.provider import GroupState, Instance, RefusedError, UnansweredError
from condor_mesos.errors import CloudError
from condor_mesos.planner.resources import Quota, Resources
from condor_mesos.planner.snapshot import Agent, AgentReport, Hardware
from condor_mesos.scheduler import events
from condor_mesos.scheduler.vms.reconciler import Reconciler
from tests.unit.fakes import FakeMesos, FakePool, Leader

FLAVORS = {"m1.small": 1, "m1.medium": 2, "m1.large": 4}


class FakeGroup:
    def __init__(self, heat):
        self.heat, self.key, self.template, self.leaving = heat, "", {}, set()

    def read(self):
        heat = self.heat
        heat.reach()
        vms = {name: replace(vm, error=heat.errors.get(name, "")) for name, vm in self.template.items()}
        leaving = self.leaving & heat.ports
        busy = bool(vms.keys() - heat.built - heat.errors.keys() or leaving - heat.stuck)
        failed = not busy and bool(leaving or heat.errors.keys() & vms.keys())
        return GroupState(vms, frozenset(heat.built & vms.keys()), self.key, busy, failed)

    def clear_failure(self, state, name):
        del self.heat.errors[name]

    def _validate(self, template):
        self.heat.validated += len(template)
        if self.heat.refusing or (missing := self.heat.imageless & template.keys()):
            raise RefusedError(self.heat.refusing or f"Property error: resources.{min(missing)}.properties.image")

    def rekey(self, state):
        self.heat.reach()
        self._validate(self.template)
        self.key = next(self.heat.keys)
        return self.key

    def write(self, state, add, drop):
        heat, key = self.heat, next(self.heat.keys)
        heat.reach()
        template = {name: vm for name, vm in state.vms.items() if name not in drop} | {
            vm.name: replace(vm, image=heat.image_of(vm)) for vm in add
        }
        fate, heat.next_call = heat.next_call, "answered"
        if fate == "late":
            heat.late.append(lambda: self._land(state.key, key, template))
        else:
            self._land(state.key, key, template)
            heat.writes.append(([vm.name for vm in add], sorted(drop)))
        if fate != "answered":
            raise UnansweredError("Heat did not answer in time", key, heat.timeout)
        return key

    def _land(self, held, key, template):
        if self.key not in ("", held):
            raise RefusedError("The following parameters are immutable")
        self._validate(template)
        self.leaving |= self.template.keys() - template.keys()
        self.heat.stuck -= self.leaving
        self.heat.errors = {name: error for name, error in self.heat.errors.items() if name not in self.leaving}
        self.template, self.key = {name: replace(vm, error="") for name, vm in template.items()}, key


class FakeHeat:
    """A `Provider`. Each `work` takes the members one step nearer to the groups' templates."""

    def __init__(self, groups=1):
        self._groups = {f"group-{number:02}": FakeGroup(self) for number in range(groups)}
        self.servers, self.errors, self.built, self.keys = {}, {}, set(), map(str, itertools.count())
        self.cores, self.no_capacity, self.refusing, self.down, self.undeletable = 1000, set(), "", False, False
        self.next_call, self.timeout, self.late, self.writes, self.validated = "answered", 0, [], [], 0
        self.stuck, self.locked, self.imageless, self.quota_down = set(), set(), set(), False
        self.ports = set()

    def connect(self, check_lock):
        return self

    def groups(self):
        return self._groups

    @property
    def template(self):
        vms = [vm for group in self._groups.values() for vm in group.template.values()]
        assert len({vm.name for vm in vms}) == len(vms), "a VM is in two groups"
        return {vm.name: vm for vm in vms}

    @property
    def revision(self):
        return [group.key for group in self._groups.values()]

    def reach(self):
        if self.down:
            raise CloudError("Heat does not answer")

    def image_of(self, vm):
        return ""

    def preempt(self, name):
        del self.servers[name]

    def update_by_user(self, without=()):
        """Heat rewrites the templates with no key, and without the members that have failed."""
        for group in self._groups.values():
            group.leaving |= group.template.keys() & {*self.errors, *without}
            group.key, group.template = (
                "",
                {name: vm for name, vm in group.template.items() if name not in group.leaving},
            )
        self.errors = {}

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

    def instances(self, states):
        return {name: Instance(vm, name, f"address-of-{name}", False) for name, vm in self.servers.items()}

    def hardware(self, pools):
        return {name: Hardware(Resources(FLAVORS[pool.flavor], 16384, 100_000)) for name, pool in pools.items()}

    def standing(self):
        return []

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
        self.provider, self.reconciler = pool.cloud.connect(self.store.fence), Reconciler(self.store.fence)

    def step(self):
        super().step()
        self.reconcile()
        self.call_agents()

    def reconcile(self):
        try:
            desired = self.core.vms.desired(self.core.settings)
            self.inbox.append(self.reconciler.sync(self.provider, desired, self.pool.mesos.now))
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

    leader_type = ElasticLeader

    def __init__(self, settings, cloud, running):
        super().__init__(settings, ())
        self.mesos, self.cloud, self._running = CordoningMesos(()), cloud, running
        self.vms, self.never_join, self.preempted = {}, set(), set()
        self.probes_fail = False
        self.leader = self.leader_type(self)

    def restart(self):
        self.mesos.disconnect()
        self.leader = self.leader_type(self)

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
