"""One server, as the hypervisor runs it: an unprivileged systemd-nspawn container on an overlay of its image.

Each has a user namespace, a private /dev, read-only /sys and /proc/sys, and no cgroup controller. Keep it so: systemd
with the machine's own can take the machine down.
"""

import contextlib
import itertools
import os
import shutil
import signal
import socketserver
import subprocess
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl

from tests.harness import wait_for

from . import guest, images, network, snapshots, system
from .engine import Engine
from .plane.control import RigError
from .plane.layout import HOME

REBOOT_STATUS = 133
POWER_BUTTON = signal.SIGRTMIN + 4
SHUTDOWN_SECONDS = 60

_link_numbers = itertools.count()


class Machine:
    """Hold `lock` to call a method. Without layers, it boots nothing."""

    def __init__(self, server, name, layers, ports, volumes, cgroup, owner_of):
        self.id, self.name, self.ports = server, name, ports
        self.lock = threading.RLock()
        self.pid, self.boots = None, bool(layers)
        self._layers, self._volumes, self._cgroup = layers, volumes, f"{cgroup}/{server}"
        self._folder = HOME / "servers" / server
        self._sockets, self._console = self._folder / "sockets", self._folder / "console.log"
        self._engine = Engine(self._folder / "engine", self._sockets, f"{self._cgroup}-engine", layers)
        self._process = self._requests = None
        self._owner_of, self._shares = owner_of, {}
        self._links, self._mounted, self._connected = {}, set(), True

    def create(self, hostname, user_data, public_key):
        for name in ("disk", "overlay", "root", "sockets"):
            (self._folder / name).mkdir(parents=True)
        self._console.touch()
        images.write(
            self._folder / "disk", guest.first_boot_files(self.id, hostname, user_data, public_key, self.ports)
        )
        images.give_to_node(self._folder / "disk")

    def power_on(self):
        if self._process or not self.boots:
            return
        self._listen()
        images.write(self._folder / "disk", guest.network_files(self.ports))
        images.give_to_node(self._folder / "disk/etc/systemd/network")
        self._links = {port["id"]: f"tap{next(_link_numbers)}" for port in self.ports}
        root = self._folder / "root"
        command = [
            *(*system.in_cgroup(self._cgroup), "unshare", "--mount", "--propagation=slave"),
            *images.on_overlay(self._layers, self._folder / "disk", self._folder / "overlay", root),
            *(*images.NSPAWN, "--private-users-ownership=off", "--console=read-only", f"--machine={self.id}"),
            "--private-network",
            *(f"--network-veth-extra={link}:{guest.interface(n)}" for n, link in enumerate(self._links.values())),
            *(f"--bind-ro={self._sockets}:{guest.SOCKETS}", f"--directory={root}", "--boot"),
        ]
        with self._console.open("a") as console:
            self._process = process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=console, stderr=console, env=system.ENVIRONMENT
            )
        wait_for(lambda: process.poll() is not None or self._find_init(), interval=0.05)
        if not self.pid:
            self.power_off()
            raise RigError(f"{self.name} did not boot. {system.tail(self._console)}")
        self.connect(self._connected)
        threading.Thread(target=self._follow, args=(process,), daemon=True).start()

    def _find_init(self):
        for child in system.children(self._process.pid):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{child}/comm").read_text() == "systemd\n":
                    self.pid = child
        return self.pid

    def _follow(self, process):
        """Acts on a `reboot` or `poweroff` inside the node."""
        status = process.wait()
        with self.lock:
            if self._process is process:
                self.power_off()
                if status == REBOOT_STATUS:
                    self.power_on()

    def power_off(self, gently=False):
        if not self._process:
            return
        if gently:
            system.kill_children(self._process, POWER_BUTTON)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(SHUTDOWN_SECONDS)
        # The links go first: in a power cut, no peer hears that its connections have closed.
        for port in list(self._links):
            self._unplug(port)
        system.kill_children(self._process, signal.SIGKILL)
        self._engine.kill()
        self._process.wait()
        self._process, self.pid, self._mounted, self._shares = None, None, set(), {}
        self._requests.shutdown()
        self._requests.server_close()
        system.remove_cgroups(self._cgroup)

    def destroy(self):
        self.power_off()
        shutil.rmtree(self._folder)

    def snapshot(self, name):
        """Returns the layers that boot a copy of its disk."""
        return snapshots.take(name, self._folder / "disk", self._engine.data(), self._layers) if self.boots else None

    def console(self):
        return self._console.read_text(errors="replace")

    def connect(self, connected):
        self._connected = connected
        for port in self.ports:
            if link := self._links.get(port["id"]):
                place = ("master", network.bridge(port)) if connected else ("nomaster",)
                system.run("ip", "link", "set", link, "up", *place)

    def attach_port(self, port):
        """A node has no hot plug, so the port comes up at the next boot."""
        self.ports.append(port)

    def detach_port(self, port):
        self._unplug(port)
        self.ports = [other for other in self.ports if other["id"] != port]

    def _unplug(self, port):
        if link := self._links.pop(port, None):
            # It is gone already if the node has shut down.
            subprocess.run(["ip", "link", "delete", link], capture_output=True)

    def attach_volume(self, volume):
        self._volumes[volume] = False
        if self.pid:
            self._mount_volumes()

    def detach_volume(self, volume):
        if volume in self._mounted:
            system.unmount(self.pid, self._mount_point(volume))
            self._mounted.remove(volume)
        self._volumes.pop(volume, None)

    def extend_volume(self, volume):
        """A folder has no size."""

    def _mount_point(self, volume):
        return guest.SCRATCH if self._volumes[volume] else guest.POOL

    def _mount_volumes(self):
        for volume in self._volumes.keys() - self._mounted:
            folder, target = HOME / "volumes" / volume, self._mount_point(volume)
            if not folder.exists():
                folder.mkdir(parents=True)
                images.give_to_node(folder)
            system.run("nsenter", f"--target={self.pid}", "--user", "--mount", "mkdir", "-p", target)
            system.graft(os.getpid(), folder, self.pid, target)
            self._mounted.add(volume)

    def exported(self, path):
        """Only a folder of the data volume, and only if `exportfs` has listed it or one above it. It needs no lock."""
        table = (self._folder / "disk/var/lib/nfs/etab").read_text().splitlines()
        if not any(Path(path).is_relative_to(line.split()[0]) for line in table):
            raise RigError(f"{self.name} does not export {path}")
        (volume,) = self._mounted
        return HOME / "volumes" / volume / Path(path).relative_to(guest.POOL)

    def _mount_share(self, source, target):
        address, _, path = source.partition(":")
        self._shares[Path(target)] = folder = self._owner_of(address).exported(path)
        system.graft(os.getpid(), folder, self.pid, Path(target))
        self._engine.share(folder, Path(target))

    def _start_docker(self):
        self._engine.start_for(self.pid)
        for target, folder in self._shares.items():
            self._engine.share(folder, target)

    def _listen(self):
        """Answers the units of `guest`."""
        actions = {"/disks": self._mount_volumes, "/docker": self._start_docker, "/nfs": self._mount_share}
        lock = self.lock

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                try:
                    with lock:
                        path, _, query = self.path.partition("?")
                        actions[path](**dict(parse_qsl(query)))
                except Exception as error:
                    self.send_error(500, explain=repr(error))
                    raise
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_arguments):
                pass

        path = self._sockets / guest.REQUESTS
        path.unlink(missing_ok=True)
        self._requests = socketserver.ThreadingUnixStreamServer(str(path), Handler)
        self._requests.daemon_threads = True
        images.give_to_node(path)
        threading.Thread(target=self._requests.serve_forever, daemon=True).start()
