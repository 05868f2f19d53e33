"""Back-ups by hand: making, choosing, restoring and deleting them."""

import time
from collections.abc import Sequence

from condor_mesos.cloud.backups import Backup, Backups
from condor_mesos.cloud.data_volume import DataVolume
from condor_mesos.cloud.login import Session
from condor_mesos.cloud.project import Project
from condor_mesos.deploy import access, removal
from condor_mesos.deploy.progress import POLL_SECONDS, Say
from condor_mesos.errors import DeployError
from condor_mesos.settings.units import count

PATIENCE = 3600
RESTORED = "-restored"  # The end of a restored volume's name.
LIST = "`condor-mesos backup --list` shows them"


def of_cluster(session: Session, name: str) -> list[Backup]:
    """Also those of earlier clusters of this name."""
    return [one for one in Backups(session).snapshots() if one.cluster == name]


def of_volume(session: Session, volume: str) -> list[Backup]:
    return [one for one in Backups(session).snapshots() if one.volume == volume]


def settled(session: Session, backup: Backup) -> Backup | None:
    """As it is once Cinder has finished making or deleting it."""
    deadline = time.monotonic() + PATIENCE
    while True:
        found = next((one for one in Backups(session).snapshots() if one.id == backup.id), None)
        if not found or found.status not in ("creating", "deleting"):
            return found
        if time.monotonic() > deadline:
            raise DeployError(f"Cinder is still {found.status} {found.name}. Ask the cloud's operator.")
        time.sleep(POLL_SECONDS)


def take(stack: access.Deployed, keep: int | None, say: Say) -> Backup:
    """With `keep`, it then deletes all but that many of those that were made of this volume by hand."""
    session = stack.session
    if not (volume := removal.data_volume(stack)):
        raise DeployError(f"The cluster {stack.name} has no data volume yet. Run `condor-mesos deploy` on its folder.")
    if any((one.id, one.status) == (volume, "reserved") for one in Project(session).volumes()):
        raise DeployError("Cinder makes no snapshot while the schedd node is shelved. Run `condor-mesos start` first.")
    made = Backups(session).take(stack.name, volume, time.time())
    if not (done := settled(session, made)) or done.status != "available":
        Backups(session).delete(made)
        raise DeployError("Cinder failed to make the snapshot. `openstack volume message list` may give the cause.")
    say(f"Made the back-up {done.name}.")
    if keep:
        own = (one for one in of_cluster(session, stack.name) if one.volume == volume and not one.scheduled)
        older = [one for one in own if one.status == "available" and one.id != done.id]
        delete(session, older[::-1][keep - 1 :], say)
    return done


def delete(session: Session, doomed: Sequence[Backup], say: Say) -> None:
    for backup in doomed:
        if settled(session, backup):
            Backups(session).delete(backup)
        if settled(session, backup):
            raise DeployError(
                f"Cinder does not delete the back-up {backup.name}. Some clouds keep a snapshot for as long as a "
                f"volume that was made from it exists. Later, run: openstack volume snapshot delete {backup.id}"
            )
        say(f"Deleted the back-up {backup.name}.")


def choose(session: Session, cluster: str, wanted: str | None) -> Backup:
    """Any snapshot of the project by its name or id, or else the cluster's newest back-up."""
    if wanted is None:
        if whole := [one for one in of_cluster(session, cluster) if one.status == "available"]:
            return whole[-1]
        raise DeployError(f"The project has no back-up of a cluster named {cluster}. Give --stack, or a snapshot's id.")
    found = [one for one in Backups(session).snapshots() if wanted and wanted in (one.id, one.name)]
    if not found:
        raise DeployError(f"The project has no back-up named {wanted!r}. {LIST}.")
    if found[1:]:
        raise DeployError(f"Several snapshots are named {wanted}. Give an id: {LIST}.")
    if found[0].status != "available":
        raise DeployError(f"Cinder says that {wanted} is in the state {found[0].status}. Choose another: {LIST}.")
    return found[0]


def restore(session: Session, backup: Backup) -> str:
    """Returns the new volume's id."""
    return DataVolume.from_snapshot(session, f"{backup.name or backup.id}{RESTORED}", backup.id, backup.size).id


def guard(session: Session, volume: str, may_delete: bool) -> None:
    """Cinder deletes no volume that has snapshots. `destroy` has to say so before it deletes anything."""
    found = of_volume(session, volume)
    if foreign := [one.id for one in found if not one.cluster]:
        raise DeployError(
            "Nothing was deleted: the data volume has snapshots that condor-mesos did not make. Give --keep-data, or "
            f"first run: openstack volume snapshot delete {' '.join(foreign)}"
        )
    if found and not may_delete:
        raise DeployError(
            f"Nothing was deleted: the data volume has {count(len(found), 'back-up')}, which cannot outlast it. Give "
            "--keep-data, or add --delete-backups. `condor-mesos restore` first saves one as a volume of its own."
        )


def delete_all(session: Session, volume: str, say: Say) -> None:
    delete(session, [one for one in of_volume(session, volume) if one.cluster], say)
