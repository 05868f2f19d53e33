"""Shell lines for jobs that press on their limits. The local pool and the virtual machines run the same ones."""


def python(code):
    return f"python3 - <<'PYTHON'\n{code}\nPYTHON"


def holds(mebibytes):
    return python(f'kept = b"x" * {mebibytes} * 2**20')


def leaves_segment(key, mebibytes):
    """Fills a segment of System V shared memory, and does not remove it."""
    return python(f"""import ctypes
libc, size = ctypes.CDLL(None), {mebibytes} * 2**20
libc.shmat.restype = ctypes.c_void_p
ctypes.memset(libc.shmat(libc.shmget({key}, size, 0o1600), None, 0), 1, size)""")


def forks(mebibytes, children, seconds):
    """The children share every page. They live for long enough that a sum over processes would be taken."""
    return python(f"""import os, time
kept = b"x" * {mebibytes} * 2**20
for _ in range({children}):
    if not os.fork():
        time.sleep({seconds})
        os._exit(0)
print(sum(not os.wait()[1] for _ in range({children})))""")


def spins(threads, seconds, go):
    """Prints the CPU seconds that it got between the time in the file `go` and so many seconds later."""
    return python(f"""import hashlib, os, threading, time
folder, name = os.path.split(os.path.abspath("{go}"))
while name not in os.listdir(folder):  # NFS would remember for up to a minute that the file itself is missing.
    time.sleep(0.05)
end, block = os.stat("{go}").st_mtime + {seconds}, b"x" * 2**20
def spin():
    while time.time() < end:
        hashlib.sha256(block).digest()  # It lets other threads run meanwhile.
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # A share shows only on a core that is contended.
began, spinning = time.process_time(), [threading.Thread(target=spin) for _ in range({threads})]
for step in ("start", "join"):
    for thread in spinning:
        getattr(thread, step)()
print(time.process_time() - began)""")


ALLOWED_CORES = "grep Cpus_allowed_list /proc/self/status"
GROWING_REQUEST = {"request_memory": "128 * (1 + 3 * (NumHolds ?: 0))", "periodic_release": "HoldReasonCode == 34"}
