"""Starts the database and the services, inside a cloud's namespaces."""

import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .control import RigError
from .layout import ADDRESS, HOME, PORTS

START_SECONDS = 400


def module(venv, name, *arguments):
    """The command that runs a module of this package."""
    parent = Path(__file__).parents[1]
    return ["env", f"PYTHONPATH={parent}", venv / "bin/python", "-m", f"plane.{name}", *arguments]


def database():
    (HOME / "state/db").mkdir(parents=True, exist_ok=True)
    command = [
        *("/usr/sbin/mariadbd", "--no-defaults", f"--datadir={HOME}/state/db", "--socket=/run/db.sock"),
        *(f"--port={PORTS['db']}", "--bind-address=127.0.0.1", f"--user={os.getuid()}", "--skip-grant-tables"),
        *("--max-connections=1000", "--innodb-flush-log-at-trx-commit=0", "--innodb-file-per-table=0"),
        *("--innodb-log-file-size=32M", "--innodb-use-native-aio=0", "--debug-no-sync", "--skip-name-resolve"),
        f"--init-file={HOME}/etc/init.sql",
        "--tmpdir=/run",  # Its temporary tables are named by its pid, which is the same in each cloud's namespace.
    ]
    return _start("db", command, "127.0.0.1")


def services(venv, *names):
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: _start(name, module(venv, "serve", name), ADDRESS), names))


def listens(name, address=ADDRESS):
    with socket.socket() as probe:
        return probe.connect_ex((address, PORTS[name])) == 0


def wait_until(condition, what):
    deadline = time.monotonic() + START_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise RigError(f"{what} did not start in {START_SECONDS} s.")
        time.sleep(0.1)


def _start(name, command, address):
    log = HOME / f"log/{name}.log"
    with log.open("a") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    wait_until(lambda: process.poll() is not None or listens(name, address), name)
    if process.poll() is not None:
        raise RigError(f"{name} ended at its start:\n{log.read_text(errors='replace')[-3000:]}")
    return process
