"""`local up`, `local exec`, `local down` and `demo`."""

import os
import shlex
import shutil
import signal
from pathlib import Path

import click

from condor_mesos.cli import view
from condor_mesos.errors import LocalPoolError
from condor_mesos.local import processes
from condor_mesos.local.pool import Pool, Size, as_user
from condor_mesos.settings import file as settings_file
from condor_mesos.settings.units import count, parse_size

directory_option = click.option(
    "--dir", "directory", type=click.Path(path_type=Path), required=True, metavar="D", help="The pool's folder."
)


class Mebibytes(click.IntRange):
    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return int(super().convert(int(float(str(parse_size(value)))), param, ctx))
        except (ValueError, OverflowError) as error:
            self.fail(str(error), param, ctx)


def size_option(name: str, kind: click.IntRange, text: str) -> click.Option:
    default = Size.model_fields[name.replace("-", "_")].default
    unit = "MIB" if isinstance(kind, Mebibytes) else "N"
    return click.Option([f"--{name}"], type=kind, metavar=unit, help=f"{text} A new pool has {default}.")


def clean_up_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


@click.group(epilog="Example: condor-mesos local up --dir pool")
def local() -> None:
    """A whole pool on this machine, with real Mesos, HTCondor, ZooKeeper, Consul and Docker."""


@local.command(
    epilog="Example: condor-mesos local up --dir pool --agents 3 --set cpu_x_wn=2 --set 'ram_x_wn=2 GB'",
    params=[
        size_option("agents", click.IntRange(0, 32), "Mesos agents."),
        size_option("agent-cpus", click.IntRange(1, 512), "Cores of each; the machine may have fewer."),
        size_option("agent-memory", Mebibytes(128, 2**24), "Memory of each."),
        size_option("agent-disk", Mebibytes(128, 2**30), "Disk of each."),
        size_option("agent-gpus", click.IntRange(0, 16), "GPUs of each, in name only."),
        size_option("schedulers", click.IntRange(1, 5), "Schedulers, of which one leads."),
        size_option("masters", click.IntRange(1, 5), "Mesos masters."),
    ],
)
@directory_option
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="A setting. May be repeated.")
def up(directory: Path, assignments: tuple[str, ...], **size: int | None) -> None:
    """Start the pool, installing what it lacks, and return once it is ready.

    On a running pool it starts any service that has died, and applies --set.
    """
    from condor_mesos.local import lifecycle

    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise click.BadParameter("write KEY=VALUE, such as cpu_x_wn=2", param_hint="--set")
        overrides[key.strip()] = settings_file.from_text(key.strip(), text)
    clean_up_on_signals()
    pool = lifecycle.up(directory, {key: value for key, value in size.items() if value is not None}, overrides)
    where = f"--dir {shlex.quote(str(directory))}"
    click.echo(
        f"The pool is ready, with {count(pool.size.agents, 'agent')} of {count(pool.size.agent_cpus, 'core')}.\n"
        f"  Use it:  condor-mesos local exec {where} -- condor_submit JOB.sub\n"
        f"  See it:  condor-mesos local exec {where} -- condor-mesos status\n"
        f"  Stop it: condor-mesos local down {where}\n"
        f"The dashboard is at {' or '.join(f'http://{pool.address(name)}/' for name in pool.schedulers)}. "
        f"Log in as admin, with marathon_password in {pool.settings_file}."
    )


@local.command(
    "exec",
    epilog="Example: condor-mesos local exec --dir pool -- condor_submit hello.sub",
    context_settings={"allow_interspersed_args": False},
)
@directory_option
@click.argument("command", nargs=-1, required=True)
def exec_(directory: Path, command: tuple[str, ...]) -> None:
    """Run COMMAND as the pool's user, with HTCondor's tools, docker and consul pointed at the pool."""
    pool = Pool.open(directory)
    environment = pool.user_environment()
    if not processes.pid_file(pool, "condor-master").exists():
        raise LocalPoolError(f"That pool is down. Start it with `condor-mesos local up --dir {directory}`.")
    if not shutil.which(command[0], path=environment["PATH"]):
        raise LocalPoolError(f"There is no program {command[0]!r} on the pool's PATH. Check its name.")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    arguments = as_user(list(command))
    try:
        os.execvpe(arguments[0], arguments, environment)
    except OSError as error:
        raise LocalPoolError(f"Cannot run {command[0]}: {error.strerror}. Check that it is a program.") from None


@local.command(epilog="Example: condor-mesos local down --dir pool")
@directory_option
def down(directory: Path) -> None:
    """Stop every service, worker and job. The logs, settings, queue, usage, events, a pause and drains all stay."""
    from condor_mesos.local import lifecycle

    lifecycle.down(directory)
    click.echo("The pool is down.")


@click.command(epilog="Example: condor-mesos demo")
def demo() -> None:
    """Bring up a local pool, submit jobs, show it grow and shrink, and clean up."""
    from condor_mesos.local import demo

    clean_up_on_signals()
    click.echo("\n".join(["The jobs printed:", *demo.run(view.follow)]))
