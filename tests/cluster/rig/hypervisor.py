"""Runs in a cloud's namespaces: starts the control plane, then acts on the calls of Nova and of the tests.

It ends when its standard input closes, and the namespaces with it.
"""

import json
import socketserver
import sys
import threading
import traceback
from pathlib import Path

from . import images, network, qemu, software, system
from .machine import Machine
from .plane import config, launch
from .plane.control import SOCKET, RigError
from .plane.layout import HOME, SERVICES
from .vm import VirtualMachine

MACHINE_ACTIONS = (
    *("power_on", "power_off", "console", "connect", "detach_port"),
    *("attach_volume", "detach_volume", "extend_volume", "hold_volumes"),
)


class Hypervisor:
    def __init__(self, cgroup):
        self._cgroup, self._network, self._machines = cgroup, network.Network(), {}
        self._images = {"stock": [images.stock()]}
        own = (self.spawn, self.shelve, self.destroy, self.attach_port, self.find, self.use_prebuilt, self.snapshot)
        shared = (network.route_floating, network.flows, network.forget_flows)
        self._actions = {action.__name__: action for action in (*own, *shared)}

    def act(self, action, arguments):
        if action not in MACHINE_ACTIONS:
            return self._actions[action](**arguments)
        machine = self._machine(arguments.pop("server"))
        with machine.lock:
            return getattr(machine, action)(**arguments)

    def _machine(self, server):
        if server not in self._machines:
            raise RigError(f"The server {server} is gone.")
        return self._machines[server]

    def _owner_of(self, address):
        machines = list(self._machines.values())
        return next(one for one in machines if one.pid and address in (port["address"] for port in one.ports))

    def use_prebuilt(self, layer):
        self._images["prebuilt"] = [layer, *self._images["stock"]]

    def spawn(self, server, name, hostname, image, user_data, public_key, ports, volumes, size):
        if image == "prebuilt" and image not in self._images:
            raise RigError("This cloud was given no layer for the image `prebuilt`.")
        layers, shelved = self._images.get(image), self._machines.get(server)
        if shelved:
            machine = shelved
        elif layers and Path(layers[0], qemu.DISK).exists():
            machine = VirtualMachine(server, name, Path(layers[0]), ports, volumes, **size)
        else:
            machine = Machine(server, name, layers, ports, volumes, self._cgroup, self._owner_of)
        with machine.lock:
            if not shelved:
                machine.create(hostname, user_data, public_key)
            self._machines[server] = machine
            for port in ports if machine.boots else ():
                self._network.claim(server, port)
            machine.power_on()

    def shelve(self, server):
        """Nova takes it off its host, and spawns it again later. Its disk waits here, and not in Glance."""
        self.act("power_off", {"server": server})
        self._network.release(server)

    def destroy(self, server):
        """Nova also destroys servers that it has never spawned."""
        if machine := self._machines.pop(server, None):
            with machine.lock:
                machine.destroy()
            self._network.release(server)

    def attach_port(self, server, port):
        machine = self._machine(server)
        with machine.lock:
            if machine.boots:
                self._network.claim(server, port)
            machine.attach_port(port)

    def snapshot(self, server, image):
        machine = self._machine(server)
        with machine.lock:
            self._images[image] = machine.snapshot(image)

    def find(self, server):
        """By id, or the newest with this name: a replacement has the name of the server that it replaces."""
        machines = list(self._machines.values())
        for machine in reversed(machines):
            if server in (machine.id, machine.name):
                with machine.lock:
                    addresses = [port["address"] for port in machine.ports]
                    found = {"id": machine.id, "name": machine.name, "pid": machine.pid, "addresses": addresses}
                    return found | {"virtual": isinstance(machine, VirtualMachine)}
        raise RigError(f"There is no server {server}, only {sorted(machine.name for machine in machines)}.")

    def cut_power(self):
        for machine in list(self._machines.values()):
            with machine.lock:
                machine.power_off()


class Listener(socketserver.ThreadingUnixStreamServer):
    daemon_threads, request_queue_size = True, 128


def listen(hypervisor):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            try:
                reply = {"result": hypervisor.act(*json.loads(self.rfile.readline()))}
            except RigError as error:
                reply = {"error": str(error)}
            except Exception:
                reply = {"error": traceback.format_exc()}
            self.wfile.write(json.dumps(reply).encode() + b"\n")

    Listener(str(HOME / SOCKET), Handler).serve_forever()


def main(cgroup):
    hypervisor, venv = Hypervisor(cgroup), software.openstack()
    config.write(venv)
    launch.database()
    launch.services(venv, *SERVICES)
    threading.Thread(target=listen, args=(hypervisor,), daemon=True).start()
    sys.stdin.read()
    hypervisor.cut_power()
    system.remove_cgroups(cgroup)


if __name__ == "__main__":
    main(sys.argv[1])
