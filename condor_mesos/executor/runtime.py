"""What the executor needs of the thing that runs a worker."""

from typing import Protocol


class StartError(Exception):
    """The worker did not start. The message reaches the status."""


class Runtime(Protocol):
    def start(self) -> None: ...

    def cancel(self) -> None:
        """Give up a slow start, from another thread. It never touches a worker that runs."""

    def wait(self) -> int | None:
        """Block until the worker ends. Its exit status, if that is still known."""

    def kill(self) -> None:
        """End a worker whose startd never came up, unless there is a sign of a job after all."""

    def output(self) -> str:
        """The last of what the worker printed."""

    def remove(self) -> None: ...
