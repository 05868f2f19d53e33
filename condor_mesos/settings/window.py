"""A weekly window of time, written as `02:00-06:00`, `Sat,Sun` or `Mon-Fri 22:00-04:00`, in UTC."""

import functools
import re
from typing import NamedTuple

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY = 86400
EPOCH_WEEKDAY = 3
ADVICE = "write days, hours in UTC, or both, such as Sat,Sun or 02:00-06:00 or Mon-Fri 22:00-04:00"
FORM = re.compile(r"([a-z][a-z, -]*)?(?:(\d\d?):([0-5]\d) ?- ?(\d\d?):([0-5]\d)(?: ?utc)?)?")


class Window(NamedTuple):
    days: frozenset[int]  # On which it opens. Monday is 0.
    opens: int  # Seconds after midnight.
    length: int

    def holds(self, moment: float) -> bool:
        day, into = divmod(moment - self.opens, DAY)
        return into < self.length and (day + EPOCH_WEEKDAY) % 7 in self.days


def weekday(name: str) -> int:
    for number, day in enumerate(DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise ValueError(ADVICE)


@functools.lru_cache(maxsize=16)
def parse_window(text: str) -> Window:
    found = FORM.fullmatch(" ".join(text.lower().replace("\N{EN DASH}", "-").split()))
    if not found:
        raise ValueError(ADVICE)
    days: set[int] = set()
    for span in (found[1] or "mon-sun").replace(" ", "").strip(",").split(","):
        first, dash, last = span.partition("-")
        start, end = weekday(first), weekday(last if dash else first)
        days.update((start + step) % 7 for step in range((end - start) % 7 + 1))
    opens, closes = (3600 * int(found[at] or 0) + 60 * int(found[at + 1] or 0) for at in (2, 4))
    if opens >= DAY or closes > DAY:
        raise ValueError(ADVICE)
    return Window(frozenset(days), opens, (closes - opens) % DAY or DAY)
