"""Which job is held for the scratch disk that it uses. Amounts are in bytes."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

MIB = 2**20
TOLERANCE, SLACK = 1.5, 100 * MIB  # A job is well past its request at that many times as much, and this much more.
Key = TypeVar("Key")


class Use(NamedTuple):
    used: int
    due: int  # Its request, or with none its cores' share of the worker's disk.
    asked: bool


class Space(NamedTuple):
    size: int
    free: int
    worker: int  # What the worker's jobs may use together.

    @property
    def reserve(self) -> int:
        """With less free than this, the disk is about to fill."""
        return min(self.size // 10, 2048 * MIB)

    @property
    def full(self) -> bool:
        return self.free < self.reserve // 4


def to_hold(uses: Mapping[Key, Use], space: Space) -> dict[Key, str]:
    """With the hold reasons. A job that asked for nothing may pass its share until room runs short."""
    held = {key: use for key, use in uses.items() if use.asked and use.used > ceiling(use)}
    short = space.free < space.reserve or sum(use.used for use in uses.values()) > space.worker
    if short and not held and (past := [key for key, use in uses.items() if use.used > use.due + SLACK // 10]):
        worst = max(past, key=lambda key: uses[key].used - uses[key].due)
        held[worst] = uses[worst]
    return {key: reason(use) for key, use in held.items()}


def headroom(uses: Mapping[Key, Use], space: Space) -> int:
    """No job is to be held before the disk has lost this much room."""
    rooms = [space.free - space.reserve, space.worker - sum(use.used for use in uses.values())]
    return max(SLACK // 10, min([*rooms, *(ceiling(use) - use.used for use in uses.values() if use.asked)]))


def ceiling(use: Use) -> int:
    return int(TOLERANCE * use.due) + SLACK


def reason(use: Use) -> str:
    limit = "it asked for" if use.asked else "are its share of a worker that ran short"
    return (
        f"The job used {use.used // MIB} MiB of the worker's disk, more than the {use.due // MIB} MiB that {limit}. "
        "Raise request_disk, as with condor_qedit JOB RequestDisk KIB."
    )
