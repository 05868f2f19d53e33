"""The template and the key that a released leader gave to the group of elastic VMs, on a stand-in for Heat."""

import json
from types import SimpleNamespace
from unittest import mock

from condor_mesos.cloud.group import HeatGroup

from condor_mesos.cloud import members
from condor_mesos.cloud.project import Flavor, Image
from condor_mesos.node.document import Document
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Vm
from condor_mesos.settings import Pool
from tests.compat.probes import stack

POOLS = {
    "cpu": Pool(flavor="f"),
    "fast": Pool(flavor="f", root_volume_size="40 GB", scratch_volume_size="100 GB", vnic_type="direct", tags=["a"]),
}


def group_of(stored):
    """Heat has built every resource of `stored`, and an update changes `stored`."""

    def part(name):
        return SimpleNamespace(resource_name=name, physical_resource_id=f"{name}-id", resource_status="CREATE_COMPLETE")

    session, holder = mock.Mock(), part("elastic_agents")
    holder.links = [{"rel": "nested", "href": "https://cloud.invalid/stacks/group/id"}]
    heat = session.heat
    heat.resources.get = lambda path, name: {(f"pool/{stack.ID}", "elastic_agents"): holder}[path, name]
    heat.resources.list = lambda *_, **__: [*map(part, stored["template"].get("resources", ()))]
    heat.stacks.get = lambda *_, **__: SimpleNamespace(parameters=stored["parameters"], stack_status="UPDATE_COMPLETE")
    heat.stacks.template = lambda *_: stored["template"]
    heat.stacks.update = lambda _, template, parameters, **__: stored.update(template=template, parameters=parameters)
    return HeatGroup(session, Document.parse(stored["document"]))


def write(folder):
    stored = {"document": stack.document("master", stack.LEAST), "template": {}, "parameters": {}}
    group = group_of(stored)
    group._makings = {
        name: members.Makings(pool, Flavor("flavor-id", "f", 8, 16384, 0), Image("image-id", "noble", 0))
        for name, pool in POOLS.items()
    }
    # Each update leaves the key in the other parameter, so the two samples have it in both.
    for pool, zone in (("cpu", ""), ("fast", "north")):
        vm = Vm(f"{pool}-a1b2c3", pool, "0123456789ab", zone, Quota(1, 8, 16384, 1, 2, 140), 1700000000.125)
        group.write(group.read(), [vm], ())
        assert group.read().vms[vm.name] == vm
        (folder / f"{pool}.json").write_text(json.dumps(stored))


def taken_over(stored):
    """A new leader's update must keep every member as it is, and hold the key that it read."""
    group = group_of(stored)
    roll = group.read()
    group.write(roll, (), ())
    declared = stored["template"]["parameters"]
    return {
        "vms": roll.vms,
        "built": roll.built,
        "key": roll.key,
        "held": {name: stored["parameters"][name] for name in declared if declared[name].get("immutable")},
        "resources": {name: json.dumps(one, sort_keys=True) for name, one in stored["template"]["resources"].items()},
    }


def read(folder):
    return {file.stem: taken_over(json.loads(file.read_text())) for file in sorted(folder.iterdir())}
