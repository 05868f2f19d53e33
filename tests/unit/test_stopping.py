"""`stop` and `start`: the real core and planner on a fake cloud, and the commands' own steps around them."""

from types import SimpleNamespace

import openstack.exceptions
import pytest

from condor_mesos.cloud import power as switching
from condor_mesos.cloud.project import Server
from condor_mesos.cloud.provider import StandingServer
from condor_mesos.deploy import access, power
from condor_mesos.errors import DeployError, UnavailableError
from condor_mesos.planner.snapshot import Levers
from condor_mesos.scheduler import events
from condor_mesos.scheduler.accounting import books
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.settings import Settings
from tests.unit.builders import agent, snapshot
from tests.unit.fakes import FakePool
from tests.unit.test_why import answers, elastic, run

ENDS = {"stop_server": "SHUTOFF", "start_server": "ACTIVE", "shelve_server": "SHELVED_OFFLOADED"}


class Nova:
    """A call shows as a task for one reading, and then as its result."""

    def __init__(self, **statuses):
        self.statuses, self.tasks, self.calls, self.full, self.locked = statuses, {}, [], set(), set()

    def get_server(self, name):
        server = SimpleNamespace(id=name, status=self.statuses[name], task_state=self.tasks.pop(name, None))
        if server.task_state and name not in self.full:
            self.statuses[name] = ENDS.get(server.task_state, "ACTIVE")
        return server

    def __getattr__(self, call):
        def ask(server):
            if server.id in self.locked:
                raise openstack.exceptions.ConflictException(
                    response=SimpleNamespace(status_code=409, headers={}, request=None, url=""), details="It is locked"
                )
            self.calls.append((call, server.id))
            self.tasks[server.id] = call

        return ask


class Cluster:
    """It stands for the stack, for its leader's client, and for the clock: the pool works while a command sleeps."""

    def __init__(self, monkeypatch):
        self.pool, self.nova = elastic({"cpu": {"flavor": "m1.medium", "min": 2}}), Nova(schedd="ACTIVE")
        self.session = SimpleNamespace(sdk=SimpleNamespace(compute=self.nova))
        self.said, self.meanwhile = [], lambda: None
        for module in (power, switching):
            monkeypatch.setattr(module, "time", self)
        monkeypatch.setattr(access, "api", lambda _: self)
        monkeypatch.setattr(access, "standing", lambda _: self.servers())
        monkeypatch.setattr(power, "elastic", lambda _: dict(self.pool.cloud.servers))
        run(self.pool, 10)

    def servers(self):
        return {name: Server(name, name, status, "", {}) for name, status in self.nova.statuses.items()}

    def monotonic(self):
        return self.pool.mesos.now

    def sleep(self, seconds):
        self.meanwhile()
        run(self.pool, seconds)

    def status(self):
        if self.nova.statuses["schedd"] != "ACTIVE":
            raise UnavailableError("No scheduler leads.")
        return self.pool.leader.status()

    def call(self, _, lever):
        self.status()
        pull(self.pool, lever)

    def stop(self, wait=0, shelve=False, force=False):
        power.stop(self, wait, shelve, force, self.said.append)

    def start(self):
        power.start(self, 60, self.said.append)

    def busy(self):
        self.pool.submit(cpus=2)
        assert run(self.pool, 10).busy()
        return self


@pytest.fixture
def cluster(monkeypatch):
    return Cluster(monkeypatch)


def pull(pool, lever, name=""):
    pool.leader.inbox.append(events.Request(lever, name))
    return run(pool, 1)


def test_no_job_starts_during_a_stop_and_the_vms_go_only_after_the_last_one(cluster):
    pool = pull(cluster.busy().pool, "stop")
    vms = set(pool.vms)
    run(pool, 3).submit(jobs=9, cpus=2)
    pool.restart()
    assert (len(run(pool, 3000 // 10, 10).idle), set(pool.vms), len(vms)) == (9, vms, 2)
    assert "wait because the operator is stopping the cluster" in answers(pool)["stopping"]["cause"]
    pool.finish_on(*vms)
    assert (run(pool, 40).cloud.template, len(pool.idle)) == ({}, 9)
    assert [one["code"] for one in pool.leader.status()["problems"]] == ["stopping"]
    assert run(pull(pool, "start"), 30).idle == []


def test_standing_workers_go_too_and_the_operators_levers_outlast_the_stop():
    pool = run(FakePool(Settings(cpu_x_wn=1, number_of_wn_instances=1), [agent("a", 2), agent("b", 2)]), 10)
    assert pull(pull(pool, "drain", "b.example"), "pause").containers
    assert run(pull(pool, "stop"), 20).containers == {}
    assert pull(pool, "start").zookeeper.state().levers == Levers(paused=True, drained=frozenset({"b.example"}))


def test_a_paused_cluster_loses_its_vms_and_makes_no_image_meanwhile(cluster):
    assert not cluster.pool.leader.core.vms.desired(cluster.pool.settings).images.held
    assert pull(cluster.pool, "stop").leader.core.vms.desired(cluster.pool.settings).images.held
    pull(cluster.pool, "pause")
    cluster.stop()
    assert (cluster.pool.cloud.servers, cluster.nova.statuses) == ({}, {"schedd": "SHUTOFF"})


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("wait", "meanwhile", "error", "words"),
    [
        (0, None, DeployError, "runs 1 job. Add `--wait"),
        (30, lambda: None, DeployError, "the wait for 1 job to end is over"),
        (30, interrupt, KeyboardInterrupt, None),
    ],
)
def test_a_stop_that_gives_up_leaves_the_cluster_at_work(cluster, wait, meanwhile, error, words):
    vms, cluster.meanwhile = set(cluster.busy().pool.vms), meanwhile
    with pytest.raises(error, match=words):
        cluster.stop(wait)
    cluster.pool.submit(cpus=2)
    assert (run(cluster.pool, 15).busy(), set(cluster.pool.vms), cluster.nova.calls) == (vms, vms, [])


def test_a_silent_schedd_or_leader_is_no_empty_cluster(cluster):
    cluster.pool.silent = True
    run(cluster.pool, 1)
    with pytest.raises(DeployError, match="the schedd does not answer"):
        cluster.stop()
    cluster.nova.statuses["schedd"] = "SHUTOFF"
    with pytest.raises(DeployError, match="cannot tell whether jobs are running"):
        cluster.stop()


def test_agents_go_off_first_and_a_stop_that_broke_off_goes_on(cluster):
    cluster.nova.statuses |= {"agent-0": "ACTIVE", "master-0": "ACTIVE"}
    cluster.nova.locked = {"master-0"}
    with pytest.raises(DeployError, match="Cannot have master-0 stopped: It is locked\nThe cluster is partly stopped"):
        cluster.stop()
    cluster.nova.locked = set()
    cluster.stop(shelve=True)
    assert [name for call, name in cluster.nova.calls if call == "stop_server"] == ["agent-0", "schedd", "master-0"]
    assert set(cluster.nova.statuses.values()) == {"SHELVED_OFFLOADED"}


def test_a_start_names_a_server_that_finds_no_host_and_can_be_repeated(cluster):
    cluster.stop(shelve=True)
    cluster.nova.full = {"schedd"}
    with pytest.raises(DeployError, match="Nova has not started schedd, which is SHELVED_OFFLOADED"):
        cluster.start()
    cluster.nova.full = set()
    cluster.start()
    assert len(run(cluster.pool, 10).vms) == 2


def test_a_start_that_misses_an_agent_says_so_and_lets_jobs_run(cluster):
    cluster.stop()
    cluster.nova.statuses["agent-0"] = "SHUTOFF"
    with pytest.raises(DeployError, match="The wait of 1m for agent-0 to join is over"):
        cluster.start()
    assert not cluster.pool.zookeeper.state().levers.stopping


@pytest.mark.parametrize(("launched_at", "hours"), [(1000, 12), (1000 + 11 * 3600, 2)], ids=["stopped", "shelved"])
def test_a_server_is_billed_while_it_has_a_host(launched_at, hours):
    state, settings, nothing = StoredState(), Settings(budget=100), snapshot([])
    for launch, hour in ((1000, 0), (1000, 1), (launched_at, 11.5), (launched_at, 12)):
        keeper, standing = books.Bookkeeper(state), [StandingServer("schedd", 1, 990, False, launch)]
        keeper.follow(books.in_the_cloud(standing, nothing, settings), settings, 1000 + hour * 3600)
    assert keeper.spending(settings, 1000 + 12 * 3600).spent == pytest.approx(hours)
