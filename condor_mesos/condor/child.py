"""The process that polls HTCondor. It ends when its parent closes the connection."""

import contextlib
import os
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import htcondor2

from condor_mesos.condor.budget import POLL_SECONDS, Budget, Stopwatch
from condor_mesos.condor.demand import Demand
from condor_mesos.condor.inquiry import Inquirer
from condor_mesos.condor.matching import Matcher
from condor_mesos.condor.messages import JOB_ID, Findings, Inquiry, Login, Question, Reading, Silence
from condor_mesos.condor.outcomes import Outcomes
from condor_mesos.condor.slots import Slots
from condor_mesos.errors import UnavailableError
from condor_mesos.planner.snapshot import CondorView, Shape

BUSY_REFRESH, QUIET_REFRESH = 1, 5  # Equal counts can hide a change, so a timer also forces a reading.
PATIENCE = 10  # A reading is stale this many seconds after the next one was due.
MASTERS_INTERVAL = 5  # Seconds between looks for ads that workers have left behind.


class Poller:
    def __init__(self, login: Login) -> None:
        collector = htcondor2.Collector(login.collector)
        self._address = login.collector
        self._demand, self._slots = Demand(collector), Slots(collector, login.cluster)
        self._for_counts, self._for_readings, self._for_new_jobs = Budget(Budget.SHARE / 2), Budget(), Budget()
        self._outcomes = Outcomes()
        self._question = Question()
        self._matcher = Matcher(self._question)
        self._gone: set[str] = set()
        self._strangers: frozenset[str] = frozenset()
        self._counts = 0, 0, 0  # As of the last reading.
        self._outdated = True  # That reading would be different now, even if the counts are the same.
        self._read_at = self._masters_at = self._refresh_after = 0.0
        self._shapes: Sequence[Shape] = ()
        self._overviews: dict[str, Findings] = {}  # Each serves until the next reading, however often it is asked for.

    def ask(self, question: Question) -> None:
        self._gone |= self._question.workers - question.workers
        old = self._question
        if (question.profiles, question.hosts, question.ads) != (old.profiles, old.hosts, old.ads):
            self._matcher, self._outdated = Matcher(question), True
        self._question = question

    def answer(self, inquiry: Inquiry) -> Findings:
        """No job's ad, however odd, may end the readings."""
        if inquiry.job in self._overviews:
            return self._overviews[inquiry.job]
        try:
            attributes, groups = self._matcher.job_attributes, self._demand.groups
            inquirer = Inquirer(self._demand.schedd, self._question, self._shapes, attributes, groups)
            findings = inquirer.find(inquiry.job)
        except Exception as error:
            if not isinstance(error, htcondor2.HTCondorException | UnavailableError):
                traceback.print_exc()
            return Findings(inquiry.job, failed=True)
        if not JOB_ID.fullmatch(inquiry.job):
            self._overviews[inquiry.job] = findings
        return findings

    def poll(self) -> tuple[Reading | Silence | None, float]:
        """Any news, and the seconds until the next poll."""
        try:
            stopwatch, counts = Stopwatch(), self._demand.counts()
            pause = self._for_counts.spend(stopwatch.cost(sum(counts)))
            if budget := self._budget_for(counts):
                return self._paid_reading(counts, budget, pause), pause
        except (htcondor2.HTCondorException, UnavailableError) as error:
            self._demand.reconnect()
            self._outdated = True
            return Silence(f"HTCondor at {self._address} does not answer or refuses our token: {error}"), 1
        self._outdated |= self._demand.judge_more()
        return None, 0 if self._demand.unjudged and pause <= POLL_SECONDS else pause

    def _budget_for(self, counts: tuple[int, int, int]) -> Budget | None:
        """The one that pays for a reading now, if one is due. New jobs have their own, which nothing else uses up."""
        busy = counts[0] or self._question.workers or self._strangers
        old = time.time() - self._read_at >= max(self._refresh_after, BUSY_REFRESH if busy else QUIET_REFRESH)
        changed = counts != self._counts or self._gone or (self._outdated and not self._demand.unjudged)
        if (old or changed) and self._for_readings.credit() >= 0:
            return self._for_readings
        arrived = counts[0] > self._counts[0] or sum(counts) > sum(self._counts)
        return self._for_new_jobs if arrived and self._for_new_jobs.credit() >= 0 else None

    def _paid_reading(self, counts: tuple[int, int, int], budget: Budget, pause: float) -> Reading:
        stopwatch, reading = Stopwatch(), self._read(counts, time.time())
        budget.spend(cost := stopwatch.cost(sum(counts)))
        self._refresh_after = self._for_readings.spacing(cost)
        next_due = pause + max(self._for_readings.pause(), self._refresh_after, QUIET_REFRESH)
        return replace(reading, view=replace(reading.view, fresh_until=time.time() + next_due + PATIENCE))

    def _read(self, counts: tuple[int, int, int], now: float) -> Reading:
        # Slots first: a job that starts in between then looks like spare room for a moment, not like more demand.
        slots = self._slots.read(now)
        shapes = self._demand.shapes(self._matcher, now, self._question.has_gangs)
        # To a frozen leader's child, its successor's workers are strangers too. So the leader has the last word.
        strangers = (self._strangers | slots.keys() | self._without_slots(now)) - self._question.workers
        if gone := self._gone | (strangers & self._question.disowned):
            self._slots.remove(gone)
        self._strangers = frozenset(strangers - gone)
        self._counts, self._read_at, self._gone, self._outdated = counts, now, set(), False
        self._shapes, self._overviews = shapes, {}
        idle, running, held = counts
        black_holes = self._outcomes.black_holes(self._demand.schedd, idle + running, held, now)
        negotiated_at = self._demand.negotiated_at() if shapes else now
        view = CondorView(now, now, shapes, slots, negotiated_at=negotiated_at, gangs=self._demand.gangs)
        learned = self._slots.learn(now, self._is_lacking)
        return Reading(view, learned, running, held, black_holes, self._strangers, self._slots.claims)

    def _without_slots(self, now: float) -> set[str]:
        """Workers that `Slots.read` may miss. Before the first reading, some may have died with no leader there."""
        if now - self._masters_at < MASTERS_INTERVAL:
            return set()
        found = self._slots.with_master() if self._read_at else self._slots.advertised()
        self._masters_at = now
        return found

    def _is_lacking(self, key: str) -> bool:
        """The leader forgets an ad when the settings change, and needs it again when they are changed back."""
        return key not in self._question.ads and any(key.startswith(one.kind) for one in self._question.profiles)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = Connection(int(sys.argv[1]))
    tokens = Path(os.environ["_CONDOR_SEC_TOKEN_DIRECTORY"])
    with contextlib.suppress(EOFError, ConnectionError):
        login = parent.recv()
        (tokens / "token").touch(0o600)
        (tokens / "token").write_text(login.token + "\n")
        poller, due = Poller(login), 0.0
        poller.ask(parent.recv())
        while True:
            while parent.poll(max(0, due - time.monotonic())):
                if isinstance(message := parent.recv(), Question):
                    poller.ask(message)
                    continue
                parent.send(poller.answer(message))
                if time.monotonic() >= due:
                    break
            news, pause = poller.poll()
            due = time.monotonic() + pause
            if news:
                parent.send(news)
    shutil.rmtree(tokens, ignore_errors=True)  # The parent was killed, or it would have.


if __name__ == "__main__":
    main()
