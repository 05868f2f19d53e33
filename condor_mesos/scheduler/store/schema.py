"""The records in ZooKeeper, format 1. Running clusters hold these, so no field is ever renamed or given a new meaning.

A later release may add fields and values, and this one passes over them.
"""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, TypeAdapter


def one_of(*known: str, otherwise: str) -> BeforeValidator:
    return BeforeValidator(lambda value: otherwise if isinstance(value, str) and value not in known else value)


def first(items: int) -> BeforeValidator:
    return BeforeValidator(lambda value: value[:items] if isinstance(value, list) else value)


Resources = Annotated[tuple[float, float, float, float], first(4)]  # Cores, MiB of memory, MiB of disk, and GPUs.
Sample = Annotated[tuple[int, int, int, int, float, float], first(6)]
# An unreachable worker keeps its resources and counts as no supply, and Mesos is asked what has become of it.
TaskState = Annotated[str, one_of("starting", "running", "unreachable", "orphaned", otherwise="unreachable")]
Drain = Annotated[str, one_of("idle", "surplus", "outdated", "asked", otherwise="other")]
# In the last step a node stays drained and gets no order.
Step = Annotated[str, one_of("download", "drain", "install", "reboot", "verify", otherwise="verify")]


class Levers(BaseModel):
    paused: bool = False
    drained: frozenset[str] = frozenset()
    set_aside: frozenset[str] = frozenset()
    scale_down_paused: bool = False
    stopping: bool = False


class Worker(BaseModel):
    name: str
    agent_id: str
    hostname: str
    pool: str
    profile: str
    kind: str
    size: Resources
    reserved: Resources
    launched_at: float
    changed_at: float
    state: TaskState = "starting"
    gpu_ids: tuple[str, ...] = ()
    standing: bool = False
    joined: bool = False
    retiring: bool = False
    sweeps: int = 0
    kept_for: Resources | None = None
    gang: str = ""
    gang_starts: int = 0


class Note(BaseModel):
    agent_id: str = ""
    drain: Drain | None = None
    removed: bool = False
    reason: str = ""
    found: bool = False


class Backoff(BaseModel):
    failures: int
    until: float
    error: str


class Memory(BaseModel):
    notes: dict[str, Note] = {}
    offered: dict[str, Resources] = {}
    backoffs: dict[str, Backoff] = {}


class Failure(BaseModel):
    name: str
    reason: str
    console: str


class Ending(BaseModel):
    name: str
    machine: str
    at: float
    reason: str
    failed: bool
    logs: str


class Event(BaseModel):
    id: int
    at: float
    kind: str
    subject: str
    message: str


class Usage(BaseModel):
    since: float
    used: dict[str, dict[str, float]] = {}
    idle: dict[str, float] = {}


class Rental(BaseModel):
    name: str
    pool: str
    cores: float
    cost: float
    started: float
    elastic: bool = False
    period: float = 0
    ended: float | None = None


class Carried(BaseModel):
    totals: Usage
    until: float


class Books(BaseModel):
    counted_at: float
    since: float = 0
    settled: float = 0
    heard: bool = False
    users_over: frozenset[str] = frozenset()
    carried: Carried | None = None
    opened_at: float = 0


class Round(BaseModel):
    began_at: float
    ended_at: float | None = None
    done: tuple[str, ...] = ()
    node: str = ""
    step: Step = "download"
    since: float = 0
    fault: str = ""


# By the first part of a record's path.
RECORDS: dict[str, TypeAdapter[Any]] = {
    "framework": TypeAdapter(str),
    "levers": TypeAdapter(Levers),
    "memory": TypeAdapter(Memory),
    "departed": TypeAdapter(dict[str, str]),
    "failures": TypeAdapter(list[Failure]),
    "workers": TypeAdapter(Worker),
    "ads": TypeAdapter(str),
    "events": TypeAdapter(list[Event]),
    "logs": TypeAdapter(Ending),
    "usage": TypeAdapter(Usage),
    "history": TypeAdapter(list[Sample]),
    "boots": TypeAdapter(dict[str, list[float]]),
    "rentals": TypeAdapter(Rental),
    "books": TypeAdapter(Books),
    "told": TypeAdapter(frozenset[str]),
    "machines": TypeAdapter(frozenset[str]),
    "updates": TypeAdapter(Round),
}
