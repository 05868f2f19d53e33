"""`config check` and `config sample`."""

from pathlib import Path

import click

from condor_mesos.cli import options
from condor_mesos.settings import file as settings_file


@click.group(epilog="Example: condor-mesos config sample > settings.yaml")
def config() -> None:
    """Write and check a settings file."""


@config.command(epilog="Example: condor-mesos config check settings.yaml")
@click.argument("file", type=click.Path(path_type=Path))
@options.as_json
def check(file: Path, as_json: bool) -> None:
    """Validate FILE and print the effective settings, with our own passwords and tokens masked."""
    values = settings_file.effective(settings_file.load(file))
    if as_json:
        options.print_json(values)
    else:
        click.echo(settings_file.dump(values), nl=False)


@config.command(epilog="Example: condor-mesos config sample > settings.yaml")
def sample() -> None:
    """Print a settings file that explains every setting."""
    click.echo(settings_file.sample(), nl=False)
