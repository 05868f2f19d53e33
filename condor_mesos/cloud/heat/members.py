"""An elastic VM as resources of the group's template, and back.

A user's update of the stack rewrites that template and keeps only its resources, so they hold literal values.
"""

from typing import Any

from condor_mesos.cloud import marks
from condor_mesos.cloud.compute import ServerSpec
from condor_mesos.cloud.heat.stack import SERVER, Json
from condor_mesos.node import joining
from condor_mesos.node.document import Document
from condor_mesos.planner.snapshot import Vm

GATE = "gate"  # Heat pauses for a second before each resource that depends on nothing.
PORT, SCRATCH = ".port", ".scratch"


def owner(resource: str) -> str:
    return resource.partition(".")[0]


def resources(vm: Vm, spec: ServerSpec, document: Document) -> dict[str, Json]:
    stack = document.stack
    assert stack
    pool, parts = spec.pool, dict[str, Json]()
    network: Json = {"subnet": stack.subnet} if stack.subnet else {"network": stack.network}
    user_data: Any = joining.user_data(document, vm.name, bool(pool.scratch_volume_size))
    server: Json = {"image": spec.image.id, "networks": [network], "security_groups": [*stack.security_groups]}
    disks: list[Json] = []
    # For a subnet Heat would make a port by itself, and leak it if the server vanished.
    if pool.vnic_type != "normal" or stack.subnet:
        port = {"network": stack.network, "security_groups": server.pop("security_groups")}
        port |= {"binding:vnic_type": pool.vnic_type, **({"fixed_ips": [network]} if stack.subnet else {})}
        parts[vm.name + PORT] = resource("OS::Neutron::Port", port)
        server["networks"] = [{"port": {"get_resource": vm.name + PORT}}]
    if pool.root_volume_size:
        disks += [{"image": server.pop("image"), "volume_size": pool.root_volume_size // 1024}]
        disks[0] |= {"boot_index": 0, "delete_on_termination": True}
    if pool.scratch_volume_size:
        volume = {"get_resource": vm.name + SCRATCH}
        scratch = {
            "size": pool.scratch_volume_size // 1024,
            "availability_zone": spec.volume_zone(vm, stack.volume_zone),
        }
        parts[vm.name + SCRATCH] = resource(
            "OS::Cinder::Volume", {key: value for key, value in scratch.items() if value}
        )
        disks += [{"volume_id": volume, "boot_index": -1}]
        user_data = {"str_replace": {"template": user_data, "params": {joining.SCRATCH: volume}}}
    server |= {
        "name": f"{stack.name}-{vm.name}",
        "flavor": spec.flavor.id,
        "key_name": stack.key_name,
        "availability_zone": vm.zone or stack.zone,
        "tags": [*dict.fromkeys((*stack.tags, *pool.tags))],
        "block_device_mapping_v2": disks,
        "metadata": marks.metadata(vm, stack.id),
        "user_data_format": "RAW",
        "user_data": user_data,
    }
    return parts | {vm.name: resource(SERVER, {key: value for key, value in server.items() if value})}


def resource(kind: str, properties: Json) -> Json:
    return {"type": kind, "depends_on": [GATE], "properties": properties}
