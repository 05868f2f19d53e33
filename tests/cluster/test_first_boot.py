"""The defaults, from a bare Debian that holds nothing of ours. Every node installs itself from a mirror in the hub.

TEST_DEBIAN names the release. It is Debian 12 unless `make test-long` asks for 13.
"""

import json
import re
import subprocess
import time

import pytest

from condor_mesos.executor.spec import NODE_IMAGE
from tests.cluster import image
from tests.cluster.rig import images
from tests.cluster.rig.images import SUITE
from tests.cluster.rig.mirror import Mirror
from tests.cluster.rig.plane.layout import ADDRESS
from tests.cluster.site import output, refusal
from tests.harness import wait_for

STAND_IN = "198.51.100.9"  # For an address that jobs may not reach.
OUTAGE_SECONDS = 15  # Longer than apt and pip try by themselves.
TOOLS = "gcc g++ gfortran make git curl rsync tar unzip xz zstd python3 apptainer micromamba condor_version"
BESSEL = r"""
#include <stdio.h>
#include <gsl/gsl_sf_bessel.h>
int main(void) { printf("%.6f\n", gsl_sf_bessel_J0(5.0)); }
"""


class Unsteady(Mirror):
    """It has one outage for each way of downloading, which begins when a node first asks for such a file."""

    FILES = ("bookworm/InRelease|trixie/InRelease", "/simple/kazoo/", "/haproxy_", "/mesos.scheduler-")
    OF_AGENTS = "/docker.io_"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.outages, self.of_agents = {}, {}

    def fails(self, client, path):
        now = time.monotonic()
        begun = [self.outages.setdefault(pattern, now) for pattern in self.FILES if re.search(pattern, path)]
        begun += [self.of_agents.setdefault(client, now)] if self.OF_AGENTS in path else []
        return any(now < start + OUTAGE_SECONDS for start in begun)


@pytest.fixture(scope="module")
def mirror(cloud):
    folder = cloud.prebuilt.resolve().with_name(image.MIRROR)
    with Unsteady(folder, ADDRESS).serving() as server:
        yield server


@pytest.fixture(scope="module")
def pools(cloud):
    """Only Nova knows of the ephemeral disk. A test node has no devices, and offers the machine's own disk."""
    nova = cloud.connect("admin").compute
    flavor = nova.create_flavor(name="io.700GB", vcpus=4, ram=8192, disk=2, ephemeral=700)
    yield {"cpu": {"flavor": flavor.name, "max": 10}}
    nova.delete_flavor(flavor)


@pytest.fixture(scope="module")
def site(mirror, pools, module_site):
    site = module_site
    output(site.cli("init", "example", "--example=elastic"))
    credential = site.sdk.identity.create_application_credential(site.sdk.current_user_id, site.name)
    site.set_example(
        "example",
        ssh_key_name="test",
        server_image="stock",
        network="private",
        mirror=mirror.url,
        pools=pools,
        application_credential_id=credential.id,
        application_credential_secret=credential.secret,
    )
    site.create()
    return site


def the_vm(site):
    (vm,) = (vm for vm in site.status()["vms"] if vm["pool"] == "cpu")
    return site.node(vm["name"])


def the_nodes_install_themselves_through_the_mirrors_outages(site, mirror):
    assert not [path for path in ("opt/condor-mesos", "usr/bin/docker") if (images.stock() / path).exists()]
    assert {name for name in site.servers() if "-build-" not in name} == {"master-0", "schedd"}
    assert len(mirror.outages) == len(mirror.FILES)
    consoles = "".join(site.node(name).console() for name in ("master-0", "schedd"))
    assert consoles.count("Trying again") >= len(mirror.FILES)


def a_job_brings_a_vm_from_zero_and_runs_in_an_image_of_that_vms_system(site):
    facts = "grep ^VERSION_CODENAME= /etc/os-release; echo zone=$TZ; condor_version; gcc --version"
    site.submit(
        "first",
        f"set -e; {facts}; type {TOOLS} >&2; ls /.dockerenv >&2; apptainer --version >&2\n"
        "python3 -m venv $_CONDOR_SCRATCH_DIR/venv; echo done",
        "request_disk = 3 GB",  # More than the flavor's root disk.
    )
    assert site.result("first", 900) == output(site.ssh(facts)) + "\n\ndone"
    assert f"VERSION_CODENAME={SUITE}" in site.result("first")
    assert output(the_vm(site).run("docker", "ps", "--format={{.Image}}")) == NODE_IMAGE
    assert re.fullmatch(r"2\.\d+\.\d+", output(site.ssh("micromamba --version")))


def setup_events(site):
    return [one for one in json.loads(output(site.cli("events", "--json")))["events"] if one["kind"] == "setup"]


def that_vm_has_told_the_leader_of_the_mirrors_outage_and_of_its_end(site):
    (vm,) = (vm for vm in site.status()["vms"] if vm["pool"] == "cpu")
    first, *_, last = (one["message"] for one in setup_events(site) if one["subject"] == vm["name"])
    assert "step 'install Docker' is held up" in first and "has got past its fault" in last
    assert (vm["state"], vm["reason"]) == ("joined", "")


def the_image_holds_none_of_its_nodes_secrets(site):
    listing = "ls -d /etc/condor-mesos /etc/shadow /etc/ssh/*_key /var/lib/cloud /var/lib/consul /root/.ssh /etc/passwd"
    assert len(the_vm(site).run("sh", "-c", listing).stdout.split()) >= 7
    inside = the_vm(site).run("docker", "run", "--rm", "--network=none", NODE_IMAGE, "sh", "-c", listing)
    assert inside.stdout.split() == ["/etc/passwd"]


def own_images(site):
    return [one for one in site.sdk.image.images() if one.name.startswith("condor-mesos-cpu-")]


def the_leader_makes_an_image_and_proves_it_with_a_job(site):
    def proven():
        assert "image" not in [one["code"] for one in site.status().get("problems", [])], site.status()["problems"]
        return [one for one in own_images(site) if one.tags]

    (made,) = wait_for(proven, 600, interval=3)
    tried = f"condor_history -limit 1 -constraint 'ImageOnTrial == \"{made.id}\"' -af ExitCode"
    assert wait_for(lambda: site.ssh(tried).stdout.strip(), interval=1) == "0"
    for vm in site.status()["vms"]:
        site.cli("drain", vm["name"])
    wait_for(lambda: site.status().get("vms") == [], 240, interval=2)


def that_image_holds_no_secret_host_key_or_machine_id(site, cloud):
    master = site.heat("GET", "resources/master_document/metadata").json()["metadata"]
    secrets = [*master["secrets"].values(), master["credential"]["secret"], master["code"]["password"]]
    root, docker = cloud.snapshot_folders(own_images(site)[0].id)
    search = [
        "grep",
        "--recursive",
        "--devices=skip",
        "--files-with-matches",
        "--fixed-strings",
        "--file=-",
        root,
        docker,
    ]
    found = site.run(*search, input="\n".join([*secrets, "condor-mesos.contents"])).stdout.split()
    labelled = site.run(*search, input="condor-mesos.contents").stdout.split()  # It shows that the search finds things.
    assert found == labelled and any(path.startswith(str(docker)) for path in labelled)
    assert (root / "etc/machine-id").read_text() == ""
    own = ("etc/ssh/ssh_host_*", "etc/condor-mesos/*", "var/lib/cloud/instances/*", "home/*/.ssh/authorized_keys")
    assert [path for pattern in own for path in root.glob(pattern) if not path.is_char_device()] == []


def a_job_from_zero_then_gets_a_vm_that_installs_nothing(site, mirror):
    mirror.asked.clear()
    site.submit("second", "gcc --version >&2; echo ran")
    assert site.result("second", 300) == "ran"
    vm, (made,) = the_vm(site), own_images(site)
    assert (site.sdk.compute.get_server(vm.id).image.id, mirror.asked) == (made.id, [])
    created = output(vm.run("docker", "image", "inspect", "--format={{.Created}}", NODE_IMAGE))
    assert created[:19] <= made.created_at[:19]
    assert "-trial-" not in str(site.status()["problems"])


def a_running_vm_follows_the_stack_and_a_c_program_finds_its_library_from_packages(site, mirror):
    subprocess.run(["ip", "address", "replace", STAND_IN, "dev", "lo"], check=True)
    vm, gate = the_vm(site), "until [ -e ~/open ]; do sleep 0.5; done"
    running = site.submit("running", f"{gate}; echo through")
    site.wait_until_running("running")
    with Mirror(images.stock(), STAND_IN).serving() as listener:
        reach = f"curl --silent --fail --output /dev/null {listener.url}/ && echo open || echo closed"
        assert output(vm.run("setpriv", "--reuid=20000", "sh", "-c", reach)) == "open"
        mirror.asked.clear()
        site.set(packages=[*image.FOR_TESTS], root_only_addresses=[STAND_IN])
        site.set(mirror="http://mirror.invalid", proxy=mirror.url)
        # Later steps would otherwise wait for another VM, and share the machine with a builder.
        site.set(settings={"machine_idle_timeout": "1h", "build_images": False})
        assert "may get an old worker" in output(site.deploy())
        site.prompt_nodes()
        wait_for(lambda: [one["state"] for one in site.status().get("workers", [])] == ["retiring"], 400, interval=2)
        assert output(vm.run("setpriv", "--reuid=20000", "sh", "-c", reach)) == "closed"
    assert {(client, host) for client, host, path in mirror.asked if "libgsl-dev" in path} == {
        (node.address, "mirror.invalid") for node in (vm, site.node("schedd"))
    }
    output(site.ssh(f"touch open; cat >bessel.c <<'C'{BESSEL}C\ngcc bessel.c -o bessel $(pkg-config --libs gsl)"))
    assert (site.result("running"), site.job(running, "NumJobStarts")) == ("through", "1")
    site.submit("bessel", "./bessel; ldd bessel | grep -c libgsl.so; hostname")
    assert site.result("bessel", 300).split() == ["-0.177597", "1", vm.name.removeprefix(f"{site.name}-")]


def the_default_image_runs_a_container_that_was_built_on_the_schedd_node(site):
    site.set(container_jobs=True)
    output(site.deploy())
    build = """mkdir -p folder/{etc,dev,proc,sys,tmp}; echo 'Only in the image' >folder/etc/os-release
        cp -L --parents /bin/cat /bin/sh /lib64/ld-linux-x86-64.so.2 /lib/x86_64-linux-gnu/libc.so.6 folder
        apptainer build one.sif folder"""
    output(site.ssh(build))
    program = ("executable = /bin/cat", "transfer_executable = false", "arguments = /etc/os-release")
    site.submit("contained", "", "container_image = one.sif", *program)
    assert site.result("contained", 300) == "Only in the image"


def upgrades_of_the_system_restart_none_of_our_services(site):
    def pids():
        return {unit: output(schedd.run("systemctl", "show", "-P", "MainPID", unit)) for unit in units}

    schedd, units = site.node("schedd"), ("haproxy", "condor-mesos-dns", "condor", "consul", "ssh")
    before = pids()
    apt = "DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=a apt-get --yes install --reinstall haproxy dnsmasq-base"
    stale = (
        "cp /usr/sbin/sshd /usr/sbin/sshd.new; mv /usr/sbin/sshd.new /usr/sbin/sshd"  # It shows that others restart.
    )
    output(schedd.run("sh", "-ec", f"{stale}; {apt}; needrestart -l -r a"))
    assert {unit for unit, pid in pids().items() if pid != before[unit]} == {"ssh"}


def failing(site, pool):
    """The pool's VMs that have reported the package that does not exist."""
    return [vm for vm in site.status().get("vms", []) if vm["pool"] == pool and "libnothing.dev" in vm["reason"]]


def a_package_that_does_not_exist_fails_the_update_at_once_and_is_named(site, pools):
    late = {"flavor": "m1.small", "image": "prebuilt", "min": 1, "max": 1, "worker_attributes": {"Late": True}}
    site.set(packages=["libgsl-dev", "libnothing.dev"], pools=pools | {"late": late})
    said = refusal(site.deploy())
    assert "step 'install `packages`' failed" in said and "libnothing.dev" in said


def a_running_vm_and_a_new_one_tell_the_leader_of_that_package(site):
    job = site.submit("late", "true", "requirements = TARGET.Late =?= true")
    (running,) = wait_for(lambda: failing(site, "cpu"), 240, interval=2)
    (new,) = wait_for(lambda: failing(site, "late"), 300, interval=2)
    assert running["state"] == "joined" and new["state"] in ("ordered", "booting")
    assert "step 'install `packages`' failed" in new["reason"]
    wait_for(lambda: "libnothing.dev" in site.ssh(f"condor-mesos why {job}").stdout, 120, interval=1)
    told = {one["subject"] for one in setup_events(site) if "libnothing.dev" in one["message"]}
    assert told >= {running["name"], new["name"]}
    assert "libnothing.dev" in output(site.cli("logs", new["name"]))
    output(site.ssh(f"condor_rm {job}"))


def a_package_that_would_remove_docker_is_refused(site):
    site.set(packages=["libgsl-dev", "podman-docker"])
    said = refusal(site.deploy())
    assert "step 'install `packages`' failed" in said and "podman-docker" in said


@pytest.mark.timeout(2400)
def test_the_defaults_from_a_bare_system(story):
    story(
        the_nodes_install_themselves_through_the_mirrors_outages,
        a_job_brings_a_vm_from_zero_and_runs_in_an_image_of_that_vms_system,
        that_vm_has_told_the_leader_of_the_mirrors_outage_and_of_its_end,
        the_image_holds_none_of_its_nodes_secrets,
        the_leader_makes_an_image_and_proves_it_with_a_job,
        that_image_holds_no_secret_host_key_or_machine_id,
        a_job_from_zero_then_gets_a_vm_that_installs_nothing,
        a_running_vm_follows_the_stack_and_a_c_program_finds_its_library_from_packages,
        the_default_image_runs_a_container_that_was_built_on_the_schedd_node,
        upgrades_of_the_system_restart_none_of_our_services,
        a_package_that_does_not_exist_fails_the_update_at_once_and_is_named,
        a_running_vm_and_a_new_one_tell_the_leader_of_that_package,
        a_package_that_would_remove_docker_is_refused,
    )
