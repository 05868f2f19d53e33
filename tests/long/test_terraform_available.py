"""The example `highly-available` through HashiCorp's Terraform."""

import subprocess

import pytest

from tests.cluster.site import BOOTED, output
from tests.cluster.terraform import TerraformSite
from tests.harness import wait_for


@pytest.fixture(scope="module")
def site(cloud, tmp_path_factory):
    site = TerraformSite(cloud, tmp_path_factory.mktemp("site"))
    site.program, site.before = "terraform", site.inventory()
    yield site
    site.clear()


def apply_makes_eight_servers(site):
    output(site.cli("init", ".", "--terraform", "--example=highly-available"))
    site.set(**BOOTED | {"boot_timeout": 1200}, scratch_volume_size=1)
    output(site.tofu("init"))
    with (log := site.folder / "apply.log").open("w") as file:
        command = [site.program, "apply", "-auto-approve"]
        apply = subprocess.Popen(command, env=site.environment, cwd=site.folder, stdout=file, stderr=file)
    wait_for(lambda: apply.poll() is not None or site.cloud.route_floating_ips(), 600, interval=2)
    assert apply.wait() == 0, log.read_text()[-5000:]
    assert len(site.servers()) == 8
    assert "No changes" in output(site.tofu("plan", "-detailed-exitcode"))
    holders = [
        name for name in ("balancer-0", "balancer-1") if output(site.node(name).run("hostname", "-I")).split()[1:]
    ]
    assert len(holders) == 1


def a_job_outlives_the_leading_master_which_deploy_then_replaces(site):
    job = site.submit("long", "until [ -e ~/go ]; do sleep 1; done; echo done", "getenv = HOME")
    site.wait_until_running("long", 300)
    before, lost = site.server_ids(), site.status()["leader"]["name"]
    site.sdk.delete_server(before[lost], wait=True)
    wait_for(lambda: site.status().get("leader", {}).get("name") not in (None, lost), 180, interval=2)
    site.submit("next", "echo ran")
    assert site.result("next", 300) == "ran"
    output(site.cli("deploy", "--yes"))
    assert {name for name, server in site.server_ids().items() if server != before[name]} == {lost}
    output(site.ssh("touch go"))
    assert (site.result("long"), site.job(job, "NumJobStarts")) == ("done", "1")


def fewer_agents_wait_for_their_jobs_and_destroy_leaves_nothing(site):
    site.submit("busy", "until [ -e ~/stop ]; do sleep 1; done", "getenv = HOME")
    site.wait_until_running("busy", 300)
    site.set(number_of_slaves=0)
    refused = site.cli("deploy", "--yes", "--drain-timeout=5s")
    assert ("still run jobs" in refused.stderr, len(site.servers())) == (True, 8)
    output(site.ssh("touch stop; condor_wait busy.log"))
    output(site.cli("destroy", "--yes", "--force", "--delete-data"))
    assert (site.inventory(), [*site.sdk.block_storage.volumes()]) == (site.before, [])


@pytest.mark.timeout(3000)
def test_the_life_of_a_highly_available_cluster_of_terraforms(story):
    story(
        apply_makes_eight_servers,
        a_job_outlives_the_leading_master_which_deploy_then_replaces,
        fewer_agents_wait_for_their_jobs_and_destroy_leaves_nothing,
    )
