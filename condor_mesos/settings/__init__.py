"""The settings: their one model, the kinds of value that they hold, and the reader of their file."""

from condor_mesos.settings.model import DEFAULT_POOL, MAX_MACHINES, USER_LIMIT, Pool, Settings, WorkerShape

__all__ = ["DEFAULT_POOL", "MAX_MACHINES", "USER_LIMIT", "Pool", "Settings", "WorkerShape"]
