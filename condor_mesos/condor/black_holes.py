"""Telling an agent that fails every job from jobs that would fail anywhere."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

QUICK = 30  # A job that fails within this many seconds may have been failed by its agent.
STREAK = 6  # Quick failures in a row that make an agent a suspect.
WITNESSES = 2  # Runs of the same programs that must have gone well on other agents.
TOLERANCE = 0.2  # The share of those runs that may have failed.
MEMORY = 2000


class Outcome(NamedTuple):
    host: str
    program: str  # Its owner and executable.
    failed: bool
    seconds: float
    job: tuple[int, int] = (0, 0)  # Its cluster and its number in that.


class Streak(NamedTuple):
    """An agent's quick failures in a row."""

    reading: int  # The one that brought the first of them.
    first_job: tuple[int, int]
    latest: deque[Outcome]


class Evidence:
    def __init__(self) -> None:
        self._reading = 0
        self._recent: deque[tuple[int, Outcome]] = deque(maxlen=MEMORY)  # Each with the reading that brought it.
        self._streaks: dict[str, Streak] = {}  # By host.

    def add(self, outcomes: Iterable[Outcome]) -> None:
        self._reading += 1
        for outcome in outcomes:
            self._recent.append((self._reading, outcome))
            if outcome.failed and outcome.seconds < QUICK:
                streak = self._streaks.setdefault(
                    outcome.host, Streak(self._reading, outcome.job, deque(maxlen=STREAK))
                )
                streak.latest.append(outcome)
            else:
                self._streaks.pop(outcome.host, None)

    def convict(self, running: Callable[[], list[Outcome]]) -> frozenset[str]:
        """The hosts that are newly shown to be at fault. `running` is asked only when there is a suspect.

        A job that has run far longer than the failures took speaks for its program, and for its agent. Runs that
        ended before the failures began say nothing, as the program may have been edited since; nor do other suspects'.
        Nor do jobs that were queued before the failing ones: the rest of a sweep may lack its input, and whichever
        agent is free first then fails it all. Nor do later submits that the suspect has not failed: they may be the
        same program with its mistake corrected.
        """
        suspects = {host: streak for host, streak in self._streaks.items() if len(streak.latest) == STREAK}
        jobs, guilty = running() if suspects else [], set()
        for host, (began, first_job, streak) in suspects.items():
            programs, long = {one.program for one in streak}, 5 + 3 * max(one.seconds for one in streak)
            lasting = [job for job in jobs if job.seconds > long]
            ended = [one for reading, one in self._recent if reading >= began]
            others = [one for one in (*ended, *lasting) if one.host not in suspects and one.program in programs]
            failures = sum(one.failed for one in others)
            last_cluster = max(one.job[0] for one in streak)
            witnesses = sum(not one.failed and one.job >= first_job and one.job[0] <= last_cluster for one in others)
            fine_elsewhere = witnesses >= WITNESSES and failures <= TOLERANCE * len(others)
            if fine_elsewhere and all(job.host != host for job in lasting):
                guilty.add(host)
                del self._streaks[host]
                self._recent = deque((entry for entry in self._recent if entry[1].host != host), MEMORY)
        return frozenset(guilty)
