"""Which nodes a new image or flavor replaces, in what order, and what each turn waits for."""

import json
from types import SimpleNamespace

import pytest

from condor_mesos.deploy import access, changes, folder, lone_master, parameters, pins, replacing
from condor_mesos.deploy.deployment import carrying_on
from condor_mesos.errors import DeployError, UnavailableError

TEMPLATE = folder.installed()
SCHEMA = TEMPLATE["parameters"]
GIVEN = {"ssh_key_name": "key", "server_image": "old", "number_of_masters": 3, "number_of_slaves": 2}
BEFORE = parameters.with_defaults(GIVEN, SCHEMA)
MASTERS, EVERY_NODE = {"master-0", "master-1", "master-2"}, set(changes.node_names(BEFORE))


@pytest.mark.parametrize(
    ("change", "resizes", "one_at_a_time", "at_once"),
    [
        ({"server_image": "new"}, True, EVERY_NODE, set()),
        ({"server_image": "new", "slave_flavor": "large"}, True, EVERY_NODE, set()),
        ({"server_image": "new", "number_of_slaves": 1}, True, EVERY_NODE - {"agent-1"}, {"agent-1"}),
        ({"server_image": "new", "ssh_key_name": "other"}, True, set(), EVERY_NODE),
        ({"master_flavor": "large"}, True, MASTERS, set()),
        ({"schedd_flavor": "large"}, True, set(), {"schedd"}),
        ({"schedd_flavor": "large"}, False, {"schedd"}, set()),
    ],
)
def test_an_image_or_a_masters_flavor_goes_to_one_node_at_a_time(change, resizes, one_at_a_time, at_once):
    waiting = changes.outdated(BEFORE, BEFORE | change, {}, resizes)
    preview = changes.preview(BEFORE, BEFORE | change, SCHEMA, (), waiting=waiting)
    assert (set(waiting), set(preview.disturbed)) == (one_at_a_time, at_once)


def test_a_stack_that_stopped_half_way_goes_on_or_back_with_only_the_other_nodes():
    new = BEFORE | {"server_image": "new"}
    waiting = {node: {"server_image": "old"} for node in EVERY_NODE - {"agent-0"}}
    shown = {pins.PARAMETER: json.dumps(pins.pinned(TEMPLATE, waiting, new)["parameters"][pins.PARAMETER]["default"])}
    assert changes.outdated(new, new, pins.read(shown), True) == waiting
    assert changes.outdated(new, BEFORE, pins.read(shown), True) == {"agent-0": {"server_image": "new"}}


def test_a_waiting_node_has_its_old_values_in_the_template_and_no_other_node_has():
    new, original = BEFORE | {"server_image": "new", "master_flavor": "large"}, json.dumps(TEMPLATE, default=str)
    waiting = {"master-1": {"server_image": "old", "flavor": "tiny"}, "agent-1": {"server_image": "old"}}
    servers = {name: json.dumps(one) for name, one in pins.pinned(TEMPLATE, waiting, new)["resources"].items()}
    assert [name for name, text in servers.items() if '"old"' in text] == ["master-1", "fixed_agents"]
    assert "server_image" not in servers["master-1"] + servers["fixed_agents"] and '"tiny"' in servers["master-1"]
    assert '{"<0>": "new", "<1>": "old"}' in servers["fixed_agents"]
    assert json.dumps(TEMPLATE, default=str) == original


@pytest.mark.parametrize("node", ["master-0", "schedd"])
def test_a_new_lone_master_waits_for_its_state(node, tmp_path):
    master = lone_master.LoneMaster(SimpleNamespace(id="1"), node, tmp_path, None)
    boot = master.awaited_in(TEMPLATE)["resources"][node]["properties"]["user_data"]["str_replace"]["params"]["BODY"]
    ((*_, script),) = boot["runcmd"]
    assert script.index(lone_master.ARRIVED) < script.index("bootstrap.py --start")


class Cluster:
    """A request and its leader in one. Its worker ends once it is drained, unless it is `busy`."""

    def __init__(self, monkeypatch, directory):
        self.directory, self.name, self.paused, self.away = directory, "pool", False, False
        self.cluster, self.left, self.calls, self.leader = self, set(EVERY_NODE), [], "master-1"
        self.workers, self.busy, self.problems, self.scale_down_paused = ["worker"], False, [], False
        self.updates = {}
        monkeypatch.setattr(access, "api", lambda _: self)
        monkeypatch.setattr(replacing, "POLL_SECONDS", 0)
        monkeypatch.setattr(replacing, "WELL_WITHIN", 0)

    def outdated(self):
        return self.left

    def read_cluster(self):
        pass

    def status(self):
        return {
            "leader": {"name": self.leader},
            "machines": [{"name": name, "state": "ready"} for name in ("agent-0", "agent-1")],
            "workers": [{"name": name} for name in self.workers],
            "problems": self.problems,
            "paused": self.paused,
            "updates": self.updates,
            "scale_down_paused": self.scale_down_paused,
        }

    def call(self, _, lever):
        if self.away:
            raise UnavailableError("No scheduler leads")
        self.calls.append(lever)
        self.paused = {"pause": True, "resume": False}.get(lever, self.paused)
        if lever == "drain/worker" and not self.busy:
            self.workers = []

    def roll(self, after=lambda node: None, timeout=5):
        def replace(_, node, *__):
            self.calls.append(node)
            self.left.remove(node)
            after(node)

        replacing.roll(self, replace, timeout, print)


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    return Cluster(monkeypatch, tmp_path)


def test_the_present_leader_goes_last_and_the_schedd_node_only_with_no_worker(cluster):
    cluster.roll(lambda node: node == "master-0" and setattr(cluster, "leader", "master-2"))
    assert cluster.calls == [
        *("agent-0", "agent-1", "balancer-0", "balancer-1", "master-0", "master-1"),
        *("pause", "drain/worker", "schedd", "resume", "master-2"),
    ]


def test_jobs_that_outlast_the_wait_stop_it_and_the_operators_pause_is_put_back(cluster):
    cluster.busy = cluster.scale_down_paused = True
    with pytest.raises(DeployError, match="jobs still run"):
        cluster.roll(timeout=0.05)
    assert (cluster.left, cluster.calls[-1]) == ({"schedd", "master-1"}, "pause/scale-down")


def test_the_deploy_after_an_interrupted_one_ends_its_pause(cluster):
    def interrupt(node):
        with carrying_on():
            if node == "schedd":
                cluster.away = True
                raise KeyboardInterrupt

    with pytest.raises(DeployError, match=r"follows it to the end\.$"):
        cluster.roll(interrupt)
    assert cluster.paused
    cluster.away = False
    cluster.roll()
    assert (cluster.paused, cluster.left, [*cluster.directory.iterdir()]) == (False, set(), [])


def test_no_node_follows_one_that_leaves_the_cluster_unwell(cluster):
    with pytest.raises(DeployError, match=r"no further node is replaced\. Mesos refuses us"):
        cluster.roll(lambda _: cluster.problems.append({"code": "mesos", "message": "Mesos refuses us"}))
    assert cluster.calls == ["agent-0"]


def test_no_node_is_replaced_while_another_reboots_for_its_updates(cluster):
    cluster.updates = {"state": "running", "step": "reboot", "summary": "master-2 reboots."}
    with pytest.raises(DeployError, match="master-2 reboots"):
        cluster.roll()
    assert cluster.calls == []
