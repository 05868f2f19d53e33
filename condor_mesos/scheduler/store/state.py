"""What a leader stores for its successor."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from condor_mesos.planner.snapshot import Levers, VmMemory, Worker
from condor_mesos.planner.updates.records import Round
from condor_mesos.report.records import Ending, Entry, Failure, Sample, Usage
from condor_mesos.scheduler.accounting.rows import Books, Rental


def new_framework_id() -> str:
    """Mesos accepts an id that we invent, so it can be stored before the first subscription."""
    return f"condor-mesos-{uuid.uuid4()}"


@dataclass
class StoredState:
    framework_id: str = field(default_factory=new_framework_id)
    levers: Levers = field(default_factory=Levers)
    workers: dict[str, Worker] = field(default_factory=dict)  # In the order of their launch.
    ads: dict[str, str] = field(default_factory=dict)
    memory: VmMemory = field(default_factory=VmMemory)
    departed: Mapping[str, str] = field(default_factory=dict)  # Deleted VMs that Mesos has yet to hear of: agent ids.
    failures: tuple[Failure, ...] = ()
    events: tuple[Entry, ...] = ()
    usage: Usage | None = None
    history: tuple[Sample, ...] = ()
    boots: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # By pool: its last VMs' seconds to join.
    endings: tuple[Ending, ...] = ()
    rentals: Mapping[str, Rental] = field(default_factory=dict)  # By id: those whose end the ledger does not have yet.
    books: Books | None = None
    told: frozenset[str] = frozenset()  # What the operator has been told, and still holds.
    machines: frozenset[str] = frozenset()  # The fixed agents that are expected to be there.
    updates: Round | None = None

    def records(self) -> dict[str, object]:
        """Each immutable value by its path."""
        optional = {
            "memory": self.memory != VmMemory() and self.memory,
            "departed": self.departed,
            "failures": self.failures,
            "events": self.events,
            "usage": self.usage,
            "history": self.history,
            "boots": self.boots,
            "books": self.books,
            "told": self.told,
            "machines": self.machines,
            "updates": self.updates,
        }
        return {
            "framework": self.framework_id,
            "levers": self.levers,
            **{path: value for path, value in optional.items() if value},
            **{f"workers/{name}": worker for name, worker in self.workers.items()},
            **{f"ads/{key}": ad for key, ad in self.ads.items()},
            **{f"logs/{ending.name}": ending for ending in self.endings},
            **{f"rentals/{key}": rental for key, rental in self.rentals.items()},
        }

    @classmethod
    def from_records(cls, records: Mapping[str, Any]) -> "StoredState":
        workers = [value for path, value in records.items() if path.startswith("workers/")]
        endings = [value for path, value in records.items() if path.startswith("logs/") and value]
        return cls(
            records.get("framework") or new_framework_id(),
            records.get("levers", Levers()),
            {worker.name: worker for worker in sorted(workers, key=lambda worker: (worker.launched_at, worker.name))},
            {path.removeprefix("ads/"): value for path, value in records.items() if path.startswith("ads/")},
            records.get("memory", VmMemory()),
            records.get("departed", {}),
            records.get("failures", ()),
            records.get("events") or (),
            records.get("usage"),
            records.get("history") or (),
            records.get("boots") or {},
            tuple(sorted(endings, key=lambda ending: ending.at)),
            {value.id: value for path, value in records.items() if path.startswith("rentals/")},
            records.get("books"),
            records.get("told") or frozenset(),
            records.get("machines") or frozenset(),
            records.get("updates"),
        )
