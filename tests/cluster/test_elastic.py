"""A booted cluster with no agent, whose leader makes and removes them."""

import json
import re
import subprocess

import pytest

from tests import mpi
from tests.cluster import accounts, flows
from tests.cluster.site import BOOTED, SMALLEST, output
from tests.harness import wait_for

# A test node offers the machine's own two cores, whatever its flavor.
CPU = {
    "flavor": "m1.medium",
    "max": 2,
    "scratch_volume_size": "1 GB",
    "bootstrap": "mkdir -p /srv/site\necho é >/srv/site/mark",
}
SETTINGS = {"machine_idle_timeout": 5, "spare_cores": 0, "worker_volumes": ["/srv/site:/srv/site:ro"]}
SETTINGS |= {"build_images": False}  # These servers have a prebuilt image. test_first_boot.py builds one.


@pytest.fixture(scope="module")
def site(module_site):
    module_site.set(**BOOTED | SMALLEST, pools={"cpu": CPU}, settings=SETTINGS, cvmfs_repositories=[])
    output(module_site.deploy())
    return module_site


@pytest.fixture(scope="session")
def open_mpi(tmp_path_factory):
    """An archive for the operator's home. It is made before the tests enter the cloud, which has no route out."""
    folder = tmp_path_factory.mktemp("mpi")
    mpi.build(mpi.install(folder / "here", folder / "mamba"), folder / "job", "-Wl,-rpath,/home/manager/mpi/lib")
    mpi.install(folder / "mpi", folder / "mamba", "--relocate-prefix=/home/manager/mpi")
    subprocess.run(["tar", "-cf", "home.tar", "job", "mpi"], cwd=folder, check=True)
    return folder / "home.tar"


def problems(site):
    return " ".join(problem["message"] for problem in site.status().get("problems", []))


def on_master(site, script):
    return output(site.node("master-0").run("sh", "-c", script))


def jobs_bring_vms_which_run_them_and_then_leave_nothing(site):
    before, volumes = site.inventory(), len(list(site.sdk.block_storage.volumes()))
    listed = site.sdk.identity.get(f"/users/{site.sdk.current_user_id}/application_credentials").json()
    assert [bool(one["unrestricted"]) for one in listed["application_credentials"]] == [False]
    assert set(site.servers()) == {"master-0", "schedd"}
    site.cloud.forget_connections()
    script = "until [ -e /srv/site/open ]; do sleep 0.5; done; cat /srv/site/mark /proc/sys/kernel/hostname"
    for name in ("one", "two"):
        site.submit(name, script, "request_cpus = 2", f"accounting_group_user = user_{name}")
    for name in ("one", "two"):
        site.wait_until_running(name, 300)
    vms, groups = {vm["name"] for vm in site.status()["vms"]}, flows.groups_by_address(site.sdk)
    assert set(site.servers()) == {"master-0", "schedd", *vms}
    one, other = map(site.node, vms)
    output(other.run("systemd-run", "python3", "-m", "http.server", "30000"))
    wait_for(lambda: one.run("curl", "--fail", f"http://{other.address}:30000").returncode == 0)
    said = output(site.cli("upgrade"))
    assert all(f"{name}: already runs" in said for name in vms)
    on_master(site, "systemctl kill --signal=KILL condor-mesos")
    output(site.node("schedd").run("systemctl", "restart", "condor"))
    wait_for(lambda: site.ssh("condor_q -af 'ShadowBday > JobCurrentStartDate'").stdout.split() == ["true"] * 2)
    # HTCondor's times are whole seconds, so only a longer job can be compared to within 1%.
    wait_for(lambda: min(accounts.used(site).values()) > 2 * 110, 150, interval=2)
    for name in vms:
        output(site.cli("ssh", name, "--", "sudo touch /srv/site/open"))
    assert {tuple(site.result(name).split()) for name in ("one", "two")} == {("é", name) for name in vms}

    wait_for(lambda: site.status().get("vms") == [] and site.inventory() == before, 240, interval=2)
    wait_for(lambda: len(list(site.sdk.block_storage.volumes())) == volumes)
    wait_for(lambda: (status := site.status()) and not (status["machines"] or status["workers"] or status["problems"]))
    nodes = "curl -sf http://127.0.0.1:8500/v1/catalog/nodes"
    wait_for(lambda: {node["Node"] for node in json.loads(on_master(site, nodes))} == {"master-0", "schedd"})
    assert flows.compare(site.cloud, site.sdk, groups).refused == []


def the_ledger_has_counted_them_through_a_failover_and_a_restart_of_the_schedd(site):
    assert set(accounts.used(site)) == {"user_one", "user_two"}
    assert {row["name"] for row in accounts.usage(site, "pool")["rows"]} == {"cpu", "(standing)"}
    accounts.agrees_with_the_history_and_with_nova(site)


def an_mpi_job_brings_two_vms_at_once_and_runs_once_through_a_failover(site, open_mpi):
    before, ordered = site.inventory(), lambda: len(site.status().get("vms", []))
    with open_mpi.open("rb") as archive:
        assert site.run(*site.login(), "tar -xf -", stdin=archive).returncode == 0
    site.cloud.forget_connections()
    output(site.ssh("cd job; PATH=~/mpi/bin:$PATH condor_submit job.sub -a machine_count=2 -a request_cpus=2"))
    assert wait_for(ordered) == 2
    on_master(site, "systemctl kill --signal=KILL condor-mesos")
    output(site.ssh("condor_wait -wait 300 job/mpi.log"))
    assert sorted(output(site.ssh("cat job/mpi.0.out; cat job/*.err >&2")).splitlines()) == mpi.sums(4)
    assert len(set(re.findall(r"executing on host: <([\d.]+)", output(site.ssh("cat job/mpi.log"))))) == ordered() == 2
    assert wait_for(lambda: site.ssh("condor_history -const JobUniverse==11 -af NumShadowStarts").stdout) == "1\n"
    assert flows.compare(site.cloud, site.sdk, flows.groups_by_address(site.sdk)).refused == []
    wait_for(lambda: site.status().get("vms") == [] and site.inventory() == before, 240, interval=2)


def a_rejected_credential_shows_and_after_a_rotation_scaling_resumes_with_no_server_replaced(site):
    before, (old,) = site.server_ids(), site.credentials()
    site.sdk.identity.delete_application_credential(site.sdk.current_user_id, old)
    on_master(site, "systemctl restart condor-mesos")  # The services would honour its token for five more minutes.
    site.submit("later", "echo ran")
    wait_for(lambda: "rejects the stack's application credential" in problems(site), interval=2)
    assert "The masters now use" in output(site.follow("credential", "rotate"))
    assert site.result("later", 300) == "ran"
    assert {name: server for name, server in site.server_ids().items() if name in before} == before
    assert len(site.credentials()) == 1


def a_plain_stack_update_changes_the_pools_and_a_vm_that_never_joins_leaves_its_console(site):
    # Heat can fail a plain update that meets the leader's own, which is about to remove the last step's VM.
    wait_for(lambda: site.status().get("vms") == [] and len(site.servers()) == 2, 240, interval=2)
    before = {name: site.server_ids()[name] for name in ("master-0", "schedd")}
    pools = {"bad": {"flavor": "m1.small", "min": 1, "bootstrap": "echo no licence server; exit 3"}}
    changes = {"pools": pools, "settings": SETTINGS | {"machine_join_timeout": 90}}
    flags = (f"--parameter={name}={json.dumps(value)}" for name, value in changes.items())
    site.openstack("stack", "update", "--wait", "--existing", *flags, site.name)
    site.prompt_nodes()
    (failure,) = wait_for(lambda: site.status().get("failed_vms"), 240, interval=2)
    console = output(site.cli("logs", failure["name"]))
    assert "step 'run the pool's bootstrap' failed" in console and "no licence server" in console
    wait_for(lambda: site.server_ids() == before, 120, interval=2)
    assert "Pool bad gets no VM" in problems(site)


@pytest.mark.timeout(1800)
@pytest.mark.usefixtures("open_mpi")
def test_the_life_of_an_elastic_cluster(story):
    story(
        jobs_bring_vms_which_run_them_and_then_leave_nothing,
        the_ledger_has_counted_them_through_a_failover_and_a_restart_of_the_schedd,
        an_mpi_job_brings_two_vms_at_once_and_runs_once_through_a_failover,
        a_rejected_credential_shows_and_after_a_rotation_scaling_resumes_with_no_server_replaced,
        a_plain_stack_update_changes_the_pools_and_a_vm_that_never_joins_leaves_its_console,
    )
