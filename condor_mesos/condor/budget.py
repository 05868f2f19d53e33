"""Keeps our queries to a share of the schedd's time, so that a long queue is read less often."""

import time

POLL_SECONDS = 0.25
# Several times what a reading takes of the schedd. To wait for longer than that is to wait for a schedd that stalls.
LONGEST_WAIT, LONGEST_WAIT_PER_JOB = 0.1, 0.0001
OWN_WEIGHT = 0.2  # Our own CPU time holds up no job, and so counts for less.


class Stopwatch:
    def __init__(self) -> None:
        self._began, self._own = time.monotonic(), time.process_time()

    def cost(self, jobs: int) -> float:
        """What the queries since its start have cost, on a queue of this length."""
        own = time.process_time() - self._own
        waited = max(0, time.monotonic() - self._began - own)
        return min(waited, LONGEST_WAIT + LONGEST_WAIT_PER_JOB * jobs) + OWN_WEIGHT * own


class Budget:
    SHARE, BURST = 0.06, 2.0

    def __init__(self, share: float = SHARE) -> None:
        self._share, self._credit, self._at = share, self.BURST, time.monotonic()

    def credit(self) -> float:
        return min(self.BURST, self._credit + (time.monotonic() - self._at) * self._share)

    def spend(self, seconds: float) -> float:
        """Returns how long to wait before the next query."""
        self._credit, self._at = max(self.credit() - seconds, -self.BURST), time.monotonic()
        return self.pause()

    def pause(self) -> float:
        return max(POLL_SECONDS, -self.credit() / self._share)

    def spacing(self, seconds: float) -> float:
        """The time between queries of this cost at which they take half of the share. Cheap ones need none."""
        return 2 * min(seconds, self.BURST) / self._share if seconds > 2 * LONGEST_WAIT else 0
