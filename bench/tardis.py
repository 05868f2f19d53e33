"""COBalD/TARDIS at its fastest settings, starting the same containers in the same pool."""

import itertools
import json
import statistics
import threading
import time
from pathlib import Path
from typing import Self

from bench import rig
from bench.results import TRIES, Row
from condor_mesos.condor.tokens import Signer
from condor_mesos.local import processes
from condor_mesos.local.pool import as_user
from tests.harness import LocalPool, wait_for

ROOT = Path(__file__).parents[1]
PIPELINE = """
pipeline:
  - !LinearController {low_utilisation: 0.9, high_allocation: 0.9, rate: 1, interval: 1}
  - !Limiter {minimum: 0, maximum: 4}
  - !TardisPoolFactory {configuration: ../tardis/tardis.yaml}
"""
CONFIG = """
BatchSystem:
  adapter: HTCondor
  max_age: 0.0333  # Minutes.
  ratios: {cpu_ratio: Real(TotalSlotCpus-Cpus)/TotalSlotCpus}
Sites:
  - {name: Local, adapter: Local, quota: 4, drone_heartbeat_interval: 1}
Local:
  MachineTypes: [worker]
  MachineTypeConfiguration: {worker: {}}
  MachineMetaData: {worker: {Cores: 1, Memory: 0.5, Disk: 1}}
"""


class Census:
    """Counts the pool's workers twice a second, by their folders."""

    INTERVAL = 0.5

    def __init__(self, pool: LocalPool) -> None:
        self._folder, self._done = Path(pool.settings.worker_dir), threading.Event()
        self.counts: list[int] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def _run(self) -> None:
        while not self._done.wait(self.INTERVAL):
            self.counts.append(self.now())

    def now(self) -> int:
        return len(list(self._folder.glob("*")))

    @property
    def worker_seconds(self) -> float:
        return sum(self.counts) * self.INTERVAL

    @property
    def typical_gap(self) -> float:
        """How long the pool stays empty, leaving out the first and last spells, which were cut short."""
        spells = [(busy, len(list(run))) for busy, run in itertools.groupby(self.counts, bool)][1:-1]
        return self.INTERVAL * statistics.median(length for busy, length in spells if not busy)


def start(pool: LocalPool) -> None:
    settings, folder = pool.settings, pool.folder / "tardis"
    (folder / "tokens").mkdir(parents=True)
    signer = Signer(Path(settings.condor_signing_key_file), settings.condor_trust_domain)
    (folder / "tokens/admin").touch(0o600)
    (folder / "tokens/admin").write_text(signer.mint("condor", ["READ", "ADMINISTRATOR"]) + "\n")  # For condor_drain.
    (folder / "specs.json").write_text(json.dumps([rig.hand_spec(pool).encode() for _ in range(200)]))
    (folder / "cobald.yaml").write_text(PIPELINE)
    (folder / "tardis.yaml").write_text(CONFIG)
    environment = pool.pool.user_environment() | {
        "_CONDOR_SEC_TOKEN_DIRECTORY": str(folder / "tokens"),
        "PYTHONPATH": str(ROOT),
        "WORKER_SPECS": str(folder / "specs.json"),
    }
    command = [str(ROOT / "build/tardis/bin/python"), "-m", "bench.tardis_site", str(folder / "cobald.yaml")]
    service = [
        processes.Service("tardis", as_user(command), lambda: "Starting daemon" in pool.log("tardis"), environment)
    ]
    processes.launch(pool.pool, service)
    processes.wait(pool.pool, service)


def measure(pool: LocalPool, empty_seconds: float) -> tuple[Row, Row]:
    """TARDIS starts and stops workers on an empty queue, so submits are spread evenly over a spell with none."""
    latency = Row("One job: TARDIS")
    start(pool)
    with Census(pool) as census:
        time.sleep(empty_seconds)
    assert census.worker_seconds, f"TARDIS started no worker:\n{pool.log('tardis')[-3000:]}"
    for attempt in range(TRIES):
        wait_for(census.now, timeout=200)
        wait_for(lambda: not census.now(), timeout=200)
        time.sleep(census.typical_gap * (attempt + 0.5) / TRIES)
        with latency.counting_cpu():
            latency.values.append(rig.time_to_start(pool)[1])
        rig.clear_queue(pool)
    pool.kill("tardis")  # Its workers retire with it.
    wait_for(lambda: not pool.slots())
    return latency, Row(f"Empty queue for {empty_seconds} s: TARDIS", "worker-s", [census.worker_seconds])
