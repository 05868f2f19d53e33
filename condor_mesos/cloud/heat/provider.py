"""The provider of a stack, which keeps the elastic VMs in the stack's groups, so that they go when it is deleted."""

from collections.abc import Collection, Sequence

from condor_mesos.cloud import marks
from condor_mesos.cloud.compute import Compute
from condor_mesos.cloud.heat import members
from condor_mesos.cloud.heat.group import HOLDER, MemberGroup, clear_marks, nested_path
from condor_mesos.cloud.heat.stack import Json
from condor_mesos.cloud.login import Session, asking
from condor_mesos.cloud.provider import GroupState, Instance
from condor_mesos.errors import CloudError
from condor_mesos.node.document import Document
from condor_mesos.planner.snapshot import Vm


class HeatProvider(Compute):
    def __init__(self, session: Session, document: Document) -> None:
        super().__init__(session, document)
        self._heat, self._root = session.heat, f"{self._stack.name}/{self._stack.id}"
        self._groups: dict[str, MemberGroup] = {}  # By the id of the nested stack.

    def groups(self) -> dict[str, MemberGroup]:
        """Two requests tell which groups have changed, and only those are read again."""
        with asking("list the groups of elastic agents"):
            parts = self._heat.resources.list(self._root, filters={"type": "OS::Heat::AutoScalingGroup"})
            nested = self._heat.stacks.list(show_nested=True, filters={"owner_id": self._stack.id})
            stamps = {one.id: (one.stack_status, one.updated_time) for one in nested}
        holders = [part for part in parts if part.resource_name.startswith(HOLDER) and part.physical_resource_id]
        if not holders:
            raise CloudError("The stack has no group of elastic agents")
        clear_marks(self._heat, self._root, holders)
        self._groups = {
            part.physical_resource_id: self._groups.get(part.physical_resource_id)
            or MemberGroup(self._heat, nested_path(part), self._stack.id, self._resources)
            for part in sorted(holders, key=lambda part: part.resource_name)
        }
        for stack_id, group in self._groups.items():
            group.notice(stamps.get(stack_id))
        return self._groups

    def _resources(self, vms: Sequence[Vm]) -> dict[str, Json]:
        parts = (members.resources(self._with_image(vm), self._specs[vm.pool], self._document) for vm in vms)
        return {name: resource for part in parts for name, resource in part.items()}

    def instances(self, states: Collection[GroupState]) -> dict[str, Instance]:
        known = {server_id: state.vms[name] for state in states for name, server_id in state.raw.server_ids.items()}
        servers = self._servers.read([state.raw.server_ids[name] for state in states for name in state.built])
        return {
            vm.name: server.instance(vm)
            for server in servers.values()
            if (vm := known.get(server.id) or marks.read(server.marks, self._stack.id))
        }
