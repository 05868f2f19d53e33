"""A cluster that Terraform made, as the commands find it by its name."""

import base64
import zlib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from condor_mesos.cloud.data_volume import DATA, DataVolume
from condor_mesos.cloud.login import AmbiguousError, MissingError, Session
from condor_mesos.cloud.marks import MARK
from condor_mesos.cloud.project import Project, Server


class Record(BaseModel):
    """What a stack would tell the commands. `apply` keeps it in the data volume's metadata."""

    format: int = 1
    schedd: dict[str, Any]  # As much of the schedd node's document as it takes to reach the cluster.
    fingerprint: str  # Of the dashboard's certificate.
    parameters: dict[str, Any]  # But for the secrets.
    credential: tuple[str, str]
    ready: bool = False  # Every node has come up once.
    name: str = ""
    folder: str = ""
    code: str = ""  # The digest of package.txt.
    makeups: dict[str, dict[str, str]] = {}  # The image and flavor with which each standing server was made, by its id.


class Cluster:
    def __init__(self, session: Session, name: str, cluster_id: str) -> None:
        self.session, self.name, self.id = session, name, cluster_id

    @classmethod
    def find(cls, session: Session, name: str) -> Self | None:
        """By its standing servers, or if it has lost them all, by the record on its data volume."""
        project = Project(session)
        marked = (one.marks for one in project.servers(name=name))
        ids = {marks[MARK] for marks in marked if marks.get("cluster") == name and MARK in marks}
        for cluster_id in () if ids else [one.marks[DATA] for one in project.volumes() if DATA in one.marks]:
            if (record := cls(session, name, cluster_id).record()) and record.name == name:
                ids.add(cluster_id)
        if len(ids) > 1:
            raise AmbiguousError(f"Several clusters are named {name}. Run `tofu destroy` in the folder of one.")
        return cls(session, name, ids.pop()) if ids else None

    def servers(self) -> dict[str, Server]:
        """The standing ones and the elastic ones, by the node's name."""
        own = (one for one in Project(self.session).servers() if one.marks.get(MARK) == self.id)
        return {name: one for one in own if (name := one.marks.get("node") or one.marks.get("vm"))}

    def folder(self) -> Path:
        """Where it was last applied, on whichever machine that was."""
        marked = (one.marks.get("folder") for one in self.servers().values())
        return Path(next(filter(None, marked), record.folder if (record := self.record()) else "."))

    def volume(self) -> DataVolume | None:
        return DataVolume.find(self.session, self.id)

    def record(self) -> Record | None:
        note = (volume := self.volume()) and volume.note()
        return Record.model_validate_json(zlib.decompress(base64.b64decode(note))) if note else None

    def require_record(self) -> Record:
        if record := self.record():
            return record
        raise MissingError(
            f"The cluster {self.name} is only partly made. If `condor-mesos deploy` is still running, wait for it. "
            "If not, run it on the cluster's folder again."
        )


def keep(record: Record, volume: DataVolume) -> None:
    volume.write_note(base64.b64encode(zlib.compress(record.model_dump_json().encode())).decode())
