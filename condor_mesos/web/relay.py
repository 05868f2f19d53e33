"""`why` for a schedd node's login users, who can neither read its settings nor reach the masters.

systemd runs this module as root for each connection to `SOCKET`, with the connection as stdin and stdout. It reads one
line, blank or a job id, and writes the leader's JSON or `{"error": ...}`.
"""

import json
import os
import select
import socket
import sys
import time
from pathlib import Path

from condor_mesos.condor.messages import JOB_ADVICE, JOB_ID
from condor_mesos.errors import CondorMesosError, UnavailableError
from condor_mesos.mesos.subscription import Json
from condor_mesos.settings import file as settings_file
from condor_mesos.web.client import Client

SOCKET = Path("/run/condor-mesos-why.sock")
MAX_LINE = 32
READ_TIMEOUT, ANSWER_TIMEOUT = 5, 40


def ask(job: str) -> Json:
    """The user's end."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(ANSWER_TIMEOUT)
            connection.connect(str(SOCKET))
            connection.sendall(f"{job}\n".encode())
            with connection.makefile("rb") as stream:
                answer: Json = json.loads(stream.readline())
    except (OSError, ValueError):
        raise UnavailableError(f"{SOCKET} gives no answer. Try again, and tell the operator if this lasts.") from None
    if "error" in answer:
        raise CondorMesosError(answer["error"])
    return answer


def read_job(source: int) -> str:
    line, deadline = b"", time.monotonic() + READ_TIMEOUT
    while b"\n" not in line and len(line) < MAX_LINE:
        if not select.select([source], [], [], max(0, deadline - time.monotonic()))[0]:
            raise CondorMesosError(f"No line came in {READ_TIMEOUT} s. Send a blank one, or a job id.")
        if not (more := os.read(source, MAX_LINE - len(line))):
            break
        line += more
    job = line.decode("latin-1").removesuffix("\n").removesuffix("\r")
    if job and not JOB_ID.fullmatch(job):
        raise CondorMesosError(f"That is no job id: {JOB_ADVICE}.")
    return job


def answer(source: int, settings: Path) -> Json:
    try:
        job = read_job(source)
        return Client(settings_file.load(settings, only=("api_", "marathon_"))).why(job)
    except CondorMesosError as error:
        return {"error": str(error)}


def main() -> None:
    try:
        print(
            json.dumps(answer(sys.stdin.fileno(), Path(sys.argv[1]) if sys.argv[1:] else settings_file.NODE_SETTINGS)),
            flush=True,
        )
    except ConnectionError:  # The user has gone.
        os._exit(0)


if __name__ == "__main__":
    main()
