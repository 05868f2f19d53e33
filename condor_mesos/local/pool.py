"""A local pool's folder: what it was made with, and how a command becomes its user."""

import errno
import json
import os
import pwd
import random
import re
import secrets
import socket
import uuid
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from condor_mesos.errors import LocalPoolError
from condor_mesos.node.condor import ACCOUNTS
from condor_mesos.settings.file import PREFIX

HOST = "127.0.0.1"
FORMAT = 1
RECORD = "pool.json"
CONSUL_TOKEN_FILE = "etc/consul-token"
OWN = ("run", "log", "etc", "state", "home", "settings.yaml")
PORTS = range(20000, 32000)  # Below those that the kernel hands to clients.
STAND_IN = "daemon"  # HTCondor takes no job from root, so root uses the pool under this name.


class Size(BaseModel):
    agents: int = 2
    agent_cpus: int = 4
    agent_memory: int = 8192
    agent_disk: int = 20480
    agent_gpus: int = 0
    schedulers: int = 1
    masters: int = 1


class Pool(BaseModel):
    format: int = FORMAT
    directory: Path = Field(exclude=True)
    id: str = Field(default_factory=lambda: secrets.token_hex(4))
    size: Size = Size()
    ports: dict[str, int] = {}
    passwords: dict[str, str] = {}
    docker_host: str | None = None  # Unset, the user's own engine or none.
    found: dict[str, str] = {}  # The settings that came from looking at this machine, and not from the user.
    paths: list[str] = []  # Where its programs are.

    @classmethod
    def open(cls, directory: Path) -> Self:
        try:
            record = json.loads((directory / RECORD).read_bytes())
            if record["format"] > FORMAT:
                raise LocalPoolError(f"A newer condor-mesos made the pool in {directory}. Use that one.")
            return cls.model_validate(record | {"directory": directory.resolve()})
        except OSError as error:
            raise LocalPoolError(
                f"Cannot find a local pool in {directory} ({error.strerror}). "
                "Check --dir, or start one with `condor-mesos local up`."
            ) from None
        except (ValueError, TypeError, KeyError):
            raise LocalPoolError(f"{directory / RECORD} is damaged. Restore it, or use another --dir.") from None

    @classmethod
    def create(cls, directory: Path) -> Self:
        directory = directory.resolve()
        if found := re.search(r"""[$"':,;\\\x00-\x1f]""", str(directory)):
            raise LocalPoolError(f"HTCondor or Docker cannot use a path with {found[0]!r} in it. Choose another --dir.")
        try:
            directory.mkdir(0o700, parents=True, exist_ok=True)
            taken = [name for name in OWN if (directory / name).exists()]
        except OSError as error:
            raise LocalPoolError(f"Cannot make {directory}: {error.strerror}. Choose another --dir.") from None
        if taken:
            raise LocalPoolError(f"{directory} already holds {taken[0]}, and no pool. Choose another --dir.")
        return cls(directory=directory)

    def save(self) -> None:
        self.write(RECORD, self.model_dump_json(indent=2))

    def write(self, name: str, content: str | bytes) -> Path:
        """A file that only the pool's owner can read, replaced in one step."""
        path = self.directory / name
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.new")
        draft.touch(0o600)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        return draft.replace(path)

    def folder(self, name: str) -> Path:
        """For a service's own data."""
        (self.directory / "state").mkdir(0o700, exist_ok=True)
        (path := self.directory / "state" / name).mkdir(parents=True, exist_ok=True)
        return path

    def port(self, name: str) -> int:
        """Free when first asked for, and the same from then on."""
        while name not in self.ports:
            port = random.SystemRandom().choice(PORTS)
            if port not in self.ports.values() and claim(port):
                self.ports[name] = port
        return self.ports[name]

    def address(self, name: str) -> str:
        return f"{HOST}:{self.port(name)}"

    def password(self, name: str) -> str:
        """A UUID, since Consul takes nothing else."""
        return self.passwords.setdefault(name, str(uuid.uuid4()))

    def hand_over(self, path: Path) -> Path:
        """HTCondor accepts a key or a token only from a file of its own account."""
        if os.geteuid() == 0:
            os.chown(path, account().pw_uid, account().pw_gid)
        return path

    def make_home(self) -> None:
        user = account()
        self.home.mkdir(0o700, exist_ok=True)
        self.hand_over(self.home)
        self.write(f"home/{ACCOUNTS}", f"{user.pw_name}:x:{user.pw_uid}:{user.pw_gid}::{self.home}:/bin/bash\n")

    @property
    def home(self) -> Path:
        return self.directory / "home"

    @property
    def settings_file(self) -> Path:
        return self.directory / "settings.yaml"

    @property
    def condor_config(self) -> Path:
        return self.directory / "etc/condor.conf"

    @property
    def masters(self) -> list[str]:
        return [f"mesos-master-{n}" if n > 1 else "mesos-master" for n in range(1, self.size.masters + 1)]

    @property
    def schedulers(self) -> list[str]:
        return [f"scheduler-{n}" for n in range(1, self.size.schedulers + 1)]

    def environment(self) -> dict[str, str]:
        """The caller's, without what would point a program at some other pool."""
        foreign: tuple[str, ...] = (PREFIX, "_CONDOR_", "_condor_", "MESOS_", "LIBPROCESS_", "CONSUL_")
        foreign += ("DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_CERT") if self.docker_host else ()
        kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        return kept | {
            "PATH": os.pathsep.join([*self.paths, kept.get("PATH", os.defpath)]),
            **({"DOCKER_HOST": self.docker_host} if self.docker_host else {}),
        }

    def user_environment(self) -> dict[str, str]:
        """The XDG folders follow HOME, since a job that copies the environment cannot reach the caller's."""
        kept = {name: value for name, value in self.environment().items() if not fnmatchcase(name, "XDG_*_HOME")}
        return kept | {
            "HOME": str(self.home),
            "CONDOR_CONFIG": str(self.condor_config),
            f"{PREFIX}CONFIG": str(self.settings_file),
            "CONSUL_HTTP_ADDR": self.address("consul"),
            "CONSUL_HTTP_TOKEN_FILE": str(self.directory / CONSUL_TOKEN_FILE),  # `getenv = true` would copy a token.
        }


def claim(port: int) -> bool:
    """Says whether the port is free. If so, no other pool chooses it until this process ends.

    A service opens its port seconds after it was chosen, and another pool may start in that time. The claim is a Unix
    socket with the port's name and no file, which the kernel drops with the process.
    """
    with socket.socket() as probe, socket.socket(socket.AF_UNIX) as mark:
        try:
            mark.bind(f"\0condor-mesos-port-{port}")
            probe.bind((HOST, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise LocalPoolError(f"Cannot use {HOST}: {error.strerror}. Bring the loopback device up.") from None
            return False
        mark.detach()
    return True


def account() -> pwd.struct_passwd:
    """Who the pool's daemons and its user are."""
    try:
        return pwd.getpwnam(STAND_IN) if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    except KeyError:
        raise LocalPoolError("HTCondor needs an account with a name, other than root. Run as such a user.") from None


def as_user(command: list[str]) -> list[str]:
    """Root becomes that account, as which its jobs run too, and keeps the right to its own files and processes."""
    if os.geteuid():
        return command
    user, rights = account(), "+dac_override,+fowner,+kill"
    identity = f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"
    kept = f"--inh-caps={rights}", f"--ambient-caps={rights}", "--securebits=+no_setuid_fixup"
    return ["setpriv", *identity, *kept, "--", *command]
