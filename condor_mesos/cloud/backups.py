"""Back-ups: snapshots of a data volume. Their own metadata says all about them, so they outlast their cluster."""

import contextlib
import time
from typing import Any, NamedTuple

from condor_mesos.cloud.login import MissingError, Session, asking

OF, SCHEDULED, AT = "condor-mesos-backup", "condor-mesos-scheduled", "condor-mesos-at"


class Backup(NamedTuple):
    id: str
    name: str
    cluster: str  # The cluster's name. It is blank on a snapshot that is not one of ours.
    volume: str
    made_at: float
    size: int  # GB
    status: str  # Cinder's.
    scheduled: bool


class Backups:
    def __init__(self, session: Session) -> None:
        self._cinder = session.sdk.block_storage

    def snapshots(self) -> list[Backup]:
        """All of the project's, the oldest first."""
        with asking("list the volumes' snapshots"):
            return sorted(map(read_snapshot, self._cinder.snapshots()), key=lambda one: one.made_at)

    def take(self, cluster: str, volume: str, now: float, scheduled: bool = False) -> Backup:
        """Cinder finishes it in its own time. Before microversion 3.66 a volume in use needs `force`."""
        marks = {OF: cluster, AT: f"{now:.3f}"} | ({SCHEDULED: "yes"} if scheduled else {})
        name = f"{cluster}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}"
        with asking("make a snapshot of the data volume"):
            made = self._cinder.create_snapshot(volume_id=volume, name=name, metadata=marks, is_forced=True)
        return read_snapshot(made)

    def delete(self, backup: Backup) -> None:
        with contextlib.suppress(MissingError), asking(f"delete the back-up {backup.name}"):
            self._cinder.delete_snapshot(backup.id)


def read_snapshot(snapshot: Any) -> Backup:
    marks = snapshot.metadata or {}
    try:
        cluster, made_at = marks[OF], float(marks[AT])
    except (KeyError, ValueError):
        cluster, made_at = "", 0
    facts = snapshot.volume_id, made_at, snapshot.size, snapshot.status
    return Backup(snapshot.id, snapshot.name or "", cluster, *facts, SCHEDULED in marks)
