"""The curve of wait against cost: one trace, replayed with every value of `eagerness`."""

import functools
import multiprocessing
import os
import signal
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace

from condor_mesos.errors import TraceError
from condor_mesos.settings.types import EAGERNESS
from condor_mesos.simulate.replay import replay
from condor_mesos.simulate.report import figures
from condor_mesos.simulate.scenario import Scenario
from condor_mesos.simulate.trace import Trace

MOST_PROCESSES = 4  # Each holds a replay in memory, and the machine may be a login node that others use.


def curve(trace: Trace, scenario: Scenario) -> list[dict[str, float]]:
    """The figures of each replay, or none if no job runs."""
    processes = min(MOST_PROCESSES, os.cpu_count() or 1)
    quiet_end = signal.SIGINT, signal.SIG_DFL  # Ctrl-C reaches each process, and only this one is to report it.
    try:
        with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), signal.signal, quiet_end) as pool:
            return list(filter(None, pool.map(functools.partial(point, trace, scenario), EAGERNESS)))
    except BrokenExecutor:
        raise TraceError(
            "A replay was killed, most likely for its memory. Cut the trace to a shorter period."
        ) from None


def point(trace: Trace, scenario: Scenario, eagerness: int) -> dict[str, float] | None:
    settings = scenario.settings.model_copy(update={"eagerness": eagerness})
    log = replay(trace.jobs, replace(scenario, settings=settings))
    return {"eagerness": eagerness, **figures(log, trace)} if log.started else None
