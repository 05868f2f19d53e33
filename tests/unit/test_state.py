"""The stored format. The sample stands for what running clusters hold, so it is never edited."""

import json
from dataclasses import fields, replace
from pathlib import Path

import pytest

from condor_mesos.errors import StateError
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Drain, Levers, TaskState, VmMemory, VmNote, Worker
from condor_mesos.report.records import Entry, Sample
from condor_mesos.scheduler.store import schema
from condor_mesos.scheduler.store.encoding import FORMAT, decode, encode
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.scheduler.store.zookeeper import batches

SAMPLE = json.loads((Path(__file__).parent / "fixtures/state-format-1.json").read_bytes())
WORKER = "workers/wn-0a1b2c3d4e"


def opened():
    return StoredState.from_records(
        {path: decode(path, json.dumps(record).encode()) for path, record in SAMPLE.items()}
    )


def test_format_1_opens_whole():
    state = opened()
    assert state.framework_id == "condor-mesos-3f0c1b52-7a53-4c0e-9d1e-5b2f8f6a4c77"
    assert state.levers == Levers(True, frozenset({"agent-2", "agent-3"}), frozenset({"agent-3"}), True)
    assert state.ads == {"e4d909c290d0": '[ OpSys = "LINUX"; Site = "Tromsø" ]'}
    first, second = state.workers.values()  # In the order of their launch.
    assert (first.name, first.size.memory, first.state) == ("wn-f9e8d7c6b5", 2000, TaskState.RUNNING)
    assert second.state is TaskState.ORPHANED
    assert second == Worker(
        *("wn-0a1b2c3d4e", "m-S2", "agent-2", "gpu", "5d41402abc4b", "7d793037a076"),
        size=Resources(4, 8192, 20480, 2),
        reserved=Resources(3.96, 8000.5, 20480, 2),
        launched_at=1700000100.5,
        changed_at=1700000900,
        state=TaskState.ORPHANED,
        gpu_ids=("g0", "g1"),
        standing=True,
        joined=True,
        retiring=True,
        sweeps=1,
    )


def test_what_is_written_reads_back():
    records = opened().records()
    assert {path: decode(path, encode(path, value)) for path, value in records.items()} == records
    assert records.keys() == SAMPLE.keys()


def test_a_newer_format_is_refused():
    with pytest.raises(StateError, match=f"levers in ZooKeeper has format {FORMAT + 1}.*upgrade"):
        decode("levers", json.dumps({"format": FORMAT + 1, "value": "anything"}).encode())


@pytest.mark.parametrize(
    "data",
    [
        None,
        b"",
        b"\xff\xfe\x00",
        b"[]",
        b'{"format": 1}',
        b'{"format": "one", "value": {}}',
        b'{"format": 1, "value": {"name": "wn-0a1b2c3d4e"}}',
        json.dumps(SAMPLE[WORKER]).replace('"orphaned"', "7").encode(),
        json.dumps(SAMPLE[WORKER]).encode()[:-20],
    ],
    ids=range(9),
)
def test_a_damaged_record_is_refused_by_name(data):
    with pytest.raises(StateError, match=f"{WORKER} in ZooKeeper is damaged. Restore or delete it"):
        decode(WORKER, data)


def test_a_large_record_does_not_take_a_transaction_past_zookeepers_limit():
    changes = [("logs/a", bytes(490_000)), ("memory", bytes(600_000)), ("workers/a", None), ("workers/b", b"{}")]
    assert list(batches(changes)) == [changes[:1], changes[1:2], changes[2:]]
    assert not list(batches([]))


LATER = {
    WORKER: SAMPLE[WORKER]["value"] | {"state": "asleep", "nest": {"rank": 3}, "size": [4, 8192, 20480, 2, 99]},
    "levers": SAMPLE["levers"]["value"] | {"stopped": True},
    "memory": {"notes": {"a": {"agent_id": "1", "drain": "budget", "reason": "no money", "price": 2}}, "images": {}},
    "events": [{"id": 1, "at": 5, "kind": "budget", "subject": "", "message": "Spent.", "user": "ada"}],
    "history": [[1, 2, 3, 4, 5.0, 6.0, 7]],
}


def test_what_a_later_release_stored_is_read_rewritten_and_still_there():
    data = {path: json.dumps({"format": 1, "value": value, "by": "0.9"}).encode() for path, value in LATER.items()}
    read = {path: decode(path, record) for path, record in data.items()}
    assert (read[WORKER].state, read["memory"].notes["a"].drain) == (TaskState.UNREACHABLE, Drain.OTHER)
    changed = {
        WORKER: replace(read[WORKER], sweeps=2),
        "levers": replace(read["levers"], paused=False),
        "memory": VmMemory({"a": replace(read["memory"].notes["a"], removed=True), "b": VmNote("2")}),
        "events": (*read["events"], Entry(2, 6, "lever", "", "Paused.")),
        "history": (*read["history"], Sample(2, 0, 0, 0, 0, 0)),
    }
    written = {path: encode(path, value, data[path]) for path, value in changed.items()}
    assert {path: decode(path, record) for path, record in written.items()} == changed
    assert {json.loads(record)["by"] for record in written.values()} == {"0.9"}
    stored = {path: json.loads(record)["value"] for path, record in written.items()}
    assert [stored[WORKER][key] for key in ("state", "nest", "size")] == [
        "asleep",
        {"rank": 3},
        [4, 8192, 20480, 2, 99],
    ]
    assert (stored["levers"]["stopped"], stored["memory"]["images"]) == (True, {})
    assert stored["memory"]["notes"]["a"].items() >= LATER["memory"]["notes"]["a"].items()
    assert [stored[path][0] for path in ("events", "history")] == [LATER[path][0] for path in ("events", "history")]


@pytest.mark.parametrize(
    ("own", "stored"),
    [(Worker, schema.Worker), (Levers, schema.Levers), (VmNote, schema.Note), (VmMemory, schema.Memory)],
)
def test_no_field_of_the_leaders_own_types_goes_unstored(own, stored):
    assert {field.name for field in fields(own)} == stored.model_fields.keys()
