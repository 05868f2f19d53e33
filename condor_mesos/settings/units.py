"""Sizes, durations, amounts and days as people write them, such as `2 GB`, `1h30m`, `250,000` or `2027-06-30`."""

import re
from datetime import date

DAY = 86400
EPOCH = date(1970, 1, 1)
MEBIBYTES = {"": 1, "k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}
SECONDS = {
    **dict.fromkeys(("ms", "msec"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 604800),
}
NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"


def parse_size(value: object) -> object:
    """Text to MiB. As in HTCondor, GB and GiB both mean 1,024 MiB."""
    if not isinstance(value, str):
        return value
    found = re.fullmatch(rf"({NUMBER})\s*(?:([kmgt])i?b?)?", value.strip().lower())
    if not found:
        raise ValueError("write a size such as 2000 (MiB), 512 MB or 1.5 GB, with no thousands separator")
    return float(found[1]) * MEBIBYTES[found[2] or ""]


def parse_duration(value: object) -> object:
    """Text to seconds."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(NUMBER, text):
        return float(text)
    part = rf"({NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part})+", text) else []
    if not parts or any(unit not in SECONDS for _, unit in parts):
        raise ValueError("write a duration such as 90 (seconds), 10m or 1h30m")
    return sum(float(number) * SECONDS[unit] for number, unit in parts)


def parse_amount(value: object) -> object:
    """Text to a number. A comma can only part thousands, since `1,5` would be a guess."""
    if not isinstance(value, str):
        return value
    text = re.sub(r"(?<=\d)[, _'](?=\d{3}(?!\d))", "", value.strip().lower())
    if not (found := re.fullmatch(rf"({NUMBER}(?:e-?\d{{1,2}})?)\s*([km]?)(\s*core.?hours?)?", text)):
        raise ValueError("write a number such as 250000, 250k or 0.5, with no currency")
    return float(found[1]) * {"": 1, "k": 1e3, "m": 1e6}[found[2]]


def parse_day(value: object) -> object:
    """Text to a date. Only the year may come first, since 01/02/2027 is two different days."""
    if isinstance(value, date):
        return value
    try:
        year, month, day = map(int, re.split(r"[-/.]", str(value).strip()))
        return date(year if year > 999 else 0, month, day)
    except (ValueError, OverflowError):
        raise ValueError("write a date as year-month-day, such as 2027-06-30") from None


def start_of(day: date) -> float:
    """In UTC, as all days of the ledger and the budget are."""
    return (day - EPOCH).days * DAY


def format_duration(seconds: float) -> str:
    """The largest unit that says it exactly."""
    for unit in "dhm":
        if seconds and seconds % SECONDS[unit] == 0:
            return f"{seconds / SECONDS[unit]:.0f}{unit}"
    return f"{seconds:.10g}s"


def count(number: float, noun: str) -> str:
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"
