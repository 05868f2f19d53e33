"""What the scheduler tells an executor. It travels in `TaskInfo.data`, which Mesos never shows."""

from __future__ import annotations

import base64
import json
from typing import NamedTuple

NODE_IMAGE = "localhost/condor-mesos-worker"  # Each agent of a stack makes it. No registry has it.
REVISION_FILE = "/var/lib/condor-mesos/revision"  # An agent changes it when its running workers are out of date.


class Spec(NamedTuple):
    name: str
    cluster: str
    worker_dir: str
    runtime: str
    consul_address: str
    consul_token: str | None
    consul_service: str
    sweep: bool = False  # The worker lost its executor: wait for it to end, and clean up.
    cpus: int = 0
    memory: int = 0
    devices: tuple[str, ...] = ()
    config: str = ""
    token: str = ""
    image: str = ""
    pull: str = "never"
    registry_login: tuple[str, str] | None = None
    volumes: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()
    shared: tuple[str, ...] = ()  # Volumes that the agent has mounted from elsewhere.
    accounts: str = ""  # A passwd file among those. With it, jobs run as their owners.
    containers: bool = False
    disk: int = 0  # An older scheduler does not give it.
    reuses_claims: bool = False
    gang_address: str = ""  # Its agent's, if it runs a member of a parallel job.
    infiniband: bool = False  # Its pool's VMs have a port that may be one.

    def encode(self) -> str:
        return base64.b64encode(json.dumps(self._asdict()).encode()).decode()

    @classmethod
    def decode(cls, data: str) -> Spec:
        """Masters may run another release, so fields that this release lacks are left out."""
        return cls(**{key: value for key, value in json.loads(base64.b64decode(data)).items() if key in cls._fields})
