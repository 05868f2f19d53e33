"""What the leader decided and why, kept short enough for a person to read."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence

from condor_mesos.report.records import Entry
from condor_mesos.settings.units import count

KEPT, STORED = 1000, 100
WINDOW, PER_WINDOW = 30, 20  # Within so many seconds, the entries of one kind past so many are only counted.
MAX_MESSAGE = 500
SETTLED_AFTER = 5  # A problem that is over within this many seconds is no news.


class Journal:
    def __init__(self, stored: Sequence[Entry] = ()) -> None:
        self.entries = tuple(stored)
        self._last = deque(stored, KEPT)
        self._windows: dict[str, float] = {}  # When each kind's began.
        self._counts: Counter[str] = Counter()
        self._problems: dict[str, float] = {}  # Since when each code has been there.
        self._told: set[str] = set()

    def note(self, kind: str, subject: str, message: str, now: float) -> None:
        began = self._windows.setdefault(kind, round(now, 3))
        if len(message := " ".join(message.split()).rstrip(".")) > MAX_MESSAGE:
            message = (message[: MAX_MESSAGE - 2].rpartition(" ")[0] or message[: MAX_MESSAGE - 3]) + " .."
        message += "."
        if self._counts[kind] < PER_WINDOW:
            last = next((one for one in reversed(self._last) if one.subject == subject or one.at < began), None)
            if last and last.at >= began and (last.kind, last.message) == (kind, message):
                return
            self._append(kind, subject, message, now)
        self._counts[kind] += 1

    def follow(self, problems: Iterable[tuple[str, str]], now: float) -> None:
        """Note each kind of problem when it has settled in, and when it is over."""
        present = dict(problems)
        self._problems = {code: self._problems.get(code, now) for code in present}
        for code in sorted(self._told - present.keys()):
            self._told.remove(code)
            self.note("recovery", code, f"The problem `{code}` is over", now)
        for code, since in self._problems.items():
            if code not in self._told and now - since >= SETTLED_AFTER:
                self._told.add(code)
                self.note("problem", code, present[code], now)

    def close(self, now: float) -> None:
        """Ends a pass. `entries` is immutable, so the API's threads may read it."""
        for kind in [kind for kind, began in self._windows.items() if now - began >= WINDOW]:
            del self._windows[kind]
            if (more := self._counts.pop(kind, 0) - PER_WINDOW) > 0:
                self._append(kind, "", f"And {count(more, 'more event')} of this kind; the log has each.", now)
        if self._last and (not self.entries or self.entries[-1] is not self._last[-1]):
            self.entries = tuple(self._last)

    def _append(self, kind: str, subject: str, message: str, now: float) -> None:
        self._last.append(Entry(self._last[-1].id + 1 if self._last else 1, round(now, 3), kind, subject, message))
