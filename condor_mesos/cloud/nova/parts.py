"""The port, the scratch volume and the server that make one VM. Each carries the cluster's mark."""

import base64
import contextlib
import time
from collections.abc import Collection
from typing import Any, NamedTuple

from condor_mesos.cloud import marks
from condor_mesos.cloud.compute import ServerSpec
from condor_mesos.cloud.login import MissingError, Session, asking
from condor_mesos.cloud.provider import RefusedError
from condor_mesos.node import joining
from condor_mesos.node.document import Document
from condor_mesos.planner.snapshot import Vm

PORT = "port"  # In the metadata of a server or a volume: the id of its VM's port.
VOLUME_SECONDS, VOLUME_PAUSE = 120, 1


class Port(NamedTuple):
    id: str
    revision: int  # It changes when Nova gives the port to a server.


class Parts:
    def __init__(self, session: Session, document: Document) -> None:
        assert document.stack
        self._sdk, self._document, self._stack = session.sdk, document, document.stack
        self._description = f"{marks.MARK} {self._stack.id}"

    def make_port(self, vm: Vm, spec: ServerSpec) -> str:
        stack = self._stack
        port = self._sdk.network.create_port(
            name=f"{stack.name}-{vm.name}",
            description=self._description,
            network_id=stack.network,
            security_group_ids=[*stack.security_groups],
            binding_vnic_type=spec.pool.vnic_type,
            **({"fixed_ips": [{"subnet_id": stack.subnet}]} if stack.subnet else {}),
        )
        return str(port.id)

    def make_scratch(self, vm: Vm, spec: ServerSpec, port: str) -> str:
        """The volume's id, once Nova can attach it. It is empty for a pool with no such volume."""
        if not spec.pool.scratch_volume_size:
            return ""
        volume = self._sdk.block_storage.create_volume(
            name=f"{self._stack.name}-{vm.name}",
            size=spec.pool.scratch_volume_size // 1024,
            metadata={marks.MARK: self._stack.id, PORT: port},
            availability_zone=spec.volume_zone(vm, self._stack.volume_zone) or None,
        )
        deadline = time.monotonic() + VOLUME_SECONDS
        while volume.status == "creating" and time.monotonic() < deadline:
            time.sleep(VOLUME_PAUSE)
            volume = self._sdk.block_storage.get_volume(volume.id)
        if volume.status != "available":
            raise RefusedError(f"Cinder has left the scratch volume of {vm.name} in the state {volume.status}")
        return str(volume.id)

    def make_server(self, vm: Vm, spec: ServerSpec, port: str, scratch: str) -> str:
        """Returns its id. Nova deletes the volumes with the server."""
        stack, pool, disks = self._stack, spec.pool, list[dict[str, Any]]()
        if pool.root_volume_size:
            size = pool.root_volume_size // 1024
            disks += [{"source_type": "image", "uuid": spec.image.id, "volume_size": size, "boot_index": 0}]
        if scratch:
            disks += [{"source_type": "volume", "uuid": scratch, "boot_index": -1}]
        disks = [disk | {"destination_type": "volume", "delete_on_termination": True} for disk in disks]
        if scratch and not pool.root_volume_size:  # Nova wants the root disk listed beside any other.
            disks += [{"source_type": "image", "uuid": spec.image.id, "destination_type": "local", "boot_index": 0}]
        user_data = joining.user_data(self._document, vm.name, bool(scratch)).replace(joining.SCRATCH, scratch)
        server = {
            "name": f"{stack.name}-{vm.name}",
            "flavor_id": spec.flavor.id,
            "image_id": "" if pool.root_volume_size else spec.image.id,
            "networks": [{"port": port}],
            "key_name": stack.key_name,
            "availability_zone": vm.zone or stack.zone,
            "tags": [*dict.fromkeys((*stack.tags, *pool.tags))],
            "block_device_mapping": disks,
            "metadata": marks.metadata(vm, stack.id) | {PORT: port},
            "user_data": base64.b64encode(user_data.encode()).decode(),
        }
        return str(self._sdk.compute.create_server(**{key: value for key, value in server.items() if value}).id)

    def free_ports(self) -> list[Port]:
        """Ours that no server has been given."""
        with asking("list the ports"):
            ports = self._sdk.network.ports(description=self._description, device_id="")
            return [
                Port(one.id, one.revision_number)
                for one in ports
                if one.description == self._description and not one.device_id
            ]

    def delete_port(self, port: Port) -> None:
        """Neutron refuses if the port has changed since it was listed."""
        with asking("delete a port"):
            self._sdk.network.delete_port(port.id, if_revision=port.revision)

    def delete_lost_volumes(self, in_use: Collection[str]) -> bool:
        """A volume whose port is gone will never get its server. `in_use` are ports. Returns whether any was lost."""
        with asking("delete the volumes that got no server"):
            lost = [
                one
                for one in self._sdk.block_storage.volumes()
                if (one.metadata or {}).get(marks.MARK) == self._stack.id and not one.attachments
                if (port := one.metadata.get(PORT)) and port not in in_use and not self._has_port(port)
            ]
            for volume in lost:
                if volume.status in ("available", "error"):
                    self._sdk.block_storage.delete_volume(volume)
        return bool(lost)

    def _has_port(self, port: str) -> bool:
        with contextlib.suppress(MissingError), asking("read a port"):
            return bool(self._sdk.network.get_port(port))
        return False
