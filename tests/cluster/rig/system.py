"""Commands, cgroups, namespaces and mounts."""

import contextlib
import ctypes
import errno
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness import wait_for

from .plane.control import RigError
from .plane.layout import ADDRESS, HOME

CGROUPS = Path("/sys/fs/cgroup")
CLONE_FS, CLONE_NEWNS, CLONE_NEWNET = 0x200, 0x20000, 0x40000000
SYS_OPEN_TREE, SYS_MOVE_MOUNT, SYS_MOUNT_SETATTR = 428, 429, 442
AT_EMPTY_PATH, MOUNT_ATTR_IDMAP = 0x1000, 0x100000
AT_FDCWD, AT_RECURSIVE, OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH, MNT_DETACH = -100, 0x8000, 1, 4, 2
# The end of `unshare` ends every process below it, and with them their mounts.
CONTAINED = ("unshare", "--mount", "--propagation=slave", "--pid", "--fork", "--kill-child", "--mount-proc")
WITH_PARENT = ("setpriv", "--pdeathsig=KILL")
# Nothing of the caller's, whose logins and proxies would mislead the services.
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", "HOME": str(HOME)}
# The folder is opened first, since it may be below /run.
HUB_SCRIPT = f"""
mkdir -p "$1/log"; cd "$1"; shift
mount -t tmpfs -o mode=755 run /run
mkdir {HOME}; mount --no-canonicalize --bind . {HOME}; cd {HOME}
ip link set lo up; ip address add {ADDRESS}/32 dev lo
exec "$@"
"""

_libc = ctypes.CDLL(None, use_errno=True)


def run(*command, **options):
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    if result.returncode:
        raise RigError(f"{' '.join(result.args)} failed: {result.stdout}{result.stderr}")
    return result.stdout


def run_logged(log, *command, **options):
    with log.open("a") as file:
        result = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options)
    if result.returncode:
        raise RigError(f"A command failed with status {result.returncode}. {tail(log)}")


def tail(log):
    return f"{log} ends:\n" + "\n".join(log.read_text(errors="replace").splitlines()[-30:])


def copy(sources, target, *options):
    """Keeps owners, and an overlay's marks of deletion. A file that vanishes meanwhile is left out."""
    command = ["cp", "--archive", *options, *sources, target]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", env=ENVIRONMENT)
    problems = result.stderr.splitlines()
    vanished = problems and all(line.endswith(os.strerror(errno.ENOENT)) for line in problems)
    if result.returncode and not (vanished and target.exists()):
        raise RigError(f"The copy to {target} failed: {result.stderr}")


def children(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


def kill_children(process, number):
    for child in children(process.pid) if process.poll() is None else ():
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, number)


def in_hub(folder):
    """A command prefix for new namespaces with no route out, where the folder is at HOME."""
    return (*CONTAINED, "--net", "sh", "-ec", HUB_SCRIPT, "-", str(folder))


def in_cgroup(name):
    """A command prefix. Without a cgroup each, all nspawns would share one `payload` cgroup."""
    groups = [root / name for root in [path for path in (CGROUPS / "systemd", CGROUPS / "unified") if path.exists()]]
    groups = groups or [CGROUPS / name]
    for group in groups:
        group.mkdir(parents=True, exist_ok=True)
    return ("sh", "-ec", "".join(f"echo 0 >{group}/cgroup.procs; " for group in groups) + 'exec "$@"', "-")


def remove_cgroups(name):
    """Removes the cgroups with this name in their path. One stays busy until its last process has ended."""

    def gone():
        busy = False
        for folder, _, _ in os.walk(CGROUPS, topdown=False):
            if f"/{name}/" in f"{folder}/":
                try:
                    Path(folder).rmdir()
                except OSError as error:
                    busy |= error.errno != errno.ENOENT
        return not busy

    wait_for(gone, timeout=60, interval=0.05)


def _checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def join(namespace, kind):
    """Moves the calling thread into the namespace, which is an open file."""
    _checked(_libc.setns(namespace.fileno(), kind))


def among_mounts_of(pid, work):
    """Calls `work` with the process's view of the file system, in a thread that ends afterwards."""

    def visit():
        _checked(_libc.unshare(CLONE_FS))
        with Path(f"/proc/{pid}/ns/mnt").open() as namespace:
            join(namespace, CLONE_NEWNS)
        return work()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(visit).result()


def graft(source_pid, source, target_pid, target, root_uid=0):
    """Binds a folder, with the mounts below it, from one process's mount namespace into another's.

    There, the files of `root_uid` are root's, and so on upward.
    """
    flags = OPEN_TREE_CLONE | AT_RECURSIVE | os.O_CLOEXEC
    tree = among_mounts_of(source_pid, lambda: _checked(_libc.syscall(SYS_OPEN_TREE, AT_FDCWD, bytes(source), flags)))
    try:
        if root_uid:
            _shift_owners(tree, root_uid)
        arguments = (SYS_MOVE_MOUNT, tree, b"", AT_FDCWD, bytes(target), MOVE_MOUNT_F_EMPTY_PATH)
        among_mounts_of(target_pid, lambda: _checked(_libc.syscall(*arguments)))
    finally:
        os.close(tree)


@contextlib.contextmanager
def user_namespace(mapping):
    """Yields the path of a new one, with this line as its map of both users and groups."""
    with subprocess.Popen(
        ["unshare", "--user", "sh", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{name}").write_text(mapping)
        yield Path(f"/proc/{holder.pid}/ns/user")


def _shift_owners(tree, root_uid):
    with user_namespace(f"{root_uid} 0 65536") as path, path.open() as namespace:
        change = (ctypes.c_uint64 * 4)(MOUNT_ATTR_IDMAP, 0, 0, namespace.fileno())
        size = ctypes.c_size_t(ctypes.sizeof(change))
        _checked(_libc.syscall(SYS_MOUNT_SETATTR, tree, b"", AT_EMPTY_PATH, change, size))


def unmount(pid, target):
    """Does nothing if the process has unmounted it already."""
    among_mounts_of(pid, lambda: target.is_mount() and _checked(_libc.umount2(bytes(target), MNT_DETACH)))
