"""Holds a cloud from outside its namespaces, to remove the one thing that does not end with them: its cgroups.

`python -m tests.cluster.rig.holder FOLDER OWNER` ends the cloud on SIGTERM, or when the process OWNER ends (0 for
none). If the holder itself is killed, the hypervisor sees its input close and removes them.
"""

import json
import os
import select
import signal
import subprocess
import sys
import uuid
from pathlib import Path

from condor_mesos.local import install
from tests.harness import wait_for

from . import images, system

RECORD = "cloud.json"
REPOSITORY = Path(__file__).parents[3]


def main(folder, owner):
    ends = [os.pidfd_open(owner)] if owner else []
    signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGTERM, lambda *_: None)
    cgroup = f"rig-{uuid.uuid4().hex[:12]}"
    # Process 1 must reap the orphans of the whole cloud.
    init = install.install_docker() / "docker-init"
    command = [*system.in_hub(folder), init, "--", sys.executable, "-m", f"{__package__}.hypervisor", cgroup]
    environment = system.ENVIRONMENT | {"PYTHONPATH": str(REPOSITORY), "CONDOR_MESOS_CACHE": str(install.cache_dir())}
    environment["TEST_DEBIAN"] = images.SUITE
    namespaces = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
    try:
        ends += [signals, os.pidfd_open(namespaces.pid)]
        (hub,) = wait_for(lambda: system.children(namespaces.pid), interval=0.02)
        pids = {"holder": os.getpid(), "hub": hub}
        record = {name: [pid, started(pid)] for name, pid in pids.items()}
        (folder / RECORD).write_text(json.dumps(record))
        select.select(ends, [], [])
    finally:
        system.kill_children(namespaces, signal.SIGKILL)
        namespaces.wait()
        system.remove_cgroups(cgroup)


def started(pid):
    """Tells a process from a later one with its id. None once it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else int(fields[19])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
