"""Telling from their names which of a cloud's images the nodes should boot."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class System(NamedTuple):
    pattern: str
    caveat: str = ""  # It is blank for a system on which the tests run.


# These are in the order of preference. A version must be the first number after the name, since dates follow it.
SYSTEMS = (
    System(r"debian(amd64|x86.64|\D)*12(?!\d)|bookworm"),
    System(r"debian(amd64|x86.64|\D)*13(?!\d)|trixie"),
    System(r"condor-mesos", "It is taken for a prebuilt image, by its name alone."),
    System(r"ubuntu.*(24[._-]?04|noble)", "Ubuntu 24.04 is supported, but has not been run."),
)
OTHER_PROCESSOR = re.compile(r"arm64|aarch64|ppc64|s390|riscv", re.IGNORECASE)


def system_of(name: str) -> System | None:
    if OTHER_PROCESSOR.search(name):
        return None
    return next((system for system in SYSTEMS if re.search(system.pattern, name, re.IGNORECASE)), None)


def preferred(names: Iterable[str]) -> list[str]:
    """Every image of the best system that the cloud has."""
    systems = {name: system for name in names if (system := system_of(name))}
    best = min(systems.values(), key=SYSTEMS.index, default=None)
    return sorted(name for name, system in systems.items() if system == best)


def caveat(chosen: list[str]) -> str:
    """What the user should know about a result of `preferred`. It is blank if that system is tested."""
    untested = "No image is named for Debian 12 or 13, on which condor-mesos is tested"
    if not (chosen and (system := system_of(chosen[0]))):
        return f"{untested}, or for Ubuntu 24.04. Upload one, or find yours with `openstack image list`."
    choice = f"is {chosen[0]}" if len(chosen) == 1 else f"lists {chosen[0]} and others like it"
    return f"{untested}, so server_image {choice}. {system.caveat}" if system.caveat else ""
