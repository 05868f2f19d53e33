"""A year's ledger of 5 million jobs, asked through the real ledger process, the leader and the command."""

import contextlib
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.results import TRIES, Row
from condor_mesos.ledger.database import Database, Run
from condor_mesos.scheduler.accounting.rows import Delivery, Rental, Terms
from condor_mesos.settings.units import DAY
from tests.harness import CLI, LocalPool

JOBS, SERVERS, USERS, POOLS, YEAR = 5_000_000, 100_000, 50, 4, 365 * DAY
BATCH = 50_000


def runs(first: int, began: int, rng: random.Random) -> Iterator[Run]:
    """Clusters of 100 jobs, each of some user, that run in any pool for up to 6 hours."""
    for number in range(first, first + BATCH):
        at, user = began + YEAR * number // JOBS, f"user{number // 100 * 7919 % USERS}"
        seconds, pool = rng.randrange(6 * 3600), f"pool{rng.randrange(POOLS)}"
        asked, used = (2, 4096, 1024), (seconds * rng.random(), rng.randrange(4096), rng.randrange(1024))
        yield Run(
            number // 100,
            number % 100,
            began + YEAR * (number // 100 * 100) // JOBS,
            at,
            seconds,
            user,
            user,
            pool,
            "fit.sh",
            *asked,
            *used,
        )


def fill(file: Path) -> None:
    """Through the code that the ledger itself writes with."""
    database, rng, began = Database(file), random.Random(1), int(time.time()) - YEAR - DAY
    for first in range(0, JOBS, BATCH):
        database.add_runs(runs(first, began, rng))
    starts = (began + YEAR * number // SERVERS for number in range(SERVERS))
    servers = (Rental(f"vm{at}", f"pool{at % POOLS}", 32, 32, at, True, 0, at + 10 * 3600) for at in starts)
    database.add_servers(Delivery(tuple(servers), time.time(), Terms()))
    with database.writing() as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def ledger_year() -> list[Row]:
    month = time.strftime("%F", time.gmtime(time.time() - 30 * DAY))
    usages = [["usage", "--by", by, *period] for by in ("user", "pool", "day") for period in ([], ["--since", month])]
    rows = []
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        Path(folder).chmod(0o755)
        stack.callback((pool := LocalPool(folder)).down)
        pool.up(agents=1, worker_runtime="process").down()
        fill(file := pool.directory / "state/ledger/ledger.sqlite")
        pool.up()
        for command in (*usages, ["report", "--user", "user7"], ["report", "25000"]):
            row = Row(f"`{' '.join(command)}` on {JOBS:,} jobs, from the command's start to its end")
            for _ in range(TRIES):
                began = time.perf_counter()
                pool.run(*CLI, *command)
                row.values.append(time.perf_counter() - began)
            rows.append(row.must("under 1 s in every try", max(row.values) < 1) if command in usages else row)
        assert f"{JOBS // USERS:,}" in pool.run(*CLI, "usage")
        return [*rows, Row("The size of that ledger", "MB", [file.stat().st_size / 1e6])]
