"""Between a record's bytes and the leader's own types, by way of the stored schema."""

import contextlib
import json
from typing import Any

from pydantic import TypeAdapter

from condor_mesos.errors import StateError
from condor_mesos.planner.snapshot import Levers, VmMemory, Worker
from condor_mesos.planner.updates.records import Round
from condor_mesos.report.records import Ending, Entry, Failure, Sample, Usage
from condor_mesos.scheduler.accounting.rows import Books, Rental
from condor_mesos.scheduler.store.schema import RECORDS

FORMAT = 1
FOLDERS = ("workers", "ads", "logs", "rentals")
DAMAGED = (ValueError, TypeError, KeyError)
# These only inform people: no decision rests on them, so one that cannot be read is begun afresh.
ACCOUNTS: dict[str, TypeAdapter[Any]] = {
    "events": TypeAdapter(tuple[Entry, ...]),
    "logs": TypeAdapter(Ending),
    "usage": TypeAdapter(Usage),
    "history": TypeAdapter(tuple[Sample, ...]),
    "boots": TypeAdapter(dict[str, tuple[float, ...]]),
    "told": TypeAdapter(frozenset[str]),
    "machines": TypeAdapter(frozenset[str]),
}
# A release reads only the paths that it knows, and leaves the others alone, so a new one needs no new format.
TYPES: dict[str, TypeAdapter[Any]] = {
    "framework": TypeAdapter(str),
    "levers": TypeAdapter(Levers),
    "memory": TypeAdapter(VmMemory),
    "departed": TypeAdapter(dict[str, str]),
    "failures": TypeAdapter(tuple[Failure, ...]),
    "workers": TypeAdapter(Worker),
    "ads": TypeAdapter(str),
    "rentals": TypeAdapter(Rental),
    "books": TypeAdapter(Books),
    "updates": TypeAdapter(Round),
    **ACCOUNTS,
}


def kind_of(path: str) -> str:
    return path.partition("/")[0]


def known_part(path: str, value: object) -> Any:
    """What the schema makes of this JSON."""
    schema = RECORDS[kind_of(path)]
    return schema.dump_python(schema.validate_python(value), mode="json")


def decode(path: str, data: bytes) -> Any:
    try:
        record = json.loads(data)
        if record["format"] > FORMAT:
            raise StateError(
                f"The record {path} in ZooKeeper has format {record['format']}, and this release reads up to "
                f"{FORMAT}. A newer condor-mesos wrote it: upgrade this one. Nothing was changed."
            )
        return TYPES[kind_of(path)].validate_python(known_part(path, record["value"]))
    except DAMAGED:
        if kind_of(path) in ACCOUNTS:
            return None
        raise StateError(
            f"The record {path} in ZooKeeper is damaged. Restore or delete it with zkCli. Nothing was changed."
        ) from None


def encode(path: str, value: object, stored: bytes = b"") -> bytes:
    """What a later release has added to the `stored` record stays in it."""
    record = {"format": FORMAT, "value": known_part(path, TYPES[kind_of(path)].dump_python(value, mode="json"))}
    with contextlib.suppress(*DAMAGED):  # There is no earlier record, or it was begun afresh.
        whole = json.loads(stored)
        record = edited(whole, {"format": FORMAT, "value": known_part(path, whole["value"])}, record)
    return json.dumps(record).encode()


def edited(whole: Any, before: Any, after: Any) -> Any:
    """`whole`, of which we know `before`, with only the changes that lead from there to `after`."""
    if whole == before:
        return after
    if before == after:
        return whole
    if isinstance(before, dict) and isinstance(after, dict):
        unknown = {key: value for key, value in whole.items() if key not in before}
        known = {
            key: edited(whole[key], before[key], value) if key in whole and key in before else value
            for key, value in after.items()
        }
        return unknown | known
    if isinstance(before, list) and isinstance(after, list):
        if len(whole) > len(before) == len(after):  # A row of numbers, to which a later release has added.
            return [*after, *whole[len(before) :]]
        items = {
            json.dumps(known): item for known, item in zip(before, whole, strict=False) if isinstance(item, dict | list)
        }
        return [items.get(json.dumps(item), item) for item in after]
    return after
