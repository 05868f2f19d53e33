"""Freeing the jobs of workers that died, which HTCondor would leave running until their lease ends.

No command does that: a shadow that is told to vacate or hold its job sleeps for the rest of the lease if it cannot
reach the worker. But when a shadow is killed, the schedd makes its job idle at once.
"""

import contextlib
from collections.abc import Iterable, Mapping

import psutil
import structlog
from classad2 import ClassAd

from condor_mesos.condor.ads import text, whole

VANILLA_UNIVERSE = 5  # The other members of a parallel job may be running still.

log = structlog.get_logger()


def stranded(running: Iterable[ClassAd], dead: Mapping[str, int]) -> set[str]:
    """`dead` has the time at which each worker's death was heard of.

    The schedd then tries the dead worker's claim once more. That run is left to fail, which ends the claim.
    """
    return {
        f"{whole(job, 'ClusterId')}.{whole(job, 'ProcId')}"
        for job in running
        if whole(job, "JobUniverse") == VANILLA_UNIVERSE
        if whole(job, "JobCurrentStartDate") < dead.get(text(job, "RemoteHost").partition("@")[2].partition("@")[0], 0)
    }


def kill(jobs: set[str], port: str) -> None:
    """Only the shadows of the schedd on this port. Their arguments name the job for which they were started."""
    for process in psutil.process_iter(["cmdline"]) if jobs else ():
        program, *words = process.info["cmdline"] or [""]
        ours = any(word.startswith("--schedd=") and f":{port}?" in word for word in words)
        if program == "condor_shadow" and ours and (found := jobs.intersection(words)):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
                log.info("The worker of this job has died, so it runs again", job=found.pop())
