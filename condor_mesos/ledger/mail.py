"""The messages that the schedd node sends: HTCondor's own, those about holds, and the alarm when no leader answers."""

import contextlib
import email
import email.policy
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from classad2 import ClassAd

from condor_mesos.condor.ads import text, whole
from condor_mesos.ledger.database import Database
from condor_mesos.ledger.homes import accounts
from condor_mesos.notify import ADDRESS, Message, Outbox
from condor_mesos.report.sentences import about
from condor_mesos.settings import Settings
from condor_mesos.settings.units import DAY, count

QUIET = 30  # Seconds with no more of the same, after which a batch is sent.
SINGLY, MAX_FILES, MAX_BYTES, MAX_WORDS = 10, 5000, 65536, 100
HOLD_SPACING = 4  # In times notify_after, between two messages about one owner's holds.


class Letter(NamedTuple):
    message: Message
    done: Callable[[], object]  # Once it has been delivered.


class Postman:
    def __init__(self, folder: Path, homes: Path, database: Database) -> None:
        self._spool, self._homes, self._database, self.outbox = folder / "mail", homes, database, Outbox()
        self._silent_since, self._alarmed = time.time(), False

    def deliver(self, settings: Settings, patience: float, held: Sequence[ClassAd], read_at: float, led: bool) -> None:
        """`patience` is the setting `notify_after`, and `led` says whether a leader has just answered."""
        now = time.time()
        letters = [
            *self._alarms(settings, patience, led, now),
            *self._holds(settings, patience, held, read_at),
            *self._condors(settings, patience, now),
        ]
        delivered = self.outbox.deliver(settings.notify_urls, [one.message for one in letters])
        for letter in letters:
            if letter.message in delivered:
                letter.done()

    def told(self) -> dict[str, tuple[int, float]]:
        """For each owner, the time of the last hold of which they have heard, and when that was."""
        with self._database.reading() as db:
            return {owner: (until, at) for owner, until, at in db.execute("SELECT * FROM told")}

    def _alarms(self, settings: Settings, patience: float, led: bool, now: float) -> Iterator[Letter]:
        def done() -> None:
            self._alarmed = not led

        self._silent_since = now if led else self._silent_since
        if led and self._alarmed:
            yield Letter(Message("led", f"{settings.cluster_name} has a leader again", "Scaling has resumed."), done)
        elif now - self._silent_since >= patience and not self._alarmed:
            body = (
                f"No leader has answered the schedd node for {about(now - self._silent_since)}. Running jobs go on, "
                "but no worker starts and no VM is removed, so VMs that are up go on costing. Check the masters."
            )
            yield Letter(Message("leaderless", f"{settings.cluster_name} has no leader", body), done)

    def _holds(self, settings: Settings, patience: float, held: Sequence[ClassAd], now: float) -> Iterator[Letter]:
        """`now` is when the queue was read. More may yet be held in that second, so those of it wait."""
        told, news = self.told(), defaultdict(list)
        for job in held:
            until, at = told.get(owner := text(job, "Owner"), (0, 0))
            if until < held_at(job) < int(now) and now >= at + HOLD_SPACING * patience:
                news[owner].append(job)
        for owner, jobs in news.items():
            if is_complete([*map(held_at, jobs)], patience, now):
                yield self._hold_letter(settings, owner, jobs, told.get(owner, (0, 0))[0])

    def _hold_letter(self, settings: Settings, owner: str, jobs: list[ClassAd], after: int) -> Letter:
        def done() -> None:
            with self._database.writing() as db:
                db.execute("REPLACE INTO told VALUES (?, ?, ?)", (owner, max(map(held_at, jobs)), time.time()))

        clusters = Counter(whole(job, "ClusterId") for job in jobs)
        samples = {whole(job, "ClusterId"): job for job in reversed(jobs)}
        lines = [
            f"Cluster {cluster} has {count(number, 'held job')}. "
            f"The reason for {cluster}.{whole(samples[cluster], 'ProcId')} is: "
            + text(samples[cluster], "HoldReason")[:500]
            for cluster, number in clusters.most_common(SINGLY)
        ]
        lines += [f"There are {count(len(clusters) - SINGLY, 'more cluster')}."] if len(clusters) > SINGLY else []
        lines.append("`condor-mesos why` says what to do, and `condor_release CLUSTER` lets the jobs run again.")
        subject = f"{settings.cluster_name}: {count(len(jobs), 'job')} of {owner} {'are' if jobs[1:] else 'is'} held"
        to, note = self._addresses(" ".join(dict.fromkeys(text(job, "NotifyUser") or owner for job in jobs)), settings)
        return Letter(Message(f"holds {owner} {after}", subject, "\n\n".join(lines) + note, to), done)

    def _condors(self, settings: Settings, patience: float, now: float) -> Iterator[Letter]:
        """What HTCondor has handed to its `sendmail`. Its mail about a hold is dropped, since ours covers that."""
        batches = defaultdict(list)
        for file in sorted(self._spool.glob("[0-9]*"))[:MAX_FILES]:
            with file.open("rb") as stream:
                mail = email.message_from_string(
                    stream.read(MAX_BYTES).decode(errors="replace"), policy=email.policy.compat32
                )
            subject, at = mail.get("Subject", ""), file.stat().st_mtime
            if subject.endswith(" put on hold") or at < now - DAY:
                file.unlink()
            else:
                batches[mail.get("To", "")].append((file, at, subject, str(mail.get_payload())))
        for recipients, mails in batches.items():
            if not is_complete([at for _, at, _, _ in mails], patience, now):
                continue
            to, note = self._addresses(recipients, settings)
            for batch in [mails] if len(mails) > SINGLY else [[one] for one in mails]:
                files, _, subjects, bodies = zip(*batch, strict=True)
                subject, body = subjects[0], bodies[0]
                if batch[1:]:
                    subject = f"{settings.cluster_name}: {len(batch):,} messages from HTCondor"
                    body = "\n".join([f"The first {SINGLY} follow this list.", *subjects, "", *bodies[:SINGLY]])
                message = Message(files[0].name, subject, body + note, to, mail_only=True)
                yield Letter(message, lambda files=files: [file.unlink() for file in files])  # type: ignore[misc]

    def _addresses(self, recipients: str, settings: Settings) -> tuple[tuple[str, ...], str]:
        """With a note for the operator, who gets the mail if there are none."""
        words = dict.fromkeys(re.findall(r'[^\s,;<>"]+', recipients))
        names = [word.removesuffix(f"@{settings.condor_trust_domain}") for word in words][:MAX_WORDS]
        found = [name if ADDRESS.fullmatch(name) else self._forward(name) for name in names]
        if (to := tuple(dict.fromkeys(filter(None, found)))[:SINGLY]) or names in ([], ["root"]):
            return to, ""
        return (), f"\n\nThis is for {names[0][:100]}, who gets such mail once their address is in their ~/.forward."

    def _forward(self, name: str) -> str:
        """The user may have made that file a link or a pipe, and this process may be root's."""
        with contextlib.suppress(OSError, KeyError):
            file = accounts(self._homes)[name] / ".forward"
            with os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
                if found := ADDRESS.search((stream.read(1024) or b"").decode(errors="replace")):
                    return found[0]
        return ""


def held_at(job: ClassAd) -> int:
    return whole(job, "EnteredCurrentStatus")


def is_complete(times: Sequence[float], patience: float, now: float) -> bool:
    """Whether a batch that arrived at these times has stopped growing, or has waited for long enough."""
    return now - max(times) >= min(QUIET, patience) or now - min(times) >= max(QUIET, patience)
