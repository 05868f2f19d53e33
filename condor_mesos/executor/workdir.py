"""A worker's folder on its agent. It is outside the Mesos sandbox, which anyone who may read Mesos can fetch."""

import contextlib
import os
import re
import shlex
import shutil
import threading
from pathlib import Path

from condor_mesos.executor.policy import Policy
from condor_mesos.executor.spec import Spec

SCRIPTS = ("accounts.sh", "apptainer.sh", "entry.sh", "s3.sh", "starter.sh")


class Workdir:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._life: int | None = None
        self._moved_log: int | None = None
        self._lock = threading.Lock()
        self.path = Path(spec.worker_dir, spec.name)
        self.log = self.path / "log"
        self.policy = Policy(self.log / "policy", spec.reuses_claims)
        if spec.sweep and self.log.is_symlink():  # It led through the executor that was lost.
            self.log.unlink()

    def create(self) -> None:
        self.path.mkdir(0o700, parents=True)
        self.log.mkdir()
        self.log.chmod(0o777)  # For HTCondor's account, whose uid only the image knows. No job can reach it.
        for script in SCRIPTS:
            shutil.copyfile(Path(__file__).with_name(script), self.path / script)
        shutil.copytree(Path(__file__).with_name("s3"), self.path / "s3", ignore=shutil.ignore_patterns("__pycache__"))
        if self._spec.gang_address:
            launcher = Path(__file__).with_name("launcher.py").read_bytes()
            (self.path / "launcher").write_bytes(b"#!/usr/bin/env python3\n" + launcher)
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in self._spec.environment)
        for name, text in {"config": self._spec.config, "token": self._spec.token + "\n", "exports": exports}.items():
            (self.path / name).write_text(text, "utf-8")
        self.policy.open(self.path / "news")
        os.mkfifo(self.path / "life")
        self._life = os.open(self.path / "life", os.O_RDWR)

    def promise_word(self) -> bool:
        """Has the worker wait for `say` before it starts HTCondor, unless it has been retired."""
        if self._life is not None:
            (self.path / "awaits-word").touch()
        return self._life is not None

    def say(self, word: str) -> None:
        with self._lock:
            if self._life is not None:
                os.write(self._life, f"{word}\n".encode())

    def move_log(self, folder: Path) -> None:
        """Makes `log` a link to a new folder in the container's memory, which lasts for as long as this process.

        A daemon that cannot write its log ends, and takes its jobs with it. So the logs keep off the jobs' disk.
        """
        shutil.copytree(self.log, folder)
        self._moved_log = os.open(folder, os.O_DIRECTORY)
        self.log.rename(self.path / "unused-log")
        self.log.symlink_to(f"/proc/{os.getpid()}/fd/{self._moved_log}")

    def release(self) -> None:
        """The worker retires when its `life` pipe closes: here, or by this process's death."""
        with self._lock:
            life, self._life = self._life, None
        if life is not None:
            os.close(life)

    def address(self) -> tuple[str, int] | None:
        """Where the startd listens, once it does."""
        with contextlib.suppress(FileNotFoundError):
            if found := re.match(rb"<([\d.]+):(\d+)", (self.log / ".startd_address").read_bytes()):
                return found[1].decode(), int(found[2])
        return None

    def remove(self, keep_logs_in: Path) -> None:
        with contextlib.suppress(OSError):
            for log in self.log.glob("*Log*"):
                keep_logs_in.mkdir(exist_ok=True)
                shutil.copyfile(log, keep_logs_in / log.name, follow_symlinks=False)
        self.policy.close()
        shutil.rmtree(self.path, ignore_errors=True)
        if self._moved_log is not None:
            os.close(self._moved_log)
