"""Applies exceptions.toml. It is also the pytest plugin that leaves tests out of the release's suite."""

import tomllib
from pathlib import Path

LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
TESTS, DIFFERENCES = LISTS["tests"], LISTS["differences"]


def names(entry, test_id):
    return f"tests/unit/{entry}" in (test_id, test_id.partition("[")[0])


def pytest_collection_modifyitems(config, items):
    left_out = [item for item in items if any(names(entry, item.nodeid) for entry in TESTS)]
    items[:] = [item for item in items if item not in left_out]
    config.hook.pytest_deselected(items=left_out)


def unexcused(check, differences):
    """The differences that no entry excuses, and this check's entries that excuse none."""
    lines = [f"{check}: {difference}" for difference in differences]
    entries = tuple(entry for entry in DIFFERENCES if entry.startswith(f"{check}: "))
    unused = [entry for entry in entries if not any(line.startswith(entry) for line in lines)]
    return [line for line in lines if not line.startswith(entries)] + [
        f"exceptions.toml lists {entry!r}, which is no difference" for entry in unused
    ]
