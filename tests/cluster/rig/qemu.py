"""One QEMU process, which emulates its processors and so needs no KVM."""

import contextlib
import json
import re
import socket
import subprocess
from pathlib import Path

from tests.harness import wait_for

from . import system
from .plane.control import RigError

KERNEL, INITRD, DISK, SCRATCH = "vmlinuz", "initrd", "disk.raw", "scratch.raw"
"""The files of an image."""
ROOT, CONFIG_DRIVE, CONSOLE, MONITOR = "root.qcow2", "config.iso", "console.log", "qmp.sock"
"""The files of a server."""
KERNEL_FLAGS = (
    "root=/dev/vda rw console=ttyS0 quiet",
    # Hardening, self-tests and statistics only cost time here.
    "mitigations=off init_on_alloc=0 cryptomgr.notests psi=0",
    # Each switch between processes is costly, and with coarse timers Go's programs cause half as many.
    "highres=off",
    # With programs at the same addresses each time, QEMU reuses what it has translated.
    "norandmaps",
    # A busy host must not look like a broken clock, a hung processor or a unit that fails to start.
    "tsc=reliable no_timer_check nowatchdog systemd.default_timeout_start_sec=900",
)
HARDWARE = (
    *("-nodefaults", "-display", "none", "-accel", "tcg,tb-size=1024"),
    # The default processor lacks x86-64-v2. Unlike q35, this board takes a hot-plugged disk with no spare ports.
    *("-cpu", "Westmere", "-machine", "pc"),
    *("-chardev", f"file,id=console,path={CONSOLE},append=on", "-serial", "chardev:console"),
    *("-qmp", f"unix:{MONITOR},server=on,wait=off", "-device", "virtio-rng-pci"),
    *("-drive", f"if=none,id=root,file={ROOT},format=qcow2,cache=unsafe,discard=unmap"),
    *("-drive", f"if=none,id=config,file={CONFIG_DRIVE},format=raw,readonly=on"),
    *("-device", "virtio-blk-pci,drive=root", "-device", "virtio-blk-pci,drive=config"),
)


class Qemu:
    """A reboot inside the guest keeps the process, and a poweroff ends it. A volume is a raw file, named for its id."""

    def __init__(self, image, folder, cpus, memory, macs_by_tap, volumes):
        command = ["qemu-system-x86_64", *HARDWARE, "-smp", str(cpus), "-m", str(memory)]
        command += ["-kernel", image / KERNEL, "-initrd", image / INITRD, "-append", _kernel_flags()]
        for tap, mac in macs_by_tap.items():
            command += ["-netdev", f"tap,id={tap},ifname={tap},script=no,downscript=no"]
            command += ["-device", f"virtio-net-pci,netdev={tap},mac={mac},romfile="]
        for volume in volumes:
            command += ["-blockdev", json.dumps(_backend(volume)), "-device", json.dumps(_device(volume))]
        self._monitor, log = folder / MONITOR, folder / "qemu.log"
        with log.open("a") as file:
            self._process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        wait_for(lambda: not self.pid or self._succeeds("query-status"), interval=0.05)
        if not self.pid:
            raise RigError(f"QEMU ended at its start. {system.tail(log)}")

    @property
    def pid(self):
        return self._process.pid if self._process.poll() is None else None

    def shut_down(self, seconds):
        """Presses the power button, and gives the guest this long to act on it."""
        self._ask("system_powerdown")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def plug(self, volume):
        self._ask("blockdev-add", _backend(volume))
        self._ask("device_add", _device(volume))

    def unplug(self, volume, seconds):
        """QEMU can close the file only once the guest has let go of the device."""
        self._ask("device_del", {"id": _name(volume)})
        wait_for(lambda: not self.pid or self._succeeds("blockdev-del", {"node-name": _name(volume)}), seconds)

    def resize(self, volume):
        """Tells the guest the size that the file has now."""
        self._ask("block_resize", {"node-name": _name(volume), "size": volume.stat().st_size})

    def _succeeds(self, command, arguments=None):
        try:
            self._ask(command, arguments)
        except (OSError, RigError):
            return False
        return True

    def _ask(self, command, arguments=None):
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as lines:
            connection.connect(str(self._monitor))
            for request in ({"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments or {}}):
                print(json.dumps(request), file=lines, flush=True)
                replies = (one for one in map(json.loads, lines) if "return" in one or "error" in one)
                if error := next(replies, {"error": {"desc": "QEMU has ended."}}).get("error"):
                    raise RigError(f"{command} failed: {error['desc']}")


def _kernel_flags():
    """The guest reads the host's cycle counter. On a busy host it would mismeasure its rate, and its clock would race.

    Linux on x86 gives twice that rate, in MHz, as its BogoMIPS.
    """
    bogomips = float(re.search(r"bogomips\s*: (\S+)", Path("/proc/cpuinfo").read_text())[1])
    return " ".join([*KERNEL_FLAGS, f"tsc_early_khz={round(bogomips * 500)}"])


def _name(volume):
    """QEMU's names start with a letter, and have at most 31 characters."""
    return f"v{volume.stem[:30]}"


def _backend(volume):
    file = {"driver": "file", "filename": str(volume)}
    return {"driver": "raw", "node-name": _name(volume), "file": file, "cache": {"no-flush": True}, "discard": "unmap"}


def _device(volume):
    """As in Nova, the serial is the volume's id, of which virtio keeps 20 characters."""
    return {"driver": "virtio-blk-pci", "id": _name(volume), "drive": _name(volume), "serial": volume.stem}
