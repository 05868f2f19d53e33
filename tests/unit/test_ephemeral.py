"""A flavor's ephemeral disk: how an agent takes it, and how the planner counts it.

Each disk is a file, for the real blkid and mkfs. A folder stands for what a mount of it would show.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from condor_mesos.cloud.project import Flavor
from condor_mesos.deploy import checks, needs
from condor_mesos.errors import SetupError
from condor_mesos.planner import plan
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Cloud, Hardware
from condor_mesos.planner.vms.pools import next_vms_of, spec_of
from condor_mesos.provision import agent, disks, ephemeral, host
from condor_mesos.settings import Settings
from tests.unit import builders
from tests.unit.builders import NOW

GB = 1024
ROOT_LINE = "/dev/none / ext4 defaults 0 1\n"


class Node:
    def __init__(self, folder):
        self.folder, self.serials, self.mounts, self.files = folder, {}, {}, {}
        self.busy = self.unmountable = False
        self.attached = []
        ephemeral.FSTAB.write_text(ROOT_LINE)

    def add(self, name, kind="", label="", serial=None, files=(), mounted=False, named=False):
        (device := self.folder / name).write_bytes(bytes(4 * 2**20))
        if kind == "vfat":
            device.write_bytes(fat(label).ljust(4 * 2**20, b"\0"))
        elif kind:
            command = ["mkswap"] if kind == "swap" else [f"mkfs.{kind}", "-q"]
            subprocess.run([*command, "-L", label, device], check=True, capture_output=True)
        self.serials[device], self.files[device] = serial, files
        if mounted:
            self._mount(device, place := self.folder / "mnt")
            ephemeral.FSTAB.write_text(f"{ROOT_LINE}{device}\t{place}\tauto\tdefaults,comment=cloudconfig\t0\t2\n")
        if named:
            mapping = {"block-device-mapping": {"ephemeral0": f"/dev/{name}"}}
            ephemeral.INSTANCE_DATA.write_text(json.dumps({"ds": {"ec2_metadata": mapping}}))
        return device

    def _mount(self, device, place):
        (place / "lost+found").mkdir(parents=True)
        for name in self.files[device]:
            (place / name).touch()
        self.mounts[place] = device

    def answer(self, *command):
        """The exit status and the output of a command that would need a real device."""
        match command:
            case ("lsblk", *_):
                rows = [
                    {"name": str(one), "type": "disk", "ro": False, "serial": id} for one, id in self.serials.items()
                ]
                return 0, json.dumps({"blockdevices": rows})
            case ("findmnt", *_, device):
                return 0, "".join(f"{place}\n" for place, source in self.mounts.items() if source == device)
            case ("mount", "--read-only", device, place) if not self.unmountable:
                self._mount(device, place)
                return 0, ""
            case ("umount", place) if not self.busy:
                del self.mounts[place := Path(place)]
                shutil.rmtree(place)
                place.mkdir()
                return 0, ""
            case ("systemctl", "daemon-reload"):
                return 0, ""
        return 1, ""

    def set_up(self):
        """Returns the disks that it has changed."""
        before = {device: device.read_bytes() for device in self.serials}
        agent.mount_scratch(None)
        return [device for device, content in before.items() if device.read_bytes() != content]


def fat(label):
    """The boot sector and the root folder of an empty FAT16, since mkfs.vfat may not be installed."""
    name = label.encode().ljust(11)
    geometry = bytes.fromhex("0002 01 0100 02 0002 0020 f8 2000 2000 4000 00000000 00000000 80 00 29 01020304")
    boot = (b"\xeb\x3c\x90mkfs.fat" + geometry + name + b"FAT16   ").ljust(510, b"\0") + b"\x55\xaa"
    return boot.ljust(65 * 512, b"\0") + (name + b"\x08" if label else b"")


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/sbin:/sbin", prepend=":")
    for module, name in (
        (ephemeral, "FSTAB"),
        (ephemeral, "INSTANCE_DATA"),
        (agent, "SCRATCH"),
        (agent, "SCRATCH_VOLUME"),
    ):
        monkeypatch.setattr(module, name, tmp_path / name.lower())
    own, real = Node(tmp_path), host.attempt

    def attempt(*command):
        if command[0] in ("blkid", "mkfs.ext4"):
            assert command[-1].parent == tmp_path
            return real(*command)
        return subprocess.CompletedProcess(command, *own.answer(*command), "")

    monkeypatch.setattr(host, "attempt", attempt)
    monkeypatch.setattr(host, "write", lambda path, text: path.write_text(text))
    monkeypatch.setattr(disks, "attach", lambda device, _: own.attached.append(device.name))
    return own


@pytest.mark.parametrize(
    "how",
    [
        {"kind": "vfat", "label": "ephemeral0", "mounted": True},
        {"kind": "vfat", "label": "EPHEMERAL0"},
        {"kind": "ext4", "label": "ephemeral0", "mounted": True, "serial": "drive-scsi0-0-0-1"},
        {"kind": "ext4", "mounted": True, "named": True},
        {"named": True},
    ],
    ids=str,
)
def test_an_empty_one_is_formatted_once_however_it_comes_and_no_other_disk_is(node, how):
    node.add("vda", "ext4", "root")
    node.add("vdb", "swap")
    node.add("vdc")
    device = node.add("vdd", **how)
    assert node.set_up() == [device]
    assert ephemeral.probe(device) == (device, "condor-scratch", "ext4")
    assert (node.mounts, node.attached, ephemeral.FSTAB.read_text()) == ({}, ["condor-scratch"], ROOT_LINE)
    assert agent.scratch_volume() and node.set_up() == []


@pytest.mark.parametrize(
    ("how", "trouble", "said"),
    [
        ({"kind": "vfat", "label": "ephemeral0", "files": [".data"], "mounted": True}, "", "holds files"),
        ({"kind": "ext4", "label": "ephemeral0", "files": ["data"]}, "", "holds files"),
        ({"kind": "ext4", "named": True, "files": ["lost+found/#12"]}, "", "holds files"),
        ({"kind": "ext4", "label": "ephemeral0"}, "unmountable", "holds files"),
        ({"kind": "ext4", "label": "ephemeral0", "mounted": True}, "busy", "is in use"),
        ({"kind": "swap", "named": True}, "", "holds swap"),
        ({"kind": "ext4", "label": "mine", "named": True}, "", "no ephemeral disk"),
        ({"named": True, "serial": "997263da-7d89-41b5-9"}, "", "no ephemeral disk"),
        ({}, "", "no ephemeral disk"),
    ],
    ids=str,
)
def test_a_disk_that_may_be_someones_is_left_as_it_is_and_jobs_get_the_root_disk(node, capsys, how, trouble, said):
    node.add("vdb", **how)
    setattr(node, trouble, True)
    before = dict(node.mounts), ephemeral.FSTAB.read_text()
    assert (node.set_up(), node.attached, agent.scratch_volume()) == ([], [], "")
    assert (node.mounts, ephemeral.FSTAB.read_text()) == before
    assert said in capsys.readouterr().out


def test_an_agent_that_has_begun_on_its_root_disk_stays_there(node):
    node.add("vdb", "ext4", "ephemeral0")
    (agent.SCRATCH / "mesos").mkdir(parents=True)
    assert (node.set_up(), node.attached) == ([], [])


def test_a_scratch_volume_comes_first(node, monkeypatch):
    node.add("vdb", "ext4", "ephemeral0")
    agent.SCRATCH_VOLUME.write_text("997263da\n")
    monkeypatch.setattr(disks, "mount", lambda volume, _: node.attached.append(volume))
    assert (node.set_up(), node.attached) == ([], ["997263da"])


def test_a_disk_that_the_cloud_has_renewed_is_taken_again_and_one_that_is_gone_fails_the_step(node):
    for _ in range(2):
        device = node.add("vdb", "vfat", "ephemeral0")
        assert node.set_up() == [device]
    node.serials.clear()
    with pytest.raises(SetupError, match="no ephemeral disk"):
        node.set_up()


IO = Hardware(Resources(16, 78 * GB, 20 * GB), "revision", 700 * GB)


def settings_with(**pool):
    return Settings(pools={"io": {"flavor": "io.700GB", **pool}}, spare_cores=0)


@pytest.mark.parametrize(
    ("pool", "disk", "quota"),
    [({}, 700, 0), ({"root_volume_size": "40 GB"}, 700, 40), ({"scratch_volume_size": "100 GB"}, 100, 100)],
)
def test_the_next_vm_offers_it_unless_the_pool_has_a_scratch_volume_and_it_takes_no_quota(pool, disk, quota):
    next_vm = next_vms_of(Cloud(hardware={"io": IO}), {}, settings_with(**pool))["io"]
    assert (next_vm.profile.total.disk, next_vm.uses[-1]) == (disk * GB, quota)


def test_jobs_that_need_it_get_their_vms_from_zero():
    settings, cloud = settings_with(), Cloud(NOW + 10, hardware={"io": IO})
    future = builders.agent("io", *next_vms_of(cloud, {}, settings)["io"].profile.total, pool="io")
    jobs = builders.shape([future], settings, idle=3, disk=300 * GB)
    assert len(plan(builders.snapshot([], [jobs], cloud=cloud), settings, NOW).orders) == 2


@pytest.mark.parametrize(("pool", "counts"), [({}, False), ({"scratch_volume_size": "100 GB"}, True)])
def test_what_an_earlier_releases_vms_offered_counts_only_if_the_disk_stays_unused(pool, counts):
    settings, offered = settings_with(**pool), Resources(16, 70 * GB, 15 * GB)
    learned = {spec_of(settings, "io", Hardware(IO.size, IO.revision)): offered}
    assert (next_vms_of(Cloud(hardware={"io": IO}), learned, settings)["io"].profile.total == offered) is counts


@pytest.mark.parametrize(
    ("size", "volumes", "warned"),
    [(10, (0, 0), True), (30, (40, 0), True), (10, (0, 50), False), (0, (0, 0), False), (20, (0, 0), False)],
)
def test_check_warns_if_it_is_smaller_than_the_root_disk(size, volumes, warned):
    kind, flavor = needs.Machines("slave_flavor", "f", 1, volumes), Flavor("id", "f", 2, 4096, 20, ephemeral=size)
    assert bool([*checks.small_scratch(kind, flavor)]) is warned
