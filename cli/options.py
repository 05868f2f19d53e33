"""Options that several commands share."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from condor_mesos.settings import Settings
from condor_mesos.settings_file import PREFIX, SECRETS

Command = Callable[..., None]

config_file = click.option(
    "--config",
    type=click.Path(path_type=Path),
    envvar=f"{PREFIX}CONFIG",
    metavar="FILE",
    help=f"The settings file. Unset, ${PREFIX}CONFIG.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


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
