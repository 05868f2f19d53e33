"""The scaling policy: (snapshot, settings, now) -> actions. It does no I/O and has no clock or thread."""

from condor_mesos.planner.planning import plan

__all__ = ["plan"]
