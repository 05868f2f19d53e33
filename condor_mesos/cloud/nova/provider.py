"""The VMs of a cluster with no Heat, as one group.

Nova has no conditional create, but it refuses a server whose port is gone. So each VM's port is made first, and a
port that no server claims is *loose*: a create may be on its way for it. Deleting the loose ports makes every such
create fail, however late it arrives. The group's key only says whether there are any.
"""

import contextlib
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Self

from condor_mesos.cloud import marks
from condor_mesos.cloud.compute import Compute
from condor_mesos.cloud.login import Session, asking, sending
from condor_mesos.cloud.nova.parts import PORT, Parts, Port
from condor_mesos.cloud.provider import GroupState, Instance, RefusedError
from condor_mesos.cloud.servers import FULL_LISTING_SECONDS, ListedServer
from condor_mesos.errors import CloudError
from condor_mesos.node.document import Document
from condor_mesos.planner.snapshot import Vm

CLEAR, LOOSE = "clear", "loose"
AT_ONCE, DELETE_SECONDS = 5, 120
SOFT_DELETED = "SOFT_DELETED"


class NovaProvider(Compute):
    def __init__(self, session: Session, document: Document, check_lock: Callable[[], None]) -> None:
        super().__init__(session, document)
        self._parts, self._check_lock = Parts(session, document), check_lock
        self._members: dict[str, Vm] = {}  # One that was refused, or whose server has vanished, stays until dropped.
        self._dropped: dict[str, float] = {}  # When Nova agreed to delete their servers.
        self._listed: dict[str, tuple[Vm, ListedServer]] = {}
        self._made: list[str] = []  # The servers that were made since the last reading.
        self._claimed: set[str] = set()  # The ports that our servers name.
        self._spent: set[str] = set()  # Those whose servers have gone. Neutron may keep a port while it has a server.
        self._sweep_at = 0.0  # When to look for volumes that got no server.

    def groups(self) -> Mapping[str, Self]:
        return {"servers": self}

    def read(self) -> GroupState:
        free = self._parts.free_ports()  # Before the servers, or one that is made in between would lose its port.
        servers = self._servers.read([*self._made, *(server.id for _, server in self._listed.values())]).values()
        ours = [(vm, one) for one in servers if (vm := marks.read(one.marks, self._stack.id))]
        self._made = []
        # A create that Nova had just accepted when its port was deleted fails, and its second try has the same name.
        self._listed = {vm.name: (vm, one) for vm, one in sorted(ours, key=lambda pair: pair[1].status != "ERROR")}
        twins = [one.instance(vm) for vm, one in ours if self._listed[vm.name][1] != one and one.status == "ERROR"]
        loose = self._sweep_ports(free, {one.marks.get(PORT, "") for _, one in ours})
        self._sweep(twins)
        self._note_members()
        building = {name for name, (_, server) in self._listed.items() if server.status == "BUILD"}
        built = frozenset(name for name, vm in self._members.items() if name not in building and not vm.error)
        busy = bool(building or self._dropped or self._spent)
        return GroupState(dict(self._members), built, LOOSE if loose else CLEAR, busy, raw=loose)

    def _note_members(self) -> None:
        """A server whose deletion has not come about is a member again, so that it is deleted again."""
        self._dropped = {
            name: at
            for name, (_, server) in self._listed.items()
            if (at := self._dropped.get(name))
            and server.status != SOFT_DELETED
            and time.monotonic() < at + DELETE_SECONDS
        }
        for name, (vm, server) in self._listed.items():
            if name not in self._dropped:
                failed = server.status == "ERROR"
                self._members[name] = replace(vm, error=(server.fault or "Nova gave no reason") if failed else "")

    def _sweep_ports(self, free: Sequence[Port], claimed: set[str]) -> list[Port]:
        """Deletes those whose servers have gone, and returns the loose ones."""
        just_spent, self._claimed = self._claimed - claimed, claimed
        spent = (self._spent | just_spent) - claimed
        self._spent = just_spent - {port.id for port in free}  # Their servers went after the ports were listed.
        for port in (port for port in free if port.id in spent):
            self._sweep_at = 0  # Nova keeps the volume of a server that never got a host.
            self._check_lock()
            try:
                self._parts.delete_port(port)
            except CloudError:
                self._spent.add(port.id)
        return [port for port in free if port.id not in claimed | spent]

    def _sweep(self, twins: Sequence[Instance]) -> None:
        """Deletes what can never serve a job. A failure stops nothing, and is tried again."""
        with contextlib.suppress(CloudError):
            for twin in twins:
                self._check_lock()
                super().delete(twin)
            if time.monotonic() >= self._sweep_at and not self._parts.delete_lost_volumes(self._claimed):
                self._sweep_at = time.monotonic() + FULL_LISTING_SECONDS

    def rekey(self, state: GroupState) -> str:
        for port in state.raw:
            self._sweep_at = 0
            with contextlib.suppress(RefusedError):  # Its server has come after all.
                self._parts.delete_port(port)
        return CLEAR

    def write(self, state: GroupState, add: Sequence[Vm], drop: Collection[str]) -> str:
        with ThreadPoolExecutor(AT_ONCE) as threads:
            calls = [
                *(threads.submit(self._drop, name) for name in drop),
                *(threads.submit(self._add, vm) for vm in add),
            ]
        if errors := [error for call in calls if (error := call.exception())]:
            self._servers.list_all_next()
            raise max(errors, key=lambda error: getattr(error, "seconds", float("inf")))
        return CLEAR

    def _add(self, vm: Vm) -> None:
        spec, purpose = self._specs[vm.pool], f"make the server of {vm.name}"
        try:
            with sending(purpose, CLEAR):
                port = self._parts.make_port(vm, spec)
                scratch = self._parts.make_scratch(vm, spec, port)
                self._check_lock()  # So a successor sees the port of every create that is sent.
                self._made.append(self._parts.make_server(self._with_image(vm), spec, port, scratch))
        except RefusedError as error:
            self._members[vm.name] = replace(vm, error=str(error))

    def _drop(self, name: str) -> None:
        with contextlib.suppress(CloudError):  # It stays a member, and the leader deletes it on its own.
            if listed := self._listed.get(name):
                self.delete(listed[1].instance(listed[0]))
            self._members.pop(name, None)

    def delete(self, instance: Instance) -> None:
        """A cloud that only puts a deleted server aside goes on counting it in the quota."""
        name = instance.vm.name
        with asking(f"delete the server of {name}"):
            self._session.sdk.compute.delete_server(instance.id, force=self._listed[name][1].status == SOFT_DELETED)
        self._members.pop(name, None)
        self._dropped[name] = time.monotonic()

    def clear_failure(self, state: GroupState, name: str) -> None:
        """Nothing but the leader deletes a server that has failed."""

    def instances(self, states: Collection[GroupState]) -> dict[str, Instance]:
        return {name: server.instance(vm) for name, (vm, server) in self._listed.items()}
