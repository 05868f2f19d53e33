"""Progress on stderr: live rows on a terminal, plain lines anywhere else."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

_console = Console(stderr=True, highlight=False, markup=False)
_rows = Progress(
    SpinnerColumn(),
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TextColumn("{task.fields[size]}"),
    console=_console,
    transient=True,
    redirect_stdout=False,
)


def say(line: str) -> None:
    _console.print(line, soft_wrap=True)


def display() -> AbstractContextManager[object]:
    """Shows the rows while it is open."""
    return _rows if _console.is_terminal else nullcontext()


@contextmanager
def row(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the number of bytes done so far."""
    task = _rows.add_task(description, total=total, size="")
    try:
        yield lambda done: _rows.update(task, completed=done, size=decimal(done))
    finally:
        _rows.remove_task(task)


@contextmanager
def step(name: str) -> Iterator[None]:
    start = time.monotonic()
    with row(f"Installing {name}"):
        yield
    say(f"Installed {name} in {time.monotonic() - start:.0f} s")
