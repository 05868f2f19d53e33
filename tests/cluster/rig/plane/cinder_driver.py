"""Cinder's fake driver. A volume is a sparse file to a VM, and to a container a folder that the hypervisor makes."""

import shutil

from cinder.tests.fake_driver import FakeLoggingVolumeDriver

from .control import volume_file
from .layout import HOME


class FolderDriver(FakeLoggingVolumeDriver):
    def clone_image(self, *_arguments, **_options):
        """Spares the download and qemu-img: the node's disk comes from the image's layers."""
        return None, True

    def create_volume(self, volume):
        self.extend_volume(volume, volume.size)

    def extend_volume(self, volume, new_size):
        """As in a real cloud, a running guest sees the new size only once Cinder has told Nova."""
        (file := volume_file(volume.id)).parent.mkdir(exist_ok=True)
        with file.open("a") as disk:
            disk.truncate(new_size << 30)

    def delete_volume(self, volume):
        shutil.rmtree(HOME / "volumes" / volume.id, ignore_errors=True)
        volume_file(volume.id).unlink(missing_ok=True)

    def _update_volume_stats(self):
        super()._update_volume_stats()
        for pool in self._stats["pools"]:
            pool.update(total_capacity_gb="infinite", free_capacity_gb="infinite", thin_provisioning_support=False)
