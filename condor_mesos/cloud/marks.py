"""The metadata that makes a server one of a cluster's elastic VMs. A server without it is never touched."""

from collections.abc import Mapping
from dataclasses import replace

from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Vm

MARK = "condor-mesos"  # Its value is the id of the stack that owns the server.


def metadata(vm: Vm, stack_id: str) -> dict[str, str]:
    """All that a later leader needs, from the template or from the server alone."""
    uses = " ".join(f"{amount:.0f}" for amount in vm.uses)
    own = {MARK: stack_id, "vm": vm.name, "pool": vm.pool, "spec": vm.spec, "uses": uses, "at": f"{vm.ordered_at:.3f}"}
    return own | {key: value for key, value in (("zone", vm.zone), ("image", vm.image)) if value}


def read(marks: Mapping[str, str], stack_id: str) -> Vm | None:
    """None for what is not a VM of this stack."""
    try:
        uses = Quota(*map(float, marks["uses"].split()))
        vm = Vm(marks["vm"], marks["pool"], marks["spec"], marks.get("zone", ""), uses, float(marks["at"]))
    except (KeyError, TypeError, ValueError):
        return None
    return replace(vm, image=marks.get("image", "")) if marks.get(MARK) == stack_id else None
