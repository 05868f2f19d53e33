"""The tests' handle on a cloud and its nodes."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import openstack

from condor_mesos.local import install
from condor_mesos.software.parallel import in_parallel
from tests.harness import wait_for

from . import holder, images, snapshots, software, system
from .plane import config, control, launch, layout
from .plane.control import RigError

NODE_ENVIRONMENT = ("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "LANG=C.UTF-8")
# The key exchange is less work for an emulated guest than the post-quantum default.
VM_LOGIN = (
    *("ssh", "-F/dev/null", "-lmanager", "-oBatchMode=yes", "-oIdentitiesOnly=yes", "-oLogLevel=ERROR"),
    *("-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oKexAlgorithms=curve25519-sha256"),
    *("-oConnectTimeout=60", "-oServerAliveInterval=30"),
)


class Flow(NamedTuple):
    source: str
    destination: str
    protocol: str
    """`tcp`, `udp`, `icmp`, or a number such as `112`."""
    port: int | None


def prepare():
    """Installs and builds whatever is missing."""
    if os.geteuid():
        raise RigError("Only root can run the test cloud.")
    software.install_packages()
    in_parallel(lambda step: step(), [software.seed, images.stock, install.install_docker])


class Cloud:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.key = self.folder / "state/key"
        self.prebuilt = self.folder / "prebuilt"  # A link to the layer.
        self._holder = None

    @classmethod
    def start(cls, folder, prebuilt=None, detach=False, hosts=None):
        """A fresh cloud. Unless it is detached, it ends with the calling process at the latest."""
        prepare()
        cloud = cls(folder)
        cloud._reset_folder()
        if hosts:
            (cloud.folder / config.HOST_COUNT).write_text(str(hosts))
        log = cloud.folder / "log/hypervisor.log"
        command = [sys.executable, "-m", holder.__name__, cloud.folder, str(0 if detach else os.getpid())]
        with log.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            cloud._holder = process = subprocess.Popen(
                command, cwd=holder.REPOSITORY, start_new_session=True, **streams
            )
        try:
            wait_for(lambda: process.poll() is not None or cloud._answers(), timeout=launch.START_SECONDS)
            if process.poll() is not None:
                raise RigError(f"The cloud did not start. {system.tail(log)}")
            if prebuilt:
                cloud.use_prebuilt(prebuilt)
        except BaseException:
            process.terminate()
            process.wait()
            raise
        return cloud

    @classmethod
    def attach(cls, folder):
        cloud = cls(folder)
        cloud.hub_pid()
        return cloud

    def stop(self):
        """Cuts the power of everything. The logs and the nodes' disks stay in the folder."""
        if pid := self._pid("holder"):
            os.kill(pid, signal.SIGTERM)
        wait_for(lambda: not self._pid("holder") and not self._pid("hub"), interval=0.05)
        if self._holder:
            self._holder.wait()

    def use_prebuilt(self, layer):
        """Later servers of the image `prebuilt` boot this result of `images.derive`, or of `vm_image.write`."""
        if not Path(layer).is_dir():
            raise RigError(f"There is no layer at {layer}.")
        self.call("use_prebuilt", layer=str(Path(layer).resolve()))
        self.prebuilt.unlink(missing_ok=True)
        self.prebuilt.symlink_to(Path(layer).resolve())

    def environment(self, user="demo"):
        """The caller's environment, with the login of `demo`, `colleague` or `admin`, and the `openstack` command."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("OS_") and not name.lower().endswith("_proxy")
        }
        login = {f"OS_{name.upper()}": value for name, value in layout.login(user).items()}
        return kept | login | {"PATH": f"{os.environ['PATH']}:{software.openstack().with_name('cli')}"}

    def connect(self, user="demo"):
        """An openstacksdk connection, for a thread that has entered the hub."""
        self._require_hub()
        authority = str(self.folder / config.AUTHORITY)
        return openstack.connect(**layout.login(user), cacert=authority, load_envvars=False, load_yaml_config=False)

    def enter(self):
        """Moves this thread, and its later threads and children, into the hub's network.

        To undo it, call `close()` on the result, or use it in a `with`.
        """
        with contextlib.ExitStack() as stack:
            before = stack.enter_context(Path("/proc/thread-self/ns/net").open())
            with Path(f"/proc/{self.hub_pid()}/ns/net").open() as hub:
                system.join(hub, system.CLONE_NEWNET)
            stack.callback(system.join, before, system.CLONE_NEWNET)
            return stack.pop_all()

    def run(self, *command, user="demo", **options):
        """Runs a command in the hub, with a login."""
        options = {"capture_output": True, "text": True, "env": self.environment(user)} | options
        return subprocess.run(["nsenter", f"--target={self.hub_pid()}", "--net", *map(str, command)], **options)

    def node(self, server):
        """By id or name. Of several with one name, the newest."""
        return Node(self, self.call("find", server=server))

    def route_floating_ips(self):
        """Makes the floating addresses work from the hub, as Neutron has them now. Returns each with its target."""
        with self.enter(), self.connect("admin") as admin:
            routes = {ip.floating_ip_address: ip.fixed_ip_address for ip in admin.network.ips() if ip.fixed_ip_address}
        self.call("route_floating", addresses=routes)
        return routes

    def connections(self):
        """Every flow that was opened, or tried, across the bridges. A floating address appears as its target."""
        return {Flow(*flow) for flow in self.call("flows")}

    def forget_connections(self):
        self.call("forget_flows")

    @contextlib.contextmanager
    def scheduler_held(self):
        (mark := self.folder / layout.SCHEDULER_HELD).touch()
        try:
            yield
        finally:
            mark.unlink()

    @contextlib.contextmanager
    def snapshots_forbidden(self):
        """Nova's policy refuses `createImage` to everyone, with 403."""
        self._set_nova_policy({"os_compute_api:servers:create_image": "!"})
        try:
            yield
        finally:
            self._set_nova_policy({})

    def _set_nova_policy(self, rules):
        file = self.folder / config.NOVA_POLICY
        (draft := file.with_suffix(".new")).write_text(json.dumps(rules))
        newer = file.stat().st_mtime + 1  # Two writes within one tick of the clock would look like one.
        os.utime(draft, (newer, newer))
        draft.replace(file)

    def snapshot_folders(self, image):
        """By id or name: the files that its server had changed, then all of Docker's data if there is any.

        A deleted file is a character device there. Links are the node's, so a search must not follow them.
        """
        with self.enter(), self.connect("admin") as admin:
            name = admin.image.find_image(image, ignore_missing=False).properties.get(layout.IMAGE_PROPERTY)
        if folders := name and snapshots.parts(self.folder, name):
            return folders
        raise RigError(f"The image {image} is not a snapshot of a server that boots.")

    def call(self, action, **arguments):
        return control.call(self.folder, action, **arguments)

    def hub_pid(self):
        if pid := self._pid("hub"):
            return pid
        raise RigError(f"No cloud runs in {self.folder}.")

    def _require_hub(self):
        if not Path("/proc/thread-self/ns/net").samefile(f"/proc/{self.hub_pid()}/ns/net"):
            raise RigError("The cloud's addresses exist only in its hub. Call `cloud.enter()` first.")

    def _pid(self, name):
        try:
            pid, started = json.loads((self.folder / holder.RECORD).read_text())[name]
        except FileNotFoundError:
            return None
        return pid if holder.started(pid) == started else None

    def _answers(self):
        try:
            return self.call("flows") is not None
        except OSError:
            return False

    def _reset_folder(self):
        if self._pid("hub"):
            raise RigError(f"A cloud runs in {self.folder} already.")
        if (self.folder / holder.RECORD).exists():
            for name in ("state", "servers", "volumes", snapshots.FOLDER, "log"):
                shutil.rmtree(self.folder / name, ignore_errors=True)
            (self.folder / control.SOCKET).unlink(missing_ok=True)
        (self.folder / "log").mkdir(parents=True)
        shutil.copytree(software.seed(), self.folder / "state")


class Node:
    def __init__(self, cloud, found):
        self._cloud, self.id, self.name = cloud, found["id"], found["name"]
        self.address = next(iter(found["addresses"]), None)
        self._virtual = found["virtual"]

    def command(self, *command):
        """The command line that runs this as root in the node. A VM must have the default `admin_user`, and be up."""
        if not (pid := self._cloud.call("find", server=self.id)["pid"]):
            raise RigError(f"{self.name} is off, or has an image that boots nothing.")
        if self._virtual:
            remote = shlex.join(["sudo", "env", "-i", "--chdir=/", *NODE_ENVIRONMENT, *map(str, command)])
            hub = ("nsenter", f"--target={self._cloud.hub_pid()}", "--net")
            return [*hub, *VM_LOGIN, f"-i{self._cloud.key}", self.address, remote]
        # The node's id is one of the cloud's process namespace.
        hub = ("nsenter", f"--target={self._cloud.hub_pid()}", "--pid", "--mount")
        return [*hub, "nsenter", f"--target={pid}", "--all", "env", "-i", *NODE_ENVIRONMENT, *map(str, command)]

    def run(self, *command, **options):
        """Options are those of `subprocess.run`."""
        return subprocess.run(self.command(*command), **{"capture_output": True, "text": True} | options)

    def console(self):
        return self._cloud.call("console", server=self.id)

    def cut_off(self):
        """Its packets vanish, though its link stays up. That lasts through a reboot."""
        self._cloud.call("connect", server=self.id, connected=False)

    def reconnect(self):
        self._cloud.call("connect", server=self.id, connected=True)

    def hold_volumes(self):
        """When Nova next starts this VM, it boots without its volumes."""
        self._cloud.call("hold_volumes", server=self.id, held=True)

    def release_volumes(self):
        self._cloud.call("hold_volumes", server=self.id, held=False)
