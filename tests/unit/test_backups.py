"""Back-ups by hand and on a schedule, on a stand-in for Cinder."""

import itertools
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from condor_mesos.cli.main import main
from condor_mesos.cloud import login
from condor_mesos.cloud.backups import Backups
from condor_mesos.deploy import backups, removal
from condor_mesos.errors import DeployError, DeposedError
from condor_mesos.scheduler.vms.backups import PATIENCE, BackupWork
from condor_mesos.settings import Settings
from tests.unit.test_why import fixed, run

DAY, BEGIN = 86400, 1_800_000_000


class Cinder:
    def __init__(self):
        self.all, self.fate, self.needed, self._ids = {}, "available", set(), map(str, itertools.count())
        self.session = SimpleNamespace(sdk=SimpleNamespace(block_storage=self))

    def volumes(self):
        return []

    def snapshots(self):
        return self.all.values()

    def create_snapshot(self, **given):
        made = SimpleNamespace(id=next(self._ids), size=1, status=self.fate, **given)
        return self.all.setdefault(made.id, made)

    def delete_snapshot(self, snapshot):
        if snapshot not in self.needed:
            del self.all[snapshot]

    def add(self, day, cluster="pool", volume="data", scheduled=False):
        return Backups(self.session).take(cluster, volume, BEGIN + day * DAY, scheduled)

    def round(self, day, work=None):
        """Unless it is given the work of an earlier round, a new leader makes it."""
        work = work or BackupWork(None, lambda: None)
        return work.sync(Backups(self.session), "pool", "data", DAY, 2, BEGIN + day * DAY)[0]

    def days(self):
        return [round((one.made_at - BEGIN) / DAY, 2) for one in Backups(self.session).snapshots() if one.cluster]


@pytest.fixture
def cinder():
    return Cinder()


def test_each_new_leader_keeps_the_schedule_and_prunes_only_its_own(cinder):
    cinder.add(-3)
    cinder.add(-2, volume="other", scheduled=True)
    cinder.add(-1, cluster="other", scheduled=True)
    assert {cinder.round(quarter / 4) for quarter in range(14)} == {""}
    assert cinder.days() == [-3, -2, -1, 2, 3]


def test_restore_says_when_the_newest_backup_is_of_a_later_cluster_of_the_same_name(cinder, monkeypatch):
    monkeypatch.setattr(login, "log_in", lambda _: cinder.session)
    monkeypatch.setattr(backups, "restore", lambda *_: "new")
    good = cinder.add(0)
    assert CliRunner().invoke(main, ["restore", "--stack=pool"]).stderr == ""
    cinder.add(1, volume="empty")
    assert f"restore {good.name}`" in CliRunner().invoke(main, ["restore", "--stack=pool"]).stderr


def test_failures_cost_no_good_backup_and_are_reported_until_one_succeeds(cinder):
    for day in (0, 1):
        cinder.round(day)
    cinder.fate = "error"
    faults = [cinder.round(day) for day in (2, 2.001, 3, 4, 4.001)]
    assert (all("is in the state error" in fault for fault in faults[1:]), cinder.days()) == (True, [0, 1, 4])
    cinder.fate = "available"
    cinder.round(4.1)
    assert (cinder.round(4.2), cinder.days()) == ("", [1, 4.1])


def test_a_snapshot_that_is_being_made_is_awaited_but_not_for_ever(cinder):
    cinder.fate = "creating"
    assert ([cinder.round(0), cinder.round(0.1)], cinder.days()) == (["", ""], [0])
    assert "is in the state creating" in cinder.round(1.01 * PATIENCE / DAY)
    assert len(cinder.days()) == 2


def test_a_snapshot_that_cinder_keeps_is_reported_and_stops_no_later_one(cinder):
    cinder.needed, work = {"0"}, BackupWork(None, lambda: None)
    faults = [cinder.round(day, work) for day in (0, 1, 2, 2.5, 3, 3.5)]
    assert ("Cinder does not delete" in faults[-1], cinder.days()) == (True, [0, 2, 3])


def test_a_deposed_leader_changes_nothing(cinder):
    def deposed():
        raise DeposedError

    for day in range(3):
        with pytest.raises(DeposedError):
            cinder.round(day + 5, BackupWork(None, deposed))
        cinder.add(day, scheduled=True)
    with pytest.raises(DeposedError):
        cinder.round(2, BackupWork(None, deposed))
    assert cinder.days() == [0, 1, 2]


def test_a_schedule_that_cannot_work_is_a_problem_until_it_is_unset():
    pool = fixed()
    work = BackupWork(pool.leader.inbox.append, lambda: None)
    work(Settings(backup_every="1d"))
    (problem,) = run(pool, 1).leader.status()["problems"]
    assert (problem["code"], "The masters know of no data volume" in problem["message"]) == ("backup", True)
    work(Settings())
    assert run(pool, 1).leader.status()["problems"] == []


@pytest.fixture
def take(cinder, monkeypatch):
    monkeypatch.setattr(removal, "data_volume", lambda _: "data")
    monkeypatch.setattr(backups, "time", SimpleNamespace(time=lambda: BEGIN + 9 * DAY, monotonic=lambda: 0))
    return lambda keep: backups.take(SimpleNamespace(session=cinder.session, name="pool"), keep, print)


def test_keep_prunes_only_what_was_made_of_this_volume_by_hand_and_only_after_a_success(cinder, take):
    for day, more in enumerate([{"scheduled": True}, {"volume": "earlier"}, {}, {}]):
        cinder.add(day, **more)
    cinder.fate = "error"
    with pytest.raises(DeployError, match="Cinder failed to make the snapshot"):
        take(1)
    assert cinder.days() == [0, 1, 2, 3]
    cinder.fate = "available"
    take(2)
    assert cinder.days() == [0, 1, 3, 9]
    cinder.needed = set(cinder.all)
    with pytest.raises(DeployError, match="Cinder does not delete the back-up"):
        take(1)


def test_restore_takes_the_newest_whole_backup_or_the_one_that_is_named(cinder):
    with pytest.raises(DeployError, match="no back-up of a cluster named pool"):
        backups.choose(cinder.session, "pool", None)
    old, new, _, twin = cinder.add(0), cinder.add(1), cinder.add(2, "other"), cinder.add(2, "other")
    cinder.fate = "error"
    failed = cinder.add(3)
    assert [backups.choose(cinder.session, "pool", name) for name in (None, old.name, twin.id)] == [new, old, twin]
    for name, words in {failed.name: "state error", twin.name: "Several", "none": "no back-up named", "": "no"}.items():
        with pytest.raises(DeployError, match=words):
            backups.choose(cinder.session, "pool", name)


def test_a_volumes_backups_go_with_it_only_if_asked_and_other_snapshots_never(cinder):
    cinder.add(0, volume="other")
    backups.guard(cinder.session, "data", may_delete=False)
    cinder.add(1)
    with pytest.raises(DeployError, match="has 1 back-up, which cannot outlast it"):
        backups.guard(cinder.session, "data", may_delete=False)
    backups.guard(cinder.session, "data", may_delete=True)
    foreign = cinder.create_snapshot(volume_id="data", name=None, metadata=None)
    with pytest.raises(DeployError, match=f"openstack volume snapshot delete {foreign.id}"):
        backups.guard(cinder.session, "data", may_delete=True)
    backups.delete_all(cinder.session, "data", print)
    assert [*cinder.all] == ["0", foreign.id]
