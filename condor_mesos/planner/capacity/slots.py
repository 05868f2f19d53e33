"""Free room in the workers that exist or are on their way."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from condor_mesos.planner.capacity.shortlist import Shortlist
from condor_mesos.planner.resources import SMALLEST_JOB, Resources, pack
from condor_mesos.planner.snapshot import Verdict


class FreeSlot(NamedTuple):
    memory: float  # First, so that slots sort by it.
    worker: str
    hostname: str
    free: Resources


class FreeSlots:
    """Running workers' free room, indexed so that a look-up does not visit every worker."""

    def __init__(self) -> None:
        self._shelves: defaultdict[str, defaultdict[tuple[float, float], list[FreeSlot]]]
        self._shelves = defaultdict(lambda: defaultdict(list))

    def add(self, profile: str, worker: str, hostname: str, free: Resources) -> None:
        if free.covers(SMALLEST_JOB):
            bisect.insort(self._shelves[profile][free.cpus, free.gpus], FreeSlot(free.memory, worker, hostname, free))

    def rooms(self) -> Iterator[tuple[str, Resources]]:
        for profile, shelves in self._shelves.items():
            yield from ((profile, slot.free) for shelf in shelves.values() for slot in shelf)

    def any_fits(self, profile: str, verdict: Verdict) -> bool:
        return any(True for _ in self._fitting(profile, verdict))

    def fill(self, profile: str, verdict: Verdict, jobs: int, going: Container[str]) -> list[tuple[str, int]]:
        """Place up to `jobs`, tightest fit first as the negotiator does. Returns each worker and its number of jobs."""
        filled, leftovers = [], []
        for shelf, index in self._fitting(profile, verdict):
            if not jobs:
                break
            slot = shelf.pop(index)
            if slot.worker in going:
                continue
            placed, rest = pack(slot.free, verdict.request, jobs)
            jobs -= placed
            leftovers.append((slot.worker, slot.hostname, rest))
            filled.append((slot.worker, placed))
        for leftover in leftovers:
            self.add(profile, *leftover)
        return filled

    def _fitting(self, profile: str, verdict: Verdict) -> Iterator[tuple[list[FreeSlot], int]]:
        """Yields a shelf and a place on it, which the caller must empty if it goes on."""
        request, hosts = verdict.request, verdict.hosts
        shelves = self._shelves[profile]
        for key in sorted(key for key in shelves if key[0] >= request.cpus and key[1] >= request.gpus):
            shelf = shelves[key]
            index = bisect.bisect_left(shelf, (request.memory,))
            while index < len(shelf):
                if shelf[index].free.disk >= request.disk and (hosts is None or shelf[index].hostname in hosts):
                    yield shelf, index
                else:
                    index += 1
            if not shelf:
                del shelves[key]


@dataclass(slots=True)
class Room:
    profile: str
    hostname: str
    free: Resources


class ComingSlots:
    """Room in workers that have not joined yet.

    It fills in the order of launch, so each pass puts the same jobs in the workers that were started for them.
    """

    def __init__(self) -> None:
        self._rooms: list[Room] = []
        self._shortlists: dict[tuple[object, ...], tuple[Shortlist[Room], int]] = {}  # With the rooms each has seen.

    def add(self, profile: str, hostname: str, free: Resources) -> None:
        if free.covers(SMALLEST_JOB):
            self._rooms.append(Room(profile, hostname, free))

    def rooms(self) -> Iterator[tuple[str, Resources]]:
        return ((room.profile, room.free) for room in self._rooms)

    def fill(self, verdicts: dict[str, Verdict], jobs: int) -> int:
        """Place up to `jobs`; return how many found room."""
        if not (jobs and verdicts and self._rooms):
            return 0
        least = functools.reduce(Resources.at_most, {verdict.request for verdict in verdicts.values()})
        key = least.cpus, least.gpus, *verdicts
        shortlist, seen = self._shortlists.get(key) or (Shortlist[Room](attrgetter("free")), 0)
        shortlist.extend(room for room in self._rooms[seen:] if room.profile in verdicts)
        self._shortlists[key] = shortlist, len(self._rooms)
        left = jobs
        for room in shortlist.covering(least):
            if not left:
                break
            verdict = verdicts[room.profile]
            if room.free.covers(verdict.request) and (verdict.hosts is None or room.hostname in verdict.hosts):
                placed, room.free = pack(room.free, verdict.request, left)
                left -= placed
        return jobs - left
