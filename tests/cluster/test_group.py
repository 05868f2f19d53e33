"""The real core and reconciler on real Heat and Nova, with a restricted credential.

The servers boot nothing: the unit tests' stand-ins play Mesos and HTCondor on them, on a clock of their own.
"""

import contextlib
from collections import Counter
from dataclasses import replace

import pytest

from condor_mesos.cloud import login
from condor_mesos.cloud.heat import members
from condor_mesos.cloud.heat.group import HeatGroup
from condor_mesos.cloud.provider import RefusedError
from condor_mesos.node.document import Document
from condor_mesos.scheduler.vms.reconciler import DesiredVms, Reconciler
from condor_mesos.settings import Settings
from tests.cluster.site import BLANK, output
from tests.harness import wait_for
from tests.unit.fake_stack import ElasticPool
from tests.unit.fakes import CrashError

CPU = {"cpu": {"flavor": "m1.large", "max": 30}}
TIMERS = {"machine_idle_timeout": 2, "worker_idle_timeout": 1, "machine_join_timeout": "1h", "spare_cores": 0}


class Recording(HeatGroup):
    """`hitch` stands between the reconciler and its next update."""

    hitch = None

    def __init__(self, document):
        super().__init__(login.as_master(document, None), document)
        self.writes = []

    def write(self, state, add, drop):
        self.writes += [([vm.name for vm in add], sorted(drop))] if add or drop else []
        if add and (hitch := self.hitch):
            self.hitch = None
            return hitch(lambda: HeatGroup.write(self, state, add, drop))
        return super().write(state, add, drop)


@pytest.fixture(scope="module")
def site(module_site):
    network = {"external_network": "ext-net", "network_cidr": "10.43.0.0/27"}
    module_site.set(**BLANK, **network, number_of_loadbalancers=0, number_of_slaves=0)
    output(module_site.deploy(play=True))
    module_site.document = Document.parse(
        module_site.heat("GET", "resources/master_document/metadata").json()["metadata"]
    )
    return module_site


@pytest.fixture
def pool(site):
    """After each test it shrinks to nothing, and the cloud must be as it was."""

    def running():
        active = (server for server in site.sdk.compute.servers() if server.status == "ACTIVE")
        return {vm.name: vm for server in active if (vm := members.read(server.metadata, site.document.stack.id))}

    before, volumes = site.inventory(), len(list(site.sdk.block_storage.volumes()))
    yield (pool := ElasticPool(Settings(pools=CPU, **TIMERS), Recording(site.document), running))
    pool.idle = []
    pool.configure(Settings(**TIMERS))
    until(pool, lambda: pool.finish_on(*pool.vms) or (settled(pool) and not pool.leader.status()["vms"]))
    assert (site.inventory(), len(list(site.sdk.block_storage.volumes()))) == (before, volumes)


def until(pool, condition, seconds=1):
    wait_for(lambda: pool.tick(seconds) or condition(), 400, interval=1)


def settled(pool):
    state = pool.group.read()
    return not state.busy and not state.failed


def grow(pool, vms):
    pool.submit(vms, cpus=4)
    until(pool, lambda: not pool.idle and settled(pool))
    return sorted(pool.vms, key=lambda name: pool.vms[name].ordered_at)


@contextlib.contextmanager
def quota(site, **limits):
    admin, path = site.cloud.connect("admin"), f"/os-quota-sets/{site.sdk.current_project_id}"
    before = admin.compute.get(path).json()["quota_set"]
    admin.compute.put(path, json={"quota_set": limits})
    try:
        yield
    finally:
        admin.compute.put(path, json={"quota_set": {name: before[name] for name in limits}})


def test_20_whole_vm_jobs_and_quota_for_20_are_ordered_in_one_update(site, pool):
    with quota(site, instances=22):
        grow(pool, 20)
    assert [len(added) for added, _ in pool.group.writes] == [20]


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
        assert [(len(added), dropped) for added, dropped in pool.group.writes] == [(5, [])]
        pool.idle = []
        pool.finish_on(*pool.vms)
        until(pool, lambda: not pool.vms)


def test_of_five_vms_exactly_the_idle_one_and_the_failed_one_go_though_each_removal_is_asked_twice(site, pool):
    oldest, *busy = grow(pool, 4)
    pool.configure(Settings(pools=CPU | {"bad": {"flavor": "broken", "min": 1}}, **TIMERS))
    pool.finish_on(oldest)
    until(pool, lambda: set(pool.group.read().vms) == set(busy) and len(pool.group.writes) > 2 and settled(pool))
    (failure,) = pool.leader.status()["failed_vms"]
    assert "broken flavor" in failure["reason"]
    Reconciler(lambda: None).sync(pool.group, DesiredVms(removals=frozenset({oldest, failure["name"]})), 0)
    until(pool, lambda: settled(pool))
    assert set(site.servers()) == {"master-0", "schedd", *busy}


def test_vms_that_fall_idle_during_an_update_and_new_demand_midway_converge(pool):
    first, second, third = grow(pool, 3)
    overlaps = []
    for step in (lambda: pool.finish_on(first), lambda: pool.submit(2, cpus=4), lambda: pool.finish_on(second, third)):
        writes = len(pool.group.writes)
        step()
        while len(pool.group.writes) == writes and pool.mesos.now < pool.submitted_at + 600:
            busy = pool.group.read().busy
            pool.tick(10)
        overlaps.append(busy)
    until(pool, lambda: not pool.idle and len(pool.vms) == 2 and settled(pool))
    assert any(overlaps)
    assert pool.busy() == set(pool.group.read().vms) == set(pool.vms)


def test_a_leader_that_dies_before_heat_answers_and_a_reused_address_leave_only_what_was_there(site, pool):
    stack, network = site.document.stack, site.sdk.network
    marks = members.metadata(members.Vm("cpu-00000000", "cpu", "", "", members.Quota(1, 1, 1, 1, 0, 0), 0), "other")
    stranger = site.sdk.create_server(f"{site.name}-cpu-00000000", "blank", "m1.small", meta=marks, network="private")
    taken = len(list(network.ports(network_id=stack.network)))
    fillers = list(network.create_ports([{"network_id": stack.network}] * (30 - taken - 1)))  # One address is left.

    def die(send):
        send()
        raise CrashError

    pool.group.hitch = die
    pool.submit(1, cpus=4)
    with pytest.raises(CrashError):
        until(pool, lambda: False)
    pool.restart()
    until(pool, lambda: pool.busy() and settled(pool))
    (dead,) = pool.vms
    assert pool.group.writes == [([dead], [])]

    server = site.servers()[dead]
    pool.preempted.add(dead)
    site.sdk.delete_server(server.id, wait=True)
    until(pool, lambda: dead not in pool.vms and pool.busy() and settled(pool))
    (new,) = pool.group.read().vms
    assert [[port["addr"] for port in one.addresses[site.name]] for one in (site.servers()[new], server)] == [
        [server.addresses[site.name][0]["addr"]]
    ] * 2
    assert site.sdk.compute.get_server(stranger.id).status == "ACTIVE"
    site.sdk.delete_server(stranger.id, wait=True)
    for port in fillers:
        network.delete_port(port)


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
    until(pool, lambda: set(pool.group.read().vms) == set(busy) and settled(pool))
    site.openstack("stack", "update", "--wait", "--existing", "--parameter=max_workers=50", site.name)
    until(pool, lambda: settled(pool) and pool.group.read().key)
    assert (site.server_ids(), pool.busy()) == (before, set(busy))


def test_a_busy_member_that_heat_takes_for_failed_has_its_failure_cleared(site, pool):
    (name,) = grow(pool, 1)
    state = pool.group.read()
    pool.group.clear_failure(replace(state, raw=state.raw._replace(failed=[name])), name)
    status = site.sdk.orchestration.get(f"/stacks/{state.raw.path}/resources/{name}").json()["resource"][
        "resource_status"
    ]
    assert status == "CHECK_COMPLETE"


def test_a_deposed_leaders_late_update_is_refused(pool):
    grow(pool, 1)
    late = []

    def stall(send):
        late.append(send)
        raise CrashError

    def arrive():
        with pytest.raises(RefusedError, match="immutable"):
            late[0]()

    pool.group.hitch = stall
    pool.submit(1, cpus=4)
    with pytest.raises(CrashError):
        until(pool, lambda: False)
    pool.restart()
    pool.tick()
    arrive()
    for _ in range(2):  # Each of the two parameters takes its turn as the key.
        grown = grow(pool, 1)
        arrive()
    assert set(grown) == pool.busy() == set(pool.group.read().vms)
    assert len(grown) == 4


def test_a_flavor_with_no_capacity_is_given_up_at_its_first_failure_and_the_next_pool_serves(pool):
    pool.configure(Settings(pools=CPU | {"full": {"flavor": "huge", "cost": 0.1, "memory": 8000}}, **TIMERS))
    (vm,) = grow(pool, 1)
    (failure,) = pool.leader.status()["failed_vms"]
    assert (pool.vms[vm].pool, "No valid host" in failure["reason"]) == ("cpu", True)


def test_vms_of_a_deleted_image_go_although_heat_refuses_every_update(site, pool):
    image = site.sdk.image.create_image("passing", data=bytes(512), disk_format="raw", container_format="bare")
    pool.configure(Settings(pools={"cpu": CPU["cpu"] | {"image": "passing"}}, **TIMERS))
    first, second = grow(pool, 2)
    site.sdk.image.delete_image(image)
    pool.configure(Settings(pools=CPU, **TIMERS))
    pool.finish_on(first)
    until(pool, lambda: first not in pool.vms)
    pool.finish_on(second)
    until(pool, lambda: not pool.group.read().vms and settled(pool))
    assert len(grow(pool, 1)) == 1


def test_a_pool_with_a_vnic_type_gets_such_ports(site, pool):
    pool.configure(Settings(pools={"fast": {"flavor": "m1.small", "min": 1, "vnic_type": "direct"}}, **TIMERS))
    until(pool, lambda: Counter(port.binding_vnic_type for port in site.sdk.network.ports())["direct"] == 1)
