"""Stacks that cannot be made or removed, and the options that need no booted node."""

import contextlib
import json
import signal

import pytest

from tests.cluster.rig.plane.control import RigError
from tests.cluster.site import BLANK, BOOTED, SMALLEST, output, refusal
from tests.harness import wait_for


@pytest.fixture
def small_quota(site):
    admin, project = site.cloud.connect("admin"), site.sdk.current_project_id
    path, limits = f"/os-quota-sets/{project}", {"cores": 20, "server_group_members": 2}
    before, ports = admin.compute.get(path).json()["quota_set"], admin.network.get_quota(project).ports
    admin.compute.put(path, json={"quota_set": limits})
    admin.network.update_quota(project, ports=25)
    yield
    admin.compute.put(path, json={"quota_set": {name: before[name] for name in limits}})
    admin.network.update_quota(project, ports=ports)


def test_a_failed_boot_step_ends_the_creation_early_and_names_the_node_the_step_and_its_output(site):
    site.set(**BOOTED | SMALLEST | {"number_of_masters": 3, "boot_timeout": 3600})
    deploy = site.start("deploy")

    def break_java():
        with contextlib.suppress(RigError):
            script = "printf '#!/bin/sh\\necho this java is broken; exit 1\\n' >$0 && chmod +x $0"
            return site.node("master-1").run("sh", "-c", script, "/usr/local/bin/java").returncode == 0

    wait_for(break_java, 300, interval=0.05)
    said = deploy.communicate()[0]
    assert deploy.returncode == 1
    error = said.partition("Error: ")[2]
    for part in ("master-1: step 'join ZooKeeper's quorum' failed", "this java is broken"):
        assert part in error
        assert part in site.stack().status_reason


def test_check_names_every_problem_before_anything_is_created(site, small_quota):
    before = site.inventory()
    login = site.by_credential()
    site.set(
        ssh_key_name="lost",
        server_image="ubuntu-16.04",
        network="shared",
        number_of_masters=3,
        loadbalancer_flavor="m9.tiny",
        slave_flavor="diskless",
        availability_zone="moon",
        pools={"big": {"flavor": "m1.large", "max": 30}},
        home_quota="200 GB",
    )
    found = json.loads(site.cli("check", "--json", env=login).stdout)
    expected = (
        "The login is an application credential",
        "ssh_key_name is 'lost', which the project does not have. Choose one of: test.",
        "server_image is 'ubuntu-16.04'",
        "loadbalancer_flavor is 'm9.tiny'",
        "slave_flavor is diskless, whose machines would have a root disk of 0 GB",
        "availability_zone is 'moon'",
        "The network shared is not the project's",
        "The cluster needs 3 members in a server group",
    )
    assert [problem[: len(start)] for problem, start in zip(found["problems"], expected, strict=True)] == list(expected)
    for shortage in ("136 cores, and the quota leaves 20 of 20", "41 ports"):
        assert f"With its pools at their max, the cluster needs {shortage}" in " ".join(found["warnings"])
    assert "no less than the whole data volume of 50 GB" in " ".join(found["warnings"])
    assert "Nothing was changed" in refusal(site.cli("deploy"))
    assert (site.stack(), site.inventory(), site.credentials()) == (
        None,
        before,
        [login["OS_APPLICATION_CREDENTIAL_ID"]],
    )


def test_a_faulty_value_brings_no_false_warning(site):
    site.set(packages=["R-base"], number_of_slaves=0, pools={"cpu": {"flavor": "m1.large", "max": 1}})
    site.set(ssh_key_name="test", server_image="prebuilt")
    found = json.loads(site.cli("check", "--json").stdout)
    assert ("R-base" in found["problems"][0], found["warnings"]) == (True, [])


def test_the_commands_log_in_as_the_openstack_command_does(site):
    site.set(**BLANK | SMALLEST)
    bare = {name: value for name, value in site.environment.items() if not name.startswith("OS_")}
    auth = {name[3:].lower(): value for name, value in site.environment.items() if name.startswith("OS_")}
    (site.folder / "clouds.yaml").write_text(json.dumps({"clouds": {"campus": {"auth": auth}}}))
    token = {"OS_AUTH_TYPE": "token", "OS_TOKEN": site.sdk.auth_token, "OS_PROJECT_ID": site.sdk.current_project_id}
    assert "No problem" in output(site.cli("check", "--os-cloud=campus", env=bare))
    assert "No problem" in output(site.cli("check", env=bare | token | {"OS_AUTH_URL": auth["auth_url"]}))
    assert "rejects the login" in refusal(site.cli("check", env=site.environment | {"OS_PASSWORD": "wrong"}))
    assert "No cloud login" in refusal(site.cli("check", env=bare))
    assert "no stack named" in refusal(site.cli("destroy"))


@pytest.mark.parametrize("example", ["minimal", "highly-available", "cvmfs", "elastic", "mixed", "compact"])
def test_an_example_passes_the_checks_once_it_has_an_image(site, example):
    output(site.cli("init", example, f"--example={example}"))
    assert "server_image has no value" in refusal(site.cli("check", example))
    file = site.folder / example / "environment.yaml"
    file.write_text(file.read_text().replace("server_image:", "server_image: blank"))
    assert "No problem" in output(site.cli("check", example))


@pytest.fixture
def dual_stack(cloud):
    """Its ports list their IPv6 address first."""
    neutron = cloud.connect().network
    network = neutron.create_network(name="dual")
    modes = dict.fromkeys(("ipv6_ra_mode", "ipv6_address_mode"), "slaac")
    neutron.create_subnet(network_id=network.id, cidr="2001:db8::/64", ip_version=6, **modes)
    yield {
        "network": "dual",
        "subnet": neutron.create_subnet(network_id=network.id, cidr="203.0.113.0/24", ip_version=4).id,
    }
    neutron.delete_network(network)


@pytest.fixture
def diskless(dual_stack, site):
    site.before = site.inventory()
    sizes = {"root_volume_size": 2, "scratch_volume_size": 3, "data_volume_size": 1}
    site.set(**BLANK | SMALLEST | sizes | dual_stack | {"number_of_slaves": 1, "slave_flavor": "diskless"})
    site.set(tags=["physics"], availability_zones=["nova"])
    first = site.start("deploy")
    next(line for line in first.stdout if "in progress" in line)
    first.send_signal(signal.SIGINT)
    site.interrupted = first.communicate()[0], refusal(site.cli("status")), output(site.deploy(play=True))
    return site


def after_ctrl_c_the_cloud_carries_on_and_the_next_deploy_follows_the_same_creation(diskless):
    first, status, second = diskless.interrupted
    assert "The cloud carries on" in first and "is still being created" in status
    assert "The creation of" in second and "The cluster is ready" in second
    assert (diskless.stack().status, len(diskless.credentials())) == ("CREATE_COMPLETE", 1)


def an_exported_folder_changes_nothing(diskless):
    output(diskless.cli("export", "exported"))
    assert "No parameter changes\n  No server stops" in output(diskless.cli("deploy", "exported", "--dry-run"))


def diskless_flavors_get_volumes_and_a_dual_stack_network_gives_its_ipv4_addresses(diskless):
    servers, volumes = diskless.servers(), {volume.id: volume.size for volume in diskless.sdk.block_storage.volumes()}
    attached = {name: sorted(volumes[one.id] for one in server.attached_volumes) for name, server in servers.items()}
    assert attached == {"master-0": [2], "schedd": [1, 2], "agent-0": [2, 3]}
    assert {(*server.tags, server.availability_zone) for server in servers.values()} == {("physics", "nova")}
    addresses = [
        *diskless.output("mesos_master_ips"),
        *diskless.output("mesos_slaves_ips"),
        diskless.output("loadbalancers_vip"),
    ]
    assert [address.rpartition(".")[0] for address in addresses] == ["203.0.113"] * 3


def deploy_names_a_node_that_is_gone_replaces_it_and_keeps_a_volume_that_a_check_has_marked(diskless):
    site = diskless
    before, volume = site.server_ids(), site.output("data_volume_id")
    site.sdk.delete_server(before["agent-0"], wait=True)
    assert "agent-0 has no server, so run `condor-mesos deploy --replace agent-0`" in refusal(site.deploy())
    site.heat("PATCH", "resources/data_volume", json={"mark_unhealthy": True})
    output(site.deploy("--replace=agent-0", "--force", play=True))
    assert {name for name, server in site.server_ids().items() if server != before[name]} == {"agent-0"}
    assert site.output("data_volume_id") == volume


def a_deletion_that_always_fails_is_listed_and_one_that_fails_once_ends_clean(diskless):
    site = diskless
    assert "Aborted" in refusal(site.cli("destroy", "--force", "--delete-data", input="n\n"))
    # Cinder keeps a volume that has a snapshot.
    cinder = site.sdk.block_storage
    (scratch,) = (volume.id for volume in cinder.volumes() if volume.size == 3)
    obstacle = cinder.wait_for_status(
        cinder.create_snapshot(volume_id=scratch, is_forced=True), "available", interval=0.5
    )
    left = refusal(site.cli("destroy", "--force")).partition("These are left:")[2]
    assert f"OS::Cinder::Volume {scratch}: " in left
    assert "OS::Nova::Server" not in left
    assert len(site.credentials()) == 1

    destroy = site.start("destroy", "--delete-data", "--yes")
    assert any("trying again" in line for line in destroy.stdout)
    cinder.delete_snapshot(obstacle)
    assert "Deleted the stack and the data volume" in destroy.communicate()[0]
    assert (site.stack(), site.inventory(), site.credentials()) == (None, site.before, [])
    wait_for(lambda: not list(site.sdk.block_storage.volumes()))


@pytest.mark.timeout(900)
def test_the_life_of_a_diskless_stack(story):
    story(
        after_ctrl_c_the_cloud_carries_on_and_the_next_deploy_follows_the_same_creation,
        an_exported_folder_changes_nothing,
        diskless_flavors_get_volumes_and_a_dual_stack_network_gives_its_ipv4_addresses,
        deploy_names_a_node_that_is_gone_replaces_it_and_keeps_a_volume_that_a_check_has_marked,
        a_deletion_that_always_fails_is_listed_and_one_that_fails_once_ends_clean,
    )
