"""What the nodes and the leader say to each other about system updates, and what the leader stores."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Step(StrEnum):
    """The parts of a node's turn, in order."""

    DOWNLOAD = auto()
    DRAIN = auto()
    INSTALL = auto()
    REBOOT = auto()
    VERIFY = auto()


class Outcome(StrEnum):
    """What came of an order. After the last two, the node tries again for as long as the order stands."""

    DONE = auto()  # Nothing is left to install, and no reboot is needed.
    MORE = auto()  # The next step is needed.
    FAILED = auto()
    BUSY = auto()  # Jobs are in the way.
    BLOCKED = auto()  # Something is in the way that the operator may have to mend.


@dataclass(frozen=True)
class NodeReport:
    fault: str = ""  # Why the node is not healthy.
    order: str = ""  # The last one that it has carried out or tried.
    outcome: Outcome = Outcome.DONE
    detail: str = ""


@dataclass(frozen=True)
class Heard:
    """A node's last report."""

    report: NodeReport
    at: float
    steady_since: float  # From then on, the node has been as healthy or unhealthy as it is now.


@dataclass(frozen=True)
class Round:
    """One pass through all the standing nodes. The last one is kept, since it says when the next is due."""

    began_at: float
    ended_at: float | None = None
    done: tuple[str, ...] = ()
    node: str = ""  # Whose turn it is.
    step: Step = Step.DOWNLOAD
    since: float = 0  # When that step began.
    fault: str = ""  # With one, the round has stopped, and only the operator starts it again.

    @property
    def order(self) -> str:
        """It names one step of one turn, so a node that hears it again from another leader does nothing twice."""
        return f"{self.step} {self.since:.3f}"

    @property
    def drained(self) -> frozenset[str]:
        return frozenset([self.node] if self.node and self.step is not Step.DOWNLOAD else [])


@dataclass(frozen=True)
class Decision:
    round: Round | None
    reason: str  # What the round does or waits for. When the round changes, this is the event.
    order: str = ""  # What the node whose turn it is may do now.
    troubled: bool = False  # What the round waits for may not pass by itself.
    left: tuple[str, ...] = ()  # The nodes that have yet to finish a turn.
