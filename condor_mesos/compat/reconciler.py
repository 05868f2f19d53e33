"""The released `Keeper`, whose groups call `clear_failure` by its released name."""

from typing import Any, cast

from condor_mesos.cloud.provider import Provider
from condor_mesos.scheduler.events import VmsListed
from condor_mesos.scheduler.vms.reconciler import DesiredVms, Reconciler


class ReleasedGroup:
    def __init__(self, group: Provider) -> None:
        self._group = group

    def __getattr__(self, name: str) -> Any:
        return getattr(self._group, "vouch" if name == "clear_failure" else name)


class Keeper(Reconciler):
    def sync(self, group: Provider, wish: DesiredVms, now: float) -> VmsListed:
        return super().sync(cast(Provider, ReleasedGroup(group)), wish, now)
