"""`why`, `usage`, `report` and `link` for a schedd node's login users, who reach neither the masters nor the ledger.

systemd runs this module as root for each connection to `SOCKET`, with the connection as stdin and stdout. It reads one
line, and writes the answer's JSON or `{"error": ...}`. The line is blank or a job id for `why`, and for the others it
is like the end of a URL, as in `/usage?by=day`.
"""

import json
import os
import pwd
import select
import socket
import struct
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from condor_mesos.condor.messages import JOB_ADVICE, JOB_ID
from condor_mesos.condor.tokens import Signer
from condor_mesos.errors import CondorMesosError, UnavailableError
from condor_mesos.mesos.subscription import Json
from condor_mesos.scheduler.accounting.client import LedgerClient
from condor_mesos.settings import file as settings_file
from condor_mesos.web.client import Client

SOCKET = Path("/run/condor-mesos-why.sock")
MAX_LINE = 32
MAX_QUESTION = 1024
TOPICS = ("/usage", "/report", "/link")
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


def ask_ledger(topic: str, question: Mapping[str, str]) -> Json:
    """The user's end."""
    if len(line := f"/{topic}?{urlencode(question, errors='replace')}") >= MAX_QUESTION:
        raise CondorMesosError(f"The options are longer than the limit of {MAX_QUESTION} characters.")
    return ask(line)


def read_job(source: int) -> str:
    line, deadline = b"", time.monotonic() + READ_TIMEOUT
    while b"\n" not in line and len(line) < (most := MAX_QUESTION if line.startswith(b"/") else MAX_LINE):
        if not select.select([source], [], [], max(0, deadline - time.monotonic()))[0]:
            raise CondorMesosError(f"No line came in {READ_TIMEOUT} s. Send a blank one, or a job id.")
        if not (more := os.read(source, most - len(line))):
            break
        line += more
    job = line.decode("latin-1").removesuffix("\n").removesuffix("\r")
    if job and not JOB_ID.fullmatch(job) and job.partition("?")[0] not in TOPICS:
        raise CondorMesosError(f"That is no job id: {JOB_ADVICE}.")
    return job


def caller(source: int) -> str:
    """As the kernel knows them."""
    with socket.socket(fileno=os.dup(source)) as connection:
        _, uid, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pwd.getpwuid(uid).pw_name


def from_ledger(source: int, line: str, file: Path) -> Json:
    """Every user can read the history, and so the ledger. Only root may have a link for somebody else."""
    topic, _, query = line.removeprefix("/").partition("?")
    question, settings = dict(parse_qsl(query)), settings_file.load(file, only=("ledger_", "condor_"))
    if topic == "link" and (name := caller(source)) != "root" and question.setdefault("user", name) != name:
        raise CondorMesosError("A link is personal. Leave out --user to get your own.")
    signer = Signer(Path(settings.condor_signing_key_file), settings.condor_trust_domain)
    found: Json = LedgerClient(settings, signer).ask(topic, question)
    return found


def answer(source: int, settings: Path) -> Json:
    try:
        if (job := read_job(source)).startswith("/"):
            return from_ledger(source, job, settings)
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
