"""What the VMs have said of their set-up. It is not stored, since a VM says it again at each try."""

from collections.abc import Container

import structlog

from condor_mesos.planner.snapshot import SetupFault
from condor_mesos.scheduler.journal import Journal

HEAD, TAIL = 120, 240  # The step is named first and the cause last. With a VM's name, they fit in an event.
RETELL_AFTER = 600  # Seconds. A fault's text may differ at each try, if only by the time in it.

log = structlog.get_logger()


def summary(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= HEAD + TAIL else f"{line[:HEAD]} ... {line[-TAIL:]}"


class SetupFaults:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.by_vm: dict[str, SetupFault] = {}
        self._noted: dict[str, tuple[float, str]] = {}  # Each VM's last event.

    def hear(self, name: str, text: str, now: float) -> None:
        if text:
            self.by_vm[name] = fault = SetupFault(summary(text), text)
            last = self._noted.get(name)
            if not last or (fault.summary != last[1] and now >= last[0] + RETELL_AFTER):
                self._noted[name] = now, fault.summary
                log.warning("A set-up fails", vm=name, because=fault.summary)
                self._journal.note("setup", name, f"The set-up of {name} fails: {fault.summary}", now)
        elif self.by_vm.pop(name, None):
            del self._noted[name]
            self._journal.note("setup", name, f"The set-up of {name} has got past its fault", now)

    def keep(self, present: Container[str]) -> None:
        for name in [name for name in self.by_vm if name not in present]:
            del self.by_vm[name], self._noted[name]
