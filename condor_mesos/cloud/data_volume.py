"""A data volume that Heat does not make: a restored one, or Terraform's, which is in no state and so outlasts it."""

import textwrap

from condor_mesos.cloud.login import Session, asking
from condor_mesos.cloud.marks import MARK
from condor_mesos.cloud.provider import RefusedError

DATA, NOTE = "condor-mesos-data", "condor-mesos-note-"  # The first one's value is the cluster's id.
DESCRIPTION = "The queue and the homes of a condor-mesos cluster"
LONGEST_VALUE, PATIENCE, FILLING_PATIENCE = 255, 600, 6 * 3600


class DataVolume:
    def __init__(self, session: Session, volume_id: str) -> None:
        self.id, self._cinder, self._nova = volume_id, session.sdk.block_storage, session.sdk.compute

    @classmethod
    def find(cls, session: Session, cluster_id: str) -> "DataVolume | None":
        with asking("list the volumes"):
            found = [
                one.id for one in session.sdk.block_storage.volumes() if (one.metadata or {}).get(DATA) == cluster_id
            ]
        return cls(session, found[0]) if found else None

    @classmethod
    def create(cls, session: Session, name: str, cluster_id: str, size: int, zone: str) -> "DataVolume":
        with asking("make the data volume"):
            made = session.sdk.block_storage.create_volume(
                name=f"{name}-data",
                description=DESCRIPTION,
                size=size,
                availability_zone=zone or None,
                metadata={MARK: cluster_id, DATA: cluster_id},
            )
        return cls(session, made.id)

    @classmethod
    def from_snapshot(cls, session: Session, name: str, snapshot: str, size: int) -> "DataVolume":
        """It belongs to no cluster: Cinder gives it the snapshot's data, and none of the first volume's metadata."""
        with asking("make a volume from the back-up"):
            made = session.sdk.block_storage.create_volume(
                name=name, description=DESCRIPTION, size=size, snapshot_id=snapshot
            )
        with asking(f"fill the new volume {made.id}"):
            (volume := cls(session, made.id))._await("available", FILLING_PATIENCE)
        return volume

    def adopt(self, cluster_id: str) -> None:
        with asking(f"use the volume {self.id}"):
            self._cinder.set_volume_metadata(self.id, **{DATA: cluster_id})

    def attach(self, server_id: str) -> None:
        with asking(f"attach the volume {self.id}"):
            if all(one["server_id"] != server_id for one in self._cinder.get_volume(self.id).attachments):
                self._await("available")  # It may be new, or still be leaving a replaced node.
                self._nova.create_volume_attachment(server_id, self.id)
            self._await("in-use")

    def grow(self, size: int) -> None:
        with asking(f"enlarge the volume {self.id}"):
            if self._cinder.get_volume(self.id).size < size:
                self._cinder.extend_volume(self.id, size)
                self._await("in-use")
                if self._cinder.get_volume(self.id).size < size:
                    raise RefusedError(f"Cinder has not made the volume {self.id} larger. Check the quota.")

    def _await(self, status: str, patience: int = PATIENCE) -> None:
        volume = self._cinder.get_volume(self.id)
        self._cinder.wait_for_status(volume, status, ["error", "error_extending"], interval=1, wait=patience)

    def note(self) -> str:
        """Text in its metadata, which the project's members can read and no server can."""
        with asking(f"read the volume {self.id}"):
            marks = self._cinder.get_volume(self.id).metadata or {}
        return "".join(value for key, value in sorted(marks.items()) if key.startswith(NOTE))

    def write_note(self, text: str) -> None:
        """In one request, which replaces all of the metadata. The text has no spaces."""
        parts = textwrap.wrap(text, LONGEST_VALUE, break_on_hyphens=False)
        with asking(f"write the metadata of the volume {self.id}"):
            marks = self._cinder.get_volume(self.id).metadata or {}
            marks = {key: value for key, value in marks.items() if not key.startswith(NOTE)}
            marks |= {f"{NOTE}{number:04}": part for number, part in enumerate(parts)}
            self._cinder.put(f"/volumes/{self.id}/metadata", json={"metadata": marks}, raise_exc=True)
