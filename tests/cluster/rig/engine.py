"""A Docker engine outside a node, on the node's network: inside it, runc may not make cgroups.

The engine has a root of its own, so `docker run --volume` finds the node's folders and never the machine's.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from condor_mesos.local import install
from tests.harness import wait_for

from . import images, system
from .plane.control import RigError

IMAGES = "docker"  # Beside a prebuilt layer or a snapshot: what its /var/lib/docker would hold.
NODE_FOLDERS = {
    "/var/lib/condor-mesos": "/var/lib/condor-mesos",
    "/srv": "/srv",
    "/cvmfs": "/cvmfs",
    "/etc": "/node/etc",
}
ROOT_FILES = {
    **{name: Path("usr", name) for name in ("bin", "sbin", "lib", "lib64")},
    # Links, since a bound file would go stale when the node replaces it.
    **{f"etc/{name}": Path("/node/etc", name) for name in ("resolv.conf", "hosts")},
    "etc/passwd": "root:x:0:0::/:/bin/sh\n",
    "etc/group": "root:x:0:\n",
    "var/run": Path("/run"),
}
SCRIPT = """
cd "$1"; mount --bind . .; cd "$1"
mkdir -p usr proc sys dev run tmp old sockets "./$3"
mount --bind -o ro,nosuid "$2/usr" usr; mount --bind -o ro "$3" "./$3"; mount --bind "$4" sockets
mount --rbind /sys sys; mount --rbind /dev dev; mount -t tmpfs run run
mount -t proc proc proc; mount --bind -o ro proc/sys proc/sys
pivot_root . old; umount --lazy /old
export PATH="$3/bin:$PATH"
exec docker-init -- dockerd
"""


class Engine:
    def __init__(self, folder, sockets, cgroup, layers=()):
        self._folder, self._cgroup, self._process = folder, cgroup, None
        self._prebuilt = Path(layers[0]).with_name(IMAGES) if layers else None
        self.socket = sockets / "docker.sock"

    def start_for(self, node_pid):
        """A running engine stays, as its containers would through a restart with `live-restore`."""
        if self._process and self._process.poll() is None:
            return
        self.kill()
        if self._prebuilt.exists() and not (self._folder / "data").exists():
            copy_data(self._prebuilt, self._folder / "data")
        self.start("nsenter", f"--target={node_pid}", "--net", "--uts")
        (pid,) = system.children(self._process.pid)
        for source, target in NODE_FOLDERS.items():
            system.graft(node_pid, Path(source), pid, Path(target))
        os.chown(self.socket, images.ROOT_UID, images.ROOT_UID)

    def data(self):
        """What the node's /var/lib/docker would hold. Until the engine first starts, that is what its image has."""
        return own if (own := self._folder / "data").exists() else self._prebuilt

    def share(self, folder, target):
        """Containers have the machine's own uids, so they get the folder with a node's owners shifted back."""
        if self._process:
            (pid,) = system.children(self._process.pid)
            system.graft(os.getpid(), folder, pid, target, images.ROOT_UID)

    def start(self, *network):
        options = {
            "hosts": ["unix:///sockets/docker.sock"],
            "data-root": "/data",
            "storage-driver": "overlay2",
            "group": "root",
            "cgroup-parent": self._cgroup,
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "bridge": "none",
            **dict.fromkeys(("iptables", "ip-forward", "ip-masq"), False),
        }
        images.write(self._folder, ROOT_FILES | {"etc/docker/daemon.json": json.dumps(options)})
        for target in NODE_FOLDERS.values():
            (self._folder / target.lstrip("/")).mkdir(parents=True, exist_ok=True)
        self.socket.unlink(missing_ok=True)
        arguments = (self._folder, images.stock(), install.install_docker().parent, self.socket.parent)
        log = self._folder.with_name("docker.log")
        with log.open("a") as file:
            command = [*network, *system.CONTAINED, "sh", "-ec", SCRIPT, "-", *arguments]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=system.ENVIRONMENT
            )
        wait_for(lambda: self._process.poll() is not None or self._answers(), timeout=120, interval=0.1)
        if self._process.poll() is not None:
            raise RigError(f"dockerd ended at its start. {system.tail(log)}")

    def docker(self, *arguments):
        # The socket's full path may be too long for one.
        client = (install.install_docker() / "docker", f"--host=unix:///proc/self/cwd/{self.socket.name}")
        return system.run(*client, *arguments, cwd=self.socket.parent, env=system.ENVIRONMENT)

    def _answers(self):
        try:
            return self.socket.exists() and self.docker("version")
        except RigError:
            return False

    def kill(self):
        """The containers end with it, since they are in its process namespace."""
        if self._process:
            system.kill_children(self._process, signal.SIGKILL)
            self._process.wait()
            self._process = None
            system.remove_cgroups(self._cgroup)


@contextlib.contextmanager
def for_prebuild(folder):
    """Yields the socket of an engine with no network. The images that it gets are kept in the folder, for `Engine`."""
    (work := folder / "engine").mkdir()
    engine = Engine(work / "root", work, f"{folder.name}-engine")
    try:
        engine.start(*system.WITH_PARENT, "unshare", "--net")
        os.chown(engine.socket, images.ROOT_UID, images.ROOT_UID)
        yield engine.socket
    finally:
        engine.kill()
    (folder / IMAGES).mkdir()
    for part in ("image", "overlay2"):
        (work / "root/data" / part).rename(folder / IMAGES / part)
    shutil.rmtree(work)


def copy_data(source, target):
    """Docker never changes the files of an image's layer, so engines share them where a hard link can reach."""
    (target / "overlay2").mkdir(parents=True)
    layers = {source / "overlay2" / file.read_text() for file in source.glob("image/*/layerdb/sha256/*/cache-id")}
    shared = layers if _can_link(source / "image/overlay2/repositories.json", target) else set()
    for folder, paths, options in (
        (target, set(source.iterdir()) - {source / "overlay2"}, ()),
        (target / "overlay2", set(source.glob("overlay2/*")) - shared, ()),
        (target / "overlay2", shared, ("--link",)),
    ):
        if paths:
            system.copy(paths, folder, *options)


def _can_link(file, folder):
    """No link crosses from one mount to another, even on one file system."""
    try:
        os.link(file, folder / "probe")
    except OSError:
        return False
    (folder / "probe").unlink()
    return True
