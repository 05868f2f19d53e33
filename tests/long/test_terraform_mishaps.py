"""A compact cluster of Terraform's whose operator mistypes, presses Ctrl-C, and loses its one server."""

import os
import signal
import subprocess

import pytest

from tests.cluster import traits
from tests.cluster.site import BOOTED, output, refusal
from tests.cluster.terraform import TerraformSite
from tests.harness import CLI, wait_for


@pytest.fixture(scope="module")
def site(cloud, tmp_path_factory):
    with traits.no_heat(cloud):
        site = TerraformSite(cloud, tmp_path_factory.mktemp("site"))
        site.before = site.inventory()
        output(site.cli("init", ".", "--terraform", "--example=compact"))
        site.set(**BOOTED, pools={"cpu": {"flavor": "m1.medium", "max": 1}}, settings={"build_images": False})
        yield site
        site.clear()


def a_mistyped_variable_is_refused_with_its_name(site):
    for content, advice in (
        (b'pakages = ["htop"]', "There is no variable pakages. Did you mean packages?"),
        (b'data_volume_size = "20 GB"', "takes no unit"),
        (b"settings = { machine_idle_timeout = 10m }", "needs quotes"),
        ("job_lease = 600".encode("utf-16"), "UTF-8"),
    ):
        (site.folder / "z.auto.tfvars").write_bytes(content)
        assert advice in (said := refusal(site.cli("check"))) and "bug" not in said
    (site.folder / "z.auto.tfvars").unlink()


def after_ctrl_c_the_same_command_goes_on(site):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        [*CLI, "deploy"], env=site.environment, cwd=site.folder, process_group=0, **streams
    ) as deploy:
        next(line for line in deploy.stdout if 'node["schedd"]: Creating' in line)
        os.killpg(deploy.pid, signal.SIGINT)
        assert "the same command goes on" in deploy.stdout.read()
    assert "The cluster is ready" in output(site.cli("deploy"))
    assert "have that credential already" in refusal(site.cli("credential", "rotate"))


def check_knows_what_cannot_change_and_deploy_names_what_does(site):
    site.set(root_volume_size=20)
    assert "its root_volume_size changes" in refusal(site.cli("check"))
    site.set(root_volume_size=0, max_workers="7")
    assert 'max_workers: "" -> "7"' in output(site.cli("deploy", "--dry-run"))


def lose_the_server(site):
    site.sdk.compute.delete_server(site.server_ids()["schedd"])
    wait_for(lambda: "schedd" not in site.servers(), interval=1)


def a_lost_server_is_made_again_with_its_queue(site):
    job = site.submit("kept", "sleep 3000", "hold = true")
    lose_the_server(site)
    output(site.cli("deploy"))
    output(site.ssh(f"condor_release {job}"))
    site.wait_until_running("kept", 300)


def with_no_standing_server_destroy_still_leaves_only_the_volume(site):
    lose_the_server(site)
    output(site.cli("destroy", "--yes", "--force", cwd="/"))
    assert site.inventory() == site.before
    assert "no stack named" in refusal(site.cli("status"))


@pytest.mark.timeout(1800)
def test_it_recovers_from_each(story):
    story(
        a_mistyped_variable_is_refused_with_its_name,
        after_ctrl_c_the_same_command_goes_on,
        check_knows_what_cannot_change_and_deploy_names_what_does,
        a_lost_server_is_made_again_with_its_queue,
        with_no_standing_server_destroy_still_leaves_only_the_volume,
    )
