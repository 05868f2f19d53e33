"""The data volume: its parameters, the division of its room, and what people are told. VMs test the kernel's part."""

import os
import pwd
import subprocess
from dataclasses import replace

import classad2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condor_mesos.cli import cluster, view
from condor_mesos.deploy import parameters
from condor_mesos.errors import SettingsError
from condor_mesos.ledger import quotas, room, volume
from condor_mesos.ledger.quotas import Amount, Quota
from condor_mesos.ledger.room import GIB, MIB
from condor_mesos.node import scheduler
from condor_mesos.node.document import Document, checked
from condor_mesos.node.storage import Storage
from condor_mesos.provision import storage
from condor_mesos.report.records import UserFiles, VolumeUse
from condor_mesos.scheduler import events
from condor_mesos.settings import Settings
from condor_mesos.settings import file as settings_file
from condor_mesos.web import api
from tests.unit import fake_daemon
from tests.unit.builders import NOW, agent
from tests.unit.fakes import FakePool
from tests.unit.test_reconciler import MASTER

ADA, BOB = UserFiles("ada", 30 * GIB, 900, GIB, False, False), UserFiles("bob", GIB, 5000, GIB, False, False)
ROOMY = VolumeUse(used=40 * GIB, free=60 * GIB, files=6000, free_files=10**6, users=(ADA, BOB))
LOW = replace(ROOMY, used=90 * GIB, free=10 * GIB)


@pytest.mark.parametrize(
    ("typed", "mebibytes"), [("2 GB", 2048), (" 2gib ", 2048), ("2048", 2048), (2048, 2048), ("", None), ("0", None)]
)
def test_a_quota_is_read_as_people_type_it(typed, mebibytes):
    assert checked(Storage, {"home_quota": typed}).home_quota == mebibytes


@pytest.mark.parametrize("typed", ["lots", "-1 GB", "20", "2,000 MB"])
def test_a_bad_quota_is_refused_by_name(typed):
    with pytest.raises(SettingsError, match="home_quota"):
        checked(Storage, {"home_quota": typed})


@pytest.mark.parametrize(
    ("changes", "volumes"),
    [
        ({}, ["/srv/shared/home/.project:/project"]),
        ({"storage": {}}, []),
        ({"shares": {"shared_homes": False}}, []),
        ({"shares": {"shared_mounts": {"/project/": "a:/b"}}}, ["/srv/shared/project:/project"]),
        ({"shares": {"shared_mounts": {"/project/x": "a:/b"}}}, ["/srv/shared/project/x:/project/x"]),
        ({"more_settings": {"worker_volumes": "/mnt/ours:/project:ro"}}, []),
    ],
)
def test_workers_get_the_project_folder_unless_the_operator_has_another(changes, volumes):
    values = MASTER | {"storage": {"project_folder": "True"}} | changes
    document = Document.parse(values | {"shares": {"shared_homes": True} | changes.get("shares", {})})
    assert list(settings_file.validate(scheduler.schedd_values(document)).shared_folders) == volumes


def test_deploy_refuses_a_workers_volume_that_hides_the_project_folder():
    own = Settings(worker_volumes=["/mnt/ours:/project"])
    parameters.check_project({"project_folder": False}, own)
    with pytest.raises(SettingsError, match="Set project_folder to false"):
        parameters.check_project({"project_folder": True}, own)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.lists(st.lists(st.integers(-(10**4), 10**5), min_size=4, max_size=4), max_size=30))
def test_users_who_all_make_files_at_once_never_take_the_reserve(rounds):
    whole, users = Amount(GIB, 10**5), [Quota(Amount(0, 10))] * 4
    for wishes in rounds:
        free = Amount(GIB, whole.files - sum(one.used.files for one in users))
        limits = [room.limit(one, whole, free, len(users)) for one in users]
        users = [
            Quota(Amount(0, max(1, min(one.used.files + wish, max(one.used.files, limit.files)))), limit)
            for one, wish, limit in zip(users, wishes, limits, strict=True)
        ]
        assert sum(one.used.files for one in users) <= whole.files


def test_a_user_who_writes_without_end_gets_most_of_the_volume_and_leaves_the_others_their_parts():
    whole, greedy, other = Amount(100 * GIB, 10**6), Quota(), Quota(Amount(40 * GIB))
    for _ in range(20):
        free = Amount(whole.bytes - greedy.used.bytes - other.used.bytes, 10**6)
        limit = room.limit(greedy, whole, free, 5)
        greedy, other = Quota(Amount(limit.bytes), limit), other._replace(limit=room.limit(other, whole, free, 5))
    assert (greedy.used.bytes, other.limit.bytes) == (56 * GIB, 41 * GIB)
    assert room.is_reached(greedy) and not room.is_reached(other)


def test_a_full_volume_gives_a_new_user_a_limit_since_0_would_mean_none():
    assert room.limit(Quota(), Amount(GIB, 1000), Amount(), 3) == Amount(1024, 1)


def test_a_volume_of_the_first_release_gains_the_reserve_and_keeps_a_larger_one(tmp_path, monkeypatch):
    def reserve():
        lines = subprocess.check_output(["dumpe2fs", "-h", device], text=True, stderr=subprocess.DEVNULL).splitlines()
        return [line.split()[3] for line in lines if line.startswith(("Reserved block count", "Reserved blocks uid"))]

    monkeypatch.setenv("PATH", "/usr/sbin:/sbin", prepend=":")
    subprocess.run(["mkfs.ext4", "-q", "-m", "1", device := tmp_path / "volume", "1G"], check=True, capture_output=True)
    storage.raise_reserve(device, 990)
    assert reserve() == [str(256 * MIB // 4096), "990"]
    subprocess.run(["tune2fs", "-r", "100000", device], check=True, capture_output=True)
    storage.raise_reserve(device, 991)
    assert reserve() == ["100000", "991"]


def test_without_quotas_the_list_of_users_counts_each_file_once(tmp_path):
    (tmp_path / "data").write_bytes(os.urandom(3 * MIB))
    os.link(tmp_path / "data", tmp_path / "another name")
    me = pwd.struct_passwd(("me", "x", os.getuid(), os.getgid(), "", "/home/me", ""))
    known = {"name": "me", "uid": 1, "state": "active", "keys": 1, "home": "/home/me"}
    assert cluster.row(known | storage.use_of(me, *storage.scan(tmp_path)))[5:] == ["3 MB", "-", "0 MB", "2"]
    unknown = storage.use_of(me, *storage.scan(tmp_path / "absent"))
    assert cluster.row(known | unknown)[5:] == cluster.row(known)[5:] == ["-"] * 4


def test_a_kernel_with_no_quotas_is_asked_only_now_and_then_and_the_volume_is_still_measured(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(quotas, "are_on", lambda _: False)
    monkeypatch.setattr(quotas, "supported", lambda: bool(asked.append("modprobe")))
    watched = volume.Volume(tmp_path, tmp_path, 0)
    for _ in range(3):
        watched.set_limits()
    use = watched.measure()
    assert (use.users, use.has_quotas, asked) == (None, False, ["modprobe"])
    assert use.used > 0 and "linux-modules-extra" in use.quota_fault


def status_of(use, age=0):
    daemon = fake_daemon.FakeDaemon()
    daemon.report = replace(daemon.report, volume=use, volume_at=NOW - age)
    return daemon.status(), api.create_app(daemon).test_client().get("/metrics", auth=fake_daemon.LOGIN).text


@pytest.mark.parametrize(
    ("use", "codes", "words"),
    [
        (ROOMY, [], "40% full, with 60 GB free"),
        (replace(ROOMY, home_quota=GIB + 50 * MIB), [], "of home_quota: ada, bob."),
        (replace(ROOMY, home_quota=GIB, users=(replace(BOB, home_full=True),)), ["home_full"], "of 1 GB: bob."),
        (replace(ROOMY, users=None), [], "being counted"),
        (LOW, ["volume_low"], "ada has the most: 30 GB"),
        (replace(ROOMY, free_files=500), ["volume_low"], "room for 500 more. bob has the most"),
        (replace(LOW, users=(replace(ADA, stopped=True), BOB)), ["volume_low", "volume_full"], "room for ada, whose"),
        (replace(LOW, free=4096, users=None), ["volume_low", "volume_full"], "No user can write"),
        (replace(LOW, free=0, critical=True), ["volume_low", "volume_full"], "takes no new job"),
        (replace(ROOMY, quota_fault="setquota fails"), ["volume_limits"], "setquota fails"),
        (replace(ROOMY, quota_fault="no module", has_quotas=False), [], "has no quotas"),
        (replace(ROOMY, quota_fault="no module", has_quotas=False, home_quota=9 * GIB), ["volume_limits"], "no module"),
    ],
)
def test_the_status_says_how_full_the_volume_is_and_for_whom(use, codes, words):
    status, metrics = status_of(use)
    with (console := view.console()).capture() as shown:
        console.print(view.render(status))
    assert [one["code"] for one in status["problems"]] == codes
    assert words in " ".join(shown.get().split())
    assert float(metrics.partition("\ncondor_mesos_volume_free_bytes ")[2].split()[0]) == use.free


def test_old_figures_are_marked_give_no_metric_and_end_no_problem():
    status, metrics = status_of(LOW, age=90)
    assert status["volume"]["stale"] and "unknown" in status["volume"]["summary"]
    assert [one["code"] for one in status["problems"]] == ["volume_low"]
    assert "condor_mesos_volume" not in metrics


def test_the_operator_hears_of_a_volume_that_stays_low_and_of_its_end():
    pool, subjects = FakePool(Settings(notify="https://chat.example/hook"), [agent("a")]), []
    for use in [LOW] * 4 + [ROOMY] * 4:
        pool.leader.inbox.append(events.VolumeMeasured(use))
        pool.tick(600)
        due = pool.leader.core.accounts.notices.due
        subjects += [message.subject for message in due]
        pool.leader.inbox.append(events.Told(tuple(message.key for message in due)))
    assert subjects == ["condor-mesos has a problem: volume_low", "condor-mesos: the problem volume_low is over"]


@pytest.mark.parametrize(
    ("use", "told"),
    [
        (LOW, {}),
        (replace(LOW, users=(replace(ADA, home_full=True), BOB)), {"ada": "warning"}),
        (replace(LOW, users=(ADA, replace(BOB, stopped=True))), {"bob": "warning"}),
        (replace(LOW, free=0, users=None), {"ada": "warning", "bob": "warning"}),
        (replace(LOW, free=0, critical=True), {"ada": "refusal", "bob": "refusal"}),
    ],
)
def test_a_submit_is_warned_if_its_job_could_not_write_and_refused_only_to_save_the_queue(use, told):
    lines = [line.removeprefix("SUBMIT_REQUIREMENT_").split(" = ", 1) for line in volume.submit_rules(use).splitlines()]
    knobs, found = dict(lines), {}
    for rule in (value.split()[-1] for name, value in lines if name == "NAMES"):
        for owner in ("ada", "bob"):
            if not classad2.ExprTree(knobs[rule]).eval(classad2.ClassAd({"Owner": owner})):
                found[owner] = "warning" if knobs[f"{rule}_IS_WARNING"] == "true" else "refusal"
    assert found == told
