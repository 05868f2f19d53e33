"""What a condor_starter is doing, as seen from outside its container."""

import re
from pathlib import Path

ESTABLISHED = "01"  # In the kernel's tables of TCP sockets.


def slot_of(root: Path, starter: int) -> int | None:
    """The number of its dynamic slot, from its arguments, which no job can change. `root` leads into the container."""
    try:
        arguments = (root / f"proc/{starter}/cmdline").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return None
    if found := re.search(rb"\0slot1_(\d+)\0", arguments):
        return int(found[1])
    return 1 if arguments else None  # A gang's worker has one slot, which is not divided.


def is_stranded(processes: set[int]) -> bool:
    """Whether a job's cgroup holds only a starter that has lost its shadow. It may still be connected to its startd."""
    if len(processes) != 1:
        return False
    process = Path(f"/proc/{min(processes)}")
    try:
        files = {str(link.readlink()) for link in (process / "fd").iterdir()}
        rows = [line.split() for table in (process / "net").glob("tcp*") for line in table.read_text().splitlines()]
    except OSError:
        return False
    return sum(row[3] == ESTABLISHED and f"socket:[{row[9]}]" in files for row in rows) <= 1
