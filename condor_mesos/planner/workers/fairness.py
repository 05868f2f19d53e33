"""In a full pool, who waits behind whom. The negotiator does the sharing; this only names it as the reason."""

from collections.abc import Collection

from condor_mesos.planner import reasons
from condor_mesos.planner.actions import Waiting
from condor_mesos.planner.snapshot import Shape


class FairShare:
    """The shapes for which there is no room. They are added in the order of their users' priorities."""

    def __init__(self) -> None:
        self.shapes: list[Shape] = []
        self._first: dict[str, Shape] = {}  # By profile.

    def add(self, shape: Shape, profiles: Collection[str]) -> None:
        self.shapes.append(shape)
        for profile in profiles:
            self._first.setdefault(profile, shape)

    def explained(self, shape: Shape, profiles: Collection[str], waiting: Waiting) -> Waiting:
        """Names the user who comes first on those profiles, if there is one."""
        for first in (self._first.get(profile, shape) for profile in profiles):
            if first.user_priority < shape.user_priority:
                return waiting.because(reasons.OthersFirst(user=first.user, shortage=waiting.reason))
        return waiting
