"""A disk that QEMU boots, made from the nodes' layers. It resembles Debian's cloud image.

It has no boot loader, and no netplan, whose start is slow under emulation: cloud-init writes networkd's files itself.
"""

import shutil
import tempfile
from pathlib import Path

from . import images, qemu, software, system

HOST_PACKAGES = ("qemu-system-x86", "qemu-utils", "genisoimage", "e2fsprogs")
DISK_SIZE, SCRATCH_SIZE = "10G", "3G"
# The guest unpacks its initrd under emulation, so that holds only what finds the root disk.
INSTALL = r"""
mkdir -p /etc/initramfs-tools/conf.d /usr/share/initramfs-tools/modules.d
printf 'MODULES=list\nCOMPRESS=gzip\n' >/etc/initramfs-tools/conf.d/small
printf 'virtio_pci\nvirtio_blk\n' >/usr/share/initramfs-tools/modules.d/virtio
# Lower layers may name a mirror that ran only while they were built, so the stock image's sources are used.
apt='apt-get -qq -o Dir::Etc::SourceList=/mnt/sources.list -o Dir::Etc::SourceParts=/dev/null'
$apt update
$apt install --no-install-recommends linux-image-cloud-amd64 udev apparmor libnss-myhostname $more
# This comes last, because it takes over /etc/resolv.conf.
$apt install --no-install-recommends systemd-resolved
$apt clean
"""
# With no other source in its list, cloud-init never asks a metadata address. An RSA key takes long under emulation.
CLOUD_CONFIG = """datasource_list: [ConfigDrive]
ssh_genkeytypes: [ed25519]
locale: false
resize_rootfs: false
growpart: {mode: 'off'}
"""
# Nobody types at a console, and a getty hangs up on those who write to it.
MASKED = ("getty.target", "e2scrub_reap.service")
# These have nothing to do here, yet each `systemctl daemon-reload` would start them all.
GENERATORS = (
    *("cryptsetup", "debug", "getty", "gpt-auto", "hibernate-resume", "integritysetup"),
    *("rc-local", "run", "system-update", "sysv", "veritysetup"),
)
FILES = {
    "etc/cloud/cloud.cfg.d/99-source.cfg": CLOUD_CONFIG,
    "etc/fstab": "/dev/vda / ext4 rw,discard,errors=remount-ro 0 1\n",
    "etc/resolv.conf": Path("/run/systemd/resolve/resolv.conf"),
    **{f"etc/systemd/system/{unit}": Path("/dev/null") for unit in MASKED},
    **{f"etc/systemd/system-generators/systemd-{name}-generator": Path("/dev/null") for name in GENERATORS},
}


def kernel_layer(below, packages=()):
    """What a virtual machine has and a container lacks, and the packages, as a layer on these."""
    script = f"more='{' '.join(packages)}'{INSTALL}"
    return images.derive("vm-kernel", "", script, {images.stock() / "etc/apt": "/mnt"}, below=below)


def write(folder, layers):
    """Fills the folder, which `Cloud.use_prebuilt` then takes. One of the layers must be from `kernel_layer`."""
    software.install_packages(HOST_PACKAGES)
    folder.mkdir(parents=True, exist_ok=True)
    for name, pattern in ((qemu.KERNEL, "boot/vmlinuz-*"), (qemu.INITRD, "boot/initrd.img-*")):
        (found,) = (file for layer in layers for file in layer.glob(pattern))
        shutil.copy(found, folder / name)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        work = Path(temporary)
        for name in ("upper", "overlay", "root"):
            (work / name).mkdir()
        images.write(work / "upper", FILES)
        images.give_to_node(work)
        # In a node's user namespace, the layers' shifted owners read as the ones that the disk must have.
        with system.user_namespace(f"0 {images.ROOT_UID} 65536") as namespace:
            system.run(
                *(*system.WITH_PARENT, "unshare", "--mount"),
                *images.on_overlay([*layers, images.stock()], work / "upper", work / "overlay", work / "root"),
                *("nsenter", f"--user={namespace}"),
                *("mke2fs", "-q", "-t", "ext4", "-d", "root", qemu.DISK, DISK_SIZE),
                cwd=work,
            )
        (work / qemu.DISK).replace(folder / qemu.DISK)


def write_scratch(folder, docker_data):
    """Adds what a blank scratch volume starts with. `docker_data` is from `engine.for_prebuild`."""
    (folder / qemu.SCRATCH).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as root:
        (inside := Path(root, "docker")).mkdir()
        script = 'mount --bind "$1" "$2"; shift 2; exec "$@"'
        bound = ("unshare", "--mount", "sh", "-ec", script, "-", docker_data, inside)
        system.run(*bound, "mke2fs", "-q", "-t", "ext4", "-d", root, folder / qemu.SCRATCH, SCRATCH_SIZE)
