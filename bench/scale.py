"""The planner, the daemon and a new leader, under load."""

import contextlib
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

from bench import planner, rig
from bench.results import TRIES, Row, core_share, megabytes
from condor_mesos import logs
from condor_mesos.condor.tokens import Signer
from condor_mesos.errors import UnavailableError
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Agent
from condor_mesos.scheduler import events
from condor_mesos.scheduler.core import Core
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.scheduler.store.zookeeper import Store
from condor_mesos.web.client import Client
from tests.compat import release
from tests.harness import wait_for
from tests.unit import builders

WINDOW = 35  # A queue this long is read about once in this many seconds.


def beside_the_release() -> list[Row]:
    """Each side runs its own copy of `bench/planner.py`, which makes the same load. They take turns."""
    then, now = Row(f"That pass in release {release.COMMIT}", "ms"), Row("That pass today, in the same run", "ms")
    with tempfile.TemporaryDirectory() as folder:
        trees = release.extract(Path(folder, "released")), release.ROOT
        for _ in range(TRIES):
            for tree, row in zip(trees, (then, now), strict=True):
                program = "from bench import planner; print(*planner.measure(3)['full'])"
                seconds = release.python(tree, "-c", program, capture_output=True, check=True).stdout.split()
                row.values += [1000 * float(one) for one in seconds]
    ratio = now.median / then.median
    return [then, now.must(f"at most 1.2 times the release's ({ratio:.2f})", ratio <= 1.2)]


def planning() -> list[Row]:
    times = {load: [1000 * seconds for seconds in tries] for load, tries in planner.measure(15).items()}
    full = Row("One planner pass: 100,000 jobs, 200 shapes, 1,000 agents, 5,000 workers", "ms", times["full"])
    tenth = Row("One planner pass at a tenth of that load", "ms", times["tenth"])
    ratio = full.median / tenth.median
    return [
        full.under(200),
        *beside_the_release(),
        tenth.must(f"the full pass takes at most 12 times as long ({ratio:.1f})", ratio <= 12),
    ]


def long_queue() -> list[Row]:
    memory = Row("100,000 idle jobs: the daemon and its child", "MB")
    load = Row("100,000 idle jobs: our queries' load on the schedd", "% of a core")
    with rig.local_pool(max_workers=0) as pool:
        for shape in range(10):
            pool.submit(jobs=10_000, request_memory=128 + shape, output="/dev/null", error="/dev/null")
        wait_for(lambda: pool.status()["jobs"]["idle"] == 100_000)
        scheduler, schedd = pool.process("scheduler-1"), [pool.process("schedd")]
        (child,) = scheduler.children()
        with_us = []
        for _ in range(TRIES):
            with_us.append(core_share(schedd, WINDOW))
            memory.values.append(megabytes([scheduler, child]))
        assert not pool.problems()
        pool.kill("scheduler-1", signal.SIGTERM)
        # The schedd's quietest spell, so that its own occasional work counts against us and never for us.
        alone = min(core_share(schedd, 10) for _ in range(3))
        load.values = [share - alone for share in with_us]
    return [memory.under(200), load.under(10)]


def adoption() -> list[Row]:
    row = Row("A new leader with 5,000 stored workers: election to its first decision")
    logs.configure("error", "text")
    with rig.local_pool(agents=0) as pool:
        settings = pool.settings.model_copy(update={"cluster_name": "adoption"})
        signer = Signer(Path(settings.condor_signing_key_file), settings.condor_trust_domain)
        agents = [Agent(f"id-{n}", f"agent-{n}", "default", Resources(8, 16384, 80_000)) for n in range(1000)]
        workers = [builders.worker(f"wn-{n}", agents[n // 5], settings, at=time.time()) for n in range(5000)]
        with Store(settings) as store:
            store.save(StoredState(workers={worker.name: worker for worker in workers}))
        for _ in range(TRIES):
            with Store(settings) as store, row.counting_cpu():
                assert store.leads()
                began = time.monotonic()
                core = Core(settings, store, signer)
                for event in (events.Subscribed(Mock()), events.AgentsListed(agents)):
                    core.handle(event, time.time())
                report = core.step(time.time())
                row.values.append(time.monotonic() - began)
            assert len(report.snapshot.workers) == len(workers)
    return [row.under(5)]


def failover() -> list[Row]:
    rows = []
    with rig.local_pool(schedulers=2) as pool:
        stamp = rig.stamp_executors(pool)
        for number, limit in ((signal.SIGKILL, pool.settings.zookeeper_session_timeout + 2), (signal.SIGTERM, 2)):
            row = Row(f"{number.name} of the leader to the next one's `docker run`")
            for _ in range(TRIES):
                leader = pool.status()["leader"]["name"]
                began, _ = rig.time_to_start(pool, at_submit=lambda: pool.process(leader).send_signal(number))  # noqa: B023
                row.values.append(stamp("docker-run") - began)
                assert pool.status()["leader"]["name"] != leader
                rig.clear_queue(pool)
                pool.wait_until_empty()
                pool.up()
            rows.append(row.must(f"every try within {limit:g} s", max(row.values) <= limit))
    return rows


def crowded_queue() -> list[Row]:
    """From the submit to the leader's launch of a worker."""
    names = "on an empty queue", "beside 3,000 requests that fit nothing", "with twenty `why` loops too"
    rows = [Row(f"One job's wait for its launch, {name}") for name in names]
    with rig.local_pool() as pool, ThreadPoolExecutor(20) as threads:

        def measure(row: Row) -> None:
            for _ in range(TRIES):
                before, began = len(pool.launched()), time.monotonic()
                cluster = pool.submit()
                wait_for(lambda before=before: len(pool.launched()) > before, interval=0.05)
                row.values.append(time.monotonic() - began)
                pool.finished(cluster)
                wait_for(lambda: not pool.workers(), interval=0.5)

        def ask(job: str) -> None:
            while not done.wait(0.2):
                with contextlib.suppress(UnavailableError):
                    Client(pool.settings).why(job)

        done = threading.Event()
        measure(rows[0])
        hopeless = pool.submit(jobs=3000, request_memory="1000000 + $(Process)")
        measure(rows[1])
        threads.map(ask, [f"{hopeless}.{number}" if number % 2 else "" for number in range(20)])
        try:
            measure(rows[2])
        finally:
            done.set()
    for row in rows[1:]:
        delay = max(row.values) - rows[0].median
        row.must(f"no try is delayed by over 2 s ({delay:.1f})", delay <= 2)
    return rows
