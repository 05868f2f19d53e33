"""`condor-mesos demo`: a pool comes up, grows for some jobs, shrinks to nothing and goes."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from condor_mesos.errors import LocalPoolError
from condor_mesos.local import lifecycle
from condor_mesos.local.pool import Pool, as_user
from condor_mesos.mesos.subscription import Json
from condor_mesos.settings import file as settings_file
from condor_mesos.software.progress import say
from condor_mesos.web.client import Client

JOBS = 8
TIMEOUT = 180
SETTINGS = {"cpu_x_wn": 2, "ram_x_wn": 2000, "worker_idle_timeout": 4}
SCRIPT = """#!/bin/sh
sleep $((3 + $1 / 2))
worker=$(grep '^CondorMesosWorker = ' "$_CONDOR_MACHINE_AD" | cut -d'"' -f2)
echo "Hello from job $1, run by $(id -un) on worker $worker"
"""
SUBMIT = f"""executable = hello.sh
arguments = $(Process)
output = hello.$(Process).out
request_cpus = 1
request_memory = 256
queue {JOBS}
"""


def run(show: Callable[[Iterator[Json]], None]) -> list[str]:
    """Hands `show` each status from the submit until the last worker has gone. Returns the jobs' output."""
    with tempfile.TemporaryDirectory(prefix="condor-mesos-demo-") as folder:
        say("Starting ZooKeeper, Consul, Mesos, HTCondor and condor-mesos on this machine")
        pool = lifecycle.up(Path(folder, "pool"), {}, SETTINGS)
        try:
            say(f"Submitting {JOBS} jobs with condor_submit")
            submit(pool, Path(folder))
            outputs = [Path(folder, f"hello.{job}.out") for job in range(JOBS)]
            show(statuses(pool, outputs))
            return [output.read_text().strip() for output in outputs]
        finally:
            say("Stopping the pool")
            lifecycle.down(pool.directory)


def submit(pool: Pool, folder: Path) -> None:
    (folder / "hello.sh").touch(0o755)
    (folder / "hello.sh").write_text(SCRIPT)
    command, environment = as_user(["condor_submit"]), pool.user_environment()
    result = subprocess.run(command, input=SUBMIT, cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise LocalPoolError(f"condor_submit failed: {result.stderr.strip()}")


def statuses(pool: Pool, outputs: list[Path]) -> Iterator[Json]:
    client = Client(settings_file.validate(settings_file.read(pool.settings_file)))
    deadline = time.monotonic() + TIMEOUT
    while True:
        yield (status := client.status())
        if not status["workers"] and all(output.exists() and output.stat().st_size for output in outputs):
            return
        if time.monotonic() > deadline or status["jobs"]["held"]:
            causes = [one["message"] for one in status["problems"]] + [one["reason"] for one in status["waiting"]]
            raise LocalPoolError(
                f"The jobs did not finish ({'; '.join(causes) or status['jobs']}). "
                "To look into it, `condor-mesos local up` keeps its logs."
            )
        time.sleep(0.25)
