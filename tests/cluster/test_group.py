"""What the leader makes of the faults of a real cloud, on each provider."""

import contextlib
import itertools
from collections import Counter
from dataclasses import replace

import pytest

from condor_mesos.cloud import login, marks
from condor_mesos.cloud.provider import Recipe, RefusedError
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Vm
from condor_mesos.scheduler.vms import reconciler
from condor_mesos.scheduler.vms.reconciler import DesiredVms, Reconciler
from condor_mesos.settings import Settings
from tests.cluster.providers import PROVIDERS, TIMERS, RealCloud, deploy_blank, grow, holdings, settled, shrink, until
from tests.cluster.proxy import HOLD, PASS, SLOW, Proxy
from tests.cluster.site import output
from tests.harness import wait_for
from tests.unit.fake_stack import ElasticPool
from tests.unit.fakes import CrashError

CPU = {"cpu": {"flavor": "m1.large", "max": 30}}
on_heat = pytest.mark.parametrize("pool", ["heat"], indirect=True)
on_each = pytest.mark.parametrize("pool", ["heat", pytest.param("nova", marks=pytest.mark.long)], indirect=True)
on_each_in_ci = pytest.mark.parametrize("pool", PROVIDERS, indirect=True)


@pytest.fixture(scope="module")
def site(module_site):
    deploy_blank(module_site, "10.43.0.0/27")
    return module_site


@pytest.fixture
def proxy(site):
    with Proxy() as proxy:
        yield proxy


@pytest.fixture
def pool(site, proxy, request):
    """After each test it shrinks to nothing, and the cloud must be as it was."""
    before, cloud = holdings(site), RealCloud(site, request.param, proxy)
    yield (pool := ElasticPool(Settings(pools=CPU, **TIMERS), cloud, cloud.running))
    proxy.fate = lambda *_: PASS
    shrink(pool)
    with contextlib.suppress(AssertionError):  # Cinder takes a moment to delete a volume.
        until(pool, lambda: holdings(site) == before, timeout=60)
    assert holdings(site) == before


def is_order(method, url, body):
    return b"OS::Nova::Server" in body or (method == "POST" and url.endswith("/servers"))


def die():
    raise CrashError


@contextlib.contextmanager
def quota(site, **limits):
    admin, path = site.cloud.connect("admin"), f"/os-quota-sets/{site.sdk.current_project_id}"
    before = admin.compute.get(path).json()["quota_set"]
    admin.compute.put(path, json={"quota_set": limits})
    try:
        yield
    finally:
        admin.compute.put(path, json={"quota_set": {name: before[name] for name in limits}})


@pytest.mark.long
@on_each
def test_20_whole_vm_jobs_and_quota_for_20_are_ordered_in_one_update(site, pool):
    with quota(site, instances=22):
        grow(pool, 20)
    assert [len(added) for added, _ in pool.cloud.writes] == [20]


@on_each_in_ci
def test_a_quota_of_20_cores_gives_five_vms_no_failed_create_and_the_quota_as_the_reason(site, pool):
    """Nova lists a server before it counts it in the quota's use, so its scheduler is held for some passes."""
    with quota(site, cores=20 + sum(server.flavor.vcpus for server in site.servers().values())):
        with site.cloud.scheduler_held():
            pool.submit(100)
            until(pool, lambda: sum(server.status == "BUILD" for server in site.servers().values()) >= 5)
            for _ in range(3):
                pool.tick()
        until(pool, lambda: len(pool.idle) == 80 and settled(pool))
        (waiting,) = pool.leader.status()["waiting"]
        assert (len(pool.vms), waiting["code"], "quota of cores" in waiting["reason"]) == (5, "quota", True)
        assert [(len(added), dropped) for added, dropped in pool.cloud.writes] == [(5, [])]
        pool.idle = []
        pool.finish_on(*pool.vms)
        until(pool, lambda: not pool.vms)


@pytest.mark.long
@on_each
def test_of_five_vms_exactly_the_idle_one_and_the_failed_one_go_though_each_removal_is_asked_twice(site, pool):
    oldest, *busy = grow(pool, 4)
    pool.configure(Settings(pools=CPU | {"bad": {"flavor": "broken", "min": 1}}, **TIMERS))
    pool.finish_on(oldest)
    until(pool, lambda: pool.leader.status()["failed_vms"] and pool.cloud.members() == set(busy) and settled(pool))
    (failure,) = pool.leader.status()["failed_vms"]
    assert "broken flavor" in failure["reason"]
    Reconciler(lambda: None).sync(
        pool.cloud.connect(lambda: None), DesiredVms(removals=frozenset({oldest, failure["name"]})), 0
    )
    until(pool, lambda: settled(pool))
    assert set(site.servers()) == {"master-0", "schedd", *busy}


@pytest.mark.long
@on_each
def test_vms_that_fall_idle_during_an_update_and_new_demand_midway_converge(site, pool):
    first, second, third = grow(pool, 3)
    steps = [lambda: pool.configure(Settings(pools=CPU | {"slow": {"flavor": "m1.small", "min": 1}}, **TIMERS))]
    steps += [lambda: pool.finish_on(first), lambda: pool.finish_on(second), lambda: pool.submit(2, cpus=4)]
    with site.cloud.scheduler_held():  # So the first step's VM is building throughout.
        for step in steps:
            writes = len(pool.cloud.writes)
            step()
            until(pool, lambda: len(pool.cloud.writes) > writes, seconds=5)  # noqa: B023
            assert not settled(pool)
    until(pool, lambda: not pool.idle)
    pool.finish_on(third)
    until(pool, lambda: third not in pool.vms and settled(pool))
    assert (len(pool.busy()), len(pool.vms), pool.cloud.members()) == (2, 3, set(pool.vms))


@on_each
def test_a_leader_that_dies_before_the_cloud_answers_and_a_reused_address_leave_only_what_was_there(site, pool):
    stack, network = site.document.stack, site.sdk.network
    foreign = marks.metadata(Vm("cpu-00000000", "cpu", "", "", Quota(1, 1, 1, 1, 0, 0), 0), "other")
    stranger = site.sdk.create_server(f"{site.name}-cpu-00000000", "blank", "m1.small", meta=foreign, network="private")
    taken = len(list(network.ports(network_id=stack.network)))
    fillers = list(network.create_ports([{"network_id": stack.network}] * (30 - taken - 1)))  # One address is left.

    pool.cloud.hitch = die
    pool.submit(1, cpus=4)
    with pytest.raises(CrashError):
        until(pool, lambda: False)
    pool.restart()
    until(pool, lambda: pool.busy() and settled(pool))
    (dead,) = pool.vms
    assert pool.cloud.writes == [([dead], [])]

    server = site.servers()[dead]
    pool.preempted.add(dead)
    site.sdk.delete_server(server.id, wait=True)
    until(pool, lambda: dead not in pool.vms and pool.busy() and settled(pool))
    (new,) = pool.cloud.members()
    assert [[port["addr"] for port in one.addresses[site.name]] for one in (site.servers()[new], server)] == [
        [server.addresses[site.name][0]["addr"]]
    ] * 2
    assert site.sdk.compute.get_server(stranger.id).status == "ACTIVE"
    site.sdk.delete_server(stranger.id, wait=True)
    for port in fillers:
        network.delete_port(port)


@on_heat
def test_a_stack_check_with_a_dead_vm_and_then_a_stack_update_lose_no_busy_agent(site, pool):
    volumes = {"root_volume_size": "1 GB", "scratch_volume_size": "2 GB", "tags": ["own"], "zones": ["nova"]}
    pool.configure(Settings(pools={"cpu": CPU["cpu"] | volumes}, **TIMERS))
    dead, *busy = grow(pool, 3)
    before = {name: server for name, server in site.server_ids().items() if name != dead}
    assert {(len(site.servers()[name].attached_volumes), *site.servers()[name].tags) for name in busy} == {(2, "own")}
    pool.finish_on(dead)
    site.sdk.delete_server(site.servers()[dead].id, wait=True)
    site.run("openstack", "stack", "check", "--wait", site.name)
    assert site.stack().status == "CHECK_FAILED"
    until(pool, lambda: pool.cloud.members() == set(busy) and settled(pool))
    site.openstack("stack", "update", "--wait", "--existing", "--parameter=max_workers=50", site.name)
    until(pool, lambda: settled(pool) and any(state.key for state in pool.cloud.states()))
    assert (site.server_ids(), pool.busy()) == (before, set(busy))


@on_heat
def test_a_busy_member_that_heat_takes_for_failed_has_its_failure_cleared(site, pool):
    (name,) = grow(pool, 1)
    (group,) = (one for one in pool.cloud.onlooker.groups().values() if one.read().vms)
    state = group.read()
    group.clear_failure(replace(state, raw=state.raw._replace(failed=[name])), name)
    status = site.sdk.orchestration.get(f"/stacks/{state.raw.path}/resources/{name}").json()["resource"][
        "resource_status"
    ]
    assert status == "CHECK_COMPLETE"


@on_heat
def test_a_busy_member_that_a_user_has_marked_unhealthy_outlasts_the_next_order(site, pool):
    (name,) = grow(pool, 1)
    pool.tick()
    (state,), before = [one for one in pool.cloud.states() if one.vms], site.server_ids()
    site.sdk.orchestration.patch(
        f"/stacks/{state.raw.path}/resources/{name}", json={"mark_unhealthy": True}, raise_exc=True
    )
    grow(pool, 1)
    assert before.items() < site.server_ids().items()


@on_each
def test_a_deposed_leaders_late_order_is_refused(pool, proxy, monkeypatch):
    grow(pool, 1)
    monkeypatch.setattr(login, "TIMEOUT", 10)
    pool.restart()
    proxy.fate = lambda *request: HOLD if is_order(*request) else PASS
    pool.submit(1, cpus=4)
    until(pool, lambda: proxy.held)
    proxy.fate, (late,) = lambda *_: PASS, proxy.held
    monkeypatch.undo()
    pool.restart()
    pool.tick()
    assert late() == 400
    for _ in range(2):  # On Heat, each of the two parameters takes its turn as the key.
        grown = grow(pool, 1)
        assert late() == 400
    assert set(grown) == pool.busy() == pool.cloud.members()
    assert len(grown) == 4


@on_each_in_ci
def test_an_order_of_10_gives_10_on_a_cloud_that_is_slow_and_busy_although_two_leaders_die(
    site, pool, proxy, monkeypatch
):
    """No order is ever answered in time, and a fifth of all requests get a 429 or a 503."""
    before, requests, orders = holdings(site), itertools.count(1), itertools.count(1)
    landing = {"heat": 0, "nova": 3}[pool.cloud.kind]  # Of the first leader's orders. The others arrive late.

    def fate(method, url, body):
        if "/auth/tokens" in url:  # The stand-in leader logs in only once.
            return PASS
        if (number := next(requests)) % 5 == 0:
            return 429 if number % 10 else 503
        if is_order(method, url, body):
            return HOLD if next(orders) > landing else SLOW
        return SLOW if number == 11 else PASS

    def sent(fate):
        return sum(seen == fate and method != "GET" for method, _, seen in proxy.seen)

    def kill_leader():
        assert "may still be carried out" in str(pool.leader.status()["problems"])
        pool.restart()

    monkeypatch.setattr(login, "TIMEOUT", 10)
    proxy.fate = fate
    pool.restart()
    pool.submit(10, cpus=4)
    until(pool, lambda: proxy.held)
    landing, by_first = 1000, sent(SLOW)
    pool.tick()
    kill_leader()
    until(pool, lambda: sent(SLOW) > by_first)
    pool.restart()
    until(pool, lambda: pool.busy() and pool.leader.status()["vms"])
    assert {late() for late in proxy.held} == {400}
    until(pool, lambda: len(pool.busy()) == 10 and settled(pool))
    assert Counter(kind for kind, _ in holdings(site) - before) == {"Server": 10, "Port": 10}
    assert (pool.busy(), pool.leader.status()["failed_vms"]) == (pool.cloud.members(), [])
    assert {429, 503} < {fate for _, _, fate in proxy.seen}


@on_each
def test_a_flavor_with_no_capacity_is_given_up_at_its_first_failure_and_the_next_pool_serves(pool):
    pool.configure(Settings(pools=CPU | {"full": {"flavor": "huge", "cost": 0.1, "memory": 8000}}, **TIMERS))
    (vm,) = grow(pool, 1)
    (failure,) = pool.leader.status()["failed_vms"]
    assert (pool.vms[vm].pool, "No valid host" in failure["reason"]) == ("cpu", True)


@pytest.mark.long
@on_heat
def test_vms_of_a_deleted_image_go_although_heat_refuses_every_update(site, pool):
    image = site.sdk.image.create_image("passing", data=bytes(512), disk_format="raw", container_format="bare")
    pool.configure(Settings(pools={"cpu": CPU["cpu"] | {"image": "passing"}}, **TIMERS))
    first, second = grow(pool, 2)
    site.sdk.image.delete_image(image)
    pool.configure(Settings(pools=CPU, **TIMERS))
    pool.finish_on(first)
    until(pool, lambda: first not in pool.vms)
    pool.finish_on(second)
    until(pool, lambda: not pool.cloud.members() and settled(pool))
    assert len(grow(pool, 1)) == 1


@pytest.mark.long
@on_each
def test_a_pool_with_a_vnic_type_gets_such_ports(site, pool):
    pool.configure(Settings(pools={"fast": {"flavor": "m1.small", "min": 1, "vnic_type": "direct"}}, **TIMERS))
    until(pool, lambda: Counter(port.binding_vnic_type for port in site.sdk.network.ports())["direct"] == 1)


@pytest.mark.parametrize("pool", ["nova"], indirect=True)
@pytest.mark.parametrize("root", [pytest.param({}, marks=pytest.mark.long), {"root_volume_size": "1 GB"}])
def test_volumes_come_with_their_server_and_none_outlasts_an_order_that_fails(site, pool, root):
    own = root | {"scratch_volume_size": "2 GB", "tags": ["own"], "zones": ["nova"]}
    pools = {"cpu": CPU["cpu"] | own, "full": {"flavor": "huge", "cost": 0.1, "memory": 8000} | own}
    pool.configure(Settings(pools=pools, **TIMERS))
    (name,) = grow(pool, 1)
    server = site.servers()[name]
    assert (len(server.attached_volumes), server.tags, server.availability_zone) == (1 + len(root), ["own"], "nova")
    assert len(pool.leader.status()["failed_vms"]) == 1


def test_a_plain_stack_delete_leaves_no_vm_of_any_group_and_destroy_then_deletes_the_images(site, monkeypatch):
    """It deletes the stack, and so comes last."""
    monkeypatch.setattr(reconciler, "GROUP_SIZE", 2)
    cloud = RealCloud(site, "heat")
    name, *_ = grow(ElasticPool(Settings(pools=CPU, **TIMERS), cloud, cloud.running), 3)
    assert sorted(len(state.vms) for state in cloud.states() if state.vms) == [1, 2]

    snapshot = (site.servers()[name].id, Recipe("cpu", "inputs", "code"), 0)
    with site.cloud.snapshots_forbidden(), pytest.raises(RefusedError, match="Policy doesn't allow"):
        cloud.onlooker.snapshot(*snapshot)
    cloud.onlooker.snapshot(*snapshot)
    (image,) = wait_for(lambda: [one for one in cloud.onlooker.own_images() if one.status == "active"])

    output(site.cli("init", "other"))
    assert image.name not in (site.folder / "other/environment.yaml").read_text()

    site.openstack("stack", "delete", "--yes", "--wait", site.name)
    assert (site.servers(), list(site.sdk.network.ports(network_id=site.document.stack.network))) == ({}, [])
    assert output(site.cli("destroy", "--yes")) == f"Deleted the image {image.name}."
    assert not site.sdk.image.find_image(image.id)
