"""The job that proves an image. A process of its own submits it, as HTCondor's bindings would stall the leader."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from condor_mesos.condor.messages import ON_TRIAL
from condor_mesos.condor.tokens import Signer
from condor_mesos.condor.watcher import CLIENT_KNOBS
from condor_mesos.settings import Settings

DEADLINE = 7200  # Seconds for the upload of a snapshot, and again for its job.


class Trial:
    def __init__(self, settings: Settings, user: str, image: str) -> None:
        """The job is the operator's, whose account every schedd node has."""
        signer = Signer(Path(settings.condor_signing_key_file), settings.condor_trust_domain)
        orders = {"collector": settings.condor_collector, "token": signer.mint(user, ["READ", "WRITE"]), "user": user}
        orders |= {"attribute": ON_TRIAL, "image": image, "seconds": str(DEADLINE)}
        knobs = {f"_CONDOR_{knob}": value for knob, value in CLIENT_KNOBS.items()}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "condor_mesos.condor.trial"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | knobs | {"CONDOR_CONFIG": "ONLY_ENV"},
        )
        print(json.dumps(orders), file=self._process.stdin, flush=True)
        self._outcome: str | None = None

    def outcome(self) -> str | None:
        """None while it lasts, and then what went wrong, if anything did."""
        if self._outcome is None and (status := self._process.poll()) is not None:
            assert self._process.stdout
            self._outcome = (
                f"the process that submits its job ended with status {status}"
                if status
                else self._process.stdout.read()
            )
        return self._outcome

    def stop(self) -> None:
        """The process then removes its job."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=5)
