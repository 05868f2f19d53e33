"""The part of a startd's configuration that changes while it runs."""

import base64
import json
import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path

REUSE_MESSAGE = "reuse claims"  # No worker has this name, so an older executor passes over the message.
HOLD = """
OVER_DISK = ({any})
PREEMPT = $(OVER_DISK)
WANT_HOLD = $(OVER_DISK)
WANT_HOLD_REASON = {reason}
WANT_HOLD_SUBCODE = 104
WANT_VACATE = !$(OVER_DISK)
MAXJOBRETIREMENTTIME = ifThenElse($(OVER_DISK), -1, $(MAXJOBRETIREMENTTIME))
MachineMaxVacateTime = ifThenElse($(OVER_DISK), 0, $(MachineMaxVacateTime))
"""


class Policy:
    """entry.sh has the startd read the file anew whenever a line arrives in the pipe `news`."""

    def __init__(self, file: Path, reuses_claims: bool) -> None:
        self._file, self._lock, self._text = file, threading.Lock(), ""
        self._news: int | None = None
        self._reuses_claims, self._disk_full = reuses_claims, False
        self._holds: dict[str, str] = {}  # Reasons, by a condition that only the job's slot meets.
        self._stranded: dict[int, str] = {}  # Such conditions, by slot.

    def open(self, news: Path) -> None:
        self._publish()
        os.mkfifo(news)
        self._news = os.open(news, os.O_RDWR | os.O_NONBLOCK)

    def close(self) -> None:
        with self._lock:
            news, self._news = self._news, None
        if news is not None:
            os.close(news)

    def reuse_claims(self, wanted: bool) -> None:
        self._reuses_claims = wanted
        if self._news is not None:
            self._publish()

    def report_disk(self, full: bool) -> None:
        self._disk_full = full
        self._publish()

    def hold(self, slot: int, reason: str) -> None:
        """The slot's number passes to later jobs, so the rule ends with its present one, and is not withdrawn."""
        others = {rule: text for rule, text in self._holds.items() if not rule.startswith(f"DSlotId =?= {slot} ")}
        self._holds = others | {present_job(slot): reason}
        self._publish()

    def report_stranded(self, slots: Iterable[int]) -> None:
        """Their starters wait for a shadow, for up to ten minutes even once the schedd has given up the claim.

        The startd reads KILL only then, so a job whose schedd is merely away keeps its results.
        """
        self._stranded = {slot: self._stranded.get(slot) or present_job(slot) for slot in slots}
        self._publish()

    def _publish(self) -> None:
        with self._lock:
            text = (
                f"CondorMesosReusesClaims = {self._reuses_claims}\n"
                f"CondorMesosDiskFull = {self._disk_full}\n"
                "STARTD_ATTRS = $(STARTD_ATTRS), CondorMesosReusesClaims, CondorMesosDiskFull\n"
                "START = ($(START)) && CondorMesosDiskFull =!= true\n"
            )
            if holds := self._holds:
                reasons = ", ".join(f'({rule}) ? "{reason}" : ""' for rule, reason in holds.items())
                text += HOLD.format(any=" || ".join(holds), reason=f"strcat({reasons})")
            if self._stranded:
                text += f"KILL = {' || '.join(sorted(self._stranded.values()))}\n"
            if text == self._text:
                return
            (new := self._file.with_suffix(".new")).write_text(text)
            new.chmod(0o644)
            new.replace(self._file)
            self._text = text
            if self._news is not None:
                os.write(self._news, b"\n")


def present_job(slot: int) -> str:
    """A condition that holds for the job that is in this slot now, and for no later one."""
    return f"DSlotId =?= {slot} && (JobStart <= {int(time.time())}) =?= true"


def pack_reuse(worker: str, wanted: bool) -> str:
    return base64.b64encode(f"{REUSE_MESSAGE}\n{json.dumps([worker, wanted])}".encode()).decode()


def unpack_reuse(message: str) -> tuple[str, bool]:
    worker, wanted = json.loads(base64.b64decode(message).partition(b"\n")[2])[:2]
    return worker, wanted
