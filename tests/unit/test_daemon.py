"""What the daemon says of itself when its passes no longer finish."""

import time
from types import SimpleNamespace

import pytest

from condor_mesos.errors import UnavailableError
from condor_mesos.scheduler.leadership.daemon import Daemon
from condor_mesos.scheduler.leadership.term import Term
from condor_mesos.settings import Settings
from tests.unit.fake_daemon import FakeDaemon
from tests.unit.fakes import FakeStore, ZooKeeper


@pytest.fixture
def daemon(tmp_path):
    """It holds the lock, and has made no pass."""
    (key := tmp_path / "POOL").write_text("key")
    made = Daemon(SimpleNamespace(current=Settings(condor_signing_key_file=str(key)), read_at=0, problem=""))
    made._term, made._trouble = Term(made.settings, FakeStore(ZooKeeper()), made._signer), ""
    return made


def test_a_stuck_leader_does_not_pass_its_last_view_off_as_the_present(daemon, monkeypatch):
    report = daemon._term.report = FakeDaemon().report
    monkeypatch.setattr(time, "time", lambda: report.at + 1)
    assert (daemon.status()["problems"], daemon.why()["answers"]) == ([], [])
    monkeypatch.setattr(time, "time", lambda: report.at + 31)
    status = daemon.status()
    assert [one["code"] for one in status["problems"]] == ["stuck"] and status["jobs"]["stale"]
    with pytest.raises(UnavailableError, match="decided nothing"):
        daemon.why()


def test_a_leader_whose_first_pass_never_finishes_is_not_a_healthy_standby(daemon, monkeypatch):
    assert not daemon.trouble()
    later = time.time() + 121
    monkeypatch.setattr(time, "time", lambda: later)
    assert "no pass has finished" in daemon.trouble()
    with pytest.raises(UnavailableError, match="no pass has finished"):
        daemon.status()
