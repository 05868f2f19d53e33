"""Each shape's verdicts. Judging thousands of shapes takes seconds, so it is done a little at a time."""

import re
import time
from collections import Counter, deque
from collections.abc import Mapping

from classad2 import ClassAd

from condor_mesos.condor import new_worker
from condor_mesos.condor.ads import source
from condor_mesos.condor.matching import Matcher
from condor_mesos.condor.messages import Question
from condor_mesos.planner.snapshot import Verdict

CLOCK = re.compile(rf"\btime\(|\b(CurrentTime|{'|'.join(new_worker.clock())})\b", re.IGNORECASE)
SLICE = 0.25  # Seconds of our own CPU time.


class Verdicts:
    def __init__(self) -> None:
        self._matcher = Matcher(Question())
        self._known: dict[str, dict[str, Verdict]] = {}
        self._settled: set[str] = set()  # Shapes that the present matcher would judge the same again.
        self.due: deque[tuple[str, ClassAd]] = deque()

    def of(self, key: str) -> dict[str, Verdict]:
        """Until a shape's turn comes, it has its earlier verdicts, or none."""
        return self._known.get(key, {})

    def follow(self, matcher: Matcher, groups: Mapping[str, ClassAd], clusters: Mapping[str, str]) -> None:
        """Shapes that were refused before come last, and so do those of a submit with many, so that no job waits."""
        self._settled = self._settled & groups.keys() if matcher is self._matcher else set()
        self._matcher, self._known = matcher, {key: self._known[key] for key in self._known.keys() & groups.keys()}
        shapes_in = Counter(clusters.values())

        def turn(key: str) -> tuple[bool, int]:
            refused = key in self._known and all(one.refusal and not one.unknown for one in self._known[key].values())
            return refused, shapes_in[clusters[key]]

        unsettled = [key for key in reversed(list(groups)) if key not in self._settled]
        self.due = deque((key, groups[key]) for key in sorted(unsettled, key=turn))

    def judge_some(self) -> bool:
        """Returns whether any verdict has changed."""
        changed, end = False, time.process_time() + SLICE
        while self.due and time.process_time() < end:
            key, group = self.due.popleft()
            verdicts = self._matcher.judge(group)
            changed |= verdicts != self._known.get(key)
            self._known[key] = verdicts
            if not CLOCK.search(source(group)):
                self._settled.add(key)
        return changed
