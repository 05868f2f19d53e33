"""One data volume through three clusters, each of which is stopped or backed up: Heat's, Terraform's, and Heat's."""

import contextlib
import json
import signal
import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from tests import guides
from tests.cluster import accounts
from tests.cluster.site import BOOTED, SMALLEST, Site, output, refusal
from tests.cluster.terraform import TerraformSite
from tests.harness import wait_for

PATIENT = BOOTED | {"boot_timeout": 1200}
POOL = {"flavor": "m1.medium", "max": 1}
NO_IMAGES = {"build_images": False}
STOPPED = "is stopped. `condor-mesos start` brings it back"
GATE = "echo >>~/{0}.starts; until [ -e ~/{0}.go ]; do sleep 1; done; echo done"
TAKE, TAKE_AND_KEEP, LIST, RESTORE = guides.commands("docs/backups.md")
STOP, START = guides.commands("docs/stopping.md")


@pytest.fixture
def sites(cloud, tmp_path_factory):
    made = SimpleNamespace(
        first=Site(cloud, tmp_path_factory.mktemp("first")),
        second=TerraformSite(cloud, tmp_path_factory.mktemp("second")),
        third=Site(cloud, tmp_path_factory.mktemp("third")),
    )
    yield made
    for site in (made.first, made.third):
        site.cli("destroy", "--yes", "--force")
    made.second.tofu("destroy", "-auto-approve")
    cinder = made.first.sdk.block_storage
    for snapshot in cinder.snapshots():
        cinder.delete_snapshot(snapshot)
    wait_for(lambda: not [*cinder.snapshots()])
    made.first.clear()


def typed(site, command):
    return site.run("bash", "-ec", command)


def statuses(site):
    return {server.status for server in site.servers().values()}


def problems(site):
    return {one["code"]: one["message"] for one in site.status()["problems"]}


def why(site, job):
    """Nothing while no leader answers."""
    result = site.cli("why", job, "--json")
    return json.loads(result.stdout)["answers"][0] if result.returncode == 0 else {}


def backups(site, scheduled):
    listed = json.loads(output(typed(site, f"{LIST} --json")))["backups"]
    return [one for one in listed if one["scheduled"] is scheduled]


def run_gated(site, name):
    job = site.submit(name, GATE.format(name), "getenv = HOME")
    wait_for(lambda: starts(site, name), 400, interval=2)
    return job


def starts(site, name):
    return site.ssh(f"cat {name}.starts").stdout.count("\n")


def stop_that_waits(site):
    process = site.start("stop", "--wait=20m")
    assert process.stdout.readline() == "No new job starts.\n"
    return process


def a_highly_available_cluster_with_a_fixed_agent_and_a_pools_minimum_has_a_user(sites):
    site, sizes = (
        sites.first,
        {"number_of_masters": 3, "number_of_loadbalancers": 2, "number_of_slaves": 1, "data_volume_size": 5},
    )
    pools = {"cpu": POOL | {"min": 1, "takes": "TARGET.Elastic =?= true"}}
    site.set(
        **PATIENT | SMALLEST | sizes, pools=pools, settings=NO_IMAGES | {"backup_every": "2m", "backups_to_keep": 2}
    )
    output(site.deploy())
    ada = site.add_user("ada")
    output(site.ssh("echo thesis >work; chmod 640 work", **ada))
    wait_for(lambda: [vm["state"] for vm in site.status().get("vms", ())] == ["joined"], 600, interval=3)


def a_stop_that_refuses_or_is_interrupted_leaves_the_cluster_at_work(sites):
    site = sites.first
    run_gated(site, "long")
    before = site.server_ids()
    assert "Refusing: the cluster runs 1 job" in refusal(typed(site, STOP))
    assert "the wait for 1 job to end is over" in refusal(site.cli("stop", "--wait=3s"))
    assert "stopping" not in problems(site)
    (process := stop_that_waits(site)).send_signal(signal.SIGTERM)  # It acts as Ctrl-C, which a background job ignores.
    assert ("The stop is called off" in process.stdout.read(), process.wait()) == (True, 1)
    assert ("stopping" in problems(site), site.server_ids(), statuses(site)) == (False, before, {"ACTIVE"})


def stop_waits_for_the_running_job_and_leaves_no_server_active(sites):
    site = sites.first
    output(site.cli("pause", "--scale-down"))
    process = stop_that_waits(site)
    job = site.submit("queued", "echo ran")
    wait_for(lambda: why(site, job).get("code") == "stopping", interval=1)
    output(site.ssh("touch long.go"))
    said = process.stdout.read()
    assert process.wait() == 0, said
    assert (statuses(site), len(site.servers())) == ({"SHUTOFF"}, 7)
    for command in ("status", "ssh schedd", "deploy", "upgrade", "destroy --yes"):
        assert STOPPED in refusal(site.cli(*command.split()))


def a_stop_that_was_half_done_is_finished(sites):
    site = sites.first
    site.sdk.compute.start_server(site.server_ids()["master-1"])
    assert output(typed(site, STOP)).splitlines()[0] == "master-1: stopped"
    assert statuses(site) == {"SHUTOFF"}


def after_start_the_queued_job_runs_and_the_pause_holds(sites):
    site = sites.first
    assert "The cluster is ready" in output(typed(site, START))
    status = site.status()
    assert (status["jobs"]["stale"], status["scale_down_paused"]) == (False, True)
    assert ("agent-0", "ready") in [(one["name"], one["state"]) for one in status["machines"]]
    assert (site.result("queued", 600), site.result("long"), starts(site, "long")) == ("ran", "done", 1)
    switched_on = datetime.fromisoformat(site.servers()["schedd"].updated_at).timestamp()
    assert int(site.job("2.0", "JobStartDate")) >= switched_on
    wait_for(lambda: [vm["state"] for vm in site.status()["vms"]] == ["joined"], 600, interval=3)


def after_a_power_cut_a_job_is_not_called_running_and_does_not_wait_for_its_lease(sites):
    site = sites.first
    job, servers = run_gated(site, "cut"), site.server_ids()
    for server in servers.values():
        site.cloud.call("power_off", server=server)
    for name in servers.keys() - {"agent-0"}:
        site.cloud.call("power_on", server=servers[name])
    answer = wait_for(lambda: (found := why(site, job)).get("state", "unknown") != "unknown" and found, 400, interval=1)
    assert (answer["state"], site.job(job, "JobStatus")) == ("disconnected", "2")
    assert "has lost touch with its worker" in answer["cause"]
    assert why(site, job.partition(".")[0])["state"] == "disconnected"
    site.cloud.call("power_on", server=servers["agent-0"])
    wait_for(lambda: starts(site, "cut") == 2, 400, interval=2)  # Its lease is 1,200 s.
    wait_for(lambda: why(site, job).get("state") == "running", 30, interval=1)
    output(site.ssh("touch cut.go"))
    assert site.result("cut") == "done"


def the_schedule_goes_on_under_each_leader_and_prunes_only_its_own(sites):
    site = sites.first
    output(typed(site, TAKE))
    by_hand, before = backups(site, scheduled=False), {one["id"] for one in backups(site, scheduled=True)}
    output(site.node(site.status()["leader"]["name"]).run("systemctl", "restart", "condor-mesos"))

    def renewed():
        found = backups(site, scheduled=True)
        return [one["status"] for one in found] == ["available"] * 2 and found[1]["id"] not in before and found

    older, newer = wait_for(renewed, 400, interval=5)
    assert newer["made_at"] - older["made_at"] >= 120
    assert (len(by_hand), backups(site, scheduled=False)) == (1, by_hand)


@contextlib.contextmanager
def no_quota_for_snapshots(site):
    cinder, path = site.cloud.connect("admin").block_storage, f"/os-quota-sets/{site.sdk.current_project_id}"
    cinder.put(path, json={"quota_set": {"snapshots": 0}}, raise_exc=True)
    try:
        yield
    finally:
        cinder.put(path, json={"quota_set": {"snapshots": 10}}, raise_exc=True)


def a_schedule_that_fails_is_a_problem(sites):
    with no_quota_for_snapshots(site := sites.first):
        assert "Maximum number of snapshots" in refusal(typed(site, TAKE))
        assert "Maximum number of snapshots" in wait_for(lambda: problems(site).get("backup"), 200, interval=3)


def back_up_destroy_and_restore(site):
    """Returns the new volume. A job is in its queue, which needs a name that only the next cluster's workers have."""
    site.submit("kept", "echo ran", f'requirements = TARGET.After =?= "{site.name}"')
    (site.folder / "usage.json").write_text(json.dumps(wait_for(lambda: accounts.used(site))))
    output(typed(site, STOP))
    output(typed(site, TAKE_AND_KEEP))
    assert "Nothing was deleted: the data volume has" in refusal(
        site.cli("destroy", "--yes", "--force", "--delete-data")
    )
    assert site.servers()
    assert "The cluster is shelved" in output(site.cli("stop", "--shelve"))
    output(site.cli("destroy", "--yes", "--force"))
    volume = site.sdk.block_storage.get_volume(output(typed(site, RESTORE)).split()[-1])
    assert (site.servers(), volume.status, volume.metadata) == ({}, "available", {})
    return volume.id


def has_all_of(site, earlier, first):
    ada = {"user": "ada", "key": first.folder / "ada"}
    assert output(site.ssh("cat work; stat -c '%U %a' work", **ada)) == "thesis\nada 640"
    before = json.loads((earlier.folder / "usage.json").read_text())
    assert accounts.used(site)["manager"] >= before["manager"] > 0
    assert site.result("kept", 600) == "ran"
    output(site.ssh("rm kept.*"))


def a_backup_outlasts_its_cluster(sites):
    sites.second.parameters["data_volume_id"] = volume = back_up_destroy_and_restore(site := sites.first)
    said, backup = site.cli("check").stdout, backups(site, scheduled=False)[0]
    assert f"left the volume {backup['volume']}" in said and f"the restored volume {volume}" in said
    assert "backup_every is only 2m" in said
    site.set(data_volume_id=backup["id"])
    assert "data_volume_id names a back-up" in refusal(site.cli("check"))


def a_compact_cluster_of_terraforms_has_the_files_the_users_the_queue_and_the_ledger(sites):
    site, settings = sites.second, NO_IMAGES | {"backup_every": "1d", "worker_attributes": {"After": sites.first.name}}
    output(site.cli("init", ".", "--terraform", "--example=compact"))
    site.set(**PATIENT, pools={"cpu": POOL}, settings=settings)
    output(site.cli("deploy", "--yes"))
    has_all_of(site, sites.first, sites.first)
    assert [one["status"] for one in backups(site, scheduled=True)] == ["available"]


def a_forced_stop_shelves_it_and_the_ledger_does_not_bill_that_time(sites):
    site = sites.second
    run_gated(site, "forced")
    assert "The cluster is shelved" in output(site.cli("stop", "--force", "--shelve"))
    shelved_at = time.time()
    assert (statuses(site), len(site.servers())) == ({"SHELVED_OFFLOADED"}, 1)
    for command in ("status", "deploy"):
        assert STOPPED in refusal(site.cli(*command.split()))
    assert "no snapshot while the schedd node is shelved" in refusal(typed(site, TAKE))
    started_at = time.time()
    output(typed(site, START))
    wait_for(lambda: starts(site, "forced") == 2, 600, interval=2)
    output(site.ssh("touch forced.go"))
    assert site.result("forced") == "done"
    rows = output(site.node("schedd").run("python3", "-c", accounts.SERVERS.format("/srv/pool/ledger/ledger.sqlite")))
    spans = sorted((start, until) for _, name, *_, start, until in json.loads(rows) if name.startswith("schedd"))
    assert spans[-2][1] <= shelved_at < started_at - 1 <= spans[-1][0]
    assert "No changes" in output(site.tofu("plan", "-detailed-exitcode"))


def its_backup_serves_a_cluster_of_heats_which_is_destroyed_with_its_own(sites):
    site, volume = sites.third, back_up_destroy_and_restore(sites.second)
    settings = NO_IMAGES | {"worker_attributes": {"After": sites.second.name}}
    site.set(**PATIENT | SMALLEST, compact=True, data_volume_id=volume, pools={"cpu": POOL}, settings=settings)
    output(site.deploy())
    has_all_of(site, sites.second, sites.first)
    output(typed(site, TAKE))
    assert "Deleted the back-up" in output(site.cli("backup", "--keep=1"))
    assert "Deleted the back-up" in output(site.cli("destroy", "--yes", "--delete-data", "--delete-backups"))
    assert volume not in [one.id for one in site.sdk.block_storage.volumes()]
    assert (backups(site, scheduled=False), len(backups(sites.first, scheduled=False))) == ([], 2)


@pytest.mark.timeout(5400)
def test_a_cluster_is_stopped_and_started_and_its_data_outlasts_it(story):
    story(
        a_highly_available_cluster_with_a_fixed_agent_and_a_pools_minimum_has_a_user,
        a_stop_that_refuses_or_is_interrupted_leaves_the_cluster_at_work,
        stop_waits_for_the_running_job_and_leaves_no_server_active,
        a_stop_that_was_half_done_is_finished,
        after_start_the_queued_job_runs_and_the_pause_holds,
        after_a_power_cut_a_job_is_not_called_running_and_does_not_wait_for_its_lease,
        the_schedule_goes_on_under_each_leader_and_prunes_only_its_own,
        a_schedule_that_fails_is_a_problem,
        a_backup_outlasts_its_cluster,
        a_compact_cluster_of_terraforms_has_the_files_the_users_the_queue_and_the_ledger,
        a_forced_stop_shelves_it_and_the_ledger_does_not_bill_that_time,
        its_backup_serves_a_cluster_of_heats_which_is_destroyed_with_its_own,
    )
