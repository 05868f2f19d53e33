"""The notebook's job. A copy of this file runs on the worker, with JupyterLab and no other code of ours.

It makes a new token for each run, and hands it to the command through `address.json` in its private folder.
"""

import json
import os
import re
import secrets
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from jupyter_client.session import Session
from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager
from jupyterlab.labapp import LabApp
from tornado.ioloop import PeriodicCallback

HERE = Path(__file__).resolve().parent
WORK = ("execute_request", "comm_msg")  # A cell, and the use of a widget. An open tab sends other requests by itself.
NO_NEWS = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}


class KernelWatch:
    """Jupyter's own state of a kernel follows its last request, so a widget makes a running cell look finished."""

    def __init__(self, kernel: Any) -> None:
        self._kernel, self._process = kernel, None
        self._session = Session(config=kernel.session.config, key=kernel.session.key)
        self._unfinished: set[str] = set()
        self.used_at = time.time()
        self.stream = kernel.connect_iopub()
        self.stream.on_recv(self._note)

    def is_busy(self) -> bool:
        """A kernel that was restarted never finishes what it had begun."""
        if (process := getattr(self._kernel.provisioner, "pid", None)) != self._process:
            self._process, self._unfinished = process, set()
        return bool(self._unfinished)

    def _note(self, frames: list[bytes]) -> None:
        message = self._session.deserialize(self._session.feed_identities(frames)[1], content=False)
        if (request := message["parent_header"] or {}).get("msg_type") not in WORK:
            return
        self.used_at = time.time()
        if message["msg_type"] == "status":
            self.is_busy()
            if json.loads(message["content"])["execution_state"] == "busy":
                self._unfinished.add(request["msg_id"])
            else:
                self._unfinished.discard(request["msg_id"])


WATCHES: dict[str, KernelWatch] = {}


class WatchedKernels(AsyncMappingKernelManager):  # type: ignore[misc]
    def start_watching_activity(self, kernel_id: str) -> None:
        super().start_watching_activity(kernel_id)
        WATCHES[kernel_id] = KernelWatch(self.get_kernel(kernel_id))

    def stop_watching_activity(self, kernel_id: str) -> None:
        super().stop_watching_activity(kernel_id)
        if watch := WATCHES.pop(kernel_id, None):
            watch.stream.close()


class IdleTimer:
    """Jupyter's own counts an open tab's polling as use, and ends a terminal whose program prints nothing."""

    def __init__(self, server: Any, limit: float) -> None:
        self._server, self._limit, self._used_at = server, limit, time.time()
        server.contents_manager.register_post_save_hook(self._renew)
        self._checks = PeriodicCallback(self._check, 1000)
        self._checks.start()

    def _renew(self, **_: object) -> None:
        self._used_at = time.time()

    def _check(self) -> None:
        manager = self._server.web_app.settings.get("terminal_manager")
        terminals = list(manager.terminals.values()) if manager else []
        if any(watch.is_busy() for watch in WATCHES.values()) or any(map(runs_a_program, terminals)):
            self._renew()
        uses = [watch.used_at for watch in WATCHES.values()] + [one.last_activity.timestamp() for one in terminals]
        self._used_at = max([self._used_at, *uses])
        if time.time() - self._used_at > self._limit:
            self._server.log.warning("The notebook ends, since it was idle for %g s.", self._limit)
            self._checks.stop()
            self._server.stop()


def runs_a_program(terminal: Any) -> bool:
    try:
        return bool(os.tcgetpgrp(terminal.ptyproc.fd) != terminal.ptyproc.pid)
    except (OSError, ValueError):  # It has just closed.
        return False


class Redacted:
    """Jupyter keeps the token out of its usual lines, but Tornado logs the whole address of a request that fails."""

    def __init__(self, stream: Any, token: str) -> None:
        self._stream, self._token = stream, token

    def write(self, text: str) -> Any:
        return self._stream.write(text.replace(self._token, "[token]"))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def slot_and_host() -> tuple[str, str]:
    """The slot's name, and the address at which the schedd node reaches its worker."""
    ad = dict(re.findall(r'(?m)^(\w+) = "(.*)"$', Path(os.environ["_CONDOR_MACHINE_AD"]).read_text()))
    return ad["Name"], ad["MyAddress"].lstrip("<").partition(":")[0]


def free_port(host: str) -> int:
    """One that the system picks is in the range that is open from the schedd node."""
    with socket.socket() as probe:
        probe.bind((host, 0))
        return int(probe.getsockname()[1])


def set_environment(private: Path) -> None:
    (private / "labconfig").mkdir()
    (private / "labconfig/page_config.json").write_text(json.dumps(NO_NEWS))
    for name, first in (("JUPYTER_CONFIG_PATH", private), ("PATH", Path(sys.executable).parent)):
        os.environ[name] = os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))
    os.environ["JUPYTER_RUNTIME_DIR"] = str(private)  # So the cookies' secret is new for each run too.
    os.environ.setdefault("LANG", "C.UTF-8")


def serve(folder: str, idle: float, private: Path) -> None:
    token, (slot, host) = secrets.token_hex(24), slot_and_host()
    sys.stdout, sys.stderr = Redacted(sys.stdout, token), Redacted(sys.stderr, token)
    set_environment(private)
    os.chdir(folder)
    options = {
        "IdentityProvider.token": token,
        "ServerApp.ip": host,
        "ServerApp.port": free_port(host),
        "ServerApp.base_url": "/",
        "ServerApp.root_dir": folder,
        "ServerApp.open_browser": False,
        "ServerApp.allow_remote_access": False,
        "ServerApp.kernel_manager_class": "__main__.WatchedKernels",
        # Jobs share their machine's network, and anybody who reaches a kernel's port can read its output.
        "KernelManager.transport": "ipc",
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",  # The other one asks PyPI at each start.
    }
    if Path("/bin/bash").exists():  # A login shell would take the environment off the PATH.
        options["ServerApp.terminado_settings"] = {"shell_command": ["/bin/bash"]}
    # As arguments they win over the user's own configuration, and this list is not one that `ps` shows.
    server = LabApp.initialize_server([f"--{name}={value}" for name, value in options.items()])
    if server.identity_provider.token != token:
        sys.exit("Your Jupyter configuration sets a token of its own, or none. Remove that line from it in ~/.jupyter.")
    with tempfile.NamedTemporaryFile("w", dir=HERE, delete=False) as draft:
        json.dump({"slot": slot, "host": host, "port": server.port, "token": token}, draft)
    Path(draft.name).replace(HERE / "address.json")
    IdleTimer(server, idle)
    server.start()


if __name__ == "__main__":
    request = json.loads((HERE / "request.json").read_text())
    # A socket's path may have 107 bytes, which the job's own $TMPDIR can use up.
    with tempfile.TemporaryDirectory(prefix="notebook-", dir="/tmp") as temporary:
        serve(request["folder"], request["idle"], Path(temporary))
