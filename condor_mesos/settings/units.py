"""Sizes and durations as people write them: `2 GB`, `1h30m`, or a bare number of MiB or seconds."""

import re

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


def format_duration(seconds: float) -> str:
    """The largest unit that says it exactly."""
    for unit in "dhm":
        if seconds and seconds % SECONDS[unit] == 0:
            return f"{seconds / SECONDS[unit]:.0f}{unit}"
    return f"{seconds:.10g}s"


def count(number: float, noun: str) -> str:
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"
