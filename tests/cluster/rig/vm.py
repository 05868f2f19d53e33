"""One server as a virtual machine, with a config drive, tap devices and virtio disks."""

import base64
import ipaddress
import itertools
import json
import shutil
import threading

from . import images, network, qemu, system
from .plane.control import RigError, volume_file
from .plane.layout import HOME

GUEST_SECONDS = 240
"""How long a guest may take to shut down, or to let go of a disk."""

_tap_numbers = itertools.count()


class VirtualMachine:
    """It has the methods of `machine.Machine`. Hold `lock` to call one."""

    boots = True

    def __init__(self, server, name, image, ports, volumes, cpus, memory):
        self.id, self.name, self.ports = server, name, ports
        self.lock = threading.RLock()
        self._image, self._folder, self._size = image, HOME / "servers" / server, (cpus, memory)
        self._taps = {port["id"]: f"vm{next(_tap_numbers)}" for port in ports}
        self._volumes, self._plugged = set(volumes), set()
        self._qemu, self._connected, self._volumes_held = None, True, False

    @property
    def pid(self):
        return self._qemu.pid if self._qemu else None

    def create(self, hostname, user_data, public_key):
        meta_data = {"uuid": self.id, "hostname": hostname, "public_keys": {"key": public_key} if public_key else {}}
        files = {
            "meta_data.json": json.dumps(meta_data),
            "network_data.json": json.dumps(network_data(self.ports)),
            "user_data": base64.b64decode(user_data),
        }
        drive = self._folder / "config"
        images.write(drive / "openstack/latest", files)
        system.run("genisoimage", "-rock", "-volid", "config-2", "-o", self._folder / qemu.CONFIG_DRIVE, drive)
        backing = ("-F", "raw", "-b", self._image / qemu.DISK)
        system.run("qemu-img", "create", "-f", "qcow2", *backing, self._folder / qemu.ROOT)
        (self._folder / qemu.CONSOLE).touch()
        for volume in self._volumes:
            self._preload(volume_file(volume))
        for tap in self._taps.values():
            system.run("ip", "tuntap", "add", tap, "mode", "tap")

    def _preload(self, file):
        """A volume that a server is made with is for scratch. If it is blank, it gets the image's data for Docker."""
        if (source := self._image / qemu.SCRATCH).exists() and not file.stat().st_blocks:
            if file.stat().st_size < source.stat().st_size:
                raise RigError(f"The scratch volume of {self.name} is smaller than {source}.")
            system.run("dd", f"if={source}", f"of={file}", "bs=1M", "conv=notrunc,sparse")

    def power_on(self):
        if self.pid:
            return
        self.connect(self._connected)
        self._plugged = set() if self._volumes_held else set(self._volumes)
        macs = {self._taps[port["id"]]: port["mac"] for port in self.ports}
        self._qemu = qemu.Qemu(self._image, self._folder, *self._size, macs, map(volume_file, self._plugged))

    def power_off(self, gently=False):
        if self.pid:
            if gently:
                self._qemu.shut_down(GUEST_SECONDS)
            self._qemu.kill()

    def destroy(self):
        self.power_off()
        for port in list(self._taps):
            self.detach_port(port)
        shutil.rmtree(self._folder)

    def snapshot(self, _name):
        raise RigError(f"{self.name} is a virtual machine, and the test cloud copies only the disks of containers.")

    def console(self):
        return (self._folder / qemu.CONSOLE).read_text(errors="replace")

    def connect(self, connected):
        self._connected = connected
        for port in self.ports:
            place = ("master", network.bridge(port)) if connected else ("nomaster",)
            system.run("ip", "link", "set", self._taps[port["id"]], "up", *place)

    def attach_port(self, _port):
        raise RigError(f"{self.name} is a virtual machine, which has only the ports on its config drive.")

    def detach_port(self, port):
        if tap := self._taps.pop(port, None):
            system.run("ip", "link", "delete", tap)
        self.ports = [other for other in self.ports if other["id"] != port]

    def attach_volume(self, volume):
        self._volumes.add(volume)
        self._plug_volumes()

    def detach_volume(self, volume):
        if self.pid and volume in self._plugged:
            self._qemu.unplug(volume_file(volume), GUEST_SECONDS)
        self._plugged.discard(volume)
        self._volumes.discard(volume)

    def extend_volume(self, volume):
        if self.pid and volume in self._plugged:
            self._qemu.resize(volume_file(volume))

    def hold_volumes(self, held):
        """While they are held, it starts without its volumes. They are hot-plugged when that ends."""
        self._volumes_held = held
        self._plug_volumes()

    def _plug_volumes(self):
        if self.pid and not self._volumes_held:
            for volume in self._volumes - self._plugged:
                self._qemu.plug(volume_file(volume))
                self._plugged.add(volume)


def network_data(ports):
    """Fixed addresses, since the cloud has no DHCP. The first port has the default route."""
    links = [{"id": port["id"], "type": "phy", "ethernet_mac_address": port["mac"]} for port in ports]
    networks = [
        {
            "id": port["network"],
            "link": port["id"],
            "type": "ipv4",
            "ip_address": port["address"],
            "netmask": str(ipaddress.ip_network(port["cidr"]).netmask),
        }
        for port in ports
    ]
    services = []
    if ports and (gateway := ports[0]["gateway"]):
        networks[0]["routes"] = [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": gateway}]
        services = [{"type": "dns", "address": gateway}]
    return {"links": links, "networks": networks, "services": services}
