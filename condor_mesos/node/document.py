"""A node's document: all that the stack tells one role. `heat/templates/cluster.yaml` writes it."""

import json
import uuid
from ipaddress import IPv4Address, IPv4Network, IPv6Network
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from condor_mesos.errors import SettingsError, SetupError
from condor_mesos.node.cvmfs import Cvmfs
from condor_mesos.node.shares import Shares
from condor_mesos.node.sources import Software
from condor_mesos.node.storage import Storage, takes_project
from condor_mesos.settings import types as t
from condor_mesos.settings.file import describe

FILE = Path("/etc/condor-mesos/node.json")
CLOUD_CA = FILE.with_name("cloud-ca.pem")
TRUSTED = FILE.with_name("trusted-cas.pem")  # On a master: the system's authorities and the cloud's own.

Role = Literal["master", "agent", "schedd", "balancer"]
Model = TypeVar("Model", bound=BaseModel)
Ranges = Annotated[tuple[IPv4Network | IPv6Network, ...], BeforeValidator(t.tidy)]


class Network(BaseModel):
    cidr: IPv4Network
    masters: tuple[IPv4Address, ...] = Field(min_length=1)
    schedd: IPv4Address
    balancers: tuple[IPv4Address, ...] = ()
    entry: IPv4Address  # The virtual IP, or the schedd node if there are no balancers.
    public: IPv4Address  # The entry's floating IP, or the entry.
    root_only_addresses: Ranges = ()

    @property
    def compact(self) -> bool:
        """The schedd node is also the only master."""
        return self.schedd in self.masters

    def names(self) -> dict[str, str]:
        """The address of each standing node but the agents, by its name."""
        roles = {"balancer": self.balancers, "master": () if self.compact else self.masters}
        named = {f"{role}-{number}": one for role, group in roles.items() for number, one in enumerate(group)}
        return {name: str(address) for name, address in (named | {"schedd": self.schedd}).items()}


class Stack(BaseModel):
    """What a master needs to add VMs to its stack."""

    name: str
    id: str
    network: str
    subnet: str = ""
    security_groups: tuple[str, ...]
    image: str
    key_name: str
    zone: str = ""
    volume_zone: str = ""
    provider: Literal["heat", "nova"] = "heat"  # A cluster that Terraform made has no stack, and uses Nova.
    tags: Annotated[tuple[str, ...], BeforeValidator(t.tidy)] = ()


class Document(BaseModel):
    """Keys that this release lacks are ignored, since a node keeps its code when the templates move on."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    format: Literal[1]
    role: Role
    code: dict[str, Any] = Field({}, repr=False)  # The login with which a node reads our code from the stack.
    admin_user: t.Word
    automatic_updates: bool = False
    network: Network
    software: Software = Software()
    cvmfs: Cvmfs = Cvmfs()
    shares: Shares = Shares()
    storage: Storage = Storage()
    secrets: dict[str, SecretStr]
    settings: dict[str, Any] = Field({}, repr=False)  # Those that are parameters of their own.
    more_settings: dict[str, Any] = Field({}, repr=False)
    credential: dict[str, SecretStr] = {}
    stack: Stack | None = None
    data_volume: t.Word | None = None
    pool: t.Word | None = None  # Of an elastic agent.
    bootstrap: str = ""

    @classmethod
    def parse(cls, values: object) -> Self:
        return checked(cls, values)

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            return cls.parse(json.loads(file.read_bytes()))
        except PermissionError:
            raise SetupError(f"Only root can read {file}. Use sudo.") from None
        except (OSError, ValueError):
            raise SetupError(
                f"{file} is missing or damaged. Only a stack's nodes have it, from their first boot."
            ) from None

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("master", "schedd") if self.role == "master" and self.network.compact else (self.role,)

    @property
    def has_project(self) -> bool:
        """A /project that the operator mounts from elsewhere takes the place of ours."""
        return self.storage.project_folder and not takes_project(self.shares.shared_mounts)

    def secret(self, name: str) -> str:
        return self.secrets[name].get_secret_value()

    def token(self, secret: str, purpose: str) -> str:
        """A secret as a UUID, since Consul takes nothing else."""
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{purpose} {self.secret(secret)}"))


def checked(model: type[Model], values: object) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise SettingsError("\n  ".join(["Some parameters are not valid:", *map(describe, error.errors())])) from None
