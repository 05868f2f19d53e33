"""Parallel jobs in the fake pool, as the schedd runs them."""

import re
from dataclasses import dataclass, field, replace

from condor_mesos.condor.messages import Reading
from condor_mesos.planner.gangs.serving import gathering_time
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Gang, Shape, Verdict
from tests.unit.fake_stack import ElasticPool
from tests.unit.fakes import FakePool

LEEWAY = 30  # Seconds of passes in which the leader could have acted.


@dataclass
class FakeGang:
    members: int
    cpus: int
    admitted: bool = False
    starts: int = 0
    running: list = field(default_factory=list)  # Its containers.


class GangPool(ElasticPool):
    """It fails the test when a gang is spread over pools or zones, or keeps workers waiting past its deadline."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.gangs, self.ended_gangs, self.refusing = {}, {}, False
        self._gang_of, self._overdue = {}, {}

    def submit_gang(self, members, cpus=1):
        self.gangs[name := str(100 + len(self.gangs) + len(self.ended_gangs))] = FakeGang(members, cpus)
        return name

    def gang_of(self, container):
        return self._gang_of.get(id(container), (None, ""))[1]

    def containers_of(self, gang):
        return [one for one in self.containers.values() if self.gang_of(one) == gang and not one.retiring]

    def finish(self, container):
        if not (name := self.gang_of(container)):
            return super().finish(container)
        self.ended_gangs[name] = self._stop(self.gangs.pop(name))
        return None

    def _stop(self, gang):
        while gang.running:
            member = gang.running.pop()
            member.jobs, member.changed_at = [], self.mesos.now
        return gang

    def _lose(self, host):
        for gang in self.gangs.values():
            if any(member.hostname == host for member in gang.running):
                self._stop(gang)
        super()._lose(host)

    def _execute(self, task):
        # Fixed agents are no VMs.
        (FakePool if task.agent_id in "abcd" else ElasticPool)._execute(self, task)
        found = re.search(r"^CondorMesosGang = (\d+)", task.spec.config, re.MULTILINE)
        if found and (container := self.containers.get(task.spec.name)):
            self._gang_of[id(container)] = container, found[1]

    def _match(self, container):
        if not self.gang_of(container):
            super()._match(container)

    def tick(self, seconds=1):
        report = self.leader.report
        for admission in report.plan.admissions if report else ():
            if (gang := self.gangs.get(admission.gang)) and not gang.running:
                gang.admitted = admission.admitted
        for name, gang in self.gangs.items():
            ready = [one for one in self.containers_of(name) if self._listed(one)][: gang.members]
            if gang.admitted and not gang.running and len(ready) == gang.members and not self.refusing:
                self._start(gang, ready)
        super().tick(seconds)
        self._check_deadlines(seconds)

    def _start(self, gang, members):
        vms = [self.vms[one.hostname] for one in members if one.hostname in self.vms]
        assert len({(vm.pool, vm.zone) for vm in vms}) <= 1, "a gang is spread over pools or zones"
        gang.running, gang.starts = members, gang.starts + 1
        for member in members:
            member.jobs, member.changed_at = [gang.cpus], self.mesos.now

    def _check_deadlines(self, seconds):
        for worker in self.leader.core.records.workers.values():
            waits = worker.gang and worker.phase in ("starting", "running")
            waits = waits and not (worker.gang in self.gangs and self.gangs[worker.gang].running)
            if waits and self.mesos.now > worker.launched_at + gathering_time(self.settings, worker.pool):
                self._overdue[worker.name] = self._overdue.get(worker.name, 0) + min(seconds, LEEWAY / 3)
                assert self._overdue[worker.name] <= LEEWAY, "half a gang is kept past its deadline"

    def reading(self):
        if not isinstance(reading := super().reading(), Reading):
            return reading
        profiles, shapes = self.leader.core.question().profiles, []
        for name, gang in self.gangs.items():
            fits = Verdict(Resources(gang.cpus, 1, 1))
            verdicts = {
                one.key: fits if gang.cpus <= one.total.cpus and not one.takes else replace(fits, refusal="too large")
                for one in profiles
            }
            shapes += [] if gang.running else [Shape(name, f"{name}.0", 1, 1, 0, verdicts, gang=name)]
        gangs = {
            name: Gang(one.members, bool(one.running), one.starts, one.admitted) for name, one in self.gangs.items()
        }
        return replace(reading, view=replace(reading.view, shapes=[*reading.view.shapes, *shapes], gangs=gangs))
