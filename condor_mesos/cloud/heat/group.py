"""The stack's group of elastic VMs, whose nested stack the leader writes.

Heat has no conditional update, but it refuses one that gives an immutable parameter another value. So the template
has two parameters. Each update holds one of them to the value that it read, and gives the other a new one: the key.
A new leader changes the key, and whatever its predecessor still has under way is refused, however late it arrives.
"""

import contextlib
import re
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from condor_mesos.cloud.heat import members
from condor_mesos.cloud.heat.members import GATE, ServerSpec
from condor_mesos.cloud.heat.stack import Json
from condor_mesos.cloud.login import AmbiguousError, MissingError, Session, asking
from condor_mesos.cloud.project import QUOTA_NAMES, Image, Project, first_address
from condor_mesos.cloud.provider import GroupState, Instance
from condor_mesos.errors import CloudError
from condor_mesos.node.document import Document
from condor_mesos.planner.resources import Quota, Resources
from condor_mesos.planner.snapshot import Hardware, Vm
from condor_mesos.settings import Pool

HOLDER, KEYS = "elastic_agents", ("even", "odd")
STOPPED = ("SHUTOFF", "DELETED", "SOFT_DELETED", "SHELVED", "SHELVED_OFFLOADED")
UNBUILT = re.compile(r"^INIT|^DELETE|PROGRESS$")  # Heat deletes a failed server before it tries again.
CATALOG_LIFETIME = 60
RECENT_FAILURES = 300
TIMEOUT_MINUTES = 60


class HeatDetails(NamedTuple):
    path: str
    resources: Mapping[str, Json]
    server_ids: Mapping[str, str]
    failed: Sequence[str]
    free: str  # The parameter that holds the key.


class HeatGroup:
    def __init__(self, session: Session, document: Document) -> None:
        assert document.stack
        self._session, self._heat, self._project = session, session.heat, Project(session)
        self._document, self._stack = document, document.stack
        self._root = f"{self._stack.name}/{self._stack.id}"
        self._specs: dict[str, ServerSpec] = {}
        self._resolved: tuple[float, Mapping[str, Pool]] = 0, {}

    def read(self) -> GroupState:
        with asking("read the group of elastic agents"):
            holder = self._heat.resources.get(self._root, HOLDER)
            path = next(link["href"] for link in holder.links if link["rel"] == "nested").partition("/stacks/")[2]
            stack, template = self._heat.stacks.get(path, resolve_outputs=False), self._heat.stacks.template(path)
            parts = {part.resource_name: part for part in self._heat.resources.list(path)}
        self._clear_marks(self._root, [holder])
        self._clear_marks(path, parts.values())
        resources = template.get("resources") or {}
        marked = (
            members.read(one.get("properties", {}).get("metadata", {}), self._stack.id) for one in resources.values()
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

    def _clear_marks(self, path: str, parts: Collection[Any]) -> None:
        """After `stack check`, the next update would replace what it marked: a busy VM, or the group with them all."""
        for part in parts:
            if part.resource_status == "CHECK_FAILED":
                with asking(f"clear the mark on {part.resource_name}"):
                    self._heat.resources.mark_unhealthy(path, part.resource_name, False, "the leader looks after it")

    def clear_failure(self, state: GroupState, name: str) -> None:
        """Only a mark can be cleared, so the failure first becomes one."""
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
        with asking("update the group of elastic agents"):
            self._heat.stacks.update(state.raw.path, existing=True, parameters={state.raw.free: (key := new_key())})
        return key

    def write(self, state: GroupState, add: Sequence[Vm], drop: Collection[str]) -> str:
        kept = state.vms.keys() - drop
        resources = {name: one for name, one in state.raw.resources.items() if members.owner(name) in kept}
        for vm in add:
            resources |= members.resources(vm, self._specs[vm.pool], self._document)
        held, free = KEYS if state.raw.free != KEYS[1] else reversed(KEYS)
        template = {
            "heat_template_version": "2018-08-31",
            "parameters": {held: {"type": "string", "immutable": True}, free: {"type": "string"}},
            "resources": {GATE: {"type": "OS::Heat::None"}, **resources},
        }
        values = {held: state.key or new_key(), free: new_key()}
        with asking("update the group of elastic agents"):
            self._heat.stacks.update(
                state.raw.path, existing=True, template=template, parameters=values, timeout_mins=TIMEOUT_MINUTES
            )
        return values[free]

    def instances(self, state: GroupState) -> dict[str, Instance]:
        """A list can leave out a part of the cloud that is down, so each server that it lacks is asked for."""
        compute, found = self._session.sdk.compute, {}
        with asking("list the servers"):
            servers = {server.id: server for server in compute.servers()}
        for server_id in {state.raw.server_ids[name] for name in state.built} - servers.keys():
            with contextlib.suppress(MissingError), asking("read a server"):
                servers[server_id] = compute.get_server(server_id)
        known = {server_id: state.vms[name] for name, server_id in state.raw.server_ids.items()}
        for server in servers.values():
            if vm := known.get(server.id) or members.read(server.metadata or {}, self._stack.id):
                stopped, scheduling = server.status in STOPPED, server.task_state == "scheduling"
                found[vm.name] = Instance(vm, server.id, first_address(server), stopped, scheduling)
        return found

    def hardware(self, pools: Mapping[str, Pool]) -> dict[str, Hardware]:
        if pools != self._resolved[1] or time.monotonic() > self._resolved[0] + CATALOG_LIFETIME:
            flavors = {key: flavor for flavor in self._project.flavors() for key in (flavor.name, flavor.id)}
            images = {name: self._image(name) for name in {pool.image or self._stack.image for pool in pools.values()}}
            self._specs = {
                name: ServerSpec(pool, flavor, image)
                for name, pool in pools.items()
                if (flavor := flavors.get(pool.flavor or "")) and (image := images[pool.image or self._stack.image])
            }
            self._resolved = time.monotonic(), pools
        return {
            name: Hardware(
                Resources(flavor.cpus, flavor.memory, flavor.disk * 1024, flavor.gpus),
                flavor.id + image.id,
                flavor.ephemeral * 1024,
            )
            for name, (_, flavor, image) in self._specs.items()
        }

    def _image(self, name: str) -> Image | None:
        with contextlib.suppress(AmbiguousError):
            return self._project.image(name)
        return None

    def quota(self) -> Quota:
        free = {name: limit - used for name, (limit, used) in self._project.quota().items()}
        return Quota(*(free[name] for name in QUOTA_NAMES))

    def console(self, instance: Instance) -> str:
        try:
            return self._project.console(instance.id)
        except CloudError as error:
            return str(error)

    def delete(self, instance: Instance) -> None:
        with asking(f"delete the server of {instance.vm.name}"):
            self._session.sdk.compute.delete_server(instance.id)


def new_key() -> str:
    return secrets.token_hex(8)
