"""Reading, as root, folders that jobs can change. No link is followed, and no other mount is entered."""

import contextlib
import ctypes
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MAX_DEPTH = 200
AT_SYMLINK_NOFOLLOW, STATX_BTIME, STATX_SIZE, BTIME_OFFSET = 0x100, 0x800, 256, 80

libc = ctypes.CDLL(None)


class Entry(NamedTuple):
    folder: int  # A descriptor, which is open until the next entry is asked for.
    name: str
    status: os.stat_result


@contextlib.contextmanager
def opened(name: str | Path, folder: int | None = None, flags: int = os.O_DIRECTORY) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | flags, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def inside(root: Path, path: str) -> Iterator[int]:
    """A folder of the container. An absolute link on the way would lead to the agent's own files."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(opened(f"{root}/."))
        for name in path.strip("/").split("/"):
            folder = stack.enter_context(opened(name, folder))
        yield folder


def walk(folder: int, depth: int = 0) -> Iterator[Entry]:
    """A folder comes after what it holds."""
    with os.scandir(folder) as listing:
        for found in listing:
            with contextlib.suppress(OSError):  # It has gone since the listing.
                if found.is_dir(follow_symlinks=False) and depth < MAX_DEPTH:
                    # O_PATH asks nothing of a file server, which may be away.
                    with opened(found.name, folder, os.O_PATH) as handle:
                        if mount_of(handle) != mount_of(folder):
                            continue
                        with opened(".", handle) as below:
                            yield from walk(below, depth + 1)
                yield Entry(folder, found.name, found.stat(follow_symlinks=False))


def mount_of(descriptor: int) -> list[bytes]:
    return re.findall(rb"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{descriptor}").read_bytes())


def was_read(entry: Entry) -> bool:
    """Whether anyone has read the file since it was made. Python's own `stat` does not tell when that was."""
    answer = ctypes.create_string_buffer(STATX_SIZE)
    libc.statx(entry.folder, os.fsencode(entry.name), AT_SYMLINK_NOFOLLOW, STATX_BTIME, answer)
    seconds, nanoseconds = struct.unpack_from("qI", answer, BTIME_OFFSET)
    return bool(entry.status.st_atime_ns != seconds * 10**9 + nanoseconds)


def size(status: os.stat_result) -> int:
    return status.st_blocks * 512
