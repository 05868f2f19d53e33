"""The people who may log in and submit. They are listed on the data volume, beside their homes."""

import pwd
import re
import time
from pathlib import Path
from typing import Literal, Self

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from pydantic import BaseModel, ValidationError

from condor_mesos.errors import SetupError, UnknownNameError
from condor_mesos.node.condor import ACCOUNTS
from condor_mesos.provision import host

VOLUME = Path("/srv/pool")
HOMES, REGISTRY = VOLUME / "home", VOLUME / "users.json"
KEYS = Path("/etc/ssh/authorized_keys.d")
FIRST_UID = 20_000  # Above the image's accounts, and below the workers'.
# Every user is in this group. No user can have its name, which has a dot.
COMMON_GROUP, COMMON_GID = "pool.users", FIRST_UID - 1
GROUPS = ".groups"  # Beside the list of accounts, where the workers' accounts.sh looks for it.
MAX_KEYS_BYTES = 64 * 1024
# Heat cannot read this, so the template repeats it for `admin_user`, and a test keeps the two the same.
NAME = re.compile(r"(?!(worker-.*|slot1_.*|framework|condor|condor_mesos|consul|root|nobody)$)[a-z][a-z0-9_-]{0,31}")


class User(BaseModel):
    uid: int
    keys: list[str] = []
    removed: bool = False  # Their number stays theirs, like their files.
    revoked_at: int = 0  # Tokens issued until then are refused.


class Registry(BaseModel):
    format: Literal[1] = 1
    users: dict[str, User] = {}

    @classmethod
    def read(cls) -> Self:
        try:
            return cls.model_validate_json(REGISTRY.read_bytes()) if REGISTRY.exists() else cls()
        except ValidationError:
            raise SetupError(f"{REGISTRY} is damaged, or a newer condor-mesos wrote it. It is left as it is") from None


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise SetupError(
            f"{name!r} cannot be a user. Use up to 32 lower-case letters, digits, _ and -, starting with a letter, "
            "and not root, nobody, condor, condor_mesos, consul, framework, slot1_* or worker-*."
        )


def parse_keys(content: bytes) -> list[str]:
    """Each line of a .pub file."""
    advice = "Give the .pub file of an OpenSSH key, whose lines start with a word such as ssh-ed25519."
    if len(content) > MAX_KEYS_BYTES:
        raise SetupError(f"The key file is larger than the limit of {MAX_KEYS_BYTES // 1024} KiB. {advice}")
    if b"PRIVATE KEY" in content:
        raise SetupError(f"That is a private key, which its owner should keep. {advice}")
    lines = (" ".join(line.split()) for line in content.decode("utf-8-sig", "replace").splitlines())
    keys = [line for line in lines if line and not line.startswith("#")]
    if not keys:
        raise SetupError(f"The key file holds no key. {advice}")
    try:
        for key in keys:
            load_ssh_public_key(key.encode())
    except (ValueError, UnsupportedAlgorithm):
        raise SetupError(f"The key file holds something other than public keys. {advice}") from None
    return keys


def add(name: str, keys: list[str], operator: str) -> None:
    """A known user gains the keys, and a removed one gets their files back."""
    check_name(name)
    registry = Registry.read()
    if name not in registry.users and (host.has_account(name) or host.succeeds("getent", "group", name)):
        raise SetupError(f"The system has an account or a group named {name}. Choose another name.")
    uid = max((user.uid for user in registry.users.values()), default=FIRST_UID - 1) + 1
    user = registry.users.setdefault(name, User(uid=uid))
    user.keys, user.removed = [*dict.fromkeys(user.keys + keys)], False
    apply(registry, operator)


def remove(name: str, operator: str) -> None:
    registry = Registry.read()
    if name == operator:
        raise SetupError(f"{name} is the operator, whose account every node needs.")
    if name not in registry.users:
        raise UnknownNameError(f"There is no user named {name!r}. `condor-mesos user list` shows them.")
    registry.users[name] = User(uid=registry.users[name].uid, removed=True, revoked_at=int(time.time()))
    apply(registry, operator)


def apply(registry: Registry, operator: str) -> None:
    """Stores it, and brings the node's accounts, and the list that workers follow, in line with it."""
    host.write_secret(REGISTRY, registry.model_dump_json(indent=2))
    for name, user in registry.users.items():
        make_account(name, user)
    make_common_group([operator, *registry.users])  # First, since workers read both when the accounts change.
    accounts = map(pwd.getpwnam, [operator, *registry.users])
    lines = (f"{one.pw_name}:x:{one.pw_uid}:{one.pw_gid}::{one.pw_dir}:/bin/bash\n" for one in accounts)
    host.write(HOMES / ACCOUNTS, "".join(lines))


def make_common_group(names: list[str]) -> None:
    if not host.succeeds("getent", "group", COMMON_GROUP):
        host.run("groupadd", f"--gid={COMMON_GID}", COMMON_GROUP)
    host.run("gpasswd", f"--members={','.join(names)}", COMMON_GROUP)
    host.write(HOMES / GROUPS, f"{COMMON_GROUP}:x:{COMMON_GID}:{','.join(names)}\n")


def make_account(name: str, user: User) -> None:
    """An expired one is refused whatever keys its home holds, and by cron too."""
    if not host.has_account(name):
        host.run("useradd", f"--uid={user.uid}", "--user-group", "--no-create-home", "--shell=/bin/bash", name)
    if pwd.getpwnam(name).pw_uid != user.uid:
        raise SetupError(f"the data volume's user {name} is also an account of this image. Change admin_user")
    host.run("chage", f"--expiredate={1 if user.removed else -1}", name)
    make_home(name)
    host.write(KEYS / name, "".join(f"{key}\n" for key in user.keys))


def make_home(name: str) -> None:
    if not (home := HOMES / name).exists():
        host.run("cp", "--archive", "/etc/skel", home)
        home.chmod(0o700)
    host.folder(home, name)
