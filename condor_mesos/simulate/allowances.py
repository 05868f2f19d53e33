"""Each user's core-hours so far, against `user_budget`."""

from collections import defaultdict

from condor_mesos.settings import Settings


class Allowances:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # A user has had `cores * now + offset` core-seconds.
        self._cores: defaultdict[str, float] = defaultdict(float)
        self._offsets: defaultdict[str, float] = defaultdict(float)

    def hold(self, user: str, cores: float, now: float) -> None:
        """They hold so many more cores from now on, or fewer."""
        self._cores[user] += cores
        self._offsets[user] -= cores * now

    def is_over(self, user: str, now: float) -> bool:
        allowed = self._settings.user_budgets.get(user, self._settings.user_budget)
        return allowed is not None and self._cores[user] * now + self._offsets[user] >= allowed * 3600
