"""Workers' logs: what an executor sends, and what a leader keeps."""

import base64
import os
import zlib

import pytest

from condor_mesos.errors import UnavailableError, UnknownNameError
from condor_mesos.executor import tails
from condor_mesos.report.logs import describe
from condor_mesos.scheduler import events
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.scheduler.workers import logs as worker_logs
from condor_mesos.settings import Settings
from tests.unit import builders
from tests.unit.fakes import Leader
from tests.unit.test_why import elastic, fixed, run, submitted

SETTINGS = Settings()


def logs(pool, name):
    def fetch(worker):
        pool.leader.inbox.append(asked := events.LogsAsked(worker))
        run(pool, 2)
        return asked.answer.result(0)

    return describe(pool.leader.report, name, fetch)


def test_the_ends_of_the_daemons_logs_and_of_the_newest_others_are_read(tmp_path):
    names = ["MasterLog", "StartLog", *(f"StarterLog.slot1_{slot}" for slot in range(20)), "StartLog.old"]
    for age, name in enumerate(names):
        (tmp_path / name).write_bytes(b"a whole line\n" * 10_000 + b"caf\xe9\n")
        os.utime(tmp_path / name, (age, age))
    (tmp_path / "token").write_text("secret")
    (tmp_path / "LinkLog").symlink_to(tmp_path / "token")
    os.mkfifo(tmp_path / "PipeLog")
    files = tails.unpack(packed := tails.pack("wn-1", tails.read(tmp_path)))
    assert set(files) == {*names[:2], *names[-7:-1]} and tails.owner(packed) == "wn-1"
    assert files["StartLog"].startswith("a whole line\n") and files["StartLog"].endswith("caf\ufffd\n")
    assert sum(map(len, files.values())) <= tails.MAX_BYTES
    assert (tails.end_of(tmp_path / "LinkLog", 100), tails.read(tmp_path / "gone")) == ("", {})


@pytest.mark.parametrize(
    "data", [b"", b"x", zlib.compress(b"[]"), zlib.compress(b'{"a": "%s"}' % (b"x" * 10**6))], ids=len
)
def test_what_is_not_a_pack_of_bounded_size_holds_no_log(data):
    assert tails.unpack(base64.b64encode(b"wn-1\n" + data).decode()) == {}


def test_a_living_worker_is_asked_also_by_a_new_leader_and_a_silent_one_says_where_to_look():
    pool = run(submitted(fixed()), 10)
    (name,) = pool.containers
    pool.leader = Leader(pool)
    found = logs(run(pool, 5), name)
    assert (found["live"], found["machine"], found["files"]) == (
        True,
        "a.example",
        {"StartLog": f"{name} is TASK_RUNNING"},
    )
    pool.mesos.cut_off("a")
    with pytest.raises(UnavailableError, match=f"On a.example, the logs are in .*/{name}/log"):
        logs(pool, name)


def test_a_workers_logs_outlast_its_vm_and_the_leader():
    pool = run(submitted(elastic()), 10)
    (name,), (vm,) = pool.containers, pool.vms
    pool.finish_on(vm)
    run(pool, 30, seconds=10).restart()
    found = logs(run(pool, 2), name)
    assert not pool.cloud.servers
    assert (found["live"], found["machine"], found["files"]) == (False, vm, {"StartLog": f"{name} is TASK_KILLED"})
    for asked, advice in [(vm, f"one of its workers, such as {name}"), (name[:-1], "Did you mean"), ("x", "sandbox")]:
        with pytest.raises(UnknownNameError, match=advice):
            logs(pool, asked)


def test_a_vm_that_never_joined_gives_its_console():
    pool = submitted(elastic(machine_join_timeout=100))
    pool.never_join = {"cpu"}
    (name,) = run(pool, 5).vms
    with pytest.raises(UnknownNameError, match="has reported no fault"):
        logs(pool, name)
    found = logs(run(pool, 15, seconds=10), name)
    assert found["kind"] == "vm" and pool.leader.status()["failed_vms"][0].items() <= found.items()


def test_many_ordinary_endings_push_out_no_failure():
    book = worker_logs.WorkerLogs(state := StoredState())
    for number in range(1000):
        worker = builders.worker(f"wn-{number}", builders.agent(), SETTINGS)
        data = "x" * (tails.MAX_PACKED + 1) if number == 999 else "packed"
        book.close(worker, "why", number, {"state": "TASK_KILLED" if number else "TASK_FAILED", "data": data})
    assert [one.name for one in state.endings] == [f"wn-{number}" for number in (0, *range(950, 1000))]
    assert [one.logs for one in state.endings[-2:]] == ["packed", ""]
