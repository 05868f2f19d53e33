"""Bringing a local pool up, and taking it down."""

import contextlib
import fcntl
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

import condor_mesos
from condor_mesos.errors import CondorMesosError, LocalPoolError, SettingsError
from condor_mesos.local import engine, install, processes, services
from condor_mesos.local.pool import RECORD, Pool, Size, as_user
from condor_mesos.scheduler.leadership.reload import needing_restart
from condor_mesos.settings import Settings
from condor_mesos.settings import file as settings_file
from condor_mesos.software.progress import say

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Workers do not outlive a stopped pool, so these would only describe the dead. The queue stays.
FORGOTTEN = ("consul", "workers", "mesos-master*", "agent-*")


def up(directory: Path, size: Mapping[str, int], overrides: Mapping[str, Any]) -> Pool:
    """Start whatever of the pool does not run, and return once it is ready."""
    pool = Pool.open(directory) if (directory / RECORD).exists() else Pool.create(directory)
    with exclusive(pool):
        running = bool(processes.members(pool.id))
        resized = Size.model_validate(pool.size.model_dump() | dict(size))
        if running and resized != pool.size:
            raise LocalPoolError(
                f"The pool in {directory} is running at another size. Stop it with `local down` first."
            )
        pool.size = resized
        values = choose_settings(pool, overrides, running)
        check_account()
        if not running:
            engine.stop(pool)
            forget(pool)
        try:
            start(pool, values, afresh=not running)
        except BaseException:
            if not running:
                stop(pool)
            raise
    return pool


def down(directory: Path) -> None:
    pool = Pool.open(directory)
    with exclusive(pool):
        stop(pool)


def choose_settings(pool: Pool, overrides: Mapping[str, Any], running: bool) -> dict[str, Any]:
    """The user's, over those in the pool's file, with the pool's own addresses and logins."""
    wiring = {
        "cluster_name": engine.cluster_name(pool),
        "zookeeper_hosts": [pool.address("zookeeper")],
        "zookeeper_password": pool.password("zookeeper"),
        "mesos_masters": [pool.address(name) for name in pool.masters],
        "mesos_secret": pool.password("mesos"),
        "condor_collector": pool.address("condor"),
        "condor_signing_key_file": str(pool.directory / services.KEY_FILE),
        "consul_address": pool.address("consul"),
        "consul_token": pool.password("consul"),
        "api_urls": [f"http://{pool.address(name)}" for name in pool.schedulers],
        "ledger_address": pool.address("ledger"),
        "worker_dir": str(pool.directory / "state/workers"),
        "homes_folder": str(pool.home),
    }
    if fixed := sorted(overrides.keys() & {*wiring, "api_host", "api_port", "scheduler_name"}):
        raise SettingsError(f"A local pool chooses {fixed[0]} itself. Leave it out of --set.")
    defaults = {"marathon_password": pool.password("api"), "gpu_driver": "none"}
    saved = settings_file.read(pool.settings_file) if pool.settings_file.exists() else {}
    if not running:
        saved = {key: value for key, value in saved.items() if pool.found.get(key) != value}
        pool.found, pool.paths = {}, []
    elif saved.get("worker_image") == pool.found.get("worker_image"):
        saved.pop("worker_image", None)  # container_jobs has an image of its own.
    values = defaults | saved | dict(overrides) | wiring
    chosen = settings_file.validate(values)
    if chosen.packages:
        raise SettingsError("Only a stack installs `packages`. Here, set worker_image to an image that has them.")
    if (chosen.cpu_x_wn or 0) > pool.size.agent_cpus or (chosen.ram_x_wn or 0) > pool.size.agent_memory:
        say("No job can start: a worker of cpu_x_wn and ram_x_wn is larger than --agent-cpus or --agent-memory allow.")
    if running and (changed := needing_restart(settings_file.validate(saved | wiring), chosen)):
        raise SettingsError(f"{changed[0]} cannot change while the pool runs. Stop it with `local down` first.")
    return values


def check_account() -> None:
    command = as_user(["true"])
    if not shutil.which(command[0]) or subprocess.run(command, capture_output=True).returncode:
        raise LocalPoolError("HTCondor takes no job from root, and `setpriv` fails here. Run as another user.")


def start(pool: Pool, values: dict[str, Any], afresh: bool = False) -> None:
    software = install.install()
    pool.paths = [
        str(software.condor / "bin"),
        str(software.condor / "sbin"),
        str(Path(sys.executable).parent),
        *pool.paths,
    ]
    pool.paths = list(dict.fromkeys([*pool.paths, str(software.consul.parent)]))
    settings = settings_file.validate(values)
    pool.make_home()
    base = [
        make(pool, software, settings)
        for make in (services.zookeeper_server, services.consul_server, services.condor_head)
    ]
    pool.save()
    if master := processes.find(pool, "condor-master"):
        master.send_signal(signal.SIGHUP)
    processes.launch(pool, base)  # They start while Docker does.
    pool.found |= {key: value for key, value in find_runtime(pool, values, settings).items() if key not in values}
    settings = settings_file.validate(values := pool.found | values)
    store_settings(pool, values, settings)
    rest = [
        *services.mesos_servers(pool, software, settings),
        services.ledger(pool),
        *services.schedulers(pool, settings),
    ]
    pool.save()
    processes.wait(pool, base[:1])  # ZooKeeper's root is closed before anything uses it.
    if afresh:
        services.forget_workers(pool, settings)
    processes.launch(pool, rest)
    processes.wait(pool, [*base[1:], *rest])


def find_runtime(pool: Pool, values: dict[str, Any], settings: Settings) -> dict[str, str]:
    """The settings that say how workers run on this machine."""
    # It needs no other package, so Python can skip `site`, a fifth of its start.
    home = str(Path(condor_mesos.__file__).parents[1])
    code = f"import sys; sys.path.append({home!r}); from condor_mesos.executor.__main__ import main; main()"
    found = {"executor_command": shlex.join([sys.executable, "-I", "-S", "-c", code])}
    if settings.worker_runtime == "process":
        return found
    try:
        image = engine.provide(pool, settings.container_jobs)
    except CondorMesosError as error:
        if "worker_runtime" in values:
            raise LocalPoolError(f"Workers cannot run in Docker: {error}. Try --set worker_runtime=process.") from None
        say(f"Workers will run as plain processes, with no isolation and no limits: {error}.")
        return found | {"worker_runtime": "process"}
    if os.geteuid():
        say("Only root can give each job a cgroup, so a worker's jobs will share its memory, CPU and disk.")
    return found | {"worker_image": image, "worker_runtime": "docker"}


def store_settings(pool: Pool, values: dict[str, Any], settings: Settings) -> None:
    """Secrets as they are, and the rest in its parsed form."""
    parsed = settings_file.effective(settings)
    secrets = {key: secret.get_secret_value() for key in settings_file.SECRETS if (secret := getattr(settings, key))}
    kept = {key: secrets.get(key, parsed[key]) for key in values}
    with contextlib.suppress(SettingsError):
        if settings_file.validate(settings_file.read(pool.settings_file)) == settings:
            return  # The user's comments stay.
    if pool.settings_file.exists() and b"#" in (old := pool.settings_file.read_bytes()):
        (copy := pool.settings_file.with_suffix(".old.yaml")).touch(0o600)
        copy.write_bytes(old)
        say(f"{pool.settings_file.name} is written anew, with no comments. {copy} has the file as it was.")
    pool.write(pool.settings_file.name, settings_file.dump(kept))


def stop(pool: Pool) -> None:
    with uninterrupted():
        everyone = processes.members(pool.id) | processes.members(engine.engine_mark(pool))
        processes.end([processes.find(pool, name) for name in pool.schedulers], grace=2)
        if schedd := processes.find(pool, "schedd"):
            services.requeue_jobs(pool)
            processes.end([schedd], grace=2)  # So that it writes out its queue.
        processes.end_all(pool.id)
        engine.stop(pool)
        psutil.wait_procs(everyone, timeout=3)  # Until their pids are gone too.
        shutil.rmtree(pool.directory / "run", ignore_errors=True)


def forget(pool: Pool) -> None:
    for pattern in FORGOTTEN:
        for folder in (pool.directory / "state").glob(pattern):
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def exclusive(pool: Pool) -> Iterator[None]:
    folder = os.open(pool.directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LocalPoolError(
                f"Another command is starting or stopping the pool in {pool.directory}. Wait for it."
            ) from None
        yield
    finally:
        os.close(folder)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not leave half a pool running."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
