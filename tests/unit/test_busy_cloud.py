"""A large pool, and a cloud that is slow or busy."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import requests

from condor_mesos.cloud import retries
from condor_mesos.cloud.retries import RetryPolicy
from condor_mesos.errors import CloudError
from condor_mesos.scheduler import events
from condor_mesos.scheduler.vms import cloud_work
from condor_mesos.scheduler.vms.reconciler import GROUP_SIZE, DesiredVms
from condor_mesos.settings import Settings
from tests.unit.fake_nova import FakeNova
from tests.unit.fake_stack import ElasticPool, FakeHeat
from tests.unit.test_deploy import TEMPLATE
from tests.unit.test_images import Glance
from tests.unit.test_reconciler import MASTER, elastic, run


def pool_on(cloud, vms, **settings):
    cloud.cores = 10**6
    timers = {"spare_cores": 0, "machine_idle_timeout": 1, "worker_idle_timeout": 1, "max_workers": 2 * vms}
    pools = {"cpu": {"flavor": "m1.medium", "max": vms}}
    return ElasticPool(Settings(pools=pools, **timers, **settings), cloud, cloud.running)


def until(pool, condition):
    for _ in range(200):
        if condition():
            return
        run(pool.cloud, pool, 1)
    raise AssertionError("It never came true")


def fill(pool, vms):
    pool.submit(vms, cpus=2)
    until(pool, lambda: not pool.idle)


def add_and_remove_one(pool):
    fill(pool, 1)
    pool.finish_on(name := min(pool.vms))
    until(pool, lambda: name not in pool.vms)


def test_heat_validates_no_more_vms_for_an_order_and_a_removal_at_300_than_at_20():
    groups = sum(one["type"] == "OS::Heat::AutoScalingGroup" for one in TEMPLATE["resources"].values())
    pool, validated = pool_on(heat := FakeHeat(groups), Settings().most_vms), []
    for vms in (19, 280):
        fill(pool, vms)
        heat.validated = 0
        add_and_remove_one(pool)
        validated.append(heat.validated)
    assert validated == [2 * GROUP_SIZE - 1] * 2
    assert max(len(group.template) for group in heat.groups().values()) == GROUP_SIZE


def test_the_nova_provider_hears_only_of_the_servers_that_change():
    pool = pool_on(nova := FakeNova(), 100)
    fill(pool, 99)
    assert len(pool.busy()) == len(nova.ports) == nova.calls["create_server"] == 99
    nova.listed = 0
    add_and_remove_one(pool)
    assert nova.listed < 30
    pool.finish_on(*pool.vms)
    until(pool, lambda: not (nova.template or nova.ports or pool.leader.status()["vms"]))


@pytest.mark.parametrize("cloud", [FakeHeat, FakeNova])
def test_an_order_that_timed_out_is_waited_for_and_not_sent_again(cloud):
    pool = pool_on(cloud := cloud(), 10)
    run(cloud, pool, 3)
    cloud.next_call, cloud.timeout = "late", 10
    pool.submit(1, cpus=2)
    until(pool, lambda: cloud.late)
    before = cloud.revision
    run(cloud, pool, 15)
    (waiting,) = pool.leader.status()["waiting"]
    assert "did not answer in time. The request may still be carried out" in str(pool.leader.status()["problems"])
    assert (cloud.revision, waiting["jobs"]) == (before, 1)
    cloud.late.pop()()
    landed = cloud.revision
    until(pool, lambda: not pool.idle)
    assert (cloud.revision, len(cloud.template)) == (landed, 1)


def test_many_idle_vms_go_a_few_at_a_time():
    pool = pool_on(heat := FakeHeat(5), 100)
    fill(pool, 100)
    pool.finish_on(*pool.vms)
    for _ in range(30):
        pool.tick()  # Heat gets no deletion done meanwhile.
    assert len(heat.template) == 100 - 2 * GROUP_SIZE
    until(pool, lambda: not heat.servers)


def test_a_server_that_a_list_of_changes_leaves_out_is_not_taken_for_gone():
    fill(pool_on(nova := FakeNova(), 10), 1)
    servers = nova.connect(None)._servers
    (server,) = servers.read(())
    nova.cell_down = True
    assert list(servers.read(())) == [server]
    nova.cell_down = False
    nova.preempt(*nova.servers)
    assert servers.read(()) == {}


def test_a_server_in_a_part_of_the_cloud_that_is_down_keeps_its_port_and_its_job():
    pool = pool_on(nova := FakeNova(), 10)
    fill(pool, 1)
    nova.cell_down = True
    pool.leader.provider._servers.list_all_next()
    run(nova, pool, 10)
    assert (nova.calls["delete_port"], [vm["state"] for vm in pool.leader.status()["vms"]]) == (0, ["joined"])


@pytest.mark.parametrize("fate", ["answered", "unanswered"])
def test_a_new_server_that_no_list_of_changes_shows_is_not_made_again(fate):
    pool = pool_on(nova := FakeNova(), 10)
    fill(pool, 1)
    nova.hides_new, nova.next_call = True, fate
    pool.submit(1, cpus=2)
    for _ in range(10):
        pool.tick()
    assert (nova.calls["create_server"], nova.calls["delete_port"]) == (2, 0)


@pytest.mark.parametrize("status", ["ERROR", "SOFT_DELETED"])
def test_a_server_that_outlasts_its_deletion_is_deleted_again(status, monkeypatch):
    monkeypatch.setattr("condor_mesos.cloud.nova.provider.DELETE_SECONDS", 0)
    pool = pool_on(nova := FakeNova(), 10)
    fill(pool, 1)
    nova.after_delete = status
    pool.finish_on(*pool.vms)
    until(pool, lambda: nova.calls["delete_server"])
    nova.after_delete = "" if status == "ERROR" else status
    until(pool, lambda: not (nova.ports or pool.leader.status()["vms"]))
    assert {server.status for server in nova.records.values()} == {"DELETED"}


def test_a_group_that_heat_refuses_to_update_holds_up_no_order():
    pool = pool_on(heat := FakeHeat(2), 10)
    fill(pool, 2)
    heat.imageless = set(heat.template)
    pool.restart()
    fill(pool, 1)
    assert [len(group.template) for group in heat.groups().values()] == [2, 1]


@pytest.mark.parametrize(("provider", "most"), [("heat", 300), ("nova", 1000)])
def test_pools_that_are_larger_than_their_provider_holds_are_refused(provider, most):
    with pytest.raises(ValueError, match=f"holds {most:,}"):
        Settings(vm_provider=provider, pools={"cpu": {"flavor": "f", "max": most + 1}})


@pytest.fixture
def work(tmp_path, monkeypatch):
    """`call` makes a round after the pause that the last one asked for, and returns the next pause."""
    (document := tmp_path / "node.json").write_text(json.dumps(MASTER))
    settings = Settings(pools={"cpu": {"flavor": "m1.small"}}, cluster_document=str(document))
    work = SimpleNamespace(cloud=Glance(), posted=[], now=1000.0)
    monkeypatch.setattr(cloud_work, "time", SimpleNamespace(time=lambda: work.now))
    work.thread = cloud_work.CloudWork(settings, work.posted.append, lambda: None)
    work.thread._connect = lambda _: work.cloud

    def call(**desired):
        work.now += (pause := work.thread(DesiredVms(settings.elastic_pools, **desired)))
        return pause

    work.call = call
    return work


def test_a_cloud_in_which_nothing_changes_is_asked_ever_more_rarely_and_its_last_answer_stays_fresh(work):
    assert [work.call() for _ in range(7)] == [15, 30, 60, 120, 180, 180, 180]
    assert work.posted[-1].cloud.fresh_until > work.now
    assert [work.call(watchful=True) for _ in range(2)] == [15, 15]


def test_the_leader_watches_the_cloud_only_while_jobs_wait_or_a_vm_does_not_serve():
    def watchful():
        return pool.leader.core.vms.desired(pool.settings).watchful

    heat, pool = elastic()
    pool.submit(1, cpus=2)
    run(heat, pool, 2)
    assert watchful()
    run(heat, pool, 10)
    assert not watchful()
    pool.mesos.cut_off(*pool.vms)
    run(heat, pool, 2)
    assert watchful()


def test_a_failing_cloud_is_asked_ever_more_rarely_and_no_sooner_than_it_says(work):
    def fail():
        raise CloudError("503 Service Unavailable")

    work.cloud.groups = fail
    assert [work.call() for _ in range(6)] == [5, 10, 20, 40, 60, 60]
    assert work.posted[-1] == events.VmsUnknown("503 Service Unavailable")
    work.thread._retries = SimpleNamespace(pause=600)
    assert work.call() == 600


@pytest.mark.parametrize(
    ("method", "answers", "asked", "pause"),
    [
        ("GET", [(503, ""), (429, "0"), (200, "")], 3, 0),
        ("GET", [(500, "soon")] * 9, retries.TRIES + 1, 0),
        ("POST", [(429, "0"), (200, "")], 2, 0),
        ("POST", [(503, "0"), (200, "")], 1, 0),
        ("GET", [(429, "300"), (200, "")], 1, 300),
    ],
)
def test_a_call_is_repeated_only_if_that_is_safe_and_soon(method, answers, asked, pause, monkeypatch):
    left = list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, retry_after = left.pop(0)
            self.send_response_only(status)
            self.send_header("Retry-After", retry_after)
            self.end_headers()

        do_POST = do_GET

    monkeypatch.setattr(retries, "FIRST_PAUSE", 0)
    with HTTPServer(("127.0.0.1", 0), Handler) as server, requests.Session() as session:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        session.trust_env, policy = False, RetryPolicy()
        policy.apply(session)
        response = session.request(method, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    assert (len(answers) - len(left), response.status_code) == (asked, answers[asked - 1][0])
    assert policy.pause == pytest.approx(pause, abs=30)
