"""Rounds of system updates: the real leader, with nodes that obey it on a fake clock."""

import json
from dataclasses import dataclass, replace

import pytest

from condor_mesos.errors import UnknownNameError
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.updates import rounds
from condor_mesos.planner.updates.records import NodeReport, Outcome
from condor_mesos.report import updates
from condor_mesos.scheduler import events
from condor_mesos.settings import Settings
from condor_mesos.settings.units import DAY
from tests.unit import builders
from tests.unit.fakes import FakePool, Leader

NAMES = ("balancer-0", "balancer-1", "master-0", "master-1", "master-2", "schedd")
AVAILABLE = {name: f"10.0.0.{number}" for number, name in enumerate(NAMES)}
OPEN, CLOSED = "13:00-16:00", "20:00-21:00"  # The fake clock begins at 13:46.
IN_ORDER = ["agent-2", "agent-10", "balancer-0", "balancer-1", "master-1", "master-2", "schedd", "master-0"]


@dataclass
class Node:
    outdated: bool = True
    needs_reboot: bool = False
    report: NodeReport = NodeReport()  # noqa: RUF009
    away_until: float = 0
    fault: str = ""
    fault_after_reboot: str = ""
    refusal: tuple = ()  # A step, with the outcome and the detail that it has.
    reboot_seconds: float = 60

    def obey(self, order, now):
        step = order.split()[0]
        if self.refusal[:1] == (step,):
            self.report = NodeReport("", order, *self.refusal[1:])
            return None
        if step == "install":
            self.outdated, self.needs_reboot = False, self.needs_reboot or self.outdated
        elif step == "reboot":
            self.needs_reboot, self.away_until, self.fault = False, now + self.reboot_seconds, self.fault_after_reboot
        self.report = NodeReport("", order, Outcome.MORE if self.outdated or self.needs_reboot else Outcome.DONE)
        return step


class Cluster(FakePool):
    def __init__(self, standing=AVAILABLE, leader="master-0", agents=("agent-2", "agent-10"), **settings):
        machines = [replace(builders.agent(name), hostname=name) for name in agents]
        super().__init__(Settings(cluster_updates=standing, api_host=standing[leader], **settings), machines)
        self.nodes, self.steps = {name: Node() for name in (*agents, *standing)}, []

    def tick(self, seconds=5):
        now, decision = self.mesos.now, self.leader.report and self.leader.report.updates
        for name, node in self.nodes.items():
            if now < node.away_until:
                continue
            order = decision and decision.order and decision.round.node == name and decision.order
            again = node.report.outcome in (Outcome.BUSY, Outcome.BLOCKED)
            if order and (order != node.report.order or again) and (step := node.obey(order, now)):
                self.steps.append((name, step))
                if step != "download":
                    assert not [one for one in self.containers.values() if one.hostname == name]
                    assert all(now >= other.away_until for other in self.nodes.values() if other is not node)
            else:
                self.leader.inbox.append(events.NodeReported(name, replace(node.report, fault=node.fault)))
        super().tick(seconds)

    def run(self, seconds):
        for _ in range(int(seconds // 10)):
            self.tick(10)

    def until(self, **wanted):
        for _ in range(1000):
            self.tick()
            if wanted.items() <= self.updates().items():
                return
        raise AssertionError(self.updates())

    def updates(self):
        return self.leader.status()["updates"]

    def took(self, step):
        return [name for name, taken in self.steps if taken == step]

    def problems(self):
        return {one["code"]: one["message"] for one in self.leader.status()["problems"]}

    def states(self):
        return {one["name"]: one["state"] for one in self.leader.status()["machines"]}

    def ask(self, *request):
        self.leader.inbox.append(request := events.Request(*request))
        self.tick()
        return request.answer.result(0)

    def change(self, **settings):
        self.settings = self.settings.model_copy(update=settings)
        self.leader.inbox.append(events.Reloaded(self.settings))
        self.tick()

    def fail_over(self, to="master-0"):
        self.settings = self.settings.model_copy(update={"api_host": self.settings.cluster_updates[to]})
        self.mesos.disconnect()
        self.leader = Leader(self)


def test_each_node_reboots_once_and_alone_with_the_leader_last():
    (cluster := Cluster()).until(state="idle")
    assert cluster.took("install") == cluster.took("reboot") == IN_ORDER
    assert (cluster.problems(), set(cluster.states().values())) == ({}, {"ready"})
    told = [one.subject for one in cluster.leader.report.events if "is updated and healthy" in one.message]
    assert told == IN_ORDER


def test_a_node_that_is_up_to_date_is_neither_drained_nor_rebooted():
    cluster = Cluster()
    cluster.nodes = {name: Node(outdated=False) for name in cluster.nodes}
    cluster.submit(16)
    cluster.until(state="idle")
    assert {step for _, step in cluster.steps} == {"download"}
    assert not any(one.retiring for one in cluster.containers.values())


def test_an_update_that_needs_no_reboot_gets_none():
    cluster = Cluster()
    cluster.nodes["agent-2"].refusal = ("install", Outcome.DONE)
    cluster.until(state="idle")
    assert cluster.took("reboot") == IN_ORDER[1:]


def test_the_next_round_begins_a_day_after_the_last():
    (cluster := Cluster()).until(state="idle")
    cluster.tick(builders.NOW + DAY - 60 - cluster.mesos.now)
    assert cluster.updates()["state"] == "idle"
    cluster.run(80)
    assert cluster.updates()["state"] == "running"


def busy_cluster(**settings):
    """Both agents run jobs, and the first is draining."""
    cluster = Cluster(maintenance_window=CLOSED, **settings)
    cluster.submit(16)
    cluster.run(60)
    assert (cluster.idle, cluster.steps) == ([], [])
    cluster.change(maintenance_window=OPEN)
    cluster.until(node="agent-2", step="drain")
    return cluster


def end_jobs(cluster):
    for container in cluster.containers.values():
        container.jobs.clear()


def test_an_agent_waits_for_its_jobs_and_then_finishes_its_turn_though_the_window_has_closed():
    cluster = busy_cluster()
    cluster.change(maintenance_window=CLOSED)
    cluster.run(1000)
    assert (cluster.took("install"), cluster.problems()) == ([], {})
    assert cluster.states() == {"agent-2": "draining", "agent-10": "ready"}
    end_jobs(cluster)
    cluster.run(1000)
    assert (cluster.took("reboot"), cluster.states()["agent-2"]) == (["agent-2"], "ready")
    assert "agent-10 is next, but the maintenance window (20:00-21:00) is closed" in cluster.updates()["summary"]


def test_an_agent_with_another_frameworks_task_is_not_empty():
    cluster = Cluster()
    cluster.mesos.agents["agent-2"] = replace(cluster.mesos.agents["agent-2"], foreign=Resources(1))
    cluster.run(300)
    assert (cluster.updates()["step"], cluster.took("install")) == ("drain", [])


def test_jobs_that_wait_for_the_only_agent_are_no_problem():
    cluster = Cluster(agents=["agent-0"])
    cluster.until(node="agent-0", step="reboot")
    cluster.submit()
    cluster.run(20)
    assert ([one["code"] for one in cluster.leader.status()["waiting"]], cluster.problems()) == (["drained"], {})


@pytest.mark.parametrize("lever", ["window", "pause", "stop"])
def test_no_other_node_reboots_outside_the_window_or_in_a_pause(lever):
    (cluster := Cluster(maintenance_window=OPEN)).until(node="master-1", step="install")
    cluster.tick()
    cluster.change(maintenance_window=CLOSED) if lever == "window" else cluster.ask(lever)
    cluster.run(2000)
    assert (cluster.took("reboot"), cluster.problems().keys() - {"stopping"}) == (IN_ORDER[:4], set())
    undo = {"pause": "resume", "stop": "start"}
    cluster.change(maintenance_window=OPEN) if lever == "window" else cluster.ask(undo[lever])
    cluster.until(state="idle")
    assert cluster.took("reboot") == IN_ORDER


def test_the_operators_drains_are_left_as_they_were():
    cluster = busy_cluster()
    assert "once its system updates have ended" in cluster.ask("undrain", "agent-2")
    assert (cluster.states()["agent-2"], cluster.zookeeper.state().levers.drained) == ("draining", set())
    cluster.ask("drain", "agent-2")
    end_jobs(cluster)
    cluster.until(node="agent-10", step="verify")
    cluster.ask("drain", "agent-10")
    cluster.until(state="idle")
    assert (cluster.took("reboot"), set(cluster.states().values())) == (IN_ORDER[1:], {"drained"})


def test_turning_it_off_ends_the_round_and_its_drain():
    cluster = busy_cluster()
    cluster.change(cluster_updates={})
    assert (set(cluster.states().values()), "updates" in cluster.leader.status()) == ({"ready"}, False)
    assert "updates" not in cluster.zookeeper.records
    with pytest.raises(UnknownNameError, match="set the parameter automatic_updates"):
        cluster.ask("update-nodes")


@pytest.mark.parametrize("step", ["download", "install", "reboot", "verify"])
def test_a_new_leader_goes_on_where_the_last_one_was_and_takes_itself_last(step):
    (cluster := Cluster()).until(node="balancer-1", step=step)
    cluster.tick()
    cluster.fail_over("master-1")
    cluster.until(state="idle")
    assert (
        cluster.took("install")
        == cluster.took("reboot")
        == [*IN_ORDER[:4], "master-0", "master-2", "schedd", "master-1"]
    )


def test_a_new_leader_keeps_the_agent_drained():
    cluster = busy_cluster()
    cluster.fail_over("master-1")
    cluster.tick()
    assert cluster.states()["agent-2"] == "draining"


@pytest.mark.parametrize("standing", [{"schedd": "10.0.0.1"}, {"master-0": "10.0.0.1", "schedd": "10.0.0.2"}])
def test_a_lone_master_ends_the_round_after_its_own_reboot(standing):
    cluster = Cluster(standing, master := next(iter(standing)), agents=[])
    cluster.until(node=master, step="reboot")
    cluster.run(30)
    assert cluster.took("reboot") == [*reversed(standing)]
    cluster.mesos.now += 2000  # Nobody leads meanwhile, and the next leader does not hold that against it.
    cluster.fail_over(master)
    cluster.leader.step()
    cluster.until(state="idle")
    assert cluster.took("reboot") == [*reversed(standing)]


@pytest.mark.parametrize(
    ("change", "said"),
    [({"away_until": 9e9}, "master-2 does not report"), ({"fault": "no quorum"}, "master-2 is not healthy: no quorum")],
)
def test_no_master_reboots_while_another_is_in_trouble_and_the_operator_hears_of_it(change, said):
    (cluster := Cluster()).until(node="master-1", step="install")
    cluster.tick()
    cluster.nodes["master-2"] = Node(**change)
    cluster.run(updates.TROUBLED_FOR - 60)
    assert (cluster.took("reboot"), cluster.problems()) == (IN_ORDER[:4], {})
    cluster.run(120)
    assert said in cluster.problems()["updates_waiting"]
    cluster.nodes["master-2"] = Node()
    cluster.until(state="idle")
    assert (cluster.took("reboot"), cluster.problems()) == (IN_ORDER, {})


def test_a_dead_agent_is_reported_and_left_out_once_the_operator_drains_it():
    cluster = Cluster()
    del cluster.nodes["agent-10"]
    cluster.run(1000)
    assert "agent-10 is next, but agent-10 does not report" in cluster.problems()["updates_waiting"]
    cluster.ask("drain", "agent-10")
    cluster.until(state="idle")


def test_a_machine_that_somebody_has_added_by_hand_gets_no_turn():
    (cluster := Cluster(agents=["agent-0", "lab-pc"])).until(state="idle")
    assert cluster.took("download") == ["agent-0", *IN_ORDER[2:]]


@pytest.mark.parametrize(("outcome", "patience"), [(Outcome.BLOCKED, 0), (Outcome.BUSY, updates.OVERDUE_AFTER)])
def test_a_node_that_is_held_up_does_not_stop_the_round_but_is_reported_in_time(outcome, patience):
    cluster = Cluster()
    cluster.nodes["schedd"].refusal = ("reboot", outcome, "something is in the way")
    cluster.until(node="schedd", step="reboot")
    cluster.run(1000)
    assert bool(cluster.problems()) == (not patience)
    state = cluster.leader.core.state
    state.updates = replace(state.updates, began_at=state.updates.began_at - patience)
    cluster.tick()
    assert "schedd is to reboot, but something is in the way" in cluster.problems()["updates_waiting"]
    cluster.nodes["schedd"].refusal = ()
    cluster.until(state="idle")


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ({"fault_after_reboot": "Docker is down"}, "5m after its update, agent-2 is not healthy: Docker is down"),
        ({"refusal": ("install", Outcome.FAILED, "dpkg failed")}, "agent-2 could not install: dpkg failed"),
        ({"reboot_seconds": 9e9}, "agent-2 was to reboot, and has not reported for 15m"),
    ],
)
def test_a_bad_update_stops_at_the_first_node_until_the_operator_says_to_go_on(bad, said):
    cluster = Cluster()
    cluster.nodes["agent-2"] = Node(**bad)
    cluster.until(state="stopped")
    cluster.nodes["agent-2"] = Node(fault="it waits for the next version")
    cluster.fail_over()
    cluster.tick(2 * DAY)
    cluster.run(100)
    assert said in cluster.problems()["updates_stopped"]
    assert ({name for name, _ in cluster.steps}, cluster.states()["agent-2"]) == ({"agent-2"}, "drained")
    assert cluster.ask("update-nodes") == "System updates go on, and agent-2 tries again."
    assert "under way already" in cluster.ask("update-nodes")
    cluster.until(state="idle")
    assert (cluster.updates()["done"], cluster.problems()) == (tuple(IN_ORDER), {})


def test_a_service_that_keeps_crashing_does_not_pass_for_healthy():
    (cluster := Cluster()).until(node="agent-2", step="verify")
    for number in range(rounds.HEALTHY_WITHIN // 5 + 5):
        cluster.nodes["agent-2"].fault = "" if number % 3 else "it has crashed"
        cluster.tick()
    assert cluster.updates()["state"] == "stopped"


def test_an_agent_that_mesos_has_lost_is_not_healthy_whatever_it_says_and_may_be_left_out():
    (cluster := Cluster()).until(node="agent-2", step="verify")
    cluster.mesos.cut_off("agent-2")
    cluster.until(state="stopped")
    assert "Mesos has lost touch with agent-2" in cluster.problems()["updates_stopped"]
    cluster.ask("drain", "agent-2")
    assert cluster.updates()["state"] == "stopped"
    assert "agent-2 is left out" in cluster.ask("update-nodes")
    cluster.until(state="idle")


def test_a_later_releases_step_keeps_the_agent_drained_and_orders_nothing():
    cluster = busy_cluster()
    record = json.loads(cluster.zookeeper.records["updates"])
    record["value"] |= {"step": "polish", "cloth": "soft"}
    cluster.zookeeper.records["updates"] = json.dumps(record).encode()
    cluster.fail_over()
    cluster.tick()
    assert (cluster.states()["agent-2"], cluster.leader.report.updates.order) == ("draining", "")
