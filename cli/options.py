"""Options that several commands share."""

import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from condor_mesos.settings import Settings
from condor_mesos.settings.file import NODE_SETTINGS, PREFIX, SECRETS

if TYPE_CHECKING:
    from condor_mesos.deploy.access import Deployed

Command = Callable[..., None]
DEFAULT_STACK = "condor-mesos"

config_file = click.option(
    "--config",
    type=click.Path(path_type=Path, readable=False),
    envvar=f"{PREFIX}CONFIG",
    default=lambda: (
        NODE_SETTINGS if os.path.lexists(NODE_SETTINGS) else None
    ),  # Path.exists may raise for a login user.
    metavar="FILE",
    help=f"The settings file. Unset, ${PREFIX}CONFIG, or a cluster node's own.",
)
os_cloud = click.option(
    "--os-cloud", envvar="OS_CLOUD", metavar="NAME", help="A cloud of clouds.yaml. Unset, the OS_* variables."
)
stack_name = click.option(
    "--stack", envvar=f"{PREFIX}STACK", default=DEFAULT_STACK, show_default=True, help="The stack's name."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def find_stack(name: str, cloud: str | None) -> "Deployed":
    """OpenStack's clients take a second to import, so only the commands that need them do."""
    from condor_mesos.cloud import login
    from condor_mesos.deploy.request import named

    return named(login.log_in(cloud), name)


def setting_flags(command: Command) -> Command:
    """Adds a flag for each setting, and passes the given ones as `flags`."""

    @functools.wraps(command)
    def collect(**options: Any) -> None:
        given = {name: options.pop(name) for name in Settings.model_fields}
        command(flags={name: text for name, text in given.items() if text is not None}, **options)

    for name, field in reversed(Settings.model_fields.items()):
        spellings = dict.fromkeys((f"--{name.replace('_', '-')}", f"--{name}"))
        warning = " A flag shows in `ps`: prefer the file." if name in SECRETS else ""
        click.option(*spellings, name, metavar="VALUE", help=f"{field.description}{warning}")(collect)
    return collect
