"""A local pool, driven as its user would drive it. The integration tests and the benchmarks share it."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import consul
import psutil

from condor_mesos.errors import UnavailableError
from condor_mesos.local import processes, services
from condor_mesos.local.pool import Pool, Size, as_user
from condor_mesos.mesos.operator import Operator
from condor_mesos.scheduler.store.zookeeper import make_client
from condor_mesos.settings import file as settings_file
from condor_mesos.web.client import Client

CLI = [sys.executable, "-m", "condor_mesos"]
IDLE, RUNNING, COMPLETED, HELD = 1, 2, 4, 5
# Every job notes its start in the shared folder, and may wait there for a gate to open.
PREAMBLE = """#!/bin/sh
echo "$JOB $(date +%s.%N)" >>"{shared}/starts"
gate() {{ until [ -e "{shared}/${{1:-open}}" ]; do sleep 0.3; done; }}
"""


def wait_for(condition, timeout=90, interval=0.2):
    """Returns the condition's first true value. A scheduler that does not answer counts as false."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := condition():
                return result
        except UnavailableError:
            pass
        if time.monotonic() > deadline:
            raise AssertionError(f"Not true in {timeout} s: {condition.__code__}")
        time.sleep(interval)


class LocalPool:
    def __init__(self, folder, name="pool"):
        self.folder = Path(folder)
        self.directory, self.shared = self.folder / name, self.folder / "shared"
        self.shared.mkdir(parents=True)
        self.shared.chmod(0o777)
        (self.shared / "starts").touch()
        (self.shared / "starts").chmod(0o666)
        self._scripts = 0

    def up(self, **options):
        """Options are sizes and settings. On a running pool, it restarts what has died and applies the settings."""
        options = {"worker_volumes": [f"{self.shared}:{self.shared}"]} | options
        arguments = [
            f"--{key.replace('_', '-')}={value}"
            if key in Size.model_fields
            else f"--set={key}={json.dumps(value) if isinstance(value, dict | list) else value}"
            for key, value in options.items()
        ]
        result = subprocess.run(
            [*CLI, "local", "up", "--dir", self.directory, *arguments], capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        self.said, self.pool = result.stderr, Pool.open(self.directory)
        self.settings = settings_file.validate(settings_file.read(self.pool.settings_file))
        return self

    def down(self):
        if (self.directory / "pool.json").exists():
            subprocess.run([*CLI, "local", "down", "--dir", self.directory], check=True, capture_output=True)

    def attempt(self, *command, stdin=None, env=None):
        environment = self.pool.user_environment() | (env or {})
        command = as_user([str(part) for part in command])
        return subprocess.run(command, input=stdin, cwd=self.folder, env=environment, capture_output=True, text=True)

    def run(self, *command, **options):
        result = self.attempt(*command, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def script(self, body):
        self._scripts += 1
        path = self.folder / f"job{self._scripts}.sh"
        path.write_text(PREAMBLE.format(shared=self.shared) + body + "\n")
        path.chmod(0o755)
        return path

    def description(self, body="true", jobs=1, **commands):
        commands = {
            "executable": self.script(body),
            "environment": "JOB=$(Cluster).$(Process)",
            "output": "$(Cluster).$(Process).out",
            "error": "$(Cluster).$(Process).err",
            "request_memory": 128,
        } | commands
        return "".join(f"{key} = {value}\n" for key, value in commands.items()) + f"queue {jobs}\n"

    def submit(self, body="true", jobs=1, **commands):
        """Returns the cluster's id."""
        answer = self.run("condor_submit", stdin=self.description(body, jobs, **commands))
        return int(re.search(r"cluster (\d+)", answer)[1])

    def open_gate(self, name="open"):
        (self.shared / name).touch()

    def start_times(self):
        """A job whose submit file sets another environment has a blank id."""
        lines = (line.partition(" ") for line in (self.shared / "starts").read_text().splitlines())
        return [(job, float(at)) for job, _, at in lines]

    def starts(self):
        """How often each job has begun, by its own account."""
        return Counter(job for job, _ in self.start_times())

    def output(self, cluster, process=0):
        return (self.folder / f"{cluster}.{process}.out").read_text()

    def ads(self, *command):
        return json.loads(self.attempt(*command, "-json").stdout.strip() or "[]")

    def queue(self, *clusters):
        return self.ads("condor_q", *clusters)

    def history(self, *clusters):
        return self.ads("condor_history", *clusters)

    def finished(self, cluster, jobs=1, timeout=120):
        """Waits for these jobs, and checks that each ran once and succeeded."""
        done = wait_for(lambda: len(ads := self.history(cluster)) == jobs and ads, timeout, interval=0.5)
        starts = self.starts()
        results = {(ad["JobStatus"], ad.get("ExitCode"), starts[f"{cluster}.{ad['ProcId']}"]) for ad in done}
        assert results == {(COMPLETED, 0, 1)}, results
        return done

    def slots(self):
        return self.ads("condor_status", "-constraint", "PartitionableSlot")

    def leader(self):
        return Client(self.settings)

    def status(self):
        return self.leader().status()

    def workers(self, *states):
        return {one["name"]: one for one in self.status()["workers"] if not states or one["state"] in states}

    def problems(self):
        return {problem["code"]: problem["message"] for problem in self.status()["problems"]}

    def docker(self, *arguments):
        command = ["docker", *map(str, arguments)]
        return subprocess.run(command, env=self.pool.environment(), check=True, capture_output=True, text=True).stdout

    def containers(self):
        label = f"--filter=label=condor-mesos.cluster={self.settings.cluster_name}"
        return set(self.docker("ps", "--all", "--format={{.Names}}", label).split())

    def mesos(self, call, **details):
        return Operator(self.settings.mesos_masters, self.settings.mesos_login).call(call, **details)

    def tasks(self):
        return {task["task_id"]["value"]: task for task in self.mesos("GET_TASKS").get("tasks", [])}

    def framework_ids(self):
        return [one["framework_info"]["id"]["value"] for one in self.mesos("GET_FRAMEWORKS").get("frameworks", [])]

    def services(self, passing=False):
        client = consul.Consul("127.0.0.1", self.pool.port("consul"), token=self.pool.password("consul-admin"))
        return {one["Service"]["ID"] for one in client.health.service(self.settings.consul_service, passing=passing)[1]}

    @contextlib.contextmanager
    def zookeeper(self, login=True):
        client = make_client(self.settings if login else self.settings.model_copy(update={"zookeeper_password": None}))
        client.start()
        try:
            yield client
        finally:
            client.stop()
            client.close()

    def stored_workers(self):
        with self.zookeeper() as client:
            return set(client.get_children(f"/condor-mesos/{self.settings.cluster_name}/workers"))

    @contextlib.contextmanager
    def scheduler(self, program):
        """Runs a variant of `condor-mesos` in the place of scheduler-1, which must be down."""
        flags = [f"--config={self.pool.settings_file}", f"--api-port={self.pool.port('scheduler-1')}"]
        command = [sys.executable, program, "run", *flags]
        service = [processes.Service("scheduler-1", command, lambda: services.listens(self.pool, "scheduler-1"))]
        processes.launch(self.pool, service)
        processes.wait(self.pool, service)
        yield
        self.kill("scheduler-1", signal.SIGTERM)

    def worker_ads(self):
        """Only this cluster's: no leader clears away after the workers that a benchmark starts by hand."""
        return self.ads("condor_status", "-any", "-constraint", f'CondorMesosCluster == "{self.settings.cluster_name}"')

    def leftovers(self):
        """Where anything of a worker remains."""
        places = {
            "status": self.workers(),
            "docker": self.containers() if self.settings.worker_runtime == "docker" else (),
            "mesos": self.tasks(),
            "zookeeper": self.stored_workers(),
            "consul": self.services(),
            "collector": self.worker_ads(),
            "folders": list(Path(self.settings.worker_dir).glob("*")),
        }
        return {place: len(found) for place, found in places.items() if found}

    def wait_until_empty(self, timeout=90):
        try:
            wait_for(lambda: not self.workers() and not self.leftovers(), timeout, interval=0.5)
        except AssertionError:
            ads = [(ad["MyType"], ad["Name"]) for ad in self.worker_ads()]
            raise AssertionError(f"Left behind: {self.leftovers()}, with the ads {ads}") from None

    def process(self, name):
        return wait_for(lambda: processes.find(self.pool, name))

    def kill(self, name, number=signal.SIGKILL):
        process = self.process(name)
        process.send_signal(number)
        wait_for(lambda: not processes.alive(process.pid), interval=0.01)

    def executor(self, worker):
        executor_id = self.tasks()[worker]["executor_id"]["value"]

        def runs(process):
            try:
                return process.environ().get("MESOS_EXECUTOR_ID") == executor_id and "python" in process.name()
            except psutil.Error:
                return False

        return wait_for(lambda: next(filter(runs, processes.members(self.pool.id)), None))

    def log(self, name="scheduler-1"):
        return processes.log_file(self.pool, name).read_text()

    def launched(self):
        """Every worker that any scheduler has started."""
        return [name for one in self.pool.schedulers for name in re.findall(r"Starting .*worker=(\S+)", self.log(one))]

    def let_passes_go_by(self, seconds):
        """For showing that something does not happen: waits until the leader has decided for this much longer."""
        until = self.status()["at"] + seconds
        wait_for(lambda: self.status()["at"] > until, timeout=seconds + 60)


def docker_is_possible():
    return os.geteuid() == 0 or subprocess.run("docker version", shell=True, capture_output=True).returncode == 0


def seconds_in_history(job):
    """Of all its runs. RemoteWallClockTime lacks part of a run in which the schedd restarted, and its dates do not."""
    if not job.get("NumJobReconnects"):
        return job["RemoteWallClockTime"]
    earlier = job["LastVacateTime"] - job["JobLastStartDate"] if "JobLastStartDate" in job else 0
    return earlier + job["CompletionDate"] - job["JobCurrentStartDate"]
