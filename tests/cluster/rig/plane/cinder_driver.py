"""Cinder's fake driver. A volume is a sparse file to a VM, and to a container a folder that the hypervisor makes."""

import shutil
import subprocess

from cinder.tests.fake_driver import FakeLoggingVolumeDriver

from .control import volume_file
from .layout import HOME


def copy(source, target):
    """A volume's or a snapshot's folder and file, with owners and modes. Of a volume in use, files may vanish."""
    for original, name in ((HOME / "volumes" / source, target), (volume_file(source), volume_file(target).name)):
        if original.exists():
            command = ["cp", "--archive", "--sparse=always", original, original.with_name(name)]
            errors = subprocess.run(command, capture_output=True, text=True, errors="replace").stderr
            if not all(line.endswith("No such file or directory") for line in errors.splitlines()):
                raise OSError(errors)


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

    def create_snapshot(self, snapshot):
        copy(snapshot.volume_id, snapshot.id)

    def delete_snapshot(self, snapshot):
        self.delete_volume(snapshot)

    def create_volume_from_snapshot(self, volume, snapshot):
        copy(snapshot.id, volume.id)
        self.extend_volume(volume, volume.size)

    def _update_volume_stats(self):
        super()._update_volume_stats()
        for pool in self._stats["pools"]:
            pool.update(total_capacity_gb="infinite", free_capacity_gb="infinite", thin_provisioning_support=False)
