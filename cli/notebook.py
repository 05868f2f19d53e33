"""The command `notebook`."""

import math
import os
import re
import signal
from pathlib import Path
from typing import Any

import click

from condor_mesos.cli import operate, options, view
from condor_mesos.errors import NotebookError
from condor_mesos.notebook import tunnel
from condor_mesos.notebook.lifecycle import Notebook, Running
from condor_mesos.settings.units import NUMBER, count, format_duration, parse_duration, parse_size
from condor_mesos.web import relay

DEFAULT_NAME = "notebook"
LEAST_MEMORY, MOST_MEMORY, MOST_IDLE = 256, 2**30, 365 * 86400


class WithUnits(click.Command):
    """Takes `--memory 8 GB` with no quotes too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            if word.isalpha() and re.search(rf"(^| )--(memory|idle)[ =]{NUMBER}$", " ".join(words[-2:])):
                words[-1] += word
            else:
                words.append(word)
        return super().parse_args(ctx, words)


def mebibytes(text: str) -> int:
    if not LEAST_MEMORY <= (size := float(str(parse_size(text)))) <= MOST_MEMORY:
        raise ValueError(f"that is {size:,.0f} MiB. Give a size that a machine has, such as 8 GB, and at least 256 MB")
    return math.ceil(size)


def seconds(text: str) -> float:
    if re.fullmatch(NUMBER, text.strip()) or not 1 <= (length := float(str(parse_duration(text)))) <= MOST_IDLE:
        raise ValueError("give a time with its unit, such as 90m or 2h, between 1s and 365d")
    return length


def plain_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,31}", text):
        raise ValueError("use up to 32 lower-case letters, digits, _ and -")
    return text


def folder(text: str) -> Path:
    if not os.path.isdir(path := os.path.expanduser(text)) or not path.isprintable():  # noqa: PTH111, PTH112
        raise ValueError(f"{view.plain(text)} is no folder that you can open. Give its path, such as ~/envs/work")
    return Path(path).resolve()


def say(text: str) -> None:
    click.echo(view.plain(text), err=True)


@click.command(cls=WithUnits, epilog="Example: condor-mesos notebook --cores 4 --memory 8 GB --idle 90m")
@click.option("--cores", "--cpus", type=click.IntRange(1, 4096), metavar="N", help="Unset, 1.")
@click.option("--memory", type=mebibytes, metavar="SIZE", help="Such as 8 GB. Unset, the pool's default for each core.")
@click.option("--gpus", type=click.IntRange(0, 64), metavar="N", help="Unset, none.")
@click.option("--idle", type=seconds, metavar="TIME", help="It ends when it was not used for this long. Unset, 1h.")
@click.option("--env", type=folder, metavar="DIR", help="Your own conda environment or venv, with JupyterLab in it.")
@click.option("--folder", type=folder, metavar="DIR", help="The shared folder that it shows. Unset, your home.")
@click.option("--name", type=plain_name, default=DEFAULT_NAME, metavar="NAME", help="For a second notebook.")
@click.option(
    "--port",
    type=click.IntRange(1024, 65535),
    default=8888,
    metavar="N",
    help="The tunnel's port on your own machine. Unset, 8888.",
)
@click.option("--stop", is_flag=True, help="End the notebook, with its kernels.")
@options.config_file
@options.as_json
def notebook(name: str, port: int, stop: bool, config: Path | None, as_json: bool, **request: Any) -> None:
    """Start JupyterLab as a job, and print the ssh line and the address that open it.

    Run it on the schedd node. If your notebook is running already, it prints that one's lines. The first use installs
    JupyterLab into your home.
    """
    flags = {flag: value for flag, value in request.items() if value is not None}
    if stop and flags:
        raise click.UsageError(f"--stop does not go with --{next(iter(flags))}. Stop it first, and then start it.")
    if not os.geteuid():
        raise NotebookError("HTCondor takes no job from root. Run this as a user, or under `condor-mesos local exec`.")
    why = relay.ask if operate.uses_relay(None) else lambda job: operate.client(config).why(job)
    own = Notebook(name, why, say)
    if stop:
        job = own.stop()
        if as_json:
            options.print_json({"name": name, "job": job, "stopped": bool(job)})
        else:
            click.echo(f"Stopped job {job}." if job else f"You have no notebook named {name!r} in the queue.")
        return
    for number in (signal.SIGTERM, signal.SIGHUP):  # A login that drops must leave no job either.
        signal.signal(number, signal.default_int_handler)
    try:
        running = own.open(flags)
    except OSError as error:
        raise NotebookError(f"Cannot write the notebook's files: {error}. Check that your home has room.") from None
    show(name, running, tunnel.way_to(running.address, port), as_json)


def show(name: str, running: Running, way: tunnel.Way, as_json: bool) -> None:
    request = running.request
    if as_json:
        found = {"name": name, "job": running.job, "started": running.is_new, "ssh": way.ssh, "url": way.url}
        options.print_json(found | request.model_dump(mode="json"))
        return
    size = [count(request.cores, "core")]
    size += [f"{request.memory:,} MiB"] if request.memory else []
    size += [count(request.gpus, "GPU")] if request.gpus else []
    click.echo(
        f"Your notebook {'runs' if running.is_new else 'already runs'} as job {running.job} ({', '.join(size)})."
    )
    if way.ssh:
        click.echo(f"On your own machine, run this and leave it running:\n\n  {way.ssh}\n")
    click.echo(f"Open this address, and keep it to yourself:\n\n  {way.url}\n")
    stop = "condor-mesos notebook --stop" + ("" if name == DEFAULT_NAME else f" --name {name}")
    click.echo(f"It ends once it has been idle for {format_duration(request.idle)}, or with `{stop}`.")
