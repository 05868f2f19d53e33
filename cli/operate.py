"""The commands that ask the leader: `status`, and the operator's levers."""

import contextlib
import functools
import json
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
from click.core import ParameterSource

from condor_mesos.cli import options, view
from condor_mesos.errors import CondorMesosError, UnavailableError
from condor_mesos.mesos.subscription import Json
from condor_mesos.settings import file as settings_file
from condor_mesos.web import relay
from condor_mesos.web.client import Client

REFRESH_SECONDS = 1


def client(config: Path | None) -> Client:
    """A mistake elsewhere in the file must not lock the operator out."""
    return Client(settings_file.load(config, only=("api_", "marathon_")))


def connect(config: Path | None, stack: str | None, os_cloud: str | None) -> Client:
    """To the stack that is named, or the settings' schedulers, or with only a cloud login to the default stack."""
    has_settings = config or any(re.match(f"{settings_file.PREFIX}(API|MARATHON)_", name) for name in os.environ)
    if not stack and (has_settings or not (os_cloud or os.environ.get("OS_AUTH_URL"))):
        return client(config)
    from condor_mesos.deploy import deployment

    return deployment.leader_of(options.find_stack(stack or options.DEFAULT_STACK, os_cloud))


def uses_relay(stack: str | None) -> bool:
    """On a schedd node, unless the command names another place to ask."""
    chosen = click.get_current_context().get_parameter_source("config") is not ParameterSource.DEFAULT
    return relay.SOCKET.exists() and not (stack or chosen or os.environ.get(f"{settings_file.PREFIX}API_URLS"))


def place_options(command: options.Command) -> options.Command:
    """The arguments of `connect`."""
    stack = click.option(
        "--stack", envvar=f"{settings_file.PREFIX}STACK", help="Ask this stack's leader, with your cloud login."
    )
    return options.config_file(stack(options.os_cloud(command)))


def leader_options(command: options.Command) -> options.Command:
    """Passes a client as `leader`."""

    @place_options
    @functools.wraps(command)
    def connected(config: Path | None, stack: str | None, os_cloud: str | None, **others: Any) -> None:
        return command(leader=connect(config, stack, os_cloud), **others)

    return connected


def in_url(name: str) -> str:
    if "/" in name or not (name.strip(".") and name.isprintable()):
        raise click.BadParameter("give an agent or a worker that `condor-mesos status` lists", param_hint="NAME")
    return quote(name, safe="")


def polled(ask: Callable[[], Json]) -> Iterator[Json | str]:
    """Answers for ever. After the first, a failover is sat out: the error's text then stands for the answer."""
    yield ask()
    while True:
        time.sleep(REFRESH_SECONDS)
        try:
            yield ask()
        except UnavailableError as error:
            yield str(error)


def completing(names: Callable[[Client], Iterable[str]]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Completes an argument with what the leader lists. Not with --stack, whose login is slow and may prompt."""

    def complete(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
        try:
            found = () if context.params.get("stack") else names(client(context.params.get("config")))
            return sorted({name for name in found if name.startswith(begun) and re.fullmatch(r"[\w.-]+", name)})
        except CondorMesosError:
            return []

    return complete


def drainable(leader: Client) -> list[str]:
    status = leader.status()
    return [one["name"] for one in (*status["machines"], *status.get("vms", ()), *status["workers"])]


def drained(leader: Client) -> list[str]:
    return [one["name"] for one in leader.status()["machines"] if one["state"] in ("draining", "drained", "set aside")]


@click.command(epilog="Example: condor-mesos status --config settings.yaml --json")
@click.option("--watch", "-w", is_flag=True, help="Keep it up to date until Ctrl-C. With --json, one line a second.")
@leader_options
@options.as_json
def status(leader: Client, watch: bool, as_json: bool) -> None:
    """Show the leader, the workers, the machines, why jobs wait, and any problems."""
    with contextlib.suppress(KeyboardInterrupt):
        if watch and as_json:
            for answer in polled(leader.status):
                click.echo(
                    view.plain(answer) if isinstance(answer, str) else json.dumps(answer), err=isinstance(answer, str)
                )
        elif watch:
            view.watch(polled(leader.status))
        elif as_json:
            options.print_json(leader.status())
        else:
            view.console().print(view.render(leader.status()))


def pull(leader: Client, lever: str, as_json: bool) -> None:
    answer = leader.call("POST", lever)
    if as_json:
        options.print_json(answer)
    else:
        click.echo(view.plain(answer["message"]))


@click.command(epilog="Example: condor-mesos drain agent-2")
@click.argument("name", shell_complete=completing(drainable))
@leader_options
@options.as_json
def drain(name: str, leader: Client, as_json: bool) -> None:
    """Retire the worker NAME, or all on the agent NAME and start no more there. Their jobs finish.

    An elastic VM is then deleted, and one that has not joined yet is deleted at once.
    """
    pull(leader, f"drain/{in_url(name)}", as_json)


@click.command(epilog="Example: condor-mesos undrain agent-2")
@click.argument("name", shell_complete=completing(drained))
@leader_options
@options.as_json
def undrain(name: str, leader: Client, as_json: bool) -> None:
    """Use the agent NAME again, after a drain or after it was set aside for failing jobs."""
    pull(leader, f"undrain/{in_url(name)}", as_json)


@click.command(epilog="Example: condor-mesos pause --scale-down")
@click.option("--scale-down", is_flag=True, help="Only keep idle workers up; new ones still start.")
@leader_options
@options.as_json
def pause(scale_down: bool, leader: Client, as_json: bool) -> None:
    """Start and retire no worker until `resume`. Jobs run on."""
    pull(leader, "pause/scale-down" if scale_down else "pause", as_json)


@click.command(epilog="Example: condor-mesos resume")
@leader_options
@options.as_json
def resume(leader: Client, as_json: bool) -> None:
    """End a pause."""
    pull(leader, "resume", as_json)


@click.command(epilog="Example: condor-mesos update-nodes")
@leader_options
@options.as_json
def update_nodes(leader: Client, as_json: bool) -> None:
    """Begin a round of system updates, or go on with one that has stopped.

    The cluster needs the parameter automatic_updates, and keeps to its maintenance_window.
    """
    pull(leader, "update-nodes", as_json)
