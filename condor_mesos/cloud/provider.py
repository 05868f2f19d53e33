"""What a provider of elastic VMs tells the leader, and does for it. It imports no OpenStack client."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from condor_mesos.errors import CloudError
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Hardware, Vm
from condor_mesos.settings import Pool


class RefusedError(CloudError):
    """The cloud read the request and will not do it, so nothing has changed."""

    def concerns(self, vm: str) -> bool:
        """Heat says which member it objects to only by naming it in its message."""
        return vm in str(self)


@dataclass(frozen=True)
class GroupState:
    """The group, as Heat has it."""

    vms: Mapping[str, Vm]  # Those of its template, with Heat's errors.
    built: frozenset[str] = frozenset()  # Those whose server Heat has made.
    key: str = ""  # An update goes through only if this has not changed since the state was read.
    busy: bool = False
    failed: bool = False
    raw: Any = field(default=None, repr=False)


class Instance(NamedTuple):
    """A server with our mark, as Nova has it."""

    vm: Vm
    id: str
    address: str
    stopped: bool
    scheduling: bool = False  # Nova lists it, but has yet to find it a host, and does not count it in the quota's use.


class Provider(Protocol):
    """It keeps the VMs as one group, which every update replaces as a whole."""

    def read(self) -> GroupState: ...

    def rekey(self, state: GroupState) -> str:
        """Changes no member, and makes every update that is under way fail. Returns the new key."""

    def write(self, state: GroupState, add: Sequence[Vm], drop: Collection[str]) -> str:
        """Returns the new key. `add` is of pools that `hardware` has resolved."""

    def clear_failure(self, state: GroupState, name: str) -> None:
        """Clears a member's failure, for which a user's update of the stack would delete it."""

    def instances(self, state: GroupState) -> Mapping[str, Instance]: ...
    def hardware(self, pools: Mapping[str, Pool]) -> Mapping[str, Hardware]: ...
    def quota(self) -> Quota: ...
    def console(self, instance: Instance) -> str: ...
    def delete(self, instance: Instance) -> None: ...
