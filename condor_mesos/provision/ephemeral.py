"""A flavor's ephemeral disk as an agent's scratch space.

Nova labels it `ephemeral0`, unless it is a logical volume, and names its device in the metadata. It comes as ext4, as
vfat or blank, and cloud-init mounts it at /mnt. Docker cannot work on vfat, so an empty one is made anew.
"""

import json
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from condor_mesos.errors import SetupError
from condor_mesos.provision import disks, host

NOVAS_LABEL, OUR_LABEL = "ephemeral0", "condor-scratch"
BY_LABEL, FSTAB = Path("/dev/disk/by-label"), Path("/etc/fstab")
INSTANCE_DATA = Path("/run/cloud-init/instance-data.json")  # cloud-init's copy of the metadata.
FILE_SYSTEMS = ("vfat", "ext2", "ext3", "ext4", "xfs")  # Those that Nova makes for Linux.
VOLUME_SERIAL = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-")  # A Cinder volume has its id there.


class Disk(NamedTuple):
    device: Path
    label: str
    kind: str  # Of its file system or partition table. Empty if it is blank.


class UnusableError(SetupError):
    """There is no such disk, or it is someone else's."""


def prepare() -> Path:
    """Returns its ext4, by its label, since devices can change names at a reboot."""
    if not (disk := find()):
        raise UnusableError("There is no ephemeral disk")
    if disk.label != OUR_LABEL:
        clear(disk)
    return BY_LABEL / OUR_LABEL


def find() -> Disk | None:
    """Nova's name for a device need not be the kernel's, so it counts only for a disk with no label."""
    listing = host.attempt("lsblk", "--json", "--nodeps", "--paths", "--output=NAME,TYPE,RO,SERIAL").stdout
    found = [
        probe(Path(one["name"]))
        for one in json.loads(listing or "{}").get("blockdevices", ())
        if one["type"] == "disk" and not one["ro"] and not VOLUME_SERIAL.match(one["serial"] or "")
        if Path(one["name"]).exists()  # A container lists its machine's disks too.
    ]
    by_label, named = {disk.label.lower(): disk for disk in found}, named_by_nova()
    unlabelled = (disk for disk in found if disk.device.name == named and not disk.label)
    return by_label.get(OUR_LABEL) or by_label.get(NOVAS_LABEL) or next(unlabelled, None)


def probe(device: Path) -> Disk:
    result = host.attempt("blkid", "--probe", "--output=export", device)
    tags = dict(line.partition("=")[::2] for line in result.stdout.splitlines())
    blank = result.returncode == disks.NO_SIGNATURE and not result.stderr
    return Disk(device, tags.get("LABEL", ""), "" if blank else tags.get("TYPE") or tags.get("PTTYPE") or "data")


def named_by_nova() -> str:
    try:
        source = json.loads(INSTANCE_DATA.read_text())["ds"]
        return Path((source.get("ec2_metadata") or source["ec2-metadata"])["block-device-mapping"][NOVAS_LABEL]).name
    except (OSError, ValueError, LookupError, TypeError):
        return ""


def clear(disk: Disk) -> None:
    """Formats it, if it is blank or has a file system with no file."""
    device = disk.device
    if disk.kind not in ("", *FILE_SYSTEMS):
        raise UnusableError(f"The ephemeral disk {device} holds {disk.kind}")
    places = host.attempt(
        "findmnt", "--noheadings", "--list", "--output=TARGET", "--source", device
    ).stdout.splitlines()
    if places[1:] or places[:1] == ["/"] or (disk.kind and holds_files(device, places)):
        raise UnusableError(f"The ephemeral disk {device} holds files")
    if places and not host.succeeds("umount", places[0]):
        raise UnusableError(f"The ephemeral disk {device} is in use at {places[0]}")
    drop_from_fstab(device)
    host.run("mkfs.ext4", "-q", "-F", "-m", "1", "-L", OUR_LABEL, device)  # One -F does not override a mount.


def holds_files(device: Path, places: list[str]) -> bool:
    """One that cannot be looked into counts as full."""
    if places:
        return not is_empty(Path(places[0]))
    place = Path(tempfile.mkdtemp())
    try:
        if not host.succeeds("mount", "--read-only", device, place):
            return True
        try:
            return not is_empty(place)
        finally:
            host.run("umount", place)
    finally:
        place.rmdir()  # Never with its content, which would be the disk's.


def is_empty(root: Path) -> bool:
    return all(one.name == "lost+found" and one.is_dir() and not any(one.iterdir()) for one in root.iterdir())


def drop_from_fstab(device: Path) -> None:
    """cloud-init writes its line once. At the next boot, that would mount the disk a second time, or wait for it."""

    def names_it(line: str) -> bool:
        source = next(iter(line.split()), "#")
        if re.match("(LABEL|UUID)=", source):
            source = host.attempt("findfs", source).stdout.strip()
        return source.startswith("/") and Path(source).resolve() == device.resolve()

    lines = FSTAB.read_text().splitlines(keepends=True) if FSTAB.exists() else []
    if (kept := [line for line in lines if not names_it(line)]) != lines:
        host.write(FSTAB, "".join(kept))
        host.run("systemctl", "daemon-reload")
