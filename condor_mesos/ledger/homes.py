"""The pool's Unix accounts, as the folder of their homes lists them."""

from pathlib import Path
from typing import NamedTuple

from condor_mesos.node.condor import ACCOUNTS


class Numbers(NamedTuple):
    uid: int
    gid: int


def entries(homes: Path) -> list[list[str]]:
    return [line.split(":") for line in (homes / ACCOUNTS).read_text().splitlines()]


def numbers(homes: Path) -> dict[str, Numbers]:
    return {fields[0]: Numbers(int(fields[2]), int(fields[3])) for fields in entries(homes)}


def accounts(homes: Path) -> dict[str, Path]:
    """Each one's home."""
    return {fields[0]: Path(fields[5]) for fields in entries(homes)}
