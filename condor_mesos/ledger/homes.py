"""The pool's Unix accounts, as the folder of their homes lists them."""

from pathlib import Path

from condor_mesos.node.condor import ACCOUNTS


def accounts(homes: Path) -> dict[str, Path]:
    """Each one's home."""
    lines = (line.split(":") for line in (homes / ACCOUNTS).read_text().splitlines())
    return {fields[0]: Path(fields[5]) for fields in lines}
