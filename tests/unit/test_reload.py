"""Settings that follow their file."""

import time

import pytest

from condor_mesos.scheduler.leadership.reload import RECHECK_AFTER, LiveSettings
from condor_mesos.settings import knobs


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "settings.yaml").write_text("max_workers: 1\n")
    return path


def test_a_change_is_taken_once_the_file_stands_still_and_flags_still_win(file):
    live = LiveSettings(file, {"cpu_x_wn": "2"})
    assert not live.changed()
    file.write_text("max_w")
    assert not live.changed()
    file.write_text("max_workers: 20\ncpu_x_wn: 8\n")
    assert [live.changed(), live.changed()] == [False, True]
    live.reload()
    assert (live.current.max_workers, live.current.cpu_x_wn, live.changed()) == (20, 2, False)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("max_wrokers: 2", "did you mean max_workers?"),
        ("max_workers: [", "line"),
        ("max_workers: 2\nmesos_secret: hunter2", "Restart the scheduler to change mesos_secret"),
        (None, "Cannot read"),
    ],
)
def test_a_bad_reload_keeps_the_old_settings_until_the_repair(file, text, advice):
    live = LiveSettings(file, {})
    old = live.current
    file.write_text(text) if text else file.unlink()
    live.reload()
    assert live.current is old and advice in live.problem and "hunter2" not in live.problem
    assert [live.changed(), live.changed()] == [False, False]
    file.write_text("max_workers: 300\n")
    live.reload()
    assert (live.current.max_workers, live.problem) == (300, "")


def test_with_no_file_nothing_changes():
    live = LiveSettings(None, {})
    assert [live.changed(), live.changed()] == [False, False]


def test_a_check_that_times_out_keeps_the_old_settings_and_is_repeated_later(file, monkeypatch):
    live = LiveSettings(file, {})
    file.write_text("max_workers: 2\nextra_schedd_config: MAX_JOBS_PER_OWNER = 4711\n")
    with monkeypatch.context() as patch:
        patch.setattr(knobs, "TIMEOUT", 0.001)
        live.reload()
    assert (live.current.max_workers, "did not finish in 0.001 s" in live.problem) == (1, True)
    assert [live.changed(), live.changed()] == [False, False]
    later = time.time() + RECHECK_AFTER
    monkeypatch.setattr(time, "time", lambda: later)
    assert live.changed()
    live.reload()
    assert (live.current.max_workers, live.problem, live.changed()) == (2, "", False)
