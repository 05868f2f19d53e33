"""Nova's fake driver, with each change to a server passed on to the hypervisor."""

from types import SimpleNamespace
from unittest.mock import ANY

from nova import exception
from nova.compute import task_states
from nova.scheduler.client.query import SchedulerQueryClient
from nova.virt import block_device, driver, fake

from . import control, launch, nova_snapshots
from .layout import HOME, IMAGE_PROPERTY, SCHEDULER_HELD


def install():
    fake.NodeDriver = NodeDriver  # Nova loads drivers only from below nova.virt.
    # It tells the driver of a detach only if the server is on CONF.host, and this process is every host.
    block_device.CONF = SimpleNamespace(host=ANY, cinder=block_device.CONF.cinder)
    select = SchedulerQueryClient.select_destinations

    def select_unless_held(*arguments, **options):
        launch.wait_until(lambda: not (HOME / SCHEDULER_HELD).exists(), "The test that holds the scheduler")
        return select(*arguments, **options)

    SchedulerQueryClient.select_destinations = select_unless_held
    nova_snapshots.install()


def tell(action, instance, **arguments):
    return control.call(HOME, action, server=instance.uuid, **arguments)


def describe_port(vif):
    subnet = next(subnet for subnet in vif["network"]["subnets"] if subnet["version"] == 4)
    return {
        "id": vif["id"],
        "mac": vif["address"],
        "network": vif["network"]["id"],
        "cidr": subnet["cidr"],
        "address": subnet["ips"][0]["address"],
        "gateway": (subnet["gateway"] or {}).get("address"),
    }


def describe_volumes(block_device_info):
    """Each volume that a server is made with, but for its root, is for scratch. One attached later is for data."""
    return {
        disk.volume_id: True
        for disk in driver.block_device_info_get_mapping(block_device_info)
        if disk["boot_index"] != 0
    }


class NodeDriver(fake.PredictableNodeUUIDDriver):
    vcpus, memory_mb, local_gb = 1000, 4_000_000, 100_000

    def spawn(self, context, instance, *arguments, network_info, block_device_info, **options):
        if instance.flavor.name == "broken":
            raise exception.BuildAbortException(instance_uuid=instance.uuid, reason="broken flavor")
        super().spawn(
            context, instance, *arguments, network_info=network_info, block_device_info=block_device_info, **options
        )
        try:
            tell(
                "spawn",
                instance,
                name=instance.display_name,
                hostname=instance.hostname,
                # Unlike an image's name, its properties also reach a server that boots from a volume.
                image=instance.system_metadata.get(f"image_{IMAGE_PROPERTY}"),
                user_data=instance.user_data or "",
                public_key=instance.key_data,
                ports=[describe_port(vif) for vif in network_info],
                volumes=describe_volumes(block_device_info),
                size={"cpus": instance.flavor.vcpus, "memory": instance.flavor.memory_mb},
            )
        except control.RigError as error:
            self.destroy(context, instance, network_info)
            raise exception.BuildAbortException(instance_uuid=instance.uuid, reason=str(error)) from error

    def destroy(self, context, instance, *arguments, **options):
        shelving = instance.task_state in (task_states.SHELVING, task_states.SHELVING_OFFLOADING)
        tell("shelve" if shelving else "destroy", instance)
        super().destroy(context, instance, *arguments, **options)

    def power_off(self, instance, *arguments, **options):
        tell("power_off", instance)
        super().power_off(instance, *arguments, **options)

    def power_on(self, context, instance, *arguments, **options):
        tell("power_on", instance)
        super().power_on(context, instance, *arguments, **options)

    def reboot(self, context, instance, network_info, reboot_type, *arguments, **options):
        tell("power_off", instance, gently=reboot_type == "SOFT")
        self.power_on(context, instance, network_info)

    def attach_volume(self, context, connection_info, instance, *arguments, **options):
        tell("attach_volume", instance, volume=connection_info["serial"])
        super().attach_volume(context, connection_info, instance, *arguments, **options)

    def detach_volume(self, context, connection_info, instance, *arguments, **options):
        tell("detach_volume", instance, volume=connection_info["serial"])
        super().detach_volume(context, connection_info, instance, *arguments, **options)

    def extend_volume(self, context, connection_info, instance, requested_size):
        tell("extend_volume", instance, volume=connection_info["serial"])

    def attach_interface(self, context, instance, image_meta, vif):
        tell("attach_port", instance, port=describe_port(vif))

    def detach_interface(self, context, instance, vif):
        tell("detach_port", instance, port=vif["id"])

    def snapshot(self, context, instance, image_id, update_task_state):
        nova_snapshots.upload(context, instance, image_id, update_task_state)

    def get_console_output(self, context, instance):
        return tell("console", instance).encode("ascii", "replace")
