"""Admits gangs in the queue. A process of its own edits them as their owner, since the leader's token only reads."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import structlog

from condor_mesos.condor.tokens import Signer
from condor_mesos.condor.watcher import CLIENT_KNOBS
from condor_mesos.planner.actions import Admission
from condor_mesos.scheduler.vms.repeater import IDLE_PAUSE, RETRY_PAUSE

TIMEOUT = 60

log = structlog.get_logger()


class AdmissionWork:
    def __init__(self, collector: str, signer: Signer, check_lock: Callable[[], None]) -> None:
        self._collector, self._signer, self._check_lock = collector, signer, check_lock

    def __call__(self, admissions: Sequence[Admission]) -> float:
        for owner in {one.owner for one in admissions}:
            self._check_lock()
            self._edit(owner, [one for one in admissions if one.owner == owner])
        return RETRY_PAUSE if admissions else IDLE_PAUSE

    def _edit(self, owner: str, theirs: list[Admission]) -> None:
        admit, close = ([one.gang for one in theirs if one.admitted is wanted] for wanted in (True, False))
        with tempfile.TemporaryDirectory(prefix="condor-mesos-") as tokens:
            Path(tokens, "token").touch(0o600)
            Path(tokens, "token").write_text(self._signer.mint(owner, ["READ", "WRITE"], skew=0) + "\n")
            knobs = {
                f"_CONDOR_{knob}": value for knob, value in {**CLIENT_KNOBS, "SEC_TOKEN_DIRECTORY": tokens}.items()
            }
            result = subprocess.run(
                [sys.executable, "-P", "-m", "condor_mesos.condor.gangs"],
                input=json.dumps({"collector": self._collector, "admit": admit, "close": close}),
                env=os.environ | knobs | {"CONDOR_CONFIG": "ONLY_ENV"},
                capture_output=True,
                text=True,
                timeout=TIMEOUT,
            )
        if result.returncode:
            log.warning("A parallel job could not be changed", owner=owner, because=result.stderr.splitlines()[-1:])
