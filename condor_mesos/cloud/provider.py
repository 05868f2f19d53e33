"""What a provider of elastic VMs tells the leader, and does for it. It imports no OpenStack client."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from condor_mesos.errors import CloudError
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Hardware, Vm
from condor_mesos.settings import Pool


class LoginError(CloudError):
    """The cloud rejects the login."""


class RefusedError(CloudError):
    """The cloud read the request and will not do it, so nothing has changed."""

    def concerns(self, vm: str) -> bool:
        """Heat says which member it objects to only by naming it in its message."""
        return vm in str(self)


class UnansweredError(CloudError):
    """An update timed out or broke off after so many `seconds`. It may yet land, and its group then has `key`."""

    def __init__(self, message: str, key: str, seconds: float) -> None:
        super().__init__(message)
        self.key, self.seconds = key, seconds


@dataclass(frozen=True)
class GroupState:
    vms: Mapping[str, Vm]  # Its members, with the cloud's errors.
    built: frozenset[str] = frozenset()  # Those whose server has been made.
    key: str = ""  # It changes when anyone else has written to the group. A group that is not in use has none.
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


class StandingServer(NamedTuple):
    """A master, a balancer, the schedd node or a fixed agent."""

    name: str
    cores: float
    made_at: float
    is_agent: bool
    launched_at: float = 0  # When it last got a host, as it does when it is unshelved.


class Recipe(NamedTuple):
    """What an image is made from."""

    pool: str
    inputs: str  # A digest of the stock image, the flavor and the programs.
    code: str  # A digest of our own code. A VM replaces that as it boots, so an image with other code still serves.


class OwnImage(NamedTuple):
    id: str
    name: str
    recipe: Recipe
    made_at: float
    status: str  # Glance's.
    proven: bool  # A job has run on it.


class Group(Protocol):
    """Some of the VMs. An update of a group costs the cloud nothing for the VMs of the others."""

    def read(self) -> GroupState: ...

    def rekey(self, state: GroupState) -> str:
        """Changes no member, and makes every update that is under way fail. Returns the new key."""

    def write(self, state: GroupState, add: Sequence[Vm], drop: Collection[str]) -> str:
        """Returns the new key. `add` is of pools that `hardware` has resolved."""

    def clear_failure(self, state: GroupState, name: str) -> None:
        """Clears a member's failure, for which a user's update of the stack would delete it."""


class Provider(Protocol):
    def groups(self) -> Mapping[str, Group]:
        """Each round begins with this, in which the provider looks for what has changed."""

    def instances(self, states: Collection[GroupState]) -> Mapping[str, Instance]: ...
    def hardware(self, pools: Mapping[str, Pool]) -> Mapping[str, Hardware]: ...
    def quota(self) -> Quota: ...
    def standing(self) -> Sequence[StandingServer]: ...
    def console(self, instance: Instance) -> str: ...
    def delete(self, instance: Instance) -> None: ...

    def own_images(self) -> Sequence[OwnImage]:
        """The oldest first."""

    def boot_from(self, images: Mapping[str, str]) -> None:
        """From the next `hardware` on, these pools' new VMs get these images, and are not outdated by that."""

    def snapshot(self, server_id: str, recipe: Recipe, now: float) -> None: ...
    def approve(self, image: OwnImage) -> None: ...
    def delete_image(self, image: OwnImage) -> None: ...
