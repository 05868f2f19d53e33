"""The commands that ask the leader: `status`, and the operator's levers."""

from pathlib import Path
from urllib.parse import quote

import click

from condor_mesos import settings_file
from condor_mesos.cli import options, view
from condor_mesos.web.client import Client


def client(config: Path | None) -> Client:
    """A mistake elsewhere in the file must not lock the operator out."""
    return Client(settings_file.load(config, only=("api_", "marathon_")))


def in_url(name: str) -> str:
    if not name.strip("./"):
        raise click.BadParameter("give an agent or a worker that `condor-mesos status` lists", param_hint="NAME")
    return quote(name, safe="")


@click.command(epilog="Example: condor-mesos status --config settings.yaml --json")
@options.config_file
@options.as_json
def status(config: Path | None, as_json: bool) -> None:
    """Show the leader, the workers, the machines, why jobs wait, and any problems."""
    answer = client(config).status()
    if as_json:
        options.print_json(answer)
    else:
        view.console().print(view.render(answer))


def pull(config: Path | None, lever: str, as_json: bool) -> None:
    answer = client(config).call("POST", lever)
    if as_json:
        options.print_json(answer)
    else:
        click.echo(answer["message"])


@click.command(epilog="Example: condor-mesos drain agent-2")
@click.argument("name")
@options.config_file
@options.as_json
def drain(name: str, config: Path | None, as_json: bool) -> None:
    """Retire the worker NAME, or all on the agent NAME and start no more there. Their jobs finish."""
    pull(config, f"drain/{in_url(name)}", as_json)


@click.command(epilog="Example: condor-mesos undrain agent-2")
@click.argument("name")
@options.config_file
@options.as_json
def undrain(name: str, config: Path | None, as_json: bool) -> None:
    """Use the agent NAME again, after a drain or after it was set aside for failing jobs."""
    pull(config, f"undrain/{in_url(name)}", as_json)


@click.command(epilog="Example: condor-mesos pause --scale-down")
@click.option("--scale-down", is_flag=True, help="Only keep idle workers up; new ones still start.")
@options.config_file
@options.as_json
def pause(scale_down: bool, config: Path | None, as_json: bool) -> None:
    """Start and retire no worker until `resume`. Jobs run on."""
    pull(config, "pause/scale-down" if scale_down else "pause", as_json)


@click.command(epilog="Example: condor-mesos resume")
@options.config_file
@options.as_json
def resume(config: Path | None, as_json: bool) -> None:
    """End a pause."""
    pull(config, "resume", as_json)
