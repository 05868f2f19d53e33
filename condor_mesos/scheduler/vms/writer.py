"""The leader's updates of one group of VMs. It writes only while it knows that no other update can land there."""

from collections.abc import Callable, Sequence

import structlog

from condor_mesos.cloud.provider import Group, GroupState, RefusedError, UnansweredError
from condor_mesos.errors import CloudError
from condor_mesos.planner.snapshot import Vm

RETRY_INTERVAL = 60

log = structlog.get_logger()


class GroupWriter:
    def __init__(self, check_lock: Callable[[], None]) -> None:
        self._check_lock = check_lock
        self._keys: set[str] = set()  # With any of these, the last update to land was ours.
        self._awaited = 0.0, ""  # Until when an unanswered update is looked for, and the cloud's words on it.
        self._written: tuple[float, set[str]] = 0, set()  # The last update's time, and what it was to drop.
        self.blocking: set[str] = set()  # Specs of members for which Heat refuses every update.

    @property
    def awaits(self) -> bool:
        return bool(self._awaited[1])

    def owns(self, state: GroupState) -> bool:
        return state.key in self._keys

    def take_over(self, group: Group, state: GroupState, now: float) -> GroupState:
        """From here on no update but ours can land, so the state that this returns is all that there will be."""
        if not self.owns(state):
            if now < self._awaited[0]:
                raise CloudError(self._awaited[1])
            try:
                key = self._send(lambda: group.rekey(state), now)
            except RefusedError as error:  # If the key stands, Heat refuses every update, a predecessor's too.
                self._note_blocking(state, error)
                key = state.key
            if (state := group.read()).key != key and not self.owns(state):
                raise CloudError("Another update of the elastic VMs came between ours")
        self._keys, self._awaited = {state.key}, (0, "")
        return state

    def is_due(self, state: GroupState, drop: set[str], now: float) -> bool:
        """What failed to be deleted, was left unmade beside a failure, or was refused gets another try in time."""
        unfinished = drop or self.blocking or (state.failed and not any(vm.error for vm in state.vms.values()))
        return bool(drop - self._written[1] or (unfinished and now > self._written[0] + RETRY_INTERVAL))

    def write(self, group: Group, state: GroupState, add: Sequence[Vm], drop: set[str], now: float) -> dict[str, str]:
        """Returns the orders that are refused, each with the cloud's words."""
        log.info("Asking the cloud", add=[vm.name for vm in add], remove=sorted(drop))
        self._keys = set()  # If the call is cut short, it may yet land.
        try:
            self._keys, self.blocking = {self._send(lambda: group.write(state, add, drop), now)}, set()
        except RefusedError as error:
            log.warning(str(error))
            if group.read().key == state.key:  # Else another update came between, and the next round sends it again.
                self._keys, self._written = {state.key}, (now, drop)
                self._note_blocking(state, error)
                named = {vm.pool for vm in add if error.concerns(vm.name)}
                return {vm.name: str(error) for vm in add if vm.pool in named or not named}
        else:
            self._written = now, drop
        return {}

    def _send(self, update: Callable[[], str], now: float) -> str:
        """A busy cloud may still be working on an update that timed out, so it gets as long again to finish."""
        self._check_lock()
        try:
            return update()
        except UnansweredError as error:
            self._keys.add(error.key)
            self._awaited = now + 2 * error.seconds, f"{str(error).rstrip('.')}. The request may still be carried out"
            raise CloudError(self._awaited[1]) from None

    def _note_blocking(self, state: GroupState, error: RefusedError) -> None:
        self.blocking |= {vm.spec for vm in state.vms.values() if error.concerns(vm.name)}
