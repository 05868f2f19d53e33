"""Carrying a lone master's stored state to the server that replaces it. Several masters copy theirs to each other.

ZooKeeper's files go through ssh into the operator's folder, and stay there until the new server is ready. So a
replacement that fails or is interrupted loses nothing.
"""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from condor_mesos.cloud.heat.stack import Json
from condor_mesos.deploy import access, pins
from condor_mesos.deploy.parameters import Values
from condor_mesos.deploy.progress import POLL_SECONDS
from condor_mesos.deploy.shell import Shell
from condor_mesos.errors import CondorMesosError, DeployError
from condor_mesos.node import ports
from condor_mesos.node.document import FILE

DATA, ARRIVED = "/var/lib/zookeeper", "/run/condor-mesos-state-arrived"
UNITS = "condor-mesos-node.timer condor-mesos-node condor-mesos mesos-master zookeeper"
START = ["python3", "/opt/condor-mesos/bootstrap.py", "--start"]  # As the template's user data has it.
# A compact node has the cluster's ssh port itself. Until its set-up starts HAProxy, systemd forwards that port.
DOOR = (
    f"systemd-run --unit=condor-mesos-door --socket-property=ListenStream=0.0.0.0:{ports.SSH_ENTRY} "
    + "".join(f"--{kind}property={key}=haproxy.service " for kind in ("", "socket-") for key in ("Conflicts", "Before"))
    + "/lib/systemd/systemd-socket-proxyd 127.0.0.1:22"
)


def name(values: Values) -> str:
    """Of the node that is the only master. Blank if there are several."""
    return "" if values["number_of_masters"] > 1 else "schedd" if values.get("compact") else "master-0"


def state_file(directory: Path, cluster: access.Deployed) -> Path:
    return directory / f"master-state-{cluster.id}.txt"


def unpacking(file: Path) -> str:
    """A script that gives a new server the state in that file, and does nothing on any other."""
    if not file.exists():
        return ""
    unpack = f"echo '{file.read_text()}' | base64 -d | tar -xz --no-same-owner -C {DATA}"
    return f"if [ ! -e {FILE} -a ! -e {ARRIVED} ]; then mkdir -p {DATA} && {unpack} && sync && touch {ARRIVED}; fi"


class LoneMaster:
    def __init__(self, cluster: access.Deployed, node: str, directory: Path, identity: Path | None) -> None:
        self._cluster, self.node, self._identity = cluster, node, identity
        self._file = state_file(directory, cluster)

    def _run(self, script: str, new: bool = False) -> tuple[bool, str]:
        """Whether it worked, with its output or else its error."""
        shell = Shell.to(self._cluster, self._identity, new_schedd=new and self.node == "schedd")
        if not shell.is_up(self.node):
            return False, "Its server is not running."
        result = shell.run(self.node, script)
        return not result.returncode, (result.stderr if result.returncode else result.stdout).strip()

    @property
    def is_kept(self) -> bool:
        return self._file.exists()

    def obstacle(self) -> str:
        """Why its state cannot be carried, if it cannot."""
        reached, error = self._run(f"test -s {DATA}/myid")
        return "" if reached or self.is_kept else error or "It has no stored state."

    def take_state(self, undo: contextlib.ExitStack) -> None:
        """Its services stay stopped, so that the copy stays the latest. A node that is out of reach is left alone."""
        if not self._run(f"test -s {DATA}/myid")[0]:
            return
        undo.callback(self._run, f"systemctl start --no-block {UNITS}")
        done, text = self._run(f"systemctl stop {UNITS} && bash -o pipefail -c 'tar -cz -C {DATA} . | base64 -w0'")
        if not done:
            raise DeployError(f"Cannot copy the stored state of {self.node}, so it was not replaced. {text}")
        try:
            (draft := self._file.with_suffix(".new")).touch(0o600)
            draft.write_text(text)
            draft.replace(self._file)
        except OSError as error:
            raise DeployError(f"Cannot write {self._file}: {error.strerror}. Nothing was replaced.") from None
        undo.callback(self._file.unlink)

    def awaited_in(self, template: Json) -> Json:
        """The template in which a new server of this node sets itself up only once the state has arrived."""
        wait = f"echo 'Waiting for deploy to bring the stored state'; until [ -e {ARRIVED} ]; do sleep 1; done"
        script = "; ".join([*[DOOR] * (self.node == "schedd"), wait, " ".join(START)])
        server = pins.swapped(template["resources"][self.node], START, ["sh", "-c", script])
        return template | {"resources": template["resources"] | {self.node: server}}

    @contextlib.contextmanager
    def delivering(self) -> Iterator[None]:
        """Offers the state again and again while Heat works, until the new server has it."""
        script, ended = f"{unpacking(self._file)}; test -e {ARRIVED}", threading.Event()

        def offer() -> None:
            while not ended.wait(POLL_SECONDS):
                with contextlib.suppress(CondorMesosError):
                    if self._run(script, new=True)[0]:
                        return

        threading.Thread(target=offer, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
        self._file.unlink()
