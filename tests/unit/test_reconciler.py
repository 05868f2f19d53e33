"""The leader's dealings with its elastic VMs: Heat's template, the join, the probe and what is stored."""

import json
import socketserver
import subprocess
import threading

import pytest
import yaml

from condor_mesos.cloud import marks
from condor_mesos.cloud.compute import ServerSpec
from condor_mesos.cloud.heat import members
from condor_mesos.cloud.project import Flavor, Image, gpus_in
from condor_mesos.cloud.provider import RefusedError
from condor_mesos.errors import DeposedError, UnknownNameError
from condor_mesos.mesos.operator import Operator
from condor_mesos.node import joining, ports
from condor_mesos.node.document import Document
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Vm
from condor_mesos.scheduler import events
from condor_mesos.scheduler.vms import admission, agent_work, cloud_work, records
from condor_mesos.scheduler.vms.reconciler import DesiredVms
from condor_mesos.settings import MAX_MACHINES, Pool, Settings
from tests.unit.fake_stack import ElasticPool, FakeHeat

ID = "997263da-7d89-41b5-9695-5ffe6e48193a"
MASTER = {
    "format": 1,
    "role": "master",
    "admin_user": "manager",
    "network": {"cidr": "192.168.100.0/22", "masters": [f"192.168.100.10{n}" for n in range(5)]}
    | dict.fromkeys(("schedd", "entry", "public"), "192.168.100.9"),
    "secrets": {name: f"secret-{name}" for name in ("agent", "consul_member", "signing", "framework")},
    "credential": {"id": "a", "secret": "secret-credential"},
    "stack": {"name": "condor-mesos", "security_groups": [ID, ID], "key_name": "my-laptop"}
    | dict.fromkeys(("id", "network", "image"), ID),
}
DOCUMENT = Document.parse(MASTER)


def elastic(tmp_path=None, **pool):
    heat, document = FakeHeat(), tmp_path and tmp_path / "node.json"
    if document:
        document.write_text(json.dumps(MASTER))
    pools = {"cpu": {"flavor": "m1.medium", **pool}}
    settings = Settings(
        pools=pools, spare_cores=0, machine_join_timeout=100, cluster_document=document and str(document)
    )
    return heat, ElasticPool(settings, heat, heat.running)


def run(heat, pool, passes, seconds=1):
    for _ in range(passes):
        heat.work()
        pool.tick(seconds)


def test_the_largest_pool_fits_in_heats_template_and_each_member_tells_what_it_is():
    spec = ServerSpec(Pool(flavor="f", root_volume_size="40 GB"), Flavor(ID, "f", 8, 16384, 0), Image(ID, "i", 0))
    ordered = [
        Vm(
            records.new_name("standard"),
            "standard",
            "0123456789ab",
            "zone-a",
            Quota(1, 8, 16384, 1, 1, 40),
            1798219200.125,
        )
        for _ in range(MAX_MACHINES)
    ]
    resources = {name: one for vm in ordered for name, one in members.resources(vm, spec, DOCUMENT).items()}
    assert len(json.dumps(resources)) < 512 * 1024
    assert [marks.read(one["properties"]["metadata"], ID) for one in resources.values()] == ordered
    assert marks.read(resources[ordered[0].name]["properties"]["metadata"], "another stack") is None
    assert "secret-" not in json.dumps(resources)


@pytest.mark.parametrize(
    ("specs", "gpus"),
    [({}, 0), ({"pci_passthrough:alias": "a100:2, nvme:1"}, 2), ({"resources:VGPU": "1", "hw:numa_nodes": "2"}, 1)],
)
def test_a_flavors_gpus_are_read_from_its_extra_specs(specs, gpus):
    assert gpus_in(specs) == gpus


def test_a_token_admits_its_own_vm_only_until_that_has_joined(tmp_path):
    heat, pool = elastic(tmp_path, bootstrap="echo '$HOME' é")
    pool.submit(2, cpus=2)
    while not heat.template:
        pool.tick()
    first, second = heat.template
    token = joining.token(DOCUMENT, first)
    assert token in yaml.safe_load(joining.user_data(DOCUMENT, first, False))["runcmd"][0]

    script = admission.admit(pool.leader.report, first, token)
    for folder in ("/opt/", "/etc/", "/root/"):
        script = script.replace(folder, f"{tmp_path}/")
    (tmp_path / "join").touch()
    subprocess.run(["sh", "-c", script.rpartition("python3")[0]], check=True)
    given = (tmp_path / "condor-mesos/given.json").read_text()
    document = Document.parse(json.loads(given))
    assert (document.role, document.pool, document.bootstrap) == ("agent", "cpu", "echo '$HOME' é")
    assert [name for name in ("signing", "framework", "credential") if f"secret-{name}" in given] == []

    for name, offered in ((second, token), (first, "é"), ("stranger", joining.token(DOCUMENT, "stranger"))):
        with pytest.raises(UnknownNameError):
            admission.admit(pool.leader.report, name, offered)
    run(heat, pool, 3)
    with pytest.raises(UnknownNameError):
        admission.admit(pool.leader.report, first, token)


def test_the_console_of_a_vm_that_never_joins_outlasts_it_and_the_leader():
    heat, pool = elastic()
    pool.never_join = {"cpu"}
    pool.submit()
    run(heat, pool, 5)
    (name,) = heat.servers
    assert [(vm["name"], vm["state"]) for vm in pool.leader.status()["vms"]] == [(name, "booting")]
    run(heat, pool, 15, seconds=10)
    pool.restart()
    run(heat, pool, 3)
    status = pool.leader.status()
    assert status["failed_vms"] == [
        {"name": name, "reason": "it has not joined in 100s", "console": f"console of {name}"}
    ]
    assert (heat.servers, [one["code"] for one in status["problems"]]) == ({}, ["pool_backoff"])


def test_while_heat_refuses_every_update_idle_vms_still_go_and_jobs_get_its_reason():
    heat, pool = elastic()
    pool.submit()
    run(heat, pool, 10)
    heat.refusing = "The Image could not be found"
    pool.finish_on(*pool.vms)
    run(heat, pool, 40, seconds=10)
    assert (heat.servers, len(heat.template)) == ({}, 1)
    pool.submit()
    run(heat, pool, 5)
    assert "The Image could not be found" in pool.leader.status()["waiting"][0]["reason"]


def busy(vms=1, **pool):
    heat, pool = elastic(**pool)
    pool.submit(vms, cpus=2)
    run(heat, pool, 12)
    assert len(pool.busy()) == vms
    return heat, pool


def test_a_new_leader_with_nothing_to_send_still_shuts_out_its_predecessors_update():
    heat, pool = elastic()
    run(heat, pool, 2)
    heat.next_call = "late"
    pool.submit()
    while not heat.late:
        pool.tick()
    pool.idle = []
    pool.restart()
    pool.tick()
    with pytest.raises(RefusedError):
        heat.late[0]()


def test_a_deposed_leader_sends_nothing_even_before_its_successor_has_begun():
    heat, pool = busy()
    deposed, (vm,) = pool.leader, heat.template.values()
    pool.restart()
    with pytest.raises(DeposedError):
        deposed.reconciler.sync(heat, DesiredVms(removals=frozenset({vm.name})), pool.mesos.now)
    assert heat.template


@pytest.mark.parametrize("paused", [False, True])
def test_orders_that_an_outage_held_up_are_not_sent_once_they_are_old_or_scaling_is_paused(paused):
    heat, pool = elastic()
    run(heat, pool, 3)
    heat.down = True
    pool.submit(4, cpus=2)
    run(heat, pool, 2)
    pool.submit(2, cpus=2)
    run(heat, pool, 2)
    assert len(pool.leader.status()["vms"]) == 4  # No more are ordered on a stale view.
    pool.idle = []
    pool.leader.inbox.append(events.Request("pause" if paused else "resume"))
    run(heat, pool, 2, seconds=1 if paused else 100)
    heat.down = False
    run(heat, pool, 5)
    assert heat.writes == []


def test_busy_vms_outlive_the_loss_of_zookeepers_data_while_mesos_lists_no_agent():
    heat, pool = busy(2)
    run(heat, pool, 3, seconds=100)
    pool.zookeeper.records = {}
    for name in pool.vms:
        pool.mesos.cut_off(name)
    pool.restart()
    run(heat, pool, 30, seconds=10)
    assert len(heat.servers) == 2


def test_a_busy_member_that_heat_took_for_failed_outlives_a_users_update():
    heat, pool = busy()
    heat.errors = dict.fromkeys(heat.template, "CREATE_FAILED")
    run(heat, pool, 2)
    heat.update_by_user()
    run(heat, pool, 3)
    assert len(pool.busy()) == len(heat.servers) == 1


@pytest.mark.parametrize("fault", ["locked", "quota_down"])
def test_idle_vms_go_although_a_server_is_locked_or_the_quota_cannot_be_read(fault):
    heat, pool = busy(2)
    first, second = pool.vms
    setattr(heat, fault, {first})
    for name in (first, second):
        pool.finish_on(name)
        run(heat, pool, 30, seconds=10)
    shown = {vm["name"]: vm["reason"].endswith("The instance is locked") for vm in pool.leader.status()["vms"]}
    assert shown == ({first: True} if fault == "locked" else {})


def test_vms_whose_image_was_deleted_make_way_after_their_jobs_even_below_the_pools_min():
    heat, pool = busy(3, min=3)
    heat.imageless = set(heat.template)
    pool.submit(1, cpus=2)
    run(heat, pool, 30, seconds=10)
    assert pool.busy() == heat.imageless
    pool.finish_on(*pool.vms)
    run(heat, pool, 100, seconds=10)
    assert (len(heat.template), heat.imageless & heat.template.keys(), pool.idle) == (3, set(), [])


def test_the_agent_of_a_vm_that_someone_else_took_out_of_the_stack_is_marked_gone():
    heat, pool = busy()
    pool.preempted = set(heat.template)
    heat.update_by_user(without=pool.preempted)
    (name,) = pool.vms
    run(heat, pool, 6)
    assert name not in pool.mesos.agents


def test_a_pool_with_a_flavor_and_no_stack_says_so():
    posted, settings = [], Settings(pools={"cpu": {"flavor": "f"}})
    work = cloud_work.CloudWork(settings, posted.append, lambda: None)
    work(DesiredVms())
    work(DesiredVms(settings.elastic_pools))
    assert [event.error for event in posted] == [cloud_work.NO_STACK]


def test_a_probe_counts_only_if_the_vm_at_that_address_is_the_one_asked(monkeypatch):
    class Census(socketserver.StreamRequestHandler):
        def handle(self):
            if self.rfile.readline().strip() == DOCUMENT.token("agent", "census").encode():
                self.wfile.write(b"cpu-new 2\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Census) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(ports, "CENSUS", server.server_address[1])
        monkeypatch.setattr(
            Operator, "call", lambda *_: {"get_tasks": {"launched_tasks": [{}], "completed_tasks": [{}]}}
        )
        new, dead = (agent_work.probe(name, "127.0.0.1", DOCUMENT) for name in ("cpu-new", "cpu-dead"))
        server.shutdown()
    assert (new.tasks, new.containers, dead) == (1, 2, None)


def test_a_new_leader_that_cannot_read_the_quota_orders_one_vm_at_a_time_and_says_so():
    heat, pool = elastic()
    heat.quota_down, heat.cores = True, 6
    pool.restart()
    pool.submit(10, cpus=2)
    run(heat, pool, 3)
    assert (
        "Cinder does not answer" in {one["code"]: one["message"] for one in pool.leader.status()["problems"]}["quota"]
    )
    assert "quota_unknown" in [one["code"] for one in pool.leader.status()["waiting"]]
    run(heat, pool, 30)
    assert ([len(add) for add, _ in heat.writes if add], len(pool.busy())) == ([1] * 4, 3)


@pytest.mark.parametrize(("passes", "state"), [(1, "ordered"), (5, "booting")])
def test_drain_removes_a_vm_that_has_not_joined(passes, state):
    heat, pool = elastic()
    pool.never_join = {"cpu"}
    run(heat, pool, 3)
    pool.submit()
    run(heat, pool, passes)
    (vm,) = pool.leader.status()["vms"]
    pool.idle = []
    pool.leader.inbox.append(request := events.Request("drain", vm["name"]))
    run(heat, pool, 6)
    assert (vm["state"], "it is deleted" in request.answer.result(0)) == (state, True)
    assert (heat.servers, pool.leader.status()["vms"], pool.zookeeper.state().levers.drained) == ({}, [], set())


def test_cancelled_vms_are_not_listed_as_failed():
    heat, pool = elastic()
    pool.never_join = {"cpu"}
    pool.submit(3, cpus=2)
    run(heat, pool, 5)
    pool.idle = []
    run(heat, pool, 40)
    status = pool.leader.status()
    assert (len(heat.built), heat.servers, status["failed_vms"], status["problems"]) == (3, {}, [], [])
