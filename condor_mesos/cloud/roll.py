"""What the leader reads of its elastic VMs, and what it may do to them. It imports no OpenStack client."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from condor_mesos.errors import CloudError
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Hardware, Vm
from condor_mesos.settings import Pool


class RefusedError(CloudError):
    """The cloud read the request and will not do it, so nothing has changed."""


@dataclass(frozen=True)
class Roll:
    """The group, as Heat has it."""

    vms: Mapping[str, Vm]  # Those of its template, with Heat's errors.
    built: frozenset[str] = frozenset()  # Those whose server Heat has made.
    key: str = ""  # An update goes through only if this has not changed since the roll was read.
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


class Group(Protocol):
    def read(self) -> Roll: ...

    def rekey(self, roll: Roll) -> str:
        """Changes no member, and makes every update that is under way fail. Returns the new key."""

    def write(self, roll: Roll, add: Sequence[Vm], drop: Collection[str]) -> str:
        """Returns the new key. `add` is of pools that `hardware` has resolved."""

    def vouch(self, roll: Roll, name: str) -> None:
        """Clears a member's failure, for which a user's update of the stack would delete it."""

    def instances(self, roll: Roll) -> Mapping[str, Instance]: ...
    def hardware(self, pools: Mapping[str, Pool]) -> Mapping[str, Hardware]: ...
    def quota(self) -> Quota: ...
    def console(self, instance: Instance) -> str: ...
    def delete(self, instance: Instance) -> None: ...
