"""A new image or flavor on running clusters, and folders that are made anew."""

import json
import os
import signal

import pytest

from condor_mesos.deploy.deployment import Update
from condor_mesos.deploy.draining import Drain
from condor_mesos.deploy.request import Request
from tests.cluster.site import BLANK, BOOTED, SMALLEST, Site, output, refusal
from tests.cluster.terraform import TerraformSite
from tests.harness import wait_for

POOLS = {"cpu": {"flavor": "m1.medium", "max": 1, "image": "prebuilt"}}
SETTINGS = {"build_images": False, "machine_idle_timeout": "1h"}
PASSWORD, STAND_IN = "hush-password", "198.51.100.7"
GATED = "until [ -e ~/go ]; do sleep 1; done; echo through"


@pytest.fixture
def site(request, cloud, tmp_path):
    yield (site := request.param(cloud, tmp_path))
    site.clear()


def gated_job(site, name):
    site.submit(name, GATED)
    site.wait_until_running(name, 300)


def ran_once(site, name):
    output(site.ssh("touch go"))
    assert site.result(name) == "through"
    assert output(site.ssh(f"rm go; grep -c 'Job executing' {name}.log")) == "1"


def an_exported_folder_has_no_secret_and_changes_nothing(site):
    before, password = site.server_ids(), site.parameters["marathon_password"]
    assert "upgrade" not in site.cli("export", "exported").stderr
    assert not [file for file in (site.folder / "exported").iterdir() if password in file.read_text()]
    said = output(site.deploy("exported"))
    assert "No parameter changes\n  marathon_password keeps its hidden value" in said and "No server stops" in said
    assert site.server_ids() == before
    assert password in output(site.node("schedd").run("cat", "/etc/condor-mesos/node.json"))


def a_running_vm_gets_new_rules_for_its_firewall_and_for_cvmfs(site):
    gated_job(site, "first")
    (vm,) = (site.node(one["name"]) for one in site.status()["vms"])
    site.set(root_only_addresses=[STAND_IN], cvmfs_repositories=["sft.cern.ch"])
    output(site.deploy())
    look = ("sh", "-c", f"nft list set inet condor_mesos root_only_4 | grep {STAND_IN} && ls /cvmfs/sft.cern.ch")
    wait_for(lambda: vm.run(*look).returncode == 0, 180, interval=2)
    ran_once(site, "first")


def a_new_flavor_survives_ctrl_c_with_the_masters_state_and_a_running_job(site):
    gated_job(site, "across")
    output(site.cli("pause", "--scale-down"))
    before, workers = site.server_ids(), {one["name"] for one in site.status()["workers"] if one["jobs"]}
    site.set(master_flavor="m1.large")
    deploy, turn = site.start("deploy"), False
    for line in deploy.stdout:
        turn |= "Replacing master-0" in line
        if "nodes_ready: create in progress" in line:
            site.prompt_nodes()
        if turn and "master-0: " in line:
            deploy.send_signal(signal.SIGINT)
            break
    assert "The cloud carries on" in deploy.communicate()[0]
    assert "still under way" in output(site.deploy())

    assert {name for name, server in site.server_ids().items() if server != before[name]} == {"master-0"}
    assert site.servers()["master-0"].flavor.original_name == "m1.large"
    status = wait_for(lambda: (found := site.status()).get("machines") and found, 120, interval=2)
    assert status["scale_down_paused"] and workers <= {one["name"] for one in status["workers"]}
    assert [*site.folder.glob("master-state*")] == []
    ran_once(site, "across")
    output(site.cli("resume"))
    site.submit("afterwards", "echo ran", "request_cpus = 2")
    assert site.result("afterwards", 300) == "ran"


def the_schedd_node_waits_for_running_jobs(site):
    gated_job(site, "long")
    before = site.server_ids()
    site.set(server_image=site.another_image())
    assert "jobs still run after" in refusal(site.deploy("--drain-timeout=3s"))
    assert (site.server_ids(), site.status()["paused"]) == (before, False)
    ran_once(site, "long")
    site.set(server_image="prebuilt")
    assert "one at a time" not in output(site.deploy())
    assert site.server_ids() == before


def a_new_image_keeps_the_state_the_queue_and_the_keys(site):
    ada, before = site.add_user("ada"), site.server_ids()
    held = site.submit("held", "echo ran", "hold = true", **ada)
    output(site.cli("pause", "--scale-down"))
    key = output(site.node("schedd").run("sha256sum", "/etc/condor-mesos/POOL"))

    site.set(server_image=(image := site.another_image()))
    assert "Replacing schedd" in output(site.deploy())
    schedd = site.servers()["schedd"]
    assert (schedd.id != before["schedd"], site.sdk.image.get_image(schedd.image.id).name) == (True, image)
    assert output(site.node("schedd").run("sha256sum", "/etc/condor-mesos/POOL")) == key
    events = json.loads(output(site.cli("events", "--json")))["events"]
    assert sum(one["kind"] == "leader" for one in events) >= 2 and site.status()["scale_down_paused"]
    output(site.ssh(f"condor_release {held}", **ada))  # ssh knows the host's key from before.
    assert site.result("held", 300, **ada) == "ran"


@pytest.mark.timeout(2400)
@pytest.mark.parametrize("site", [Site], indirect=True)
def test_a_lone_master_keeps_its_state_and_its_running_job(site, story):
    site.set(**BOOTED | SMALLEST, pools=POOLS, settings=SETTINGS, marathon_password=PASSWORD, cvmfs_repositories=[])
    output(site.deploy())
    story(
        a_running_vm_gets_new_rules_for_its_firewall_and_for_cvmfs,
        a_new_flavor_survives_ctrl_c_with_the_masters_state_and_a_running_job,
        the_schedd_node_waits_for_running_jobs,
    )


@pytest.mark.timeout(2400)
@pytest.mark.parametrize("site", [TerraformSite, Site], indirect=True)
def test_a_compact_node_gets_a_new_image_and_keeps_all_that_users_hold(site, story):
    output(site.cli("init", ".", "--example=compact", "--terraform" if isinstance(site, TerraformSite) else "--heat"))
    site.set(**BOOTED | SMALLEST, compact=True, schedd_flavor="m1.medium", marathon_password=PASSWORD)
    site.set(pools=POOLS, settings=SETTINGS, cvmfs_repositories=[])
    output(site.deploy())
    story(a_new_image_keeps_the_state_the_queue_and_the_keys, an_exported_folder_has_no_secret_and_changes_nothing)


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("site", [Site], indirect=True)
@pytest.mark.parametrize("disks", [{}, {"root_volume_size": 2, "scratch_volume_size": 1}], ids=["plain", "volumes"])
def test_heat_leaves_the_servers_that_wait_as_they_are(site, disks, monkeypatch):
    """These servers boot nothing, so the test reports for them, and takes one turn without the leader."""

    def update(*replace):
        request = Request(site.folder, [], site.name, None)
        Update(request, request.stack, replace).apply(False, play)
        request.read_cluster()
        return set(request.outdated()), {name: (one.id, one.image.get("id")) for name, one in site.servers().items()}

    def play(line):
        if "nodes_ready: create in progress" in line:
            site.report_for_all()

    site.set(**BLANK | SMALLEST | disks | {"number_of_slaves": 2, "data_volume_size": 1})
    output(site.deploy(play=True))
    monkeypatch.setattr(os, "environ", site.environment)
    monkeypatch.setattr(Drain, "release", lambda *_: None)
    before = {name: (one.id, one.image.get("id")) for name, one in site.servers().items()}
    site.set(server_image=site.another_image("blank"), slave_flavor="m1.large")
    left, servers = update("agent-1")
    assert (left, {name for name in before if servers[name] != before[name]}) == ({*before} - {"agent-1"}, {"agent-1"})
    assert [site.servers()[f"agent-{n}"].flavor.original_name for n in (0, 1)] == ["m1.small", "m1.large"]
    left, later = update("agent-0")
    assert (left, {name for name in before if later[name] != servers[name]}) == ({"master-0", "schedd"}, {"agent-0"})
