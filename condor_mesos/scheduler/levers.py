"""What operators' requests do to the stored state."""

import difflib
from collections.abc import Container, Sequence
from dataclasses import replace

import structlog

from condor_mesos.errors import UnknownNameError
from condor_mesos.planner.snapshot import Agent
from condor_mesos.scheduler.events import Request
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.scheduler.vms.records import is_vm

log = structlog.get_logger()


def pull(request: Request, state: StoredState, agents: Sequence[Agent]) -> str | UnknownNameError:
    """Returns what to tell the operator."""
    levers, name = state.levers, request.name
    vms = state.memory.notes
    hosts = {agent.hostname for agent in agents} | levers.drained | vms.keys() | state.machines
    match request.lever:
        case "pause":
            state.levers = replace(levers, paused=True)
            return "Paused: no worker starts or is retired until `condor-mesos resume`. Jobs run on."
        case "pause-scale-down":
            state.levers = replace(levers, paused=False, scale_down_paused=True)
            return "Scale-down is paused: workers still start, and idle ones stay until `condor-mesos resume`."
        case "resume":
            state.levers = replace(levers, paused=False, scale_down_paused=False)
            return "Scaling has resumed."
        case "stop":
            state.levers = replace(levers, stopping=True)
            return "The cluster is being stopped: no job starts, and the elastic VMs go after the last running one."
        case "start":
            state.levers = replace(levers, stopping=False)
            return "The stop is over, and jobs start again."
        case "drain" if name in state.workers:
            state.workers[name] = replace(state.workers[name], retiring=True)
            return f"{name} takes no new job, and ends after its last one."
        case "drain" if name in hosts:
            state.levers = replace(levers, drained=levers.drained | {name})
            if name in vms and not (vms[name].agent_id or vms[name].found):
                return f"{name} is a VM that has not joined yet, so it is deleted."
            return f"{name} gets no new worker, and its workers end after their jobs."
        case "undrain" if name in hosts:
            state.levers = replace(levers, drained=levers.drained - {name}, set_aside=levers.set_aside - {name})
            if state.updates and name in state.updates.drained:
                return f"{name} gets workers again once its system updates have ended well."
            return f"{name} gets workers again."
        case "undrain" if name in state.workers:
            return UnknownNameError(f"{name} is a worker, and one that retires cannot come back. Give an agent's name.")
    nearest = difflib.get_close_matches(name[:100], [*hosts, *state.workers], n=1)
    advice = f"Did you mean {nearest[0]}?" if nearest else "`condor-mesos status` lists them."
    return UnknownNameError(f"No agent or worker is named {name[:100]!r}. {advice}")


def expect_machines(state: StoredState, agents: Sequence[Agent], elastic: Container[str]) -> None:
    """A fixed agent is missed from when Mesos drops it until it is back, or an operator drains it."""
    fixed = {one.hostname for one in agents if one.pool not in elastic and not is_vm(one)}
    state.machines = state.machines.union(fixed).difference(state.levers.drained, state.memory.notes)


def set_aside(hosts: frozenset[str], state: StoredState, agents: Sequence[Agent]) -> None:
    """Drain agents that fail every job. If over half look so, the fault is more likely the jobs'."""
    present = {agent.hostname for agent in agents}
    for host in sorted((hosts & present) - state.levers.drained):
        levers = state.levers
        if 2 * (len(levers.set_aside & present) + 1) > len(present):
            log.warning("Jobs fail at once here too, but half the agents are already set aside", agent=host)
        else:
            log.warning("Setting aside", agent=host, because="jobs fail there at once, and run elsewhere")
            state.levers = replace(levers, drained=levers.drained | {host}, set_aside=levers.set_aside | {host})


def reply(request: Request, answer: str | UnknownNameError) -> None:
    if isinstance(answer, str):
        log.info(answer, request=request.lever)
        request.answer.set_result(answer)
    else:
        request.answer.set_exception(answer)
