"""A worker as a plain process, for hosts without Docker. It has no limits, and its jobs run as its own user."""

import contextlib
import fcntl
import os
import signal
import subprocess

from condor_mesos.executor.runtime import StartError
from condor_mesos.executor.workdir import Workdir


class Process:
    def __init__(self, workdir: Workdir) -> None:
        self._workdir = workdir
        self._output = workdir.path / "output"
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if os.geteuid() == 0:
            raise StartError("worker_runtime is process, which must not run as root; set mesos_user to another account")
        path = self._workdir.path
        with self._output.open("wb") as output:
            fcntl.flock(output, fcntl.LOCK_EX)  # The worker inherits the lock, so that a later executor can wait on it.
            self._process = subprocess.Popen(
                ["/bin/sh", path / "entry.sh", path / "home", self._workdir.log],
                env={
                    name: value for name, value in os.environ.items() if not name.startswith(("MESOS_", "LIBPROCESS_"))
                },
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def cancel(self) -> None:
        """A process starts at once."""

    def wait(self) -> int | None:
        if self._process:
            status = self._process.wait()
            return status if status >= 0 else 128 - status
        with contextlib.suppress(FileNotFoundError), self._output.open() as output:
            fcntl.flock(output, fcntl.LOCK_EX)
        return None

    def kill(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def output(self) -> str:
        return self._output.read_text(errors="replace") if self._output.exists() else ""

    def remove(self) -> None:
        """Whatever the worker left running when it ended."""
        self.wait()
        self.kill()
