"""The schedule of back-ups. Each round goes by the snapshots that Cinder lists, so the leader stores nothing."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import structlog

from condor_mesos.errors import CloudError, CondorMesosError, DeposedError
from condor_mesos.scheduler import events
from condor_mesos.scheduler.vms.cloud_work import NO_CREDENTIAL, Post, log_in, read_document
from condor_mesos.settings import Settings
from condor_mesos.settings.units import format_duration

if TYPE_CHECKING:
    from condor_mesos.cloud.backups import Backups

BUSY_PAUSE, LONGEST_PAUSE = 15, 600
PATIENCE = 3 * 3600  # For Cinder to finish a snapshot.

log = structlog.get_logger()


class BackupWork:
    def __init__(self, post: Post, check_lock: Callable[[], None]) -> None:
        self._post, self._check_lock = post, check_lock
        self._deleted: set[str] = set()  # Cinder takes a snapshot back if a volume that was made from it needs it.

    def __call__(self, settings: Settings) -> float:
        fault, pause = "", min(settings.backup_every or LONGEST_PAUSE, LONGEST_PAUSE)
        try:
            if settings.backup_every:
                fault, pause = self.sync(
                    *connect(settings), settings.backup_every, settings.backups_to_keep, time.time()
                )
        except DeposedError:
            raise
        except CondorMesosError as error:
            fault = str(error)
        self._post(events.BackupsChecked(fault and f"The schedule of back-ups fails. {fault.rstrip('.')}"))
        return pause

    def sync(
        self, backups: "Backups", cluster: str, volume: str, every: float, keep: int, now: float
    ) -> tuple[str, float]:
        """Returns what is wrong, and the pause. An old back-up goes only once `keep` newer ones are whole."""
        own = [one for one in backups.snapshots() if one.scheduled and (one.cluster, one.volume) == (cluster, volume)]
        good = [one for one in own if one.status == "available"]
        last = good[-1].made_at if good else 0
        making = [one for one in own if one.status == "creating" and one.made_at > last]
        # The latest failure stays until a later try succeeds, so that the next leader reports it too.
        failed = [one for one in own if one.status == "error" and one.made_at > last][-1:]
        stuck = [
            one for one in own if one.status == "error_deleting" or (one in making and now > one.made_at + PATIENCE)
        ]
        faults = [f"Cinder says that {one.name} is in the state {one.status}" for one in (*failed, *stuck)]
        for one in (*good[:-keep], *(one for one in own if one.status == "error" and one not in failed)):
            if one.id in self._deleted:
                faults.append(f"Cinder does not delete {one.name}; was a volume restored from it?")
            self._check_lock()
            try:
                backups.delete(one)
                self._deleted.add(one.id)
            except CloudError as error:  # That must not keep the next back-up from being made.
                faults.append(str(error))
        due = failed[0].made_at + min(every, LONGEST_PAUSE) if failed else last + every
        if any(one not in stuck for one in making):
            due = now + BUSY_PAUSE
        elif now >= due:
            self._check_lock()
            log.info("Backing up", snapshot=backups.take(cluster, volume, now, True).name, every=format_duration(every))
            due = now + BUSY_PAUSE
        return ". ".join(faults[:3]), min(due - now, LONGEST_PAUSE)


def connect(settings: Settings) -> tuple["Backups", str, str]:
    """With the cluster's name and its data volume. The document is read each time, since a credential arrives in it."""
    from condor_mesos.cloud.backups import Backups

    document = read_document(settings) if settings.cluster_document else None
    if not (document and document.stack and document.data_volume):
        raise CloudError("The masters know of no data volume. Deploy this release's templates, or unset backup_every")
    if not document.credential.get("id"):
        raise CloudError(NO_CREDENTIAL)
    return Backups(log_in(settings, document)), document.stack.name, document.data_volume
