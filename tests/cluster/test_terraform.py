"""The example `compact` through the real OpenTofu, on a cloud with no Heat and with only a restricted credential."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from condor_mesos.cloud import images
from tests.cluster import accounts, compact, traits
from tests.cluster.site import BOOTED, output, refusal
from tests.cluster.terraform import TerraformSite
from tests.harness import wait_for

CPU = {"flavor": "m1.medium", "max": 2, "scratch_volume_size": "1 GB"}
SETTINGS = {"build_images": False, "machine_idle_timeout": "1h"}  # One VM serves every step.


@pytest.fixture(scope="module")
def site(cloud, tmp_path_factory):
    with traits.no_heat(cloud):
        site = TerraformSite(cloud, tmp_path_factory.mktemp("site"))
        site.before = site.inventory()
        yield site
        site.clear()


def init_and_apply_make_one_server(site):
    output(site.cli("init", ".", "--terraform", "--example=compact"))
    site.set(**BOOTED, pools={"cpu": CPU}, settings=SETTINGS)
    assert "The standing servers cost 17,520 core-hours a year.\nNo problem" in output(site.cli("check"))
    output(site.tofu("init"))
    assert "schedd: ready" in output(site.tofu("apply", "-auto-approve"))
    assert set(site.servers()) == {"schedd"}


def a_job_brings_a_vm_from_zero_and_returns_its_output(site):
    site.submit("first", "uname -n")
    assert site.result("first", 300) == (vm := site.status()["vms"][0]["name"])
    assert output(site.cli("ssh", vm, "--", "uname -n")) == vm
    assert json.loads(output(site.cli("why", "--json")))["job"] is None


def a_second_plan_is_empty_and_one_that_would_replace_the_node_is_refused(site):
    assert "No changes" in output(site.tofu("plan", "-detailed-exitcode"))
    assert "ssh_key_name cannot change" in refusal(site.tofu("plan", "-var=ssh_key_name=other"))


def a_changed_pool_is_applied_with_no_server_replaced(site):
    before = site.server_ids()
    site.set(pools={"cpu": CPU | {"max": 3}, "big": {"flavor": "m1.large", "max": 1}}, data_volume_size=60)
    assert "The cluster is ready" in output(site.cli("deploy", "--yes"))
    wait_for(lambda: "big" in (pool["name"] for pool in site.status().get("pools", ())))
    assert site.server_ids() == before
    assert sorted(volume.size for volume in site.sdk.block_storage.volumes()) == [1, 60]
    said = output(site.cli("upgrade"))
    assert all(f"{name}: already runs" in said for name in before)


def the_ledger_has_the_jobs_and_the_servers(site):
    accounts.agrees_with_the_history_and_with_nova(site)


def a_credential_that_lapses_soon_is_warned_of(site):
    soon = datetime.now(UTC) + timedelta(days=13)
    site.environment = site.by_credential(expires_at=f"{soon:%FT%T}")
    assert site.environment["OS_APPLICATION_CREDENTIAL_ID"] in output(site.cli("credential", "rotate"))
    assert f"lapses on {soon:%F}" in output(site.cli("check"))
    warning = f"credential is good until {soon:%F}"
    wait_for(lambda: any(warning in one["message"] for one in site.status().get("problems", ())), 240, interval=2)


def destroy_with_a_busy_vm_and_a_dead_master_leaves_only_the_data_volume(site):
    site.submit("last", "sleep 3000")
    site.wait_until_running("last", 300)
    assert "the queue holds 1 job" in refusal(site.cli("destroy", "--yes"))
    marks = {images.PROPERTY: json.dumps(["condor-mesos-own", "cpu", "", "", 0])}
    marks[images.OWNER] = f"{site.servers()['schedd'].metadata['condor-mesos']} {site.name}"
    site.sdk.image.create_image(
        "condor-mesos-own", data=bytes(1024), disk_format="raw", container_format="bare", **marks
    )
    site.cloud.connect("admin").compute.reset_server_state(site.server_ids()["schedd"], "error")
    output(site.tofu("destroy", "-auto-approve"))
    assert site.inventory() == site.before
    assert [one.name for one in site.sdk.image.images() if one.name.startswith("condor-mesos")] == []
    (volume,) = site.sdk.block_storage.volumes()
    assert (volume.name, volume.status) == (f"{site.name}-data", "available")
    assert set(volume.metadata) <= {"condor-mesos", "condor-mesos-data", "readonly"}


@pytest.mark.timeout(1800)
def test_the_life_of_a_compact_cluster_with_no_heat(story):
    story(
        init_and_apply_make_one_server,
        a_job_brings_a_vm_from_zero_and_returns_its_output,
        compact.users_and_jobs_reach_neither_the_control_ports_nor_the_credential,
        a_second_plan_is_empty_and_one_that_would_replace_the_node_is_refused,
        a_changed_pool_is_applied_with_no_server_replaced,
        the_ledger_has_the_jobs_and_the_servers,
        a_credential_that_lapses_soon_is_warned_of,
        destroy_with_a_busy_vm_and_a_dead_master_leaves_only_the_data_volume,
    )
