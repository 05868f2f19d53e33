"""What the benchmarks share: a pool, a timed submit, and workers started without Mesos."""

import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from condor_mesos.condor.tokens import Signer
from condor_mesos.executor.docker import Container
from condor_mesos.executor.spec import Spec
from condor_mesos.executor.workdir import Workdir
from condor_mesos.local.install import install_image
from condor_mesos.node.condor import ACCOUNTS, worker_config
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Worker
from tests.harness import LocalPool, wait_for

SIZE = Resources(cpus=1, memory=512, disk=1024)
WAIT = "exec sleep 1000"


@contextmanager
def local_pool(**options: object) -> Iterator[LocalPool]:
    with tempfile.TemporaryDirectory(prefix="condor-mesos-bench-") as folder:
        pool = LocalPool(folder)
        sizes = {"cpu_x_wn": SIZE.cpus, "ram_x_wn": SIZE.memory, "disk_x_wn": SIZE.disk}
        try:
            yield pool.up(worker_runtime="docker", worker_idle_timeout=1, **sizes, **options)
        finally:
            pool.down()


def stamp_executors(pool: LocalPool) -> Callable[[str], float]:
    """Have each executor note when it starts, and when it calls `docker run`. Returns a reader of the last stamp."""
    docker = shlex.quote(str(shutil.which("docker", path=pool.pool.environment()["PATH"])))
    (shim := pool.folder / "docker").write_text(
        f'#!/bin/sh\n[ "$1" != run ] || date +%s.%N >{pool.folder}/docker-run\nexec {docker} "$@"\n'
    )
    (starter := pool.folder / "executor").write_text(
        f"#!/bin/sh\ndate +%s.%N >{pool.folder}/executor-start\n"
        f"PATH={pool.folder}:$PATH exec {pool.settings.executor_command}\n"
    )
    for script in (shim, starter):
        script.chmod(0o755)
    pool.up(executor_command=str(starter))
    return lambda name: float((pool.folder / name).read_text())


def image_folder(home: Path) -> Path:
    """The files of the worker image, as a container image for jobs."""
    if not (folder := home / "image").exists():
        folder.mkdir()
        subprocess.run(["tar", "-xf", install_image()[1], "-C", folder], check=True)
    return folder


def time_to_start(
    pool: LocalPool, jobs: int = 1, running: int = 1, at_submit: Callable[[], object] = lambda: None
) -> tuple[float, float]:
    """When `condor_submit` was called, and the seconds from then until `running` jobs had begun."""
    commands = {}
    if pool.settings.container_jobs:
        commands = {"container_image": f"{image_folder(pool.pool.home)}/", "initialdir": pool.pool.home}
        commands["executable"] = shutil.copy(pool.script(WAIT), pool.pool.home)
    description, before = pool.description(WAIT, jobs, **commands), len(pool.start_times())
    began = time.time()
    at_submit()
    pool.run("condor_submit", stdin=description)
    wait_for(lambda: len(pool.start_times()) >= before + running, timeout=300, interval=0.1)
    return began, sorted(at for _, at in pool.start_times()[before:])[running - 1] - began


def clear_queue(pool: LocalPool) -> None:
    pool.run("condor_rm", "-all")
    wait_for(lambda: not pool.queue(), interval=0.5)


def hand_spec(pool: LocalPool) -> Spec:
    """The same container and configuration, under a cluster name that keeps the scheduler away from its ads."""
    settings, name = pool.settings.model_copy(update={"cluster_name": "by-hand"}), f"hand-{token_hex(5)}"
    worker = Worker(name, "", "agent-1", "default", "", "", SIZE, SIZE, 0, 0)
    token = Signer(Path(settings.condor_signing_key_file), settings.condor_trust_domain).for_worker(name)
    spec = Spec(name, pool.settings.cluster_name, settings.worker_dir, "docker", "", None, "", token=token)
    return spec._replace(
        cpus=int(SIZE.cpus),
        memory=int(SIZE.memory),
        config=worker_config(settings, worker, "127.0.0.1"),
        image=settings.worker_image,
        volumes=settings.worker_volumes,
        shared=tuple(settings.shared_volumes),
        accounts=str(pool.pool.home / ACCOUNTS),
        containers=settings.container_jobs,
    )


@contextmanager
def by_hand(pool: LocalPool, workers: int) -> Iterator[Callable[[], None]]:
    """Prepares the workers' files, and yields a function that calls every `docker run` at once."""
    specs = [hand_spec(pool) for _ in range(workers)]
    workdirs, clients = [Workdir(spec) for spec in specs], []
    for workdir in workdirs:
        workdir.create()
    commands = [["docker", *Container(*one).run_arguments()] for one in zip(specs, workdirs, strict=True)]
    environment = pool.pool.environment()

    def start() -> None:
        clients.extend(subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) for command in commands)

    yield start
    for client, workdir in zip(clients, workdirs, strict=True):
        client.wait()
        workdir.release()
    for action in ("wait", "rm"):
        pool.docker(action, *(spec.name for spec in specs))
    for workdir in workdirs:
        shutil.rmtree(workdir.path)
