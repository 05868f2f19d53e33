"""A worker in an unprivileged container.

It is never attached and never `--rm`: either would end its jobs when the client or the engine goes away.
"""

import base64
import contextlib
import json
import logging
import os
import re
import select
import subprocess
import threading
import time
from pathlib import Path

from condor_mesos.executor.runtime import StartError
from condor_mesos.executor.spec import Spec
from condor_mesos.executor.workdir import Workdir

CLUSTER_LABEL = "condor-mesos.cluster"
CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "SETUID", "SETGID", "KILL")  # To run each job as its own user, and end it.
INPUT, HOME = "/run/condor-mesos", "/var/lib/condor-mesos"
INFINIBAND = Path("/dev/infiniband")
RETRY_SECONDS = 1
# It matches /proc/PID/status. A job can be number 1 in namespaces of its own, but seen from here it is never root.
ROOTS_FIRST_PROCESS = re.compile(rb"^Uid:\t0\t(?s:.*)^NSpid:.*\t1$", re.MULTILINE)

log = logging.getLogger(__name__)


def memory_limit(spec: Spec) -> int:
    """The slot, the daemons, and each job's starter and file transfer. In MiB."""
    return spec.memory + 192 + 64 * spec.cpus


def for_container_jobs(spec: Spec) -> list[str]:
    """Docker's default profiles forbid user namespaces, and mounts within them."""
    folders = ",".join(volume.split(":")[1] for volume in (*spec.volumes, *spec.shared))
    profiles = (f"--security-opt={profile}=unconfined" for profile in ("seccomp", "apparmor"))
    names = " ".join(name for name, _ in spec.environment if name != "PATH")  # A job's image has its own programs.
    return [*profiles, f"--env=CONDOR_MESOS_BINDS={folders}", f"--env=CONDOR_MESOS_VARIABLES={names}"]


def for_gang(spec: Spec) -> list[str]:
    """MPI takes members with one host name to share their memory, and then waits for ever."""
    return [f"--hostname={spec.name}", f"--add-host={spec.name}:{spec.gang_address}"]


def for_infiniband() -> list[str]:
    """RDMA pins the memory that it sends from. A port of another kind of SR-IOV brings no such devices."""
    return [f"--device={INFINIBAND}", "--ulimit=memlock=-1"] if any(INFINIBAND.glob("*")) else []


def docker(*arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(["docker", *arguments], capture_output=True, text=True, errors="replace")
    except OSError as error:
        return subprocess.CompletedProcess(arguments, 127, "", f"cannot run docker: {error.strerror}")


def first_process(workdir: Path) -> int:
    """The pid of the process that is number 1 in the container which has this folder as its input.

    `docker inspect` would say so too, for several times the CPU time.
    """
    folder = workdir.stat()
    for pid in sorted(map(int, filter(str.isdigit, os.listdir("/proc"))), reverse=True):  # noqa: PTH208
        with contextlib.suppress(OSError):
            inside = os.path.samestat(os.stat(f"/proc/{pid}/root{INPUT}"), folder)  # noqa: PTH116
            if inside and ROOTS_FIRST_PROCESS.search(Path(f"/proc/{pid}/status").read_bytes()):
                return pid
    raise OSError("Docker runs it on another machine, or it has ended")


class Container:
    def __init__(self, spec: Spec, workdir: Workdir) -> None:
        self._spec, self._workdir = spec, workdir
        self._pull: subprocess.Popen[str] | None = None
        self._cancelled, self._started = False, spec.sweep
        self._ended = threading.Event()
        self._threads: list[threading.Thread] = []
        self._process: int | None = None  # The folder in /proc of its first process. It never comes to mean another.
        self._ending: int | None = None  # A pidfd of that process, which becomes readable as it ends.

    def start(self) -> None:
        spec = self._spec
        for folder in (Path(volume.partition(":")[0]) for volume in spec.shared):
            if not (folder.is_mount() or any(folder.glob("*"))):
                raise StartError(f"the shared folder {folder} is missing or empty on this agent, so it is not mounted")
        awaited = os.geteuid() == 0 and self._workdir.promise_word()
        if spec.pull == "always":
            self._pull_image()
        result = docker(*self.run_arguments())
        if result.returncode and spec.pull == "missing" and docker("image", "inspect", spec.image).returncode:
            self._pull_image()
            result = docker(*self.run_arguments())
        if result.returncode:
            raise StartError(f"docker run failed: {result.stderr.strip()}")
        self._started = True
        if awaited:
            self._workdir.say(self._separate_jobs(result.stdout.strip()))

    def _separate_jobs(self, container_id: str) -> str:
        """Returns what entry.sh is to know: whether temporary files are "private", and whether there are "cgroups"."""
        # Imported while the container starts, and not before.
        from condor_mesos.executor import cgroups
        from condor_mesos.executor.temporary import TemporaryFiles
        from condor_mesos.executor.warden import Warden

        spec, achieved = self._spec, "none"
        try:
            pid = first_process(self._workdir.path)
            self._process = os.open(f"/proc/{pid}", os.O_DIRECTORY)
            process = Path(f"/proc/{os.getpid()}/fd/{self._process}")
            if not (process / "root" / INPUT.lstrip("/")).samefile(self._workdir.path):
                raise OSError("it has ended")
            with contextlib.suppress(OSError):  # Before Linux 5.3, only the engine can be asked.
                self._ending = os.pidfd_open(pid)
            self._workdir.move_log(process / "root" / HOME.lstrip("/") / "private/log-in-memory")
            files = TemporaryFiles(process / "root", (one.split(":")[1] for one in (*spec.volumes, *spec.shared)))
            if files.make_private():
                achieved = "private"
            tree = cgroups.delegate(process, pid, container_id)
        except (OSError, ValueError) as error:
            log.warning("The jobs of %s get no cgroups of their own: %s", spec.name, error)
            return achieved
        warden = Warden(spec, process / "root", f"{HOME}/execute", tree, files, self._workdir.policy)
        for duty in [warden.watch] if tree.unified else [warden.watch, warden.gather]:
            self._threads.append(thread := threading.Thread(target=duty, args=(self._ended,), daemon=True))
            thread.start()
        return f"{achieved} cgroups"

    def run_arguments(self) -> list[str]:
        spec, limit, host_cpus = self._spec, memory_limit(self._spec), len(os.sched_getaffinity(0))
        volumes = (f"{self._workdir.path}:{INPUT}:ro", f"{self._workdir.log}:{HOME}/private/log")
        return [
            *("run", "--detach", "--pull=never", "--init", "--network=host", "--no-healthcheck"),
            f"--name={spec.name}",
            f"--label={CLUSTER_LABEL}={spec.cluster}",
            *("--security-opt=no-new-privileges", "--cap-drop=ALL"),
            *(f"--cap-add={capability}" for capability in CAPABILITIES),
            f"--cpus={min(spec.cpus, host_cpus)}",  # Docker refuses more than the host has.
            f"--cpu-shares={1024 * min(spec.cpus, 256)}",
            *(f"--memory={limit}m", f"--memory-swap={limit}m", f"--shm-size={spec.memory}m"),
            *([f'--gpus="device={",".join(spec.devices)}"'] if spec.devices else []),
            *(for_gang(spec) if spec.gang_address else []),
            *(for_infiniband() if spec.infiniband else []),
            f"--tmpfs={HOME}/private",  # The daemons' locks outlast a full disk.
            *(f"--volume={volume}" for volume in (*volumes, *spec.volumes, *spec.shared)),
            *(for_container_jobs(spec) if spec.containers else []),
            *("--user=0:0", "--entrypoint=/bin/sh", spec.image),
            *(f"{INPUT}/entry.sh", HOME, f"{HOME}/private/log", str(spec.cpus), str(host_cpus)),
            *filter(None, [spec.accounts]),
        ]

    def _pull_image(self) -> None:
        command = ["docker", *self._login(), "pull", "--quiet", self._spec.image]
        self._pull = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if self._cancelled:
            self._pull.kill()
        _, errors = self._pull.communicate()
        if self._pull.returncode:
            raise StartError(f"the pull of {self._spec.image} failed: {errors.strip()}")

    def _login(self) -> list[str]:
        """A client configuration of its own keeps the password off the command line and away from other workers."""
        if not self._spec.registry_login:
            return []
        host, slash, _ = self._spec.image.partition("/")
        named = slash and host != "docker.io" and ("." in host or ":" in host or host == "localhost")
        login = {"auth": base64.b64encode(":".join(self._spec.registry_login).encode()).decode()}
        auths = {host if named else "https://index.docker.io/v1/": login}
        (self._workdir.path / "config.json").write_text(json.dumps({"auths": auths}))
        return ["--config", str(self._workdir.path)]

    def cancel(self) -> None:
        self._cancelled = True
        if self._pull:
            self._pull.kill()

    def wait(self) -> int | None:
        """Outlasts a restart of the engine, which fails or misreports a `docker wait` under way."""
        if self._ending is not None:  # A `docker wait` beside each worker would cost CPU time and memory.
            ending = select.poll()
            ending.register(self._ending)
            ending.poll()
        while True:
            status = docker("wait", self._spec.name).stdout.strip()
            if self._state() not in (None, "running", "paused", "restarting"):
                return int(status) if status.isdigit() else None
            time.sleep(RETRY_SECONDS)

    def _state(self) -> str | None:
        """Empty if there is no such container, and None if the engine does not say."""
        listing = docker("ps", "--all", "--format={{.State}}", f"--filter=name=^{self._spec.name}$")
        return None if listing.returncode else listing.stdout.strip()

    def kill(self) -> None:
        listing = docker("top", self._spec.name, "-o", "pid,comm")
        if not listing.returncode and "condor_starter" not in listing.stdout:
            docker("kill", self._spec.name)

    def output(self) -> str:
        logs = docker("logs", "--tail=10", self._spec.name)
        return logs.stdout + logs.stderr

    def remove(self) -> None:
        """Never by force. It waits for an absent engine, unless that is why the worker did not start."""
        self._ended.set()
        for thread in self._threads:
            thread.join()
        for descriptor in filter(None, (self._process, self._ending)):
            os.close(descriptor)
        while docker("rm", "--volumes", self._spec.name).returncode:
            if (state := self._state()) == "" or (state is None and not self._started):
                return
            time.sleep(RETRY_SECONDS)
