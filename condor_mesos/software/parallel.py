"""A parallel map that Ctrl-C ends at once. ThreadPoolExecutor would make the process wait for every download."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WIDTH = 6


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The results in order. After an error no more work starts, and it is raised once the rest has ended."""
    turns = threading.Semaphore(WIDTH)
    errors: list[BaseException] = []
    futures: list[Future[Result]] = []

    def run(item: Item, future: Future[Result]) -> None:
        try:
            future.set_result(work(item))
        except BaseException as error:
            errors.append(error)
            future.set_exception(error)
        finally:
            turns.release()

    for item in items:
        turns.acquire()
        if errors:
            break
        futures.append(Future())
        threading.Thread(target=run, args=(item, futures[-1]), daemon=True).start()
    wait(futures)
    return [future.result() for future in futures]
