"""Services: their units, which restart them, and starting them only when something has changed."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from condor_mesos.errors import SetupError
from condor_mesos.provision import host

UNITS, STAMPS = Path("/etc/systemd/system"), host.STATE / "applied"
GIVE_UP_AFTER = 5  # Restarts, while a new service is awaited.

Section = Mapping[str, object]


@dataclass(frozen=True)
class Service:
    name: str
    command: Sequence[object] = ()  # With none, the package's own unit is kept, and amended.
    files: Sequence[Path] = ()  # It must hear of a change to these.
    reloads: bool = False  # It can, without a restart.
    restarts_itself: bool = False  # The package's unit says so already.
    unit: Section = field(default_factory=dict)
    service: Section = field(default_factory=dict)

    def text(self) -> str:
        unit = {"Wants": "network-online.target", "After": "network-online.target", "StartLimitIntervalSec": 0}
        service: dict[str, object] = {} if self.restarts_itself else {"Restart": "always", "RestartSec": 2}
        if self.command:
            words = (json.dumps(str(word)).replace("%", "%%").replace("$", "$$") for word in self.command)
            service |= {"ExecStart": " ".join(words), "SyslogIdentifier": self.name, "LimitNOFILE": 65536}
        return ini(Unit=unit | {**self.unit}, Service=service | {**self.service}, Install=AT_BOOT)


AT_BOOT = {"WantedBy": "multi-user.target"}


def ini(**sections: Section) -> str:
    """A list gives its key once for each item."""
    lines = []
    for name, values in sections.items():
        lines.append(f"[{name}]\n")
        for key, value in values.items():
            lines += [f"{key}={item}\n" for item in (value if isinstance(value, list) else [value])]
    return "".join(lines)


def start(service: Service) -> None:
    unit, text = f"{service.name}.service", service.text()
    host.write(UNITS / (unit if service.command else f"{unit}.d/condor-mesos.conf"), text)
    # systemd gives up on a service whose volume is late or has gone, and would not start it when the volume comes.
    linked = [link(unit_of(folder, "mount"), unit) for folder in str(service.unit.get("RequiresMountsFor", "")).split()]
    stamp = hashlib.sha256(b"\0".join([text.encode(), *(file.read_bytes() for file in service.files)])).hexdigest()
    if (file := STAMPS / unit).exists() and file.read_text() == stamp:
        if any(linked):
            host.run("systemctl", "daemon-reload")
        control("start", unit)
        return
    enable(unit)
    host.run("systemctl", "daemon-reload")
    control("reload-or-restart" if service.reloads else "restart", unit)
    host.write(file, stamp)


def stop(name: str) -> None:
    """If it was started here."""
    if (stamp := STAMPS / f"{name}.service").exists():
        host.run("systemctl", "disable", "--now", stamp.name)
        stamp.unlink()


def unit_of(path: str | Path, kind: str) -> str:
    return host.run("systemd-escape", "--path", f"--suffix={kind}", path).strip()


def define_mount(what: str | Path, where: Path, **options: object) -> str:
    return define(unit_of(where, "mount"), ini(Mount={"What": what, "Where": where, **options}, Install=AT_BOOT))


def start_with(trigger: str, unit: str) -> None:
    """Whenever the trigger starts, so does the unit."""
    if link(trigger, unit):
        host.run("systemctl", "daemon-reload")


def link(trigger: str, unit: str) -> bool:
    """Returns whether the link is new, in which case systemd has yet to read it."""
    if new := not (path := UNITS / f"{trigger}.wants" / unit).is_symlink():
        path.parent.mkdir(exist_ok=True)
        path.symlink_to(UNITS / unit)
    return new


def enable(unit: str) -> None:
    """For the next boot. A reload is the slowest part of starting most services, and this needs none."""
    host.run("systemctl", "enable", "--no-reload", unit)


def daily(name: str, command: str) -> None:
    host.write(UNITS / f"{name}.service", ini(Service={"Type": "oneshot", "ExecStart": command, "Nice": 10}))
    timer = {"OnActiveSec": "1d", "OnUnitInactiveSec": "1d"}
    bring_up(define(f"{name}.timer", ini(Timer=timer, Install={"WantedBy": "timers.target"})))


def mount(what: str | Path, where: Path, **options: object) -> None:
    bring_up(define_mount(what, where, **options))


def listen(name: str, address: str | Path, command: str | Path) -> None:
    """Runs the command for each connection, as its standard input and output."""
    once = {"ExecStart": command, "StandardInput": "socket", "StandardError": "journal", "RuntimeMaxSec": 45}
    quiet = {"CollectMode": "inactive-or-failed"}
    host.write(UNITS / f"{name}@.service", ini(Unit=quiet, Service=once | {"LogLevelMax": "notice"}))
    # A burst of connections would otherwise fail the socket for good.
    socket = {"ListenStream": address, "Accept": "yes", "MaxConnections": 16, "TriggerLimitIntervalSec": 0}
    bring_up(define(f"{name}.socket", ini(Socket=socket, Install=AT_BOOT)))


def define(unit: str, text: str) -> str:
    host.write(UNITS / unit, text)
    host.run("systemctl", "daemon-reload")
    return unit


def bring_up(unit: str) -> None:
    enable(unit)
    control("start", unit)


def control(verb: str, unit: str) -> None:
    if not host.succeeds("systemctl", verb, unit):
        raise failure(unit)


def failure(unit: str) -> SetupError:
    """The program's own last words, or else systemd's."""
    journal = ("journalctl", "--boot", "--lines=5", "--output=cat", "--quiet")
    output = host.run(*journal, f"_SYSTEMD_UNIT={unit}") or host.run(*journal, f"--unit={unit}")
    return SetupError(f"{unit} does not stay up: {output.strip()[-host.TAIL :]}")


def wait(name: str, ready: Callable[[], object], failing: str, *errors: type[Exception]) -> None:
    """Until the service is ready, or shows that it never will be. `errors` mean not yet."""

    def restarts() -> int:
        return int(host.run("systemctl", "show", "--value", "--property=NRestarts", name))

    def settled() -> bool:
        with contextlib.suppress(OSError, *errors):
            if ready():
                return True
        if restarts() - before >= GIVE_UP_AFTER:
            raise failure(f"{name}.service")
        return False

    before = restarts()
    host.wait(settled, failing)
