"""The folders that the schedd node and the workers have in common."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from condor_mesos.settings import types as t

HOMES = "/home"
ON_AGENTS = "/srv/shared"  # An agent mounts each below this, where it hides none of its own.
TAKEN = "/bin /boot /cvmfs /dev /etc /home /lib /lib64 /opt/condor-mesos /proc /root /run /sbin /srv/pool"
TAKEN += " /sys /tmp /usr /var"
MAX_MOUNTS = 20

Place = Annotated[
    str,
    t.shaped(r"(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+", "write a path such as /data, of letters, digits, '.', '_' and '-'"),
    BeforeValidator(lambda value: value.strip().rstrip("/") if isinstance(value, str) else value),
]


class Mount(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, str_strip_whitespace=True)

    type: Literal["nfs", "ceph"] = "nfs"
    source: Annotated[str, t.shaped(r"[\w.:,\[][\w.:,\[\]-]*:/[\w./@+=:-]*", "write HOST:/path")]
    options: Annotated[str, t.shaped(r"(?!.*secret)[\w.,=:/@+-]*", "write a list such as ro,name=me, with no key")] = ""
    secret: Annotated[str, t.shaped(r"[A-Za-z0-9+/=]*", "give the CephX key alone")] = Field(default="", repr=False)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"source": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _only_ceph_has_a_key(self) -> Self:
        if self.secret and self.type != "ceph":
            raise ValueError("NFS takes no secret; set `type: ceph`, or leave it out")
        return self


class Shares(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    shared_homes: bool = False
    shared_mounts: dict[Place, Mount] = Field(default={}, max_length=MAX_MOUNTS)

    @model_validator(mode="after")
    def _apart(self) -> Self:
        others = [*map(PurePosixPath, TAKEN.split())]
        for place in map(PurePosixPath, self.shared_mounts):
            if clash := [other for other in others if place.is_relative_to(other) or other.is_relative_to(place)]:
                raise ValueError(f"shared_mounts has {place}, which overlaps {clash[0]}; choose a path such as /data")
            others.append(place)
        return self

    def settings(self) -> dict[str, Any]:
        folders = [f"{ON_AGENTS}{place}:{place}" for place in self.shared_mounts]
        return {
            "shared_homes": self.shared_homes,
            "homes_folder": f"{ON_AGENTS}{HOMES}:{HOMES}",
            "shared_folders": folders,
        }
