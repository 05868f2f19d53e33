"""One of the stack's groups of elastic VMs, whose nested stack the leader writes.

Heat has no conditional update, but it refuses one that gives an immutable parameter another value. So the template
has two parameters. Each update holds one of them to the value that it read, and gives the other a new one: the key.
A new leader changes the key, and whatever its predecessor still has under way is refused, however late it arrives.
"""

import re
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from condor_mesos.cloud import marks
from condor_mesos.cloud.heat import members
from condor_mesos.cloud.heat.members import GATE
from condor_mesos.cloud.heat.stack import Json
from condor_mesos.cloud.login import asking, sending
from condor_mesos.cloud.provider import GroupState
from condor_mesos.planner.snapshot import Vm

HOLDER, KEYS = "elastic_agents", ("even", "odd")  # The name of each group's resource begins with the first.
UNBUILT = re.compile(r"^INIT|^DELETE|PROGRESS$")  # Heat deletes a failed server before it tries again.
RECENT_FAILURES = 300
TIMEOUT_MINUTES = 60


class HeatDetails(NamedTuple):
    path: str
    resources: Mapping[str, Json]
    server_ids: Mapping[str, str]
    failed: Sequence[str]
    free: str  # The parameter that holds the key.


class MemberGroup:
    def __init__(self, heat: Any, path: str, stack_id: str, make: Callable[[Sequence[Vm]], dict[str, Json]]) -> None:
        """`make` gives the resources of new members."""
        self._heat, self._path, self._stack_id, self._make = heat, path, stack_id, make
        self._stamp: object = None
        self._resting: GroupState | None = None  # The last reading, if Heat had finished with the group by then.

    def notice(self, stamp: object) -> None:
        """`stamp` changes with each action on the nested stack. It is None if Heat has not told."""
        if stamp is None or stamp != self._stamp:
            self._stamp, self._resting = stamp, None

    def read(self) -> GroupState:
        state = self._resting or self._read()
        # Members may still be building beside one that has failed.
        self._resting = None if state.busy or state.failed else state
        return state

    def _read(self) -> GroupState:
        path = self._path
        with asking("read a group of elastic agents"):
            stack, template = self._heat.stacks.get(path, resolve_outputs=False), self._heat.stacks.template(path)
            resources = template.get("resources") or {}
            parts = {part.resource_name: part for part in self._heat.resources.list(path)} if resources else {}
        clear_marks(self._heat, path, parts.values())
        marked = (
            marks.read(one.get("properties", {}).get("metadata", {}), self._stack_id) for one in resources.values()
        )
        vms = {vm.name: vm for vm in marked if vm}
        made = {name: part for name, part in parts.items() if name in vms and part.physical_resource_id}
        built = frozenset(name for name, part in made.items() if not UNBUILT.search(part.resource_status))
        failed = [name for name, part in parts.items() if part.resource_status in ("CREATE_FAILED", "UPDATE_FAILED")]
        errors = {members.owner(name): parts[name].resource_status_reason for name in failed}
        if vms.keys() - built:
            errors = {name: text for name, text in self._early_errors(path).items() if name not in built} | errors
        declared = template.get("parameters") or {}
        free = next((name for name in KEYS if name in declared and not declared[name].get("immutable")), "")
        return GroupState(
            {name: replace(vm, error=errors.get(name, "")) for name, vm in vms.items()},
            built,
            stack.parameters[free] if free else "",
            stack.stack_status.endswith("IN_PROGRESS"),
            stack.stack_status in ("CREATE_FAILED", "UPDATE_FAILED"),
            HeatDetails(
                path, resources, {name: part.physical_resource_id for name, part in made.items()}, failed, free
            ),
        )

    def clear_failure(self, state: GroupState, name: str) -> None:
        """Only a mark can be cleared, so the failure first becomes one."""
        self._resting = None
        for part in (part for part in state.raw.failed if members.owner(part) == name):
            with asking(f"clear the failure of {part}"):
                for unhealthy in (True, False):
                    self._heat.resources.mark_unhealthy(state.raw.path, part, unhealthy, "its agent has joined")

    def _early_errors(self, path: str) -> dict[str, str]:
        """Heat retries a server for minutes before its status says so. Its events say at once."""
        with asking("read the group's events"):
            events = self._heat.events.list(
                path, resource_action="CREATE", resource_status="FAILED", sort_dir="desc", limit=RECENT_FAILURES
            )
        return {members.owner(event.resource_name): event.resource_status_reason for event in events}

    def rekey(self, state: GroupState) -> str:
        if not state.raw.free:  # A new group, or one that a user's update has rewritten.
            return self.write(state, (), ())
        return self._update(key := new_key(), parameters={state.raw.free: key})

    def write(self, state: GroupState, add: Sequence[Vm], drop: Collection[str]) -> str:
        kept = state.vms.keys() - drop
        resources = {name: one for name, one in state.raw.resources.items() if members.owner(name) in kept}
        held, free = KEYS if state.raw.free != KEYS[1] else reversed(KEYS)
        template = {
            "heat_template_version": "2018-08-31",
            "parameters": {held: {"type": "string", "immutable": True}, free: {"type": "string"}},
            "resources": {GATE: {"type": "OS::Heat::None"}, **resources, **self._make(add)},
        }
        values = {held: state.key or new_key(), free: new_key()}
        return self._update(values[free], template=template, parameters=values, timeout_mins=TIMEOUT_MINUTES)

    def _update(self, key: str, **request: object) -> str:
        if self._resting and self._resting.vms:  # A user's mark on a member does not show in the stamp.
            with asking("read a group of elastic agents"):
                clear_marks(self._heat, self._path, self._heat.resources.list(self._path))
        self._resting = None
        with sending("update a group of elastic agents", key):
            self._heat.stacks.update(self._path, existing=True, **request)
        return key


def nested_path(holder: Any) -> str:
    return str(next(link["href"] for link in holder.links if link["rel"] == "nested").partition("/stacks/")[2])


def clear_marks(heat: Any, path: str, parts: Collection[Any]) -> None:
    """After `stack check`, the next update would replace what it marked: a busy VM, or a group with all of its own."""
    for part in parts:
        if part.resource_status == "CHECK_FAILED":
            with asking(f"clear the mark on {part.resource_name}"):
                heat.resources.mark_unhealthy(path, part.resource_name, False, "the leader looks after it")


def new_key() -> str:
    return secrets.token_hex(8)
