"""Creating a stack, and changing one without losing a job."""

import contextlib
import re
import secrets
import time
from collections.abc import Collection, Mapping, Sequence

from condor_mesos.cloud.heat.group import HOLDER
from condor_mesos.cloud.heat.stack import Event, Part, Stack, StackState
from condor_mesos.cloud.login import MissingError, Session
from condor_mesos.cloud.project import Project
from condor_mesos.deploy import access, changes, logins, needs, progress
from condor_mesos.deploy.changes import Preview
from condor_mesos.deploy.draining import FORCE, Drain
from condor_mesos.deploy.parameters import Values
from condor_mesos.deploy.progress import POLL_SECONDS, Say
from condor_mesos.deploy.request import Request
from condor_mesos.errors import CloudError, CondorMesosError, DeployError
from condor_mesos.settings.units import count

CREDENTIAL = ("application_credential_id", "application_credential_secret")
FIXED_PART = re.compile(r"(master|balancer)-\d|schedd|\d+|agent-\d\d?")
REPEATS = 3
# The wait for an image's trial, by its step. The job is in the queue a moment before the status shows the trial.
TRIAL_SECONDS = {"build": 30, "trial": 600}


def create(request: Request, with_credential: bool, say: Say) -> Stack:
    if with_credential:
        provide_credential(request, say)
    try:
        stack = Stack.create(request.session, request.name, request.order())
    except CloudError as error:
        with contextlib.suppress(CloudError):
            if not Stack.find(request.session, request.name):
                request.project.remove_credentials(request.name)
            if refusal := logins.heat_refusal(request.session):
                raise DeployError(f"{error}\n{refusal} {logins.WAY_ON}") from None
        raise
    finish(stack, progress.follow(stack, None, say))
    return stack


def provide_credential(request: Request, say: Say) -> None:
    if not request.given.get(CREDENTIAL[0]):
        request.given |= dict(zip(CREDENTIAL, new_credential(request.session, request.name, say), strict=True))


def new_credential(session: Session, name: str, say: Say) -> tuple[str, str]:
    credential = Project(session).make_credential(name)
    if credential == session.credential:
        say("This login can make no application credential, so the masters get the one that it is.")
    else:
        say(f"Made the application credential {credential[0]} for the masters.")
    return credential


def require_another(new: str, present: str, given: tuple[str, str] | None) -> None:
    if new == present and not given:
        raise DeployError("The masters have that credential already. Make another in Horizon, and log in with it.")


def retire_credentials(session: Session, name: str, new: str, say: Say) -> None:
    say(f"The masters now use the application credential {new}.")
    with contextlib.suppress(CloudError):  # A login that is itself a credential may not.
        for old in Project(session).remove_credentials(name, keep=new):
            say(f"Removed the application credential {old}.")


def finish(stack: Stack, state: StackState) -> None:
    if state.status not in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
        raise DeployError(
            f"The stack ended as {state.status}.\n{progress.explain(stack, state)}\n"
            "Mend the cause and deploy again, or remove the stack with `condor-mesos destroy`."
        )


def see_through(stack: Stack, last: Event | None, say: Say) -> None:
    """An update fails if it meets one of the leader's in a group of elastic VMs. It is then repeated."""
    for _ in range(REPEATS):
        if (state := progress.follow(stack, last, say)).status != "UPDATE_FAILED":
            break
        parts, last = stack.parts(), stack.last_event()
        own = (part for part in parts if part.stack_id.endswith(stack.id))
        failed = [part.name for part in own if part.status in ("CREATE_FAILED", "UPDATE_FAILED")]
        if not failed or not all(name.startswith(HOLDER) for name in failed):
            break
        say("The update met one of the leader's, so trying again.")
        stack.change(prepare(stack, parts))
    else:
        state = progress.follow(stack, last, say)
    finish(stack, state)


def prepare(stack: Stack, parts: Sequence[Part] | None = None) -> dict[str, str]:
    """Returns a parameter that the update must have."""
    for part in stack.parts() if parts is None else parts:
        if part.name == "reports" and part.id:
            stack.mark(part, unhealthy=True)  # Every node reports anew, once it has applied the change.
        elif part.status == "CHECK_FAILED" and not FIXED_PART.fullmatch(part.name):
            stack.mark(part, unhealthy=False)  # Or Heat would replace it, be it the data volume or a whole group.
    return {"update_id": secrets.token_hex(8)}


def require_up(nodes: Mapping[str, access.Node]) -> None:
    """An update waits for every node's report."""
    for name, node in sorted(nodes.items()):
        if FIXED_PART.fullmatch(node.part.name) and not (node.server and node.server.status == "ACTIVE"):
            state = f"is {node.server.status}. Start it, or" if node.server else "has no server, so"
            raise DeployError(f"{name} {state} run `condor-mesos deploy --replace {name}`.")


def rotate(stack: Stack, given: tuple[str, str] | None, say: Say) -> None:
    """The old credential goes only once every master has the new one."""
    require_up(nodes := access.nodes(stack))
    if failed := [name for name, node in nodes.items() if doomed(node)]:
        raise DeployError(f"Heat takes {failed[0]} for failed, and any update would replace it. Run `deploy` first.")
    parts, last = stack.parts(), stack.last_event()
    credential = given or new_credential(stack.session, stack.name, say)
    require_another(credential[0], stack.state().parameters[CREDENTIAL[0]], given)
    parameters = prepare(stack, parts) | dict(zip(CREDENTIAL, credential, strict=True))
    stack.change(parameters)
    see_through(stack, last, say)
    retire_credentials(stack.session, stack.name, credential[0], say)


def doomed(node: access.Node) -> bool:
    """The next update replaces it. Elastic VMs are the leader's to judge."""
    return node.part.status.endswith("FAILED") and bool(FIXED_PART.fullmatch(node.part.name))


class Update:
    """Whatever it reads from the cloud, it reads before its first change there, so a failed read leaves no trace."""

    def __init__(self, request: Request, stack: Stack, replace: Collection[str]) -> None:
        self._request, self._stack, self._state = request, stack, stack.state()
        if self._state.status.endswith("IN_PROGRESS") or self._state.status.startswith("DELETE"):
            raise DeployError(f"The stack is {self._state.status}. Wait for that to end, or destroy the stack.")
        self._replace = {name.removeprefix(f"{stack.name}-"): access.node(stack, name) for name in replace}
        assert request.before
        own = set(changes.node_names(request.before))
        if elastic := self._replace.keys() - own:
            raise DeployError(f"{min(elastic)} belongs to a pool. Drain it instead, and the leader replaces it.")
        nodes = access.nodes(stack)
        failed = [name for name, node in nodes.items() if doomed(node)]
        self._before, self._replaced = request.before, own & {*self._replace, *failed}
        self._keep_credential()
        hidden = request.hidden_before()
        self.preview: Preview = changes.preview(self._before, request.values, request.schema, self._replaced, hidden)
        self.renews_workers = any(self._before[name] != request.values[name] for name in ("packages", "shared_mounts"))
        self.brings_new_code = request.brings_new_code()
        self._serving = self._state.status != "CREATE_FAILED" or answers(stack)  # Its nodes go on trying.
        self._drain = Drain(stack, self._of_role("agent"))
        staying = set(changes.node_names(request.values)) - self._replaced
        require_up({name: node for name, node in nodes.items() if name in staying and node.part.id})

    def _keep_credential(self) -> None:
        if not self._request.given.get(CREDENTIAL[0]) and self._before[CREDENTIAL[0]]:
            kept = [self._request.look_up(f"master_document.credential.{key}") for key in ("id", "secret")]
            if all(kept):  # A stack that failed early has no document.
                self._request.given |= dict(zip(CREDENTIAL, kept, strict=True))

    def _of_role(self, role: str) -> list[str]:
        """A stack that never came up holds nothing."""
        return sorted(name for name in self.preview.disturbed if name.startswith(role) and self._serving)

    def guard(self) -> None:
        """Refuses what would lose the masters' state, or interrupt the schedd's work unasked."""
        self._require_room()
        if self._serving:
            guard_masters(self._before, self.preview.disturbed)
        if self._of_role("schedd") and "schedd" not in self._replace and (jobs := queued_jobs(self._stack)):
            raise DeployError(
                f"Refusing: the schedd node holds {count(jobs, 'job')}, and {self.preview.disturbed['schedd']}. "
                "Wait for them, or add `--replace schedd`: the queue is on the volume, and jobs wait job_lease for it."
            )

    def _require_room(self) -> None:
        """Heat makes a new server before it deletes the old one."""
        if not (servers := [name for name, node in self._replace.items() if node.server]):
            return
        project, values = self._request.project, self._request.values
        flavors = {key: flavor for flavor in project.flavors() for key in (flavor.name, flavor.id)}
        kinds = [needs.Machines("", changes.flavor(name, values), 1, (values["root_volume_size"],)) for name in servers]
        needed = needs.of_machines(kinds, flavors)
        for name, (limit, used) in project.quota().items():
            if name != "ports" and needed[name] > max(limit - used, 0):
                raise DeployError(f"The quota of {name} has no room for a new {servers[0]} beside the old. Free some.")

    def drain(self, timeout: float, say: Say) -> None:
        self._drain.wait(timeout, say)

    def apply(self, with_credential: bool, say: Say) -> None:
        stack, project = self._stack, self._request.project
        try:
            parts, last = stack.parts(), stack.last_event()  # Read afresh, since the drain may have taken long.
        except CloudError:
            self._drain.undo()
            raise
        if with_credential and not self._request.session.by_credential:
            provide_credential(self._request, say)
        self._request.given |= prepare(stack, parts)
        with contextlib.ExitStack() as undo:
            for node in self._replace.values():
                stack.mark(node.part, unhealthy=True)
                undo.callback(stack.mark, node.part, unhealthy=False)
            if (schedd := self._replace.get("schedd")) and schedd.server and schedd.server.status == "ACTIVE":
                project.shut_down(schedd.server.id)  # Heat would pull the volume from under it.
                undo.callback(project.start, schedd.server.id)
            stack.update(self._request.order())
            undo.pop_all()
        see_through(stack, last, say)
        self._drain.release(changes.node_names(self._request.values))


def guard_masters(values: Values, disturbed: Mapping[str, str]) -> None:
    masters = sorted(name for name in disturbed if name.startswith("schedd" if values.get("compact") else "master"))
    if len(masters) > values["number_of_masters"] // 2:
        raise DeployError(
            f"Refusing: {masters[0]} holds the cluster's state, and {disturbed[masters[0]]}. "
            "Fewer than half of the masters may go at once. Destroy the stack, keeping its data, and give the "
            f"volume to a new one. {FORCE}"
        )


def answers(stack: access.Deployed) -> bool:
    """Whether the cluster serves. If the cloud does not say where to ask, that is unknown, and it raises."""
    try:
        return not access.api(stack).status()["jobs"]["stale"]
    except MissingError:
        return False
    except CloudError:
        raise
    except CondorMesosError:
        return False


def queued_jobs(stack: access.Deployed) -> int:
    """A lone job may be the one with which the leader tries an image, so that trial gets time to end."""
    began = time.monotonic()
    while True:
        try:
            status = access.api(stack).status()
        except CondorMesosError as error:
            raise DeployError(f"Refusing: cannot tell whether jobs are queued. {error} {FORCE}") from None
        if (jobs := status["jobs"])["stale"]:
            raise DeployError(f"Refusing: the schedd does not answer, so jobs may be queued. {FORCE}")
        queued = int(jobs["idle"] + jobs["running"] + jobs["held"])
        duties = (pool["name"].rpartition(".")[2] for pool in status.get("pools", ()) if "." in pool["name"])
        if queued != 1 or time.monotonic() >= began + max((TRIAL_SECONDS.get(duty, 0) for duty in duties), default=0):
            return queued
        time.sleep(POLL_SECONDS)
