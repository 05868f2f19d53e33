"""Cinder volumes as file systems."""

from pathlib import Path

from condor_mesos.errors import SetupError
from condor_mesos.provision import host, systemd

BY_ID = Path("/dev/disk/by-id")
SERIAL_LENGTH = 20  # virtio cuts a volume's id there.
NO_SIGNATURE = 2


def device_of(volume: str) -> Path | None:
    found = sorted(link for link in BY_ID.glob(f"*{volume[:SERIAL_LENGTH]}*") if "-part" not in link.name)
    return found[0] if found else None


def prepare(device: Path) -> None:
    """Only a device on which blkid recognises nothing at all is formatted."""
    with device.open("rb") as disk:  # blkid answers the same for one that it cannot read.
        disk.read(1)
    probe = host.attempt("blkid", "--probe", "--output=value", "--match-tag=TYPE", "--match-tag=PTTYPE", device)
    if probe.returncode == NO_SIGNATURE and not probe.stderr:
        host.run("mkfs.ext4", "-q", "-m", "1", device)
    elif (found := " ".join((probe.stdout + probe.stderr).split())) != "ext4":
        raise SetupError(f"{device} holds {found or 'data'}, not ext4, and is left as it is. Check data_volume_id")


def mount(volume: str, where: Path) -> None:
    """Waits for the cloud to attach it. One that has grown is filled, and one that is late is mounted on arrival."""
    host.wait(lambda: device_of(volume) or mounted(where), f"the volume {volume} is not attached")
    if device := device_of(volume):
        if not mounted(where):
            prepare(device)
        attach(device, where)
        host.run("resize2fs", device)


def attach(device: Path, where: Path) -> None:
    """Mounts it now, and whenever it appears."""
    if not mounted(where):
        systemd.mount(device, where, Type="ext4", Options="nofail,nosuid,nodev")
    systemd.start_with(systemd.unit_of(device, "device"), systemd.unit_of(where, "mount"))


def mounted(where: Path) -> bool:
    return host.succeeds("mountpoint", "--quiet", where)
