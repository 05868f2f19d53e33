"""The process that proves an image: it submits one job, and ends with that job's fate.

It reads its orders from the first line of its standard input, and removes the job when that input closes. It prints
nothing if the job succeeded, and else what went wrong.
"""

import contextlib
import json
import os
import select
import sys
import tempfile
from pathlib import Path
from typing import Any

import htcondor2

IDLE_OR_RUNNING, COMPLETED = (1, 2, 6), 4
POLL_SECONDS = 1


def describe(attribute: str, image: str, seconds: int) -> Any:
    """The queue keeps the finished job for us to read, and forgets it in time if we are gone."""
    return htcondor2.Submit(
        {
            "batch_name": "condor-mesos tries an image",
            "executable": "/bin/sh",
            "arguments": "\"-c 'echo ok >file && test -s file'\"",
            "transfer_executable": "false",
            "should_transfer_files": "YES",
            "transfer_output_files": '""',
            "initialdir": "/tmp",
            "request_memory": "128",
            f"MY.{attribute}": f'"{image}"',
            "requirements": f"TARGET.{attribute} =?= MY.{attribute}",
            "leave_in_queue": "JobStatus == 4 && time() - EnteredCurrentStatus < 60",
            "periodic_remove": f"time() - QDate > {seconds}",
        }
    )


def fate(schedd: Any, mine: str, job: Any) -> str | None:
    """None while the job waits or runs. A submit that timed out, or an earlier leader's, is found and not repeated."""
    ads = schedd.query(f"{mine} && JobStatus != 3", ["JobStatus", "ExitCode", "HoldReason"])
    if not ads:
        schedd.submit(job)
    if not ads or (ad := ads[0])["JobStatus"] in IDLE_OR_RUNNING:
        return None
    if ad["JobStatus"] == COMPLETED:
        return "" if ad.get("ExitCode") == 0 else f"its job ended with status {ad.get('ExitCode', 'unknown')}"
    return f"its job is held: {ad.get('HoldReason')}"


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    mine = f'{orders["attribute"]} =?= "{orders["image"]}" && Owner == "{orders["user"]}"'
    with tempfile.TemporaryDirectory(prefix="condor-mesos-") as tokens:
        Path(tokens, "token").touch(0o600)
        Path(tokens, "token").write_text(orders["token"] + "\n")
        os.environ["_CONDOR_SEC_TOKEN_DIRECTORY"] = tokens
        htcondor2.reload_config()
        schedd, outcome = None, None
        while outcome is None:
            try:
                schedd = schedd or htcondor2.Schedd(
                    htcondor2.Collector(orders["collector"]).locateAll(htcondor2.DaemonType.Schedd)[0]
                )
                outcome = fate(schedd, mine, describe(orders["attribute"], orders["image"], orders["seconds"]))
            except (htcondor2.HTCondorException, IndexError) as error:
                print(f"The job that tries an image has to wait: {error}", file=sys.stderr)
                schedd = None
            if outcome is None and select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
                outcome = "it was called off"
        with contextlib.suppress(htcondor2.HTCondorException):
            if schedd:
                schedd.act(htcondor2.JobAction.Remove, mine, "condor-mesos has finished trying an image")
    print(outcome, end="")


if __name__ == "__main__":
    main()
