"""Rolling a new image or flavor through the standing nodes, one at a time and the leader last."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TypeVar

from condor_mesos.cloud.heat.stack import Json
from condor_mesos.deploy import access
from condor_mesos.deploy.progress import POLL_SECONDS, Say
from condor_mesos.deploy.request import Request
from condor_mesos.errors import CondorMesosError, DeployError, UnavailableError
from condor_mesos.planner.problems import ProblemCode
from condor_mesos.planner.updates.records import Step
from condor_mesos.settings.units import count, format_duration
from condor_mesos.web.client import Client

# A bad image shows first where it costs least.
ORDER = ("agent", "balancer", "master", "schedd")
UNWELL = (ProblemCode.STALE, ProblemCode.MESOS, ProblemCode.AGENTS, ProblemCode.STUCK)
UPDATING = (Step.INSTALL, Step.REBOOT, Step.VERIFY)  # Another node may be down, or about to go down.
WELL_WITHIN = 300

Kind = TypeVar("Kind", bound=Request)


def in_order(nodes: Collection[str], leader: str = "") -> list[str]:
    return sorted(nodes, key=lambda node: (node == leader, ORDER.index(node.partition("-")[0]), len(node), node))


def foreseen(nodes: Collection[str], request: Request) -> list[str]:
    """Which of several masters will lead is not known yet."""
    return in_order(nodes, "master-0" * (request.values["number_of_masters"] == 1))


def roll(request: Kind, replace: Callable[[Kind, str, float, Say], None], timeout: float, say: Say) -> None:
    """`replace` makes one node anew, after draining it if it is an agent. `timeout` is the wait for running jobs."""
    if request.outdated():  # Some or all of them may just have been replaced.
        request.read_cluster()
    end_pause(request, say)
    last = ""
    while request.cluster and (outdated := request.outdated()):
        client = access.api(request.cluster)
        left = in_order(outdated, once_well(client, last)["leader"]["name"])
        say(f"Replacing {(last := left[0])}. {count(len(left) - 1, 'more node')} will follow.")
        try:
            with no_job_running(request, client, timeout, say) if last == "schedd" else contextlib.nullcontext():
                replace(request, last, timeout, say)
        except DeployError as error:
            if isinstance(error.__context__, KeyboardInterrupt):  # Nothing has failed.
                raise
            raise DeployError(
                f"{error}\nThe replacement stopped at {last}, and the nodes after it are as they were. If {last} is "
                f"down or has failed, mend or put back the new value, and deploy again with `--replace {last}`."
            ) from None
        request.read_cluster()
    if request.cluster and last:
        once_well(access.api(request.cluster), last)


def once_well(client: Client, newest: str) -> Json:
    """The status, once the pool serves again and has its newest node back."""
    deadline = time.monotonic() + WELL_WITHIN
    while True:
        try:
            status = client.status()
            faults = [one["message"] for one in status["problems"] if one["code"] in UNWELL]
            present = [one["name"] for one in status["machines"] if one["state"] != "inactive"]
            faults += [f"{newest} has not joined Mesos"] * (newest.startswith("agent") and newest not in present)
            if (updates := status.get("updates", {})).get("state") == "running" and updates["step"] in UPDATING:
                faults.append(updates["summary"])
        except UnavailableError as error:
            faults = [str(error)]
        if not faults:
            return status
        if time.monotonic() > deadline:
            raise DeployError(
                f"The cluster is not well, so no further node is replaced. {faults[0].rstrip('.')}. "
                "Mend that and deploy again."
            )
        time.sleep(POLL_SECONDS)


def pause_note(request: Request) -> Path:
    """While a deploy has the pool paused, this file names the lever that puts it back as the operator had it."""
    return request.directory / f"paused-{request.name}.txt"


def end_pause(request: Request, say: Say) -> None:
    if request.cluster and (note := pause_note(request)).exists():
        try:
            access.api(request.cluster).call("POST", note.read_text())
            note.unlink()
        except CondorMesosError:
            say(
                "The pool is still paused. The next deploy of this folder ends that, and so does `condor-mesos resume`."
            )


@contextlib.contextmanager
def no_job_running(request: Request, client: Client, timeout: float, say: Say) -> Iterator[None]:
    """Pauses the pool and lets its workers finish their jobs. Waiting jobs stay in the queue."""
    before, deadline = client.status(), time.monotonic() + timeout
    lever = "pause" if before["paused"] else "pause/scale-down" if before["scale_down_paused"] else "resume"
    if not pause_note(request).exists():
        pause_note(request).write_text(lever)
    try:
        client.call("POST", "pause")
        say("Paused the pool, and waiting for its running jobs to end.")
        drained = set[str]()
        while workers := {one["name"] for one in client.status()["workers"]}:
            if time.monotonic() > deadline:
                raise DeployError(
                    f"Refusing: jobs still run after {format_duration(timeout)}. Deploy again with a longer "
                    "--drain-timeout, or with `--replace schedd`, for which running jobs wait up to job_lease."
                )
            for worker in workers - drained:
                with contextlib.suppress(CondorMesosError):  # It has just ended, or is tried again.
                    client.call("POST", f"drain/{worker}")
                    drained.add(worker)
            time.sleep(POLL_SECONDS)
        yield
        once_well(client, "schedd")
    finally:
        end_pause(request, say)
