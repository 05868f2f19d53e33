"""Creating a stack, and changing one without losing a job."""

import contextlib
import re
import secrets
import time
from collections.abc import Collection, Iterator, Mapping, Sequence

from condor_mesos.cloud.heat.group import HOLDER
from condor_mesos.cloud.heat.stack import Event, Part, Stack, StackState
from condor_mesos.cloud.login import MissingError, Session
from condor_mesos.cloud.project import Project
from condor_mesos.deploy import access, changes, logins, lone_master, needs, pins, progress
from condor_mesos.deploy.changes import Preview
from condor_mesos.deploy.draining import FORCE, Drain
from condor_mesos.deploy.hidden import CREDENTIAL
from condor_mesos.deploy.lone_master import LoneMaster
from condor_mesos.deploy.parameters import Values
from condor_mesos.deploy.progress import POLL_SECONDS, Say
from condor_mesos.deploy.request import Request
from condor_mesos.errors import CloudError, CondorMesosError, DeployError
from condor_mesos.settings.units import count
from condor_mesos.web.client import Client

FIXED_PART = re.compile(r"(master|balancer)-\d|schedd|\d+|agent-\d\d?")
REPEATS = 3
UNDER_WAY = {"CREATE_IN_PROGRESS": "creation", "UPDATE_IN_PROGRESS": "update"}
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
    with carrying_on():
        finish(stack, progress.follow(stack, None, say))
    return stack


@contextlib.contextmanager
def carrying_on(more: str = "") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise DeployError(
            f"Interrupted. The cloud carries on, and `condor-mesos deploy` follows it to the end.{more}"
        ) from None


def follow_earlier(request: Request, say: Say) -> bool:
    """Sees a creation or an update that is under way to its end. Says whether there was one."""
    if not (stack := request.stack) or (status := stack.state().status) not in UNDER_WAY:
        return False
    say(f"The {UNDER_WAY[status]} of {stack.name} is still under way, so following it.")
    with carrying_on(), delivery(request):
        see_through(stack, None if status.startswith("CREATE") else stack.last_event(), say)
    request.read_cluster()
    return True


def lone(request: Request) -> LoneMaster | None:
    node = request.before and lone_master.name(request.before)
    return LoneMaster(request.cluster, node, request.directory, request.identity) if request.cluster and node else None


def delivery(request: Request) -> contextlib.AbstractContextManager[None]:
    master = lone(request)
    return master.delivering() if master and master.is_kept else contextlib.nullcontext()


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


def retire_credentials(session: Session, name: str, new: str, old: str, say: Say) -> None:
    """Only those that we made are removed."""
    say(f"The masters now use the application credential {new}.")
    removed: list[str] = []
    with contextlib.suppress(CloudError):  # A login that is itself a credential may not.
        removed = Project(session).remove_credentials(name, keep=new)
    for credential in removed:
        say(f"Removed the application credential {credential}.")
    if old not in ("", new, session.credential[0], *removed):
        say(
            f"The old credential {old} was not removed. If nothing else uses it, its owner can run:\n"
            f"  openstack application credential delete {old}"
        )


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
    parts, last, old = stack.parts(), stack.last_event(), stack.state().parameters[CREDENTIAL[0]]
    credential = given or new_credential(stack.session, stack.name, say)
    require_another(credential[0], old, given)
    parameters = prepare(stack, parts) | dict(zip(CREDENTIAL, credential, strict=True))
    stack.change(parameters)
    see_through(stack, last, say)
    retire_credentials(stack.session, stack.name, credential[0], old, say)


def doomed(node: access.Node) -> bool:
    """The next update replaces it. Elastic VMs are the leader's to judge."""
    return node.part.status.endswith("FAILED") and bool(FIXED_PART.fullmatch(node.part.name))


class Update:
    """Whatever it reads from the cloud, it reads before its first change there, so a failed read leaves no trace."""

    def __init__(self, request: Request, stack: Stack, replace: Collection[str], at_once: bool = False) -> None:
        """Outdated nodes are `waiting`, and keep what they have, unless they are to change `at_once`."""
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
        self._serving = self._state.status != "CREATE_FAILED" or answers(stack)  # Its nodes go on trying.
        outdated = request.outdated() if self._serving and not at_once else {}
        self.waiting = {node: old for node, old in outdated.items() if node not in self._replaced}
        self.preview: Preview = preview(request, self._replaced, self.waiting)
        self.renews_workers = any(self._before[name] != request.values[name] for name in ("packages", "shared_mounts"))
        self.brings_new_code = request.brings_new_code()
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
        self._require_room([name for name, node in self._replace.items() if node.server])
        for node in self.waiting:
            self._require_room([node])
        if self._serving:
            guard_state(self._request, self.preview.disturbed, self.waiting)
        if self._of_role("schedd") and "schedd" not in self._replace and (jobs := queued_jobs(self._stack)):
            raise DeployError(
                f"Refusing: the schedd node holds {count(jobs, 'job')}, and {self.preview.disturbed['schedd']}. "
                "Wait for them, or add `--replace schedd`: the queue is on the volume, and jobs wait job_lease for it."
            )

    def _require_room(self, servers: Sequence[str]) -> None:
        """Heat makes a new server before it deletes the old one."""
        if not servers:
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
        order = self._request.order()
        template = pins.pinned(order.template, self.waiting, self._request.values)
        with contextlib.ExitStack() as undo:
            if (master := lone(self._request)) and master.node in self._replaced and self._serving:
                master.take_state(undo)
                template = master.awaited_in(template) if master.is_kept else template
            for node in self._replace.values():
                stack.mark(node.part, unhealthy=True)
                undo.callback(stack.mark, node.part, unhealthy=False)
                # A running server could report for its successor, and would have its volumes pulled from under it.
                if node.server and node.server.status == "ACTIVE":
                    project.shut_down(node.server.id)
                    undo.callback(project.start, node.server.id)
            stack.update(order._replace(template=template))
            undo.pop_all()
        drained = "".join(f" Then run `condor-mesos undrain {agent}`." for agent in self._of_role("agent"))
        with carrying_on(drained), delivery(self._request):
            see_through(stack, last, say)
        self._drain.release(changes.node_names(self._request.values))


def replace_one(request: Request, node: str, drain_timeout: float, say: Say) -> None:
    assert request.stack
    update = Update(request, request.stack, [node])
    update.guard()
    update.drain(drain_timeout, say)
    update.apply(False, say)


def preview(request: Request, replaced: Collection[str], waiting: Collection[str]) -> Preview:
    before, hidden = request.before or request.values, request.hidden_before
    return changes.preview(before, request.values, request.schema, replaced, hidden, request.unlike, waiting)


def guard_state(request: Request, disturbed: Mapping[str, str], waiting: Collection[str]) -> None:
    """A lone master may be replaced if its state can be carried over, and of several only a minority at a time."""
    assert request.before
    master = lone(request)
    if master and (master.node in waiting or disturbed.get(master.node) == changes.REPLACED):
        if obstacle := master.obstacle():
            raise DeployError(
                f"Refusing: {master.node} holds the cluster's state, which cannot be copied through ssh. {obstacle}\n"
                "If ssh was refused, give the key pair's private key with --identity. "
                "--force goes ahead without that state, and ends running jobs."
            )
    else:
        guard_masters(request.before, disturbed)


def guard_masters(values: Values, disturbed: Mapping[str, str]) -> None:
    masters = sorted(name for name in disturbed if name.startswith("schedd" if values.get("compact") else "master"))
    if len(masters) > values["number_of_masters"] // 2:
        raise DeployError(
            f"Refusing: {masters[0]} holds the cluster's state, and {disturbed[masters[0]]}. "
            "Fewer than half of the masters may go at once. Destroy the stack, keeping its data, and give the "
            f"volume to a new one. {FORCE}"
        )


def leader_of(cluster: access.Deployed) -> Client:
    """For the commands that ask the leader. A stack that is being made may have none yet."""
    if isinstance(cluster, Stack) and cluster.state().status == "CREATE_IN_PROGRESS" and not answers(cluster):
        raise DeployError(f"The stack {cluster.name} is still being created. `condor-mesos deploy` follows that.")
    return access.api(cluster)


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
