"""What can be wrong with the pool as a whole."""

from enum import StrEnum, auto
from typing import NamedTuple


class ProblemCode(StrEnum):
    AGENT_DOWN = auto()
    AGENTS = auto()
    ALL_DRAINED = auto()
    BACKOFF = auto()
    BACKUP = auto()
    BLACK_HOLE = auto()
    BUDGET = auto()
    CLOUD = auto()
    CREDENTIAL = auto()
    DISK_FULL = auto()
    HOME_FULL = auto()
    MANY_SILENT = auto()
    IMAGE = auto()
    LEDGER = auto()
    MESOS = auto()
    MINIMUM = auto()
    NEGOTIATOR = auto()
    NO_AGENTS = auto()
    NO_CGROUPS = auto()
    NOTIFY = auto()
    POOL = auto()
    POOL_BACKOFF = auto()
    POOL_MINIMUM = auto()
    QUOTA = auto()
    SETTINGS = auto()
    SETUP = auto()
    STALE = auto()
    STOPPING = auto()
    STUCK = auto()
    UNREACHABLE = auto()
    UPDATES_STOPPED = auto()
    UPDATES_WAITING = auto()
    VOLUME_FULL = auto()
    VOLUME_LIMITS = auto()
    VOLUME_LOW = auto()


class Problem(NamedTuple):
    code: ProblemCode
    message: str
