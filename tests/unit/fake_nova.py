"""Nova and Neutron as the SDK shows them, under the real Nova provider. Its faults are named as `FakeHeat`'s are."""

import itertools
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

from openstack import exceptions

from condor_mesos.cloud import marks
from condor_mesos.cloud.nova.provider import NovaProvider
from condor_mesos.cloud.project import Flavor, Image
from condor_mesos.cloud.provider import UnansweredError
from condor_mesos.errors import CloudError
from condor_mesos.planner.resources import Quota
from tests.unit.fake_stack import FLAVORS
from tests.unit.test_reconciler import DOCUMENT


def error(status, message):
    made = (exceptions.NotFoundException if status == 404 else exceptions.HttpException)(message, details=message)
    made.status_code = status
    return made


class Provider(NovaProvider):
    def __init__(self, nova, check_lock):
        compute = SimpleNamespace(servers=nova.list_servers, get_server=nova.get_server)
        compute.create_server, compute.delete_server = nova.create_server, nova.delete_server
        network = SimpleNamespace(ports=nova.list_ports, create_port=nova.create_port, delete_port=nova.delete_port)
        sdk = SimpleNamespace(compute=compute, network=network, block_storage=SimpleNamespace(volumes=list))
        super().__init__(SimpleNamespace(sdk=sdk), DOCUMENT, check_lock)
        flavors = [Flavor(name, name, cores, 16384, 100) for name, cores in FLAVORS.items()]
        self._nova, self._project = (
            nova,
            SimpleNamespace(flavors=lambda: flavors, image=lambda name: Image(name, "", 0)),
        )

    def write(self, state, add, drop):
        try:
            return super().write(state, add, drop)
        except UnansweredError as unanswered:
            unanswered.seconds = self._nova.timeout
            raise

    def quota(self):
        if self._nova.quota_down:
            raise CloudError("Cinder does not answer")
        return Quota(cores=self._nova.free_cores())

    def console(self, instance):
        return f"console of {instance.vm.name}"


class FakeNova:
    """Each `work` builds the servers that were asked for."""

    def __init__(self):
        self.ports, self.records, self.calls, self.listed = {}, {}, Counter(), 0
        self.cores, self.no_capacity, self.refusing, self.down, self.undeletable = 1000, set(), "", False, False
        self.next_call, self.timeout, self.late = "answered", 0, []
        self.locked, self.imageless, self.quota_down = set(), set(), False
        self.after_delete, self.hides_new, self.cell_down = "", False, False
        self._ids, self._lock, self._days = map(str, itertools.count()), threading.RLock(), 0

    def connect(self, check_lock):
        return Provider(self, check_lock)

    def _reach(self, call):
        if self.down:
            raise error(503, "Nova does not answer")
        self.calls[call] += 1

    def _change(self, server, status):
        """The cloud's clock is far from ours, and runs fast."""
        self._days += 1
        server.status, server.changed = status, time.time() + self._days * 86400
        server.updated_at = datetime.fromtimestamp(server.changed, UTC).isoformat()

    def _having(self, *statuses):
        return {one.vm.name: one for one in list(self.records.values()) if one.status in statuses}

    @property
    def template(self):
        names = [one.vm.name for one in self.records.values() if one.status in ("BUILD", "ACTIVE")]
        assert len(set(names)) == len(names), "a VM has two servers"
        return {name: one.vm for name, one in self._having("BUILD", "ACTIVE", "ERROR").items()}

    @property
    def servers(self):
        return {name: one.vm for name, one in self._having("ACTIVE").items()}

    def running(self):
        return self.servers

    @property
    def revision(self):
        return [self.calls[call] for call in ("create_port", "create_server", "delete_port", "delete_server")]

    def free_cores(self):
        return self.cores - sum(one.vm.uses.cores for one in self._having("BUILD", "ACTIVE").values())

    def preempt(self, name):
        self._end(self._having("ACTIVE")[name])

    def _end(self, server):
        self._change(server, "DELETED")
        if port := self.ports.get(server.metadata["port"]):
            port.device_id = ""

    def work(self):
        for server in self._having("BUILD").values():
            port = self.ports.get(server.metadata["port"])
            if not port or server.vm.pool in self.no_capacity:
                server.fault = {"message": "No valid host was found" if port else "Port not found"}
            else:
                port.device_id, port.revision_number = server.id, port.revision_number + 1
            self._change(server, "ERROR" if server.fault else "ACTIVE")

    def list_servers(self, changes_since=None):
        self._reach("list_servers")
        since = datetime.fromisoformat(changes_since).timestamp() if changes_since else None
        found = [one for one in self.records.values() if (one.changed >= since if since else one.status != "DELETED")]
        found = [one for one in found if not (since and (self.cell_down or (self.hides_new and one.status == "BUILD")))]
        self.listed += len(found)
        return [*map(self._shown, found)]

    def _shown(self, server):
        blank = dict.fromkeys(
            (
                "metadata",
                "addresses",
                "fault",
                "task_state",
                "updated_at",
                "created_at",
                "name",
                "flavor",
                "launched_at",
            )
        )
        return SimpleNamespace(id=server.id, status="UNKNOWN", **blank) if self.cell_down else server

    def get_server(self, server_id):
        self._reach("get_server")
        if self.records[server_id].status == "DELETED":
            raise error(404, "No such server")
        return self._shown(self.records[server_id])

    def create_server(self, metadata, **_):
        with self._lock:
            self._reach("create_server")
            fate, self.next_call = self.next_call, "answered"
            made = self.late.append(lambda: self._create(metadata)) if fate == "late" else self._create(metadata)
        if fate != "answered":
            raise error(504, "Nova did not answer in time")
        return made

    def _create(self, metadata):
        vm = marks.read(metadata, DOCUMENT.stack.id)
        if self.refusing or metadata["port"] not in self.ports:
            raise error(400, self.refusing or "Port not found")
        if vm.uses.cores > self.free_cores():
            raise error(403, "Quota exceeded")
        server = SimpleNamespace(id=next(self._ids), vm=vm, metadata=metadata, task_state="", addresses={}, fault={})
        server.created_at, server.name, server.flavor = None, vm.name, {"vcpus": vm.uses.cores}
        server.launched_at = None
        server.addresses = {"net": [{"version": 4, "addr": f"address-of-{vm.name}"}]}
        self._change(server, "BUILD")
        self.records[server.id] = server
        return server

    def delete_server(self, server_id, force=False):
        with self._lock:
            self._reach("delete_server")
            if self.undeletable or self.records[server_id].vm.name in self.locked:
                raise error(409, "The instance is locked")
            if self.after_delete and not force:
                self._change(self.records[server_id], self.after_delete)
            else:
                self._end(self.records[server_id])

    def list_ports(self, description, device_id):
        self._reach("list_ports")
        return [one for one in self.ports.values() if (one.description, one.device_id) == (description, device_id)]

    def create_port(self, description, **_):
        with self._lock:
            self._reach("create_port")
            port = SimpleNamespace(id=next(self._ids), description=description, device_id="", revision_number=1)
            return self.ports.setdefault(port.id, port)

    def delete_port(self, port_id, if_revision):
        with self._lock:
            self._reach("delete_port")
            if port_id in self.ports and if_revision not in (None, self.ports[port_id].revision_number):
                raise error(412, "The revision has changed")
            if port_id in self.ports and self.ports[port_id].device_id:
                raise error(403, "rule:delete_port is disallowed by policy")
            self.ports.pop(port_id, None)
