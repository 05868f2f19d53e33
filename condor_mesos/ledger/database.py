"""The ledger's SQLite file: a row for each run of a job and for each server, and their sums by day.

Every write can be repeated. A row only ever grows, and only its growth is added to the sums.
"""

import contextlib
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from condor_mesos.errors import StateError
from condor_mesos.scheduler.accounting.rows import Carried, Delivery
from condor_mesos.settings.units import DAY

FORMAT = 1
# Times are seconds since 1970, and a day is the number of whole days since then. Memory and disk are in MiB.
SCHEMA = f"""
BEGIN;
CREATE TABLE runs (
    cluster INTEGER, process INTEGER, submitted INTEGER, started INTEGER, seconds REAL,
    owner TEXT, user TEXT, pool TEXT, program TEXT, cores REAL, memory REAL, disk REAL,
    cpu_seconds REAL, peak_memory REAL, peak_disk REAL, outgrew TEXT, dag INTEGER, members INTEGER,
    PRIMARY KEY (cluster, process, submitted, started)
) WITHOUT ROWID;
CREATE INDEX runs_by_start ON runs (started);
CREATE INDEX runs_by_dag ON runs (dag) WHERE dag > 0;
CREATE TABLE servers (id TEXT PRIMARY KEY, name TEXT, pool TEXT, cores REAL, cost REAL, started REAL, until REAL);
CREATE INDEX servers_by_start ON servers (started);
CREATE TABLE used (
    day INTEGER, owner TEXT, user TEXT, pool TEXT, core_seconds REAL, runs INTEGER, PRIMARY KEY (day, owner, user, pool)
) WITHOUT ROWID;
CREATE TABLE paid (day INTEGER, pool TEXT, core_seconds REAL, cost REAL, PRIMARY KEY (day, pool)) WITHOUT ROWID;
CREATE TABLE carried (since REAL PRIMARY KEY, until REAL);  -- Spans whose sums are a leader's totals, and not of runs.
CREATE TABLE told (owner TEXT PRIMARY KEY, until INTEGER, at REAL);  -- The holds that each owner has heard of.
PRAGMA user_version = {FORMAT};
COMMIT;
"""
SAME_JOB = "cluster = ? AND process = ? AND submitted = ?"


class Run(NamedTuple):
    cluster: int
    process: int
    submitted: int  # A new queue uses the same ids again.
    started: int
    seconds: float
    owner: str
    user: str  # The accounting user, or else the owner.
    pool: str
    program: str
    cores: float
    memory: float
    disk: float
    cpu_seconds: float  # Negative if it is not known.
    peak_memory: float  # 0 if it is not known, as is the next.
    peak_disk: float
    outgrew: str = ""  # "memory" or "disk", if it was held for that.
    dag: int = 0  # The cluster of the DAGMan that submitted it.
    members: int = 1  # Of a parallel job. `cores` are those of all together.


def by_day(start: float, end: float) -> Iterator[tuple[int, float]]:
    """The seconds of each day in that span. An empty span still has its day."""
    for day in range(int(start // DAY), int(max(start, end - 1e-6) // DAY) + 1):
        yield day, max(0, min(end, (day + 1) * DAY) - max(start, day * DAY))


class Database:
    def __init__(self, file: Path) -> None:
        self._file, self._lock = file, threading.Lock()
        file.touch(0o600)
        try:
            self._writer = sqlite3.connect(file, check_same_thread=False)
            if (found := self._writer.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise StateError(f"{file} has format {found}, and this release reads up to {FORMAT}. Upgrade it.")
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._writer.executescript("" if found else SCHEMA)
            self._carried: list[tuple[float, float]] = self._writer.execute("SELECT * FROM carried").fetchall()
        except sqlite3.DatabaseError as error:
            raise StateError(
                f"Cannot open {file}: {error}. Restore it, or move it away to begin a new ledger."
            ) from None

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view, for which no write waits."""
        with contextlib.closing(sqlite3.connect(self._file)) as connection:
            connection.execute("BEGIN")
            yield connection

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._writer:
            yield self._writer

    def uncarried(self, start: float, end: float) -> tuple[float, float]:
        """The part of a run that no carried total includes."""
        for since, until in self._carried:
            start = min(end, until) if since <= start < until else start
        return start, end

    def add_runs(self, runs: Iterable[Run], last_runs: Iterable[Run] = ()) -> None:
        """Each of `last_runs` has the seconds of all its job's runs, and makes up for those that left no record."""
        with self.writing() as db:
            for run in runs:
                self._add(run)
            for run in last_runs:
                query = f"SELECT total(seconds) FROM runs WHERE {SAME_JOB} AND started != ?"
                self._add(run._replace(seconds=max(0, run.seconds - db.execute(query, run[:4]).fetchone()[0])))

    def _add(self, run: Run) -> None:
        known = self._writer.execute(f"SELECT * FROM runs WHERE {SAME_JOB} AND started = ?", run[:4]).fetchone()
        if known:
            before = Run(*known)
            grown = ("seconds", "cpu_seconds", "peak_memory", "peak_disk", "outgrew")
            run = before._replace(**{name: max(getattr(before, name), getattr(run, name)) for name in grown})
            self._sum(before, -1)
        self._writer.execute(f"INSERT OR REPLACE INTO runs VALUES ({', '.join('?' * len(run))})", run)
        self._sum(run, 1)

    def _sum(self, run: Run, sign: int) -> None:
        for place, (day, seconds) in enumerate(by_day(*self.uncarried(run.started, run.started + run.seconds))):
            self._use(day, run.owner, run.user, run.pool, sign * seconds * run.cores, sign * (place == 0))

    def _use(self, *row: object) -> None:
        more = "core_seconds = core_seconds + excluded.core_seconds, runs = runs + excluded.runs"
        self._writer.execute(f"INSERT INTO used VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET {more}", row)

    def _pay(self, pool: str, cores: float, hourly: float, start: float, end: float) -> None:
        more = "core_seconds = core_seconds + excluded.core_seconds, cost = cost + excluded.cost"
        rows = [(day, pool, cores * seconds, hourly * seconds / 3600) for day, seconds in by_day(start, end)]
        self._writer.executemany(f"INSERT INTO paid VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET {more}", rows)

    def add_servers(self, delivery: Delivery) -> float:
        """Returns what all servers have cost since the terms' first day, but for those that are still running."""
        since, running = delivery.terms.since, 0.0
        if delivery.carried:
            self._carry(delivery.carried)
        with self.writing() as db:
            for one in delivery.rentals:
                known = db.execute("SELECT until, cost FROM servers WHERE id = ?", [one.id]).fetchone()
                before, cost = known or (one.started, one.cost)
                until = max(before, one.paid_until(delivery.counted_at))
                if until > before or not known:
                    row = one.id, one.name, one.pool, one.cores, cost, one.started, until
                    db.execute("INSERT OR REPLACE INTO servers VALUES (?, ?, ?, ?, ?, ?, ?)", row)
                    self._pay(one.pool, one.cores, cost, before, until)
                if one.ended is None:
                    running += cost * max(0, until - max(since, one.started)) / 3600
            (total,) = db.execute("SELECT total(cost) FROM paid WHERE day >= ?", [since // DAY]).fetchone()
        return float(round(max(0, total - running), 6))

    def _carry(self, carried: Carried) -> None:
        """They have no dates, so they are spread evenly over their span. Runs in that span are in them already."""
        totals, span = carried.totals, (carried.totals.since, max(carried.until, carried.totals.since + 1))
        with self.writing() as db:
            if not db.execute("INSERT OR IGNORE INTO carried VALUES (?, ?)", span).rowcount:
                return
            inside = [Run(*row) for row in db.execute("SELECT * FROM runs WHERE started >= ? AND started < ?", span)]
            for run in inside:
                self._sum(run, -1)
            self._carried.append(span)
            for run in inside:
                self._sum(run, 1)
            hours = (span[1] - span[0]) / 3600
            for pool in {*totals.used, *totals.idle}:
                users = totals.used.get(pool, {})
                cores = (sum(users.values()) + totals.idle.get(pool, 0)) / hours
                self._pay(pool, cores, cores, *span)
                for user, used in users.items():
                    for day, seconds in by_day(*span):
                        self._use(day, user, user, pool, used / hours * seconds, 0)
