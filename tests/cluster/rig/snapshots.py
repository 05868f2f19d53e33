"""Copies of nodes' disks. Each is a layer on top of those that its node booted, with Docker's data beside it.

A copy stays until its cloud's folder is reset, since servers and other copies may outlive its image in Glance.
"""

from . import engine, guest, system
from .plane.layout import HOME

FOLDER = "snapshots"
LAYER = "root"


def take(name, disk, docker, layers):
    """Returns the layers that boot the copy. Of a running node, each file is copied as it is at its turn."""
    (folder := HOME / FOLDER / name).mkdir(parents=True)
    system.copy([disk], folder / LAYER, "--no-target-directory")
    for pattern in guest.NOT_ON_A_REAL_DISK:
        for path in (folder / LAYER).glob(pattern):
            # The node may have left a link on the way, which leads out of the copy.
            if path.parent.resolve().is_relative_to(folder):
                path.unlink()
    if docker.exists():
        engine.copy_data(docker, folder / engine.IMAGES)
    return [folder / LAYER, *layers]


def parts(cloud_folder, name):
    return [path for part in (LAYER, engine.IMAGES) if (path := cloud_folder / FOLDER / name / part).exists()]
