"""Stopping a whole cluster and starting it again. Either can be repeated from wherever it broke off."""

import contextlib
import time
from collections.abc import Callable, Mapping

from condor_mesos.cloud import marks, power
from condor_mesos.cloud.heat.stack import Stack
from condor_mesos.cloud.login import MissingError
from condor_mesos.cloud.project import Project, Server
from condor_mesos.deploy import access
from condor_mesos.deploy.progress import POLL_SECONDS, Say
from condor_mesos.errors import CondorMesosError, DeployError, UnavailableError
from condor_mesos.mesos.subscription import Json
from condor_mesos.planner.problems import ProblemCode as Code
from condor_mesos.settings.units import count, format_duration
from condor_mesos.web.client import Client

WORKERS_SECONDS, VMS_SECONDS = 120, 1800  # For idle workers to end, and for the elastic VMs to be deleted.
NOT_SERVING = (Code.STALE, Code.NEGOTIATOR, Code.MESOS, Code.AGENTS, Code.CLOUD)
FORCE = "--force stops the cluster regardless, and running jobs then start again after `condor-mesos start`."
MEND = "Run `condor-mesos start` again. `condor-mesos deploy --replace NODE` makes a broken node anew."


def stop(stack: access.Deployed, wait: float, shelve: bool, force: bool, say: Say) -> None:
    require_settled(stack)
    servers, client = access.standing(stack), access.api(stack)
    if force:
        with contextlib.suppress(CondorMesosError):  # A leader that hears of it starts nothing more.
            client.call("POST", "stop")
    elif may_run_jobs(stack, servers, client):
        empty(stack, client, wait, say)
    ids = {name: server.id for name, server in servers.items()}
    try:
        # An agent would hang in its shutdown if the homes that it has mounted were gone.
        agents = {name: one for name, one in ids.items() if name.startswith("agent")}
        faults = power.switch(stack.session, agents, power.STOP, say)
        faults |= power.switch(stack.session, {name: ids[name] for name in ids.keys() - agents}, power.STOP, say)
        if force:
            delete_elastic(stack, say)
        if shelve:
            faults |= power.switch(stack.session, {name: ids[name] for name in ids.keys() - faults}, power.SHELVE, say)
    except KeyboardInterrupt:
        faults = {"": "The command was interrupted."}
    if left := elastic(stack):
        faults["elastic"] = f"These elastic VMs are left, and --force deletes them: {', '.join(sorted(left))}."
    if faults:
        advice = "The cluster is partly stopped. `condor-mesos stop` goes on, and `condor-mesos start` brings it back."
        raise DeployError("\n".join([*faults.values(), advice]))


def require_settled(stack: access.Deployed) -> None:
    if isinstance(stack, Stack) and (status := stack.state().status).endswith("IN_PROGRESS"):
        raise DeployError(f"The stack is {status}. Wait for that to end.")


def elastic(stack: access.Deployed) -> dict[str, Server]:
    servers = Project(stack.session).servers()
    return {vm.name: server for server in servers if (vm := marks.read(server.marks, stack.id))}


def delete_elastic(stack: access.Deployed, say: Say) -> None:
    """The masters are off. The next leader finds these servers gone, and removes their ports and volumes."""
    for name, server in sorted(elastic(stack).items()):
        with contextlib.suppress(MissingError):
            Project(stack.session).delete_server(server.id)
        say(f"{name}: deleted")


def may_run_jobs(stack: access.Deployed, servers: Mapping[str, Server], client: Client) -> bool:
    """A stop that broke off may have left no leader to ask. But it switches the agents off before any other node."""
    off = {name for name, server in servers.items() if server.status in power.OFF}
    if not off or any(name.startswith("agent") for name in servers.keys() - off) or elastic(stack):
        return True
    try:
        return not client.status()["jobs"]["stale"]
    except UnavailableError:
        return False


def empty(stack: access.Deployed, client: Client, wait: float, say: Say) -> None:
    """Has the leader end the workers and delete the elastic VMs. If that fails, the cluster goes back to work."""
    try:
        jobs = client.status()["jobs"]
    except UnavailableError as error:
        raise DeployError(f"Refusing: cannot tell whether jobs are running. {error} {FORCE}") from None
    if jobs["stale"]:
        raise DeployError(f"Refusing: the schedd does not answer, so jobs may be running. {FORCE}")
    if jobs["running"] and not wait:
        raise DeployError(f"Refusing: the cluster runs {count(jobs['running'], 'job')}. Add `--wait 2h` or so. {FORCE}")
    try:
        client.call("POST", "stop")
        say("No new job starts.")
        if left := await_none(client, running_jobs, wait or WORKERS_SECONDS, say):
            raise DeployError(f"Refusing: the wait for {left} is over. Give a longer --wait. {FORCE}")
        for find, seconds in ((workers, WORKERS_SECONDS), (lambda status: vms(status, stack), VMS_SECONDS)):
            if left := await_none(client, find, seconds, say):
                raise DeployError(f"Refusing: the wait for {left} is over. See `condor-mesos status`. {FORCE}")
    except BaseException:
        try:
            client.call("POST", "start")
            say("The stop is called off, and jobs start again.")
        except CondorMesosError:
            say("The leader was not told that the stop is off. If no job starts, run `condor-mesos start`.")
        raise


def running_jobs(status: Json) -> str:
    running = status["jobs"]["running"]
    return "the schedd to answer" if status["jobs"]["stale"] else f"{count(running, 'job')} to end" * bool(running)


def workers(status: Json) -> str:
    """A job may have started in the moment before its worker retired."""
    left = len(status["workers"])
    return running_jobs(status) or f"{count(left, 'worker')} to end" * bool(left)


def vms(status: Json, stack: access.Deployed) -> str:
    """Nova is asked too, since a new leader lists no VM until it has heard from the cloud."""
    left = len(status["vms"] or elastic(stack))
    return f"{count(left, 'elastic VM')} to be deleted" * bool(left)


def await_none(client: Client, awaited: Callable[[Json], str], seconds: float, say: Say) -> str:
    """Until `awaited` names nothing in the status. Returns what it still named when the time was over."""
    deadline, said = time.monotonic() + seconds, ""
    while True:
        try:
            left = awaited(client.status())
        except UnavailableError:
            left = "a leader to answer"
        if not left or time.monotonic() > deadline:
            return left
        if said != (said := left):
            say(f"Waiting for {left}.")
        time.sleep(POLL_SECONDS)


def start(stack: access.Deployed, timeout: float, say: Say) -> None:
    """The stop is ended last, or jobs that the fixed agents are about to take would get elastic VMs."""
    servers, client = access.standing(stack), access.api(stack)
    faults = power.switch(stack.session, {name: one.id for name, one in servers.items()}, power.START, say)
    if "schedd" not in servers.keys() - faults:
        raise DeployError("\n".join([*faults.values(), "Nothing serves without the schedd node.", MEND]))
    agents = {name for name in servers.keys() - faults if name.startswith("agent")}
    left = await_none(client, lambda status: lacking(status, agents), timeout, say)
    try:
        if any(one["code"] == Code.STOPPING for one in client.status()["problems"]):
            client.call("POST", "start")
    except UnavailableError:
        left = left or "a leader to answer"
    if left:
        faults["wait"] = f"The wait of {format_duration(timeout)} for {left} is over."
    if faults:
        raise DeployError("\n".join([*faults.values(), MEND]))


def lacking(status: Json, agents: set[str]) -> str:
    if absent := agents - {one["name"] for one in status["machines"] if one["state"] != "inactive"}:
        return f"{', '.join(sorted(absent))} to join"
    troubles = (one["message"].rstrip(".") for one in status["problems"] if one["code"] in NOT_SERVING)
    return next((f"this to pass ({message})" for message in troubles), "")
