"""Nova's `createImage`. The hypervisor keeps the copy of the disk, and the image's property names it."""

import uuid

from nova.compute import api, task_states
from nova.image import glance

from . import control
from .layout import HOME, IMAGE_PROPERTY


def install():
    """The driver never hears of a server that boots from a volume: Nova asks only Cinder, whose volume is empty."""
    original = api.API.snapshot_volume_backed

    def with_copy(self, context, instance, name, extra_properties=None):
        return original(self, context, instance, name, (extra_properties or {}) | copy_disk(instance))

    api.API.snapshot_volume_backed = with_copy


def copy_disk(instance):
    """Returns the properties of an image that boots the copy."""
    name = f"snapshot-{uuid.uuid4().hex[:12]}"
    control.call(HOME, "snapshot", server=instance.uuid, image=name)
    return {IMAGE_PROPERTY: name}


def upload(context, instance, image_id, update_task_state):
    update_task_state(task_state=task_states.IMAGE_PENDING_UPLOAD)
    metadata = {"disk_format": "raw", "container_format": "bare", "properties": copy_disk(instance)}
    update_task_state(task_state=task_states.IMAGE_UPLOADING, expected_state=task_states.IMAGE_PENDING_UPLOAD)
    # A file would be sent in chunks, after which Glance under cheroot fails the connection's next request.
    glance.API().update(context, image_id, metadata, "\0" * 1024)
