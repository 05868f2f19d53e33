"""The released `HeatGroup`: the provider of a stack, together with the first of its groups."""

from collections.abc import Collection, Sequence

from condor_mesos.cloud.heat.group import HOLDER, MemberGroup, clear_marks, nested_path
from condor_mesos.cloud.heat.provider import HeatProvider
from condor_mesos.cloud.login import asking
from condor_mesos.cloud.provider import GroupState, Instance
from condor_mesos.planner.snapshot import Vm


class HeatGroup(HeatProvider):
    def _group(self, path: str) -> MemberGroup:
        return MemberGroup(self._heat, path, self._stack.id, self._resources)

    def read(self) -> GroupState:
        with asking("read the group of elastic agents"):
            holder = self._heat.resources.get(self._root, HOLDER)
        clear_marks(self._heat, self._root, [holder])
        return self._group(nested_path(holder)).read()

    def rekey(self, roll: GroupState) -> str:
        return self._group(roll.raw.path).rekey(roll)

    def write(self, roll: GroupState, add: Sequence[Vm], drop: Collection[str]) -> str:
        return self._group(roll.raw.path).write(roll, add, drop)

    def vouch(self, roll: GroupState, name: str) -> None:
        self._group(roll.raw.path).clear_failure(roll, name)

    def instances(self, roll: GroupState) -> dict[str, Instance]:  # type: ignore[override]
        return super().instances([roll])
