"""What the ledger asks of the schedd. It uses HTCondor's commands, since the bindings would stop all its threads."""

import os
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import classad2
from classad2 import ClassAd

from condor_mesos.condor.tokens import Signer
from condor_mesos.condor.watcher import CLIENT_KNOBS
from condor_mesos.errors import UnavailableError
from condor_mesos.ledger import intake
from condor_mesos.ledger.database import Run
from condor_mesos.node.condor import USER_LIMITS, literal
from condor_mesos.settings import Settings
from condor_mesos.settings.units import DAY

TIMEOUT = 30
NOBODY = "65534.65534"
# Its owner has not asked for the hold, and it does not end by itself.
NEWS = "JobStatus == 5 && !member(HoldReasonCode, {1, 15, 16}) && MayGrow =!= true"


class Queue(NamedTuple):
    at: float
    running: list[Run]
    held: list[ClassAd]
    running_ads: Sequence[ClassAd] = ()


class Schedd:
    def __init__(self, settings: Settings, signer: Signer, folder: Path) -> None:
        self._settings, self._signer, self._folder = settings, signer, folder
        self._applied: dict[str, str] = {}

    def queue(self, told: Mapping[str, int] | None) -> Queue:
        """The running jobs, and with `told`, the held ones. That has the last hold of which each owner has heard.

        Nobody is written to about a hold that is more than a day old, as when `notify` is first set.
        """
        ads, now = [*self._ads("member(JobStatus, {2, 6, 7})", intake.ATTRIBUTES)], time.time()
        running = [run for ad in ads if (run := intake.run_of(ad, None, now))]
        if told is None:
            return Queue(now, running, [], ads)
        known = "".join(f"Owner == {classad2.quote(owner)} ? {at} : " for owner, at in told.items() if at > now - DAY)
        held = self._ads(f"{NEWS} && EnteredCurrentStatus > ({known}{now - DAY:.0f})", intake.OF_HOLDS)
        return Queue(now, running, [*held], ads)

    def _ads(self, constraint: str, attributes: Sequence[str]) -> Iterator[ClassAd]:
        said = self._run(
            "condor_q", "-allusers", "-long", "-constraint", constraint, "-attributes", ",".join(attributes)
        )
        return map(intake.parse, filter(str.strip, said.split("\n\n")))

    def keep_waiting(self, users: Collection[str]) -> None:
        """The schedd starts no job of these, even on a claim that they have. Each is an owner, or "owner/user"."""
        names = ", ".join(map(literal, sorted(users)))
        over = " || ".join(
            f"identicalMember({name}, {{{names}}})"
            for name in ("JOB.Owner", 'strcat(JOB.Owner, "/", JOB.AcctGroupUser ?: "")')
        )
        # It must be undefined with no job, or the schedd takes it for a constant and ignores it when it reuses a claim.
        rule = f"START_VANILLA_UNIVERSE = ($(START_VANILLA_UNIVERSE:true)) && JOB.ProcId >= 0 && ({over}) =!= true\n"
        self.configure(USER_LIMITS, rule if users else "")

    def configure(self, name: str, text: str) -> None:
        """Writes one of the files that the schedd's configuration includes, and has it read."""
        file = self._folder / name
        if text != self._applied.get(name) and (text or file.exists()):
            draft = file.with_suffix(".new")
            draft.write_text(text)
            draft.chmod(0o644)
            draft.replace(file)
            self._run("condor_reconfig", "-schedd")
        self._applied[name] = text

    def _run(self, program: str, *arguments: str) -> str:
        settings = self._settings
        with tempfile.TemporaryDirectory(prefix="condor-mesos-") as folder:
            (tokens := Path(folder, "tokens")).mkdir(0o700)
            (tokens / "token").write_text(self._signer.mint("condor", ["READ", "ADMINISTRATOR"]) + "\n")
            # Run by root, condor_reconfig insists on a configuration file that the account in CONDOR_IDS can read.
            own = {"SEC_TOKEN_DIRECTORY": tokens, "COLLECTOR_HOST": settings.condor_collector, "CONDOR_IDS": NOBODY}
            lines = (f"{knob} = {value}\n" for knob, value in {**CLIENT_KNOBS, **own}.items())
            (config := Path(folder, "config")).write_text("".join(lines))
            config.chmod(0o644)
            config.parent.chmod(0o711)
            command = [program, "-name", f"schedd@{settings.condor_trust_domain}", *arguments]
            try:
                environment = os.environ | {"CONDOR_CONFIG": str(config)}
                result = subprocess.run(command, env=environment, capture_output=True, timeout=TIMEOUT)
            except subprocess.TimeoutExpired:
                raise UnavailableError(f"{program} got no answer in {TIMEOUT} s") from None
        if result.returncode:
            raise UnavailableError(f"{program} fails: {' '.join(result.stderr.decode(errors='replace').split())[:300]}")
        return result.stdout.decode(errors="replace")
