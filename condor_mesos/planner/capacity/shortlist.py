"""A first-fit search that does not look at every place for every shape."""

import bisect
import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from condor_mesos.planner.resources import EPSILON, Resources

Place = TypeVar("Place")


class Shortlist(Generic[Place]):
    """Places, in a fixed order, for requests that all need the same cores and GPUs.

    Room only shrinks within a pass. So a place that lacks the cores or GPUs is dropped, and one that lacks the memory
    is set aside until a request is small enough.
    """

    def __init__(self, room: Callable[[Place], Resources], places: Iterable[Place] = ()) -> None:
        self._room = room
        self._places: list[Place] = []
        self._ready: list[int] = []
        self._aside: list[tuple[float, int]] = []  # A heap, with the most memory first.
        self.extend(places)

    def extend(self, places: Iterable[Place]) -> None:
        before = len(self._places)
        self._places += places
        self._ready += range(before, len(self._places))

    def covering(self, need: Resources) -> Iterator[Place]:
        """Each place that has this much room when its turn comes."""
        cpus, memory, disk = need.cpus - EPSILON, need.memory - EPSILON, need.disk - EPSILON
        ready, index = self._ready, 0
        while self._aside and -self._aside[0][0] >= memory:
            bisect.insort(ready, heapq.heappop(self._aside)[1])
        while index < len(ready):
            place = self._places[ready[index]]
            room = self._room(place)
            if room.cpus < cpus or room.gpus < need.gpus:
                del ready[index]
            elif room.memory < memory:
                heapq.heappush(self._aside, (-room.memory, ready.pop(index)))
            else:
                index += 1
                if room.disk >= disk:
                    yield place
