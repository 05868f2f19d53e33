"""A notebook's folder in its owner's home, through which the command and the job talk. Nobody else can enter it."""

import contextlib
import fcntl
import shlex
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from condor_mesos.notebook import environment

LOG_LINES = 15
START = """#!/bin/sh
export HOME={home}
python={python}
[ ! -x "$python" ] || exec "$python" server.py
echo "The worker has no $python. Keep the environment, and the Python that made it, in a shared folder."
exit 1
"""


class Request(BaseModel):
    """What the user asked for. The fields have the flags' names."""

    cores: int = 1
    memory: int | None = None  # In MiB. Unset, the pool's default for each core.
    gpus: int = 0
    idle: float = 3600
    env: Path = Field(default_factory=environment.default)
    folder: Path = Field(default_factory=Path.home)


class Address(BaseModel):
    """Each run of the job writes its own."""

    slot: str
    host: str
    port: int
    token: str = Field(repr=False)


class Files:
    def __init__(self, name: str) -> None:
        self.folder = Path.home() / ".condor-mesos/notebooks" / name
        self.log = self.folder / "log"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """So two commands at once start one notebook."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def write(self, request: Request) -> None:
        home, python = (shlex.quote(str(path)) for path in (Path.home(), environment.python(request.env)))
        (start := self.folder / "start.sh").write_text(START.format(home=home, python=python))
        start.chmod(0o700)
        (self.folder / "server.py").write_bytes(Path(__file__).with_name("__main__.py").read_bytes())
        (self.folder / "request.json").write_text(request.model_dump_json())
        (self.folder / "address.json").unlink(missing_ok=True)
        self.log.write_text("")

    def request(self) -> Request | None:
        with contextlib.suppress(FileNotFoundError, ValidationError):
            return Request.model_validate_json((self.folder / "request.json").read_bytes())
        return None

    def address(self) -> Address | None:
        with contextlib.suppress(FileNotFoundError, ValidationError):
            return Address.model_validate_json((self.folder / "address.json").read_bytes())
        return None

    def end_of_log(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines() if self.log.exists() else []
        return "\n".join(lines[-LOG_LINES:]) or "(It is empty.)"
