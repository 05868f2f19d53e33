"""Automatic updates of booted clusters, with a real system package in versions that the test makes.

The highly available cluster then gets a new image too, so that one stream of jobs goes through both.
"""

import json
import re

import pytest

from condor_mesos.provision.updates.jobs import NO_STARTS
from tests.cluster import image
from tests.cluster.rig.mirror import Mirror
from tests.cluster.rig.plane.layout import ADDRESS
from tests.cluster.site import BOOTED, output, refusal
from tests.cluster.terraform import TerraformSite
from tests.harness import wait_for
from tests.long.stream import Stream

PACKAGE = "libseccomp2"  # systemd has it loaded on every node, so only a reboot brings the new one.
MASTERS, BALANCERS = ["master-0", "master-1", "master-2"], ["balancer-0", "balancer-1"]
NODES = ["agent-0", *BALANCERS, *MASTERS, "schedd"]
# It packs the installed files as the version $1, and offers that in a local repository. $2 is a service to break.
OFFER = f"""
rm -rf /srv/updates; mkdir -p /srv/updates/build/DEBIAN; cd /srv/updates
dpkg --listfiles {PACKAGE} | grep -F .so. | xargs cp --parents --no-dereference --target-directory=build
if [ -n "$2" ]; then
    mkdir -p "build/usr/lib/systemd/system/$2.service.d"
    printf '[Service]\\nExecStartPre=/bin/false\\n' >"build/usr/lib/systemd/system/$2.service.d/bad.conf"
fi
dpkg --status {PACKAGE} | sed -E "/^Status:/d; /^Version:/s/(\\+test.*)?$/+test$1/" >build/DEBIAN/control
dpkg-deb --build build new.deb
(dpkg-deb --field new.deb; echo Filename: ./new.deb; echo Size: $(stat --format=%s new.deb)
 echo SHA256: $(sha256sum <new.deb | cut -c-64)) >Packages
echo 'deb [trusted=yes] file:/srv/updates ./' >/etc/apt/sources.list.d/test.list
# The test image ranks every local repository below the distribution.
printf 'Package: {PACKAGE}\\nPin: version /test/\\nPin-Priority: 500\\n' >/etc/apt/preferences.d/test
"""


def offer(site, names, version, breaking=""):
    for name in names:
        output(site.node(name).run("sh", "-ec", OFFER, "-", version, breaking))


def version(site, name):
    return output(site.node(name).run("dpkg-query", "--show", "--showformat=${Version}", PACKAGE)).partition("+test")[2]


def boots(site, names=NODES):
    return {name: output(site.node(name).run("cat", "/proc/sys/kernel/random/boot_id")) for name in names}


def wait_until(site, timeout=600, saying="", **wanted):
    """Returns the status in which the round of updates is as wanted."""

    def reached():
        updates = (status := site.status()).get("updates", {})
        assert wanted.get("state") == "stopped" or updates.get("state") != "stopped", status["problems"]
        return wanted.items() <= updates.items() and saying in updates.get("summary", "") and status

    return wait_for(reached, timeout, interval=3)


def gated(site, name, *commands):
    job = site.submit(name, f"until [ -e /home/manager/{name}.open ]; do sleep 1; done; echo through", *commands)
    site.wait_until_running(name, 300)
    return job


def finish(site, name):
    """Its log counts the starts, since NumJobStarts misses one that is recent when the schedd stops."""
    output(site.ssh(f"touch {name}.open"))
    assert (site.result(name), output(site.ssh(f"grep -c 'Job executing' {name}.log"))) == ("through", "1")


@pytest.fixture
def stream(site):
    site.set(**BOOTED, external_network="ext-net", floating_ip=True, cvmfs_repositories=[], data_volume_size=1)
    site.set(number_of_masters=3, number_of_slaves=1, slave_flavor="m1.large", schedd_flavor="m1.small")
    site.create()
    (stream := Stream(site)).start()
    yield stream
    stream.stop()


def updates_are_off_until_the_parameter_is_set(site, stream):
    for name in NODES:
        output(site.node(name).run("truncate", "--size=0", "/etc/apt/sources.list"))  # The nodes have no route out.
    offer(site, NODES, "1")
    site.booted = boots(site)
    gated(site, "draining")
    assert "set the parameter automatic_updates" in refusal(site.cli("update-nodes"))
    site.set(automatic_updates=True)
    output(site.deploy())


def the_agent_is_drained_and_updated_only_after_its_job(site):
    status = wait_until(site, node="agent-0", step="drain")
    assert (status["machines"][0]["state"], version(site, "agent-0")) == ("draining", "")
    finish(site, "draining")
    wait_until(site, 900, node="balancer-0")
    gated(site, "long")
    site.local_job = gated(site, "local", "universe = local")


def the_leader_is_killed_half_way_and_its_successor_waits_for_it(site):
    leader = wait_until(site, node="balancer-1")["leader"]["name"]
    site.node(leader).cut_off()
    site.sdk.compute.reboot_server(site.servers()[leader], "HARD")
    status = wait_until(site, saying=f"but {leader} does not report")
    assert status["leader"]["name"] != leader
    assert status["updates"]["done"][:2] == ["agent-0", "balancer-0"]
    assert [version(site, name) for name in MASTERS] == [""] * 3
    site.booted |= boots(site, [leader])
    site.node(leader).reconnect()


def the_schedd_node_waits_for_a_job_that_would_be_lost_and_not_for_one_that_runs_on(site):
    wait_until(site, 1200, node="schedd", saying=f"would not outlive the schedd: {site.local_job}")
    assert boots(site, ["schedd"]).items() <= site.booted.items()
    finish(site, "local")
    wait_until(site, 1200, state="idle")
    finish(site, "long")


def every_node_has_the_package_and_has_rebooted_with_the_leader_last(site):
    assert {version(site, name) for name in NODES} == {"1"}
    assert not boots(site).items() & site.booted.items()
    leader, turns = "", []
    for event in json.loads(output(site.cli("events", "--json", "--limit=1000")))["events"]:
        leader = event["subject"] if event["kind"] == "leader" else leader
        if "looks for updates" in event["message"]:
            turns.append((event["subject"], leader))
    done = site.status()["updates"]["done"]
    assert (done[:3], sorted(done), done[-1] in MASTERS) == (NODES[:3], NODES, True)
    assert turns[-1][0] == done[-1]
    assert turns[:-1]
    assert all(node != leader for node, leader in turns[:-1])


def a_bad_update_stops_at_the_first_node(site):
    before = boots(site, NODES[1:])
    offer(site, NODES, "2", breaking="mesos-agent")
    assert "begins" in output(site.cli("update-nodes"))
    problems = {one["code"]: one["message"] for one in wait_until(site, 1200, state="stopped")["problems"]}
    assert re.search("stopped at agent-0: .*mesos-agent.service.*update-nodes", problems["updates_stopped"])
    assert [version(site, name) for name in NODES] == ["2", *["1"] * 6]
    assert boots(site, NODES[1:]) == before


def a_mended_package_and_the_operators_word_let_the_round_end(site):
    offer(site, NODES[1:], "1")
    offer(site, ["agent-0"], "3")
    assert "agent-0 tries again" in output(site.cli("update-nodes"))
    status = wait_until(site, 900, state="idle")
    assert (version(site, "agent-0"), status["machines"][0]["state"]) == ("3", "ready")
    assert not [one for one in status["problems"] if one["code"].startswith("updates")]


def a_bad_image_stops_at_the_first_node(site):
    """The stock image has none of our software, and the test cloud has no route to any."""
    before = site.server_ids()
    site.set(server_image="stock", boot_timeout=150)
    assert "The replacement stopped at agent-0" in refusal(site.deploy())
    assert {name for name, server in site.server_ids().items() if server != before[name]} <= {"agent-0"}


def a_new_image_goes_through_every_node(site):
    before, image = site.server_ids(), site.another_image()
    site.set(server_image=image, master_flavor="m1.large", boot_timeout=600)
    turns = re.findall(r"Replacing ([\w-]+)", output(site.deploy("--replace=agent-0")))
    # The lead can move whenever a master goes, so a unit test checks that whoever has it then goes last.
    assert (sorted(["agent-0", *turns]), turns[:2]) == (sorted(before), ["balancer-0", "balancer-1"])
    servers = site.servers()
    assert {site.sdk.image.get_image(server.image.id).name for server in servers.values()} == {image}
    assert {servers[name].flavor.original_name for name in servers if name.startswith("master")} == {"m1.large"}
    assert "No parameter changes\n  No server stops" in output(site.cli("deploy", "--dry-run"))


def every_job_has_started_once(stream):
    stream.check_that_every_job_started_once()


@pytest.mark.timeout(5400)
def test_a_highly_available_cluster_updates_itself_and_gets_a_new_image_under_a_stream_of_jobs(story):
    story(
        updates_are_off_until_the_parameter_is_set,
        the_agent_is_drained_and_updated_only_after_its_job,
        the_leader_is_killed_half_way_and_its_successor_waits_for_it,
        the_schedd_node_waits_for_a_job_that_would_be_lost_and_not_for_one_that_runs_on,
        every_node_has_the_package_and_has_rebooted_with_the_leader_last,
        a_bad_update_stops_at_the_first_node,
        a_mended_package_and_the_operators_word_let_the_round_end,
        a_bad_image_stops_at_the_first_node,
        a_new_image_goes_through_every_node,
        every_job_has_started_once,
    )


@pytest.fixture
def compact(cloud, tmp_path):
    with Mirror(cloud.prebuilt.resolve().with_name(image.MIRROR), ADDRESS).serving() as mirror:
        site = TerraformSite(cloud, tmp_path)
        output(site.cli("init", ".", "--terraform", "--example=compact"))
        site.set(**BOOTED, automatic_updates=True, mirror=mirror.url, pools={"cpu": {"flavor": "m1.medium", "max": 1}})
        output(site.tofu("init"))
        output(site.tofu("apply", "-auto-approve"))
        yield site
        site.clear()


@pytest.mark.timeout(2400)
def test_a_compact_cluster_of_terraforms_updates_its_one_node_under_a_running_job(compact):
    site = compact
    wait_until(site, state="idle", done=["schedd"])
    builder = wait_for(lambda: [one for one in site.status().get("vms", ()) if one["pool"].endswith(".build")], 300)
    name = builder[0]["name"]
    wait_for(lambda: name in site.servers() and site.servers()[name].status == "ACTIVE", 300, interval=2)
    wait_for(lambda: re.search("(?s)install the system's updates.*start Docker", site.node(name).console()), 300, 1)
    offer(site, ["schedd"], "1")
    before, node = boots(site, ["schedd"]), site.node("schedd")
    gated(site, "long")
    output(site.cli("update-nodes"))
    # The reboot waits until that job is a minute old. No other may start meanwhile, though the worker has room.
    wait_for(lambda: node.run("test", "-e", NO_STARTS).returncode == 0, 120, interval=1)
    site.submit("held_back", "date +%s")
    wait_until(site, 900, state="idle")
    assert (version(site, "schedd"), boots(site, ["schedd"]) != before) == ("1", True)
    assert int(site.result("held_back")) >= int(output(site.ssh('date +%s --date="$(ps -o lstart= 1)"')))
    finish(site, "long")
