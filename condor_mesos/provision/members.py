"""The schedd node's half of `user add`, `user list` and `user remove`."""

import contextlib
import pwd
import time
from pathlib import Path

import psutil
from pydantic import BaseModel

from condor_mesos.condor.tokens import Signer
from condor_mesos.errors import SetupError
from condor_mesos.provision import host, master, roles, schedd, storage, users

# Factories, jobs that have not started, and those that run on the schedd node. One on a worker may finish.
STOPPABLE = "ProcId is undefined || JobStatus == 1 || (JobStatus == 2 && member(JobUniverse, {7, 12}))"


class Welcome(BaseModel):
    address: str
    token: str


def add(name: str, keys: list[str]) -> Welcome:
    """The operator has an account already, and gets only the token."""
    document = roles.read_document("schedd")
    with roles.alone():
        if name != document.admin_user:
            users.add(name, keys, document.admin_user)
            schedd.start_condor(document)
            revoked_at = users.Registry.read().users[name].revoked_at
            host.wait(lambda: int(time.time()) > revoked_at, f"the clock is behind the time of {name}'s removal")
        elif keys:
            raise SetupError(f"{name} is the operator, who logs in with the stack's key pair. Give no key.")
    settings = master.settings()
    signer = Signer(Path(settings.condor_signing_key_file), settings.condor_trust_domain)
    return Welcome(address=str(document.network.public), token=signer.mint(name, ["READ", "WRITE"], skew=0))


def listing() -> list[dict[str, object]]:
    operator = roles.read_document("schedd").admin_user
    own = users.User(uid=pwd.getpwnam(operator).pw_uid, keys=(users.KEYS / operator).read_text().splitlines())
    uses = storage.uses()
    return [
        {
            "name": name,
            "uid": user.uid,
            "state": "operator" if user is own else "removed" if user.removed else "active",
            "keys": len(user.keys),
            "home": pwd.getpwnam(name).pw_dir,
            **storage.use_of(pwd.getpwnam(name), *uses),
        }
        for name, user in ({operator: own} | users.Registry.read().users).items()
    ]


def remove(name: str) -> None:
    document = roles.read_document("schedd")
    with roles.alone():
        users.remove(name, document.admin_user)
        host.wait(lambda: not end_processes(pwd.getpwnam(name).pw_uid), f"{name}'s processes have not ended")
        schedd.start_condor(document)
        theirs = f'Owner == "{name}" && ({STOPPABLE})'
        host.attempt("condor_hold", "-reason", "Its owner was removed from the pool.", "-constraint", theirs)
        if host.run(
            "condor_q", "-allusers", "-constraint", theirs, "-af", "ClusterId"
        ):  # The hold's status cannot tell.
            raise SetupError(f"{name} can no longer log in, but some of their jobs are not held. Run this again.")


def end_processes(uid: int) -> bool:
    """Says whether there were any. HTCondor's own, which look after the user's running jobs, stay."""
    found = False
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            own = process.uids().real == uid and process.status() != psutil.STATUS_ZOMBIE
            if own and "/condor.service" not in Path(f"/proc/{process.pid}/cgroup").read_text():
                process.kill()
                found = True
    return found
