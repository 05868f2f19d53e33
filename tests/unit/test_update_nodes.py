"""A node's part in system updates, and how the leader knows a node's report from a stranger's."""

import json
import os
import time

import classad2
import psutil
import pytest

from condor_mesos.errors import DownloadError, SetupError, UnknownNameError
from condor_mesos.node import building, scheduler
from condor_mesos.node.document import Document
from condor_mesos.planner.updates.records import NodeReport, Outcome
from condor_mesos.provision import host
from condor_mesos.provision.updates import jobs, orders, packages
from condor_mesos.scheduler import updates
from condor_mesos.settings import Settings
from condor_mesos.web import api
from tests.unit.fake_daemon import FakeDaemon

SECRET = "the-nodes-own-secret"
NETWORK = {"cidr": "10.0.0.0/24", "schedd": "10.0.0.1", "entry": "10.0.0.1", "public": "10.0.0.1"}
SECRETS = dict.fromkeys(["zookeeper", "framework", "consul_member", "updates"], SECRET)


def document(role="master", on=True, masters=("10.0.0.2",), **network):
    values = {"format": 1, "role": role, "admin_user": "manager", "automatic_updates": on, "secrets": SECRETS}
    return values | {"network": NETWORK | {"masters": masters} | network}


def test_the_leader_learns_the_nodes_from_its_document():
    def nodes(**given):
        return scheduler.master_values(Document.parse(document(**given)), "10.0.0.2").get("cluster_updates")

    assert nodes(balancers=["10.0.0.3"]) == {"balancer-0": "10.0.0.3", "master-0": "10.0.0.2", "schedd": "10.0.0.1"}
    assert nodes(masters=["10.0.0.1"]) == {"schedd": "10.0.0.1"}
    assert nodes(on=False) is None


def test_turning_it_on_renews_the_images_with_a_builder_that_has_no_secret():
    on, off = (Document.parse(document(on=on)) for on in (True, False))
    assert building.digests(on) != building.digests(off)
    assert Document.parse(building.builder_document(on)).automatic_updates
    assert SECRET not in json.dumps(building.builder_document(on))


@pytest.fixture
def settings(tmp_path):
    (file := tmp_path / "node.json").write_text(json.dumps(document()))
    return Settings(cluster_document=str(file), cluster_updates={"master-0": "10.0.0.2"})


@pytest.mark.parametrize(
    ("name", "address", "token"),
    [
        ("master-0", "10.0.0.2", ""),
        ("agent-0", "10.0.0.9", "é"),
        ("master-0", "10.0.0.9", SECRET),
        ("cpu-1a2b3c", "10.0.0.9", SECRET),
    ],
)
def test_a_report_needs_the_secret_and_the_nodes_own_address(settings, name, address, token):
    with pytest.raises(UnknownNameError):
        updates.authenticated(settings, name, address, token, NodeReport())


def test_a_report_is_made_fit_for_everyone_to_read(settings):
    said = NodeReport(f"\x1b[2J{SECRET}", detail="cannot fetch http://me:pw@mirror/x")
    heard = updates.authenticated(settings, "master-0", "10.0.0.2", SECRET, said).report
    assert (heard.fault, heard.detail) == ("[hidden]", "cannot fetch http://[hidden]@mirror/x")


@pytest.mark.parametrize("body", ["", "[]", '{"outcome": "splendid"}', '{"fault": 1}'])
def test_a_body_that_is_no_report_is_refused(body):
    answer = api.create_app(FakeDaemon()).test_client().post("/updates/agent-0", data=body)
    assert (answer.status_code, "not a node's report" in answer.json["error"]) == (400, True)


@pytest.mark.parametrize(
    ("cgroup", "file", "needed"),
    [
        ("system.slice/consul.service", "/usr/lib/libz.so.1 (deleted)", True),
        ("init.scope", "/usr/lib/libz.so.1 (deleted)", True),
        ("system.slice/consul.service", "/usr/lib/libz.so.1", False),
        ("system.slice/consul.service", "/var/lib/consul/raft.db (deleted)", False),
        ("system.slice/docker-0123.scope", "/usr/lib/libz.so.1 (deleted)", False),
        ("user.slice/user-1000.slice/user@1000.service/init.scope", "/usr/lib/libz.so.1 (deleted)", False),
    ],
)
@pytest.mark.parametrize("mapped", [True, False])
def test_a_reboot_is_needed_while_a_service_uses_a_replaced_file(tmp_path, cgroup, file, needed, mapped):
    (process := tmp_path / "proc/7/fd").mkdir(parents=True)
    (process.parent / "cgroup").write_text(f"0::/{cgroup}\n")
    (process.parent / "maps").write_text(f"7f00-7f01 r-xp 0 fe:01 12    {file if mapped else '[heap]'}\n")
    (process / "3").symlink_to("/dev/null" if mapped else file)
    assert packages.needs_reboot(tmp_path) is needed


@pytest.mark.parametrize(
    ("file", "booted", "needed"),
    [("run/reboot-required", 60, True), ("boot/vmlinuz-6.1", -60, True), ("boot/vmlinuz-6.1", 60, False)],
)
def test_a_reboot_is_needed_for_a_packages_mark_or_a_new_kernel(tmp_path, monkeypatch, file, booted, needed):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).touch()
    os.utime(tmp_path / file, (0, 0))  # dpkg gives a file the time at which its package was built.
    monkeypatch.setattr(psutil, "boot_time", lambda: time.time() + booted)
    assert packages.needs_reboot(tmp_path) is needed


@pytest.mark.parametrize(
    ("ad", "fragile", "unsettled"),
    [
        ({}, False, False),
        *(({"JobUniverse": universe}, True, False) for universe in (7, 11, 12)),
        ({"JobUniverse": 9}, False, False),
        ({"JobUniverse": 12, "JobStatus": 1}, False, False),
        ({"InteractiveJob": True}, True, False),
        ({"JobLeaseDuration": 600}, True, False),
        ({"JobLeaseDuration": None}, True, False),
        ({"TransferringInput": True}, False, True),
        ({"JobStatus": 6}, False, True),
        ({"JobCurrentStartDate": 9e9}, False, True),
        ({"JobCurrentStartDate": None}, False, True),
    ],
)
def test_which_jobs_keep_the_schedd_node_from_rebooting(ad, fragile, unsettled):
    usual = {"JobStatus": 2, "JobUniverse": 5, "JobLeaseDuration": Settings().job_lease, "JobCurrentStartDate": 1}
    job = classad2.ClassAd({name: value for name, value in (usual | ad).items() if value is not None})
    found = [classad2.ExprTree(f"{jobs.RUNNING} && ({rule})").eval(job) for rule in (jobs.FRAGILE, jobs.UNSETTLED)]
    assert found == [fragile, unsettled]


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Its files are in a folder, and its lock is free."""
    monkeypatch.setattr(orders, "LAST", tmp_path / "last")
    monkeypatch.setattr(orders, "REBOOTING", tmp_path / "rebooting")
    monkeypatch.setattr(orders.roles, "alone", lambda: host.variables({}))
    monkeypatch.setattr(host, "write", lambda path, text: path.write_text(text))
    return Document.parse(document("balancer"))


@pytest.mark.parametrize(("error", "outcome"), [(DownloadError, Outcome.BLOCKED), (SetupError, Outcome.FAILED)])
def test_a_mirror_that_is_away_only_holds_an_install_up(node, monkeypatch, error, outcome):
    def install():
        raise error("apt says\nno")

    monkeypatch.setattr(packages, "install", install)
    orders.carry_out("install 1", node)
    assert orders.last() == NodeReport("", "install 1", outcome, "apt says no")


def test_a_reboot_counts_only_once_it_has_happened(node, monkeypatch):
    monkeypatch.setattr(host, "attempt", lambda *_: None)
    monkeypatch.setattr(orders, "SHUTDOWN_SECONDS", 0)
    orders.carry_out("reboot 1", node)
    assert orders.last().outcome is Outcome.FAILED
    orders.REBOOTING.unlink()
    assert orders.last() == NodeReport("", "reboot 1", Outcome.DONE)
