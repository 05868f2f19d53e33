"""The CVMFS parameters, and the client's files that follow from them."""

import base64
import re
import shlex
from typing import Annotated, Any, Self

from cryptography.hazmat.primitives import serialization
from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from condor_mesos.node import ports
from condor_mesos.settings import types as t

MOUNT = "/cvmfs:/cvmfs:ro,rslave"  # autofs mounts a repository after the container has started.

Repository = Annotated[str, t.shaped(r"[A-Za-z0-9][\w.-]{0,59}", "write a name such as sft.cern.ch")]
Urls = Annotated[str, t.shaped(r"[!-~]+", "write URLs with ; or | between them, and no spaces")]
KeyPath = Annotated[str, t.shaped(r"/etc/cvmfs(/\w[\w.-]*)+", "give a path below /etc/cvmfs")]
KeyUrl = Annotated[str, t.shaped(r"https?://\S+", "write an http or https URL")]


def public_key(text: str) -> str:
    """As PEM, also if YAML or a web form has folded its lines."""
    try:
        key = serialization.load_der_public_key(base64.b64decode(re.sub(r"-----[A-Z ]+-----", "", text)))
    except ValueError:
        raise ValueError("give the text of a public key, from BEGIN PUBLIC KEY to END PUBLIC KEY") from None
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


class Cvmfs(BaseModel):
    model_config = ConfigDict(frozen=True)

    cvmfs_repositories: tuple[Repository, ...] = ()
    ams_default_squid: t.Word | None = None
    ams_default_squid_port: t.Port = ports.SQUID
    ams_use_local_squid: bool = False
    ams_repo_repository_name: Repository | None = None
    ams_repo_server_url: Urls | None = None
    ams_repo_http_proxy: Urls | None = None
    ams_repo_public_key_path: KeyPath | None = None
    ams_repo_public_key: Annotated[str, BeforeValidator(public_key)] | None = None
    ams_repo_public_key_url: KeyUrl | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {key: t.tidy(value) for key, value in given.items() if t.tidy(value) not in (None, "")}

    @model_validator(mode="after")
    def _agree(self) -> Self:
        own = sorted(key for key in self.model_fields_set if key.startswith("ams_repo_"))
        if own and not self.ams_repo_repository_name:
            raise ValueError(f"{own[0]} needs ams_repo_repository_name; set that too")
        return self

    @property
    def repositories(self) -> list[str]:
        return [*dict.fromkeys(filter(None, (*self.cvmfs_repositories, self.ams_repo_repository_name)))]

    @property
    def key_path(self) -> str:
        return self.ams_repo_public_key_path or f"/etc/cvmfs/keys/{self.ams_repo_repository_name}.pub"

    def files(self, schedd: str) -> dict[str, str]:
        """All but the repository's key, which may have to be downloaded."""
        proxies = [f"http://{schedd}:{ports.SQUID}"] if self.ams_use_local_squid else []
        proxies += [f"http://{self.ams_default_squid}:{self.ams_default_squid_port}"] if self.ams_default_squid else []
        files = {
            "/etc/cvmfs/default.local": assignments(
                CVMFS_REPOSITORIES=",".join(self.repositories), CVMFS_HTTP_PROXY=";".join([*proxies, "DIRECT"])
            )
        }
        if name := self.ams_repo_repository_name:
            files[f"/etc/cvmfs/config.d/{name}.local"] = assignments(
                CVMFS_SERVER_URL=self.ams_repo_server_url,
                CVMFS_HTTP_PROXY=self.ams_repo_http_proxy,
                CVMFS_PUBLIC_KEY=self.key_path if self.ams_repo_public_key or self.ams_repo_public_key_url else None,
            )
        return files


def assignments(**values: str | None) -> str:
    """A shell reads these files."""
    return "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items() if value)
