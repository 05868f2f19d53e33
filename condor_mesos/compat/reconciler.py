"""The released `Keeper`, for which one object is both the provider and its only group."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol, cast

from condor_mesos.cloud.provider import GroupState, Instance, Provider
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Hardware, Vm
from condor_mesos.scheduler.events import VmsListed
from condor_mesos.scheduler.vms import reconciler
from condor_mesos.scheduler.vms.reconciler import DesiredVms, Reconciler
from condor_mesos.settings import Pool


class Group(Protocol):
    def read(self) -> GroupState: ...
    def rekey(self, roll: GroupState) -> str: ...
    def write(self, roll: GroupState, add: Sequence[Vm], drop: Collection[str]) -> str: ...
    def vouch(self, roll: GroupState, name: str) -> None: ...
    def instances(self, roll: GroupState) -> Mapping[str, Instance]: ...
    def hardware(self, pools: Mapping[str, Pool]) -> Mapping[str, Hardware]: ...
    def quota(self) -> Quota: ...
    def console(self, instance: Instance) -> str: ...
    def delete(self, instance: Instance) -> None: ...


class GroupAsProvider:
    def __init__(self, group: Group) -> None:
        self._group = group

    def groups(self) -> dict[str, object]:
        return {"": self}

    def instances(self, states: Collection[GroupState]) -> Mapping[str, Instance]:
        return self._group.instances(*states)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._group, "vouch" if name == "clear_failure" else name)


class Keeper(Reconciler):
    def sync(self, group: Group, wish: DesiredVms, now: float) -> VmsListed:  # type: ignore[override]
        return super().sync(cast(Provider, GroupAsProvider(group)), wish, now)


def listing(roll: GroupState, instances: Mapping[str, Instance]) -> list[Vm]:
    return reconciler.listing([roll], instances)
