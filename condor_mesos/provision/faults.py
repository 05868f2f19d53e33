"""Telling the leader why a step of an elastic VM's set-up is held up. bootstrap.py tells it of one that fails."""

import contextlib
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from condor_mesos.node import joining

STEP = ContextVar("STEP", default="")


def send(fault: str) -> None:
    """Through this release's own bootstrap.py, since the node's may be an older one."""
    if joining.TOKEN_FILE.exists():
        command = [sys.executable, "-I", str(joining.BOOTSTRAP), "--tell"]
        subprocess.run(command, input=fault.encode(errors="replace"), capture_output=True)


@contextlib.contextmanager
def passing() -> Iterator[Callable[[str], None]]:
    """Yields the function that tells a fault. If the block then ends well, the leader hears that too."""
    told = False

    def tell(fault: str) -> None:
        nonlocal told
        told = True
        send(f"step '{STEP.get()}' is held up: {fault}")

    yield tell
    if told:
        send("")
