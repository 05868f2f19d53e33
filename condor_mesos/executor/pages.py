"""Which cgroup wrote a file or a shared memory segment. The kernel charges a page to the one that first touched it."""

import ctypes
import mmap
import os
import stat
import sys

from condor_mesos.executor.folders import Entry, opened

FRAME_BITS = 2**55 - 1  # Of an entry in /proc/self/pagemap.
SHM_RDONLY = 0o10000
FAILED = ctypes.c_void_p(-1).value

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
libc.shmat.restype = ctypes.c_void_p
libc.shmdt.argtypes = (ctypes.c_void_p,)


def writers(entry: Entry) -> set[int]:
    """The inodes of the cgroups that hold the file's first and last page, as far as the kernel tells."""
    if not (stat.S_ISREG(entry.status.st_mode) and entry.status.st_blocks and entry.status.st_size):
        return set()
    try:
        with opened(entry.name, entry.folder, os.O_NOATIME) as file:
            offsets = {os.lseek(file, 0, os.SEEK_DATA), entry.status.st_size - 1}
            return {charged(file, offset - offset % mmap.PAGESIZE) for offset in offsets}
    except OSError:
        return set()


def charged(file: int, offset: int) -> int:
    """The page is mapped but never read, since a read would end this process if the file had just been cut short."""
    address = libc.mmap(None, mmap.PAGESIZE, mmap.PROT_READ, mmap.MAP_SHARED | mmap.MAP_POPULATE, file, offset)
    if address == FAILED:
        return 0
    try:
        return cgroup_at(address)
    finally:
        libc.munmap(address, mmap.PAGESIZE)


def segment_writer(segment: int) -> int:
    """The inode of the cgroup that holds the first page of a System V segment, or 0."""
    if (address := libc.shmat(segment, None, SHM_RDONLY)) == FAILED:
        return 0
    try:
        libc.mlock(ctypes.c_void_p(address), ctypes.c_size_t(1))  # This maps the page, and fails where a read would.
        return cgroup_at(address)
    except OSError:
        return 0
    finally:
        libc.shmdt(address)


def cgroup_at(address: int) -> int:
    frame = number("/proc/self/pagemap", address // mmap.PAGESIZE) & FRAME_BITS
    return frame and number("/proc/kpagecgroup", frame)


def number(table: str, index: int) -> int:
    with opened(table, flags=0) as file:
        return int.from_bytes(os.pread(file, 8, 8 * index), sys.byteorder)
