"""A notebook's job in HTCondor's queue. Every user can read its ad, which holds only its name and size."""

import os
import pwd
import subprocess
from dataclasses import dataclass
from pathlib import Path

from condor_mesos.errors import NotebookError, UnavailableError

RUNNING, HELD = "2", "5"
NAME = "CondorMesosNotebook"


@dataclass(frozen=True)
class Job:
    id: str
    slot: str | None  # Where it runs.
    hold: str | None  # Why it is held, unless the pool is about to release it with more memory.


def attempt(*command: str, text: str = "", folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, input=text, cwd=folder, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise NotebookError(
            f"There is no {command[0]} here. Run this on the schedd node, or for a local pool with "
            "`condor-mesos local exec --dir DIR -- condor-mesos notebook`."
        ) from None


def setting(name: str) -> str:
    """Of the HTCondor on this machine. It is blank if it is not set."""
    return attempt("condor_config_val", name).stdout.strip()


def shares_homes() -> bool:
    """Only then has the schedd its rule for jobs from other folders."""
    return bool(setting("SUBMIT_REQUIREMENT_UnsharedFolder"))


def shared_folders() -> list[Path]:
    return [Path(folder) for folder in setting("CONTAINER_SHARED_FS").split(", ") if folder]


def own(name: str) -> str:
    return f'Owner == "{pwd.getpwuid(os.geteuid()).pw_name}" && {NAME} =?= "{name}"'


def find(name: str) -> Job | None:
    fields = ("ClusterId", "JobStatus", "RemoteHost", "MayGrow =?= true", "HoldReason")
    queued = f"{own(name)} && JobStatus != 3 && JobStatus != 4"
    result = attempt("condor_q", "-limit", "1", "-constraint", queued, "-af:t", *fields)
    if result.returncode:
        raise UnavailableError("The schedd does not answer. Try again, and tell the operator if this lasts.")
    if not result.stdout.strip():
        return None
    cluster, status, slot, may_grow, reason = result.stdout.strip().split("\t", 4)
    return Job(
        f"{cluster}.0", slot if status == RUNNING else None, reason if (status, may_grow) == (HELD, "false") else None
    )


def submit(name: str, folder: Path, cores: int, memory: int | None, gpus: int) -> None:
    """The user's paths are in the folder's files, so that HTCondor has none of them to expand."""
    commands = {
        "executable": "start.sh",
        "output": "log",
        "error": "log",
        "should_transfer_files": "NO",
        "batch_name": name,
        f"MY.{NAME}": f'"{name}"',
        "request_cpus": cores,
        "request_memory": memory,
        "request_gpus": gpus,
    }
    text = "".join(f"{command} = {value}\n" for command, value in commands.items() if value)
    if (result := attempt("condor_submit", "-terse", text=f"{text}queue\n", folder=folder)).returncode:
        raise NotebookError(f"The schedd refused the notebook's job: {' '.join(result.stderr.split())}")


def remove(name: str) -> None:
    if attempt("condor_rm", "-constraint", own(name)).returncode and (job := find(name)):
        raise NotebookError(f"The schedd did not remove job {job.id}. Try `condor_rm {job.id}`.")
