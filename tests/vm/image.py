"""The VMs' image: the cluster tests' prebuilt one, with a kernel and the present code.

`python -m tests.vm.image FOLDER` writes it there, for `python -m tests.cluster.rig up DIR FOLDER`.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from condor_mesos.deploy import folder, package
from tests.cluster import image
from tests.cluster.rig import engine, images, vm_image

# Under emulation, each node would spend minutes on installing the stack's wheel and on compiling it.
RENEW = "python3 /mnt/bootstrap.py --image; python3 -m compileall -q /opt/condor-mesos/venv/lib/*/*/condor_mesos"
# Under emulation, an agent would take about 15 minutes to copy its 26,000 files into Docker. So the same command runs
# here, on the same files, and the agent finds the result on its scratch volume.
MAKE_WORKER_IMAGE = "DOCKER_HOST=unix:///media/docker.sock condor-mesos node make-image"
FOR_JOBS = ("openmpi-bin",)


@contextlib.contextmanager
def docker(layer_folder):
    with engine.for_prebuild(layer_folder) as socket:
        yield {socket: "/media/docker.sock"}, {}


def write(target):
    layers = [image.prebuilt()]
    layers.insert(0, vm_image.kernel_layer(layers, FOR_JOBS))
    worker = images.derive("vm-worker", "", MAKE_WORKER_IMAGE, below=layers, beside=docker)
    with tempfile.TemporaryDirectory() as temporary:
        (given := Path(temporary)).chmod(0o755)
        folder.write(given, "minimal", {})
        layers.insert(0, images.derive("vm-code", package.text(), RENEW, {given: "/mnt"}, below=layers))
    vm_image.write(target, layers)
    vm_image.write_scratch(target, worker.with_name(engine.IMAGES))
    return target


if __name__ == "__main__":
    print(write(Path(sys.argv[1]).resolve()))
