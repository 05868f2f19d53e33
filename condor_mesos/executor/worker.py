"""One worker, from its start to the removal of all that it left."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from condor_mesos.executor import tails
from condor_mesos.executor.docker import Container
from condor_mesos.executor.process import Process
from condor_mesos.executor.registration import Registration
from condor_mesos.executor.runtime import Runtime, StartError
from condor_mesos.executor.spec import Spec
from condor_mesos.executor.workdir import Workdir

POLL_SECONDS = 0.1
STILLBORN_GRACE = 10  # A retired worker whose startd never came up has no job, and is killed after this long.
KILL_PAUSE = 1  # Between tries at killing it, and before the first: its program may not have been started yet.
TERMINATED = 143  # SIGTERM came before condor_master could handle it.


class Worker:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.workdir = Workdir(spec)
        self.runtime: Runtime = Container(spec, self.workdir) if spec.runtime == "docker" else Process(self.workdir)
        self.registration = Registration(spec)
        self._lock = threading.Lock()
        self._retired_at: float | None = None
        self._ended = threading.Event()
        self._last_logs = ""

    def logs(self) -> str:
        """Packed. They outlast its folder."""
        return self._last_logs or tails.pack(self._spec.name, tails.read(self.workdir.log))

    def retire(self) -> None:
        """Take no new job, and end after the last one."""
        with self._lock:
            self._retired_at = self._retired_at or time.monotonic()
            self.workdir.release()
        self.runtime.cancel()

    def live(self, on_ready: Callable[[], None]) -> tuple[str, str]:
        """Returns the task's last state and a message, once nothing of the worker is left."""
        try:
            if self._spec.sweep:
                self.runtime.wait()
                return "TASK_FINISHED", "it lost its executor, finished its jobs and was removed"
            return self._run(on_ready)
        except (StartError, OSError) as error:
            return ("TASK_KILLED", "retired") if self._retired_at else ("TASK_FAILED", str(error))
        finally:
            self.workdir.release()
            self.registration.end()
            self.runtime.remove()
            self._last_logs = self.logs()
            self.workdir.remove(keep_logs_in=Path.cwd() / self._spec.name)

    def _run(self, on_ready: Callable[[], None]) -> tuple[str, str]:
        with self._lock:
            if self._retired_at:
                return "TASK_KILLED", "retired"
            self.workdir.create()
        self.runtime.start()
        watcher = threading.Thread(target=self._await_startd, args=(on_ready,), daemon=True)
        watcher.start()
        status = self.runtime.wait()
        self._ended.set()
        watcher.join()
        if self._retired_at and status in (0, TERMINATED, None):
            return "TASK_KILLED", "retired"
        if status == 0:
            return "TASK_FINISHED", "it ended by itself"
        output = self.runtime.output().strip()[-1000:]
        return "TASK_FAILED", f"it exited with status {status}{output and f': {output}'}"

    def _await_startd(self, on_ready: Callable[[], None]) -> None:
        next_kill = time.monotonic() + KILL_PAUSE
        while not self._ended.wait(POLL_SECONDS):
            if address := self.workdir.address():
                on_ready()
                self.registration.begin(*address)
                return
            if self._retired_at and time.monotonic() > max(self._retired_at + STILLBORN_GRACE, next_kill):
                self.runtime.kill()
                next_kill = time.monotonic() + KILL_PAUSE
