"""The data volume as a group's storage: the queue's reserve, the common folder, and who uses what."""

import pwd
import re
import subprocess
from collections import Counter
from pathlib import Path

from condor_mesos.errors import SetupError
from condor_mesos.ledger import quotas, room
from condor_mesos.ledger.quotas import KIB, Amount, Quota
from condor_mesos.node.document import Document
from condor_mesos.node.storage import PROJECT, PROJECT_IN_HOMES
from condor_mesos.provision import disks, host, shares, systemd
from condor_mesos.provision.users import COMMON_GID, HOMES, VOLUME

PROJECT_UNIT = "project.mount"
MARK = "Workers take an empty shared folder for one that is not mounted, so this file stays.\n"

Uses = dict[int, Quota]


def device_of(document: Document) -> Path | None:
    """A node in a container has a folder for a volume, whose file system is not ours to manage."""
    return disks.device_of(document.data_volume) if document.data_volume else None


def keep_reserve(document: Document) -> None:
    """ext4 keeps its reserved blocks for root, as which the ledger runs, and for one more account: the schedd's."""
    device = device_of(document)
    if document.storage.home_quota and not (device and quotas.supported()):
        cause = quotas.NO_MODULE if device else "the data volume is not a block device"
        raise SetupError(f"home_quota cannot be kept, since {cause}. Or leave home_quota out")
    if not device:
        return
    host.system_account("condor")
    uid = pwd.getpwnam("condor").pw_uid
    raise_reserve(device, uid)
    host.run("mount", f"--options=remount,resuid={uid}", VOLUME)  # The kernel read the account when it mounted.


def raise_reserve(device: Path, uid: int) -> None:
    """It works while the volume is mounted. A larger reserve that the operator has set stays."""
    found = {name: int(value) for name, value in re.findall(r"(?m)^(.+): +(\d+)", host.run("dumpe2fs", "-h", device))}
    block, reserved = found["Block size"], found["Reserved block count"]
    blocks = max(reserved, room.reserve(Amount(found["Block count"] * block)).bytes // block)
    if (blocks, uid) != (reserved, found["Reserved blocks uid"]):
        host.run("tune2fs", "-r", str(blocks), "-u", str(uid), device)


def open_project(document: Document) -> None:
    source, place = HOMES / PROJECT_IN_HOMES, Path(PROJECT)
    ours = (unit := systemd.UNITS / PROJECT_UNIT).exists() and f"What={source}\n" in unit.read_text()
    if not document.has_project:
        if ours:  # Like any shared folder that is removed, it stays mounted until the next boot.
            host.run("systemctl", "disable", PROJECT_UNIT)
        return
    make_project(source)
    if not ours and unit.exists():  # It is what shared_mounts had there.
        shares.detach(place)
    if place.is_dir() and not place.samefile(source) and (disks.mounted(place) or any(place.iterdir())):
        raise SetupError(f"{place} is in use on the schedd node. Move it away, or set project_folder to false")
    systemd.mount(source, place, Type="none", Options="bind,nofail")
    systemd.start_with(systemd.unit_of(VOLUME, "mount"), PROJECT_UNIT)


def make_project(folder: Path) -> None:
    """New files get the common group, which the default ACL lets write whatever the umask is.

    It is made once, so the operator may change its modes. No user can delete a folder of root's that holds a file.
    """
    if not folder.exists():
        host.write((draft := folder.with_suffix(".new")) / ".keep/README", MARK)
        host.run("setfacl", "--default", "--modify=u::rwx,g::rwx,o::rx", draft)
        host.run("chgrp", str(COMMON_GID), draft)
        draft.chmod(0o2775)
        draft.rename(folder)


def uses() -> tuple[Uses, Uses]:
    """By owner and by group. Without quotas, every file has to be looked at."""
    if quotas.are_on(VOLUME):
        return quotas.read(VOLUME, "user"), quotas.read(VOLUME, "group")
    return scan(VOLUME)


def scan(folder: Path) -> tuple[Uses, Uses]:
    """A file with several names counts once. One that goes meanwhile is passed over."""
    sizes, files, linked = Counter[tuple[str, int]](), Counter[tuple[str, int]](), set()
    command = ["find", str(folder), "-xdev", "-printf", r"%i %n %U %G %k\n"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as find:
        for inode, links, uid, gid, kibibytes in (map(int, line.split()) for line in find.stdout or ()):
            if inode not in linked:
                linked.update([inode] if links > 1 else [])
                for key in (("user", uid), ("group", gid)):
                    sizes[key] += kibibytes * KIB
                    files[key] += 1

    def by(kind: str) -> Uses:
        return {key[1]: Quota(Amount(sizes[key], files[key])) for key in files if key[0] == kind}

    return by("user"), by("group")


def use_of(account: pwd.struct_passwd, owners: Uses, groups: Uses) -> dict[str, int | None]:
    """All are null if nothing could be read, since the volume always holds root's files."""
    if not owners:
        return dict.fromkeys(("home_bytes", "home_quota_bytes", "project_bytes", "files"))
    own, home = owners.get(account.pw_uid, Quota()), groups.get(account.pw_gid, Quota())
    return {
        "home_bytes": home.used.bytes,
        "home_quota_bytes": home.limit.bytes or None,
        "project_bytes": max(0, own.used.bytes - home.used.bytes),
        "files": own.used.files,
    }
