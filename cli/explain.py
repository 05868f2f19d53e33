"""The commands by which the pool explains itself: `why`, `events` and `logs`; and `completion`."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from condor_mesos.cli import operate, options, view
from condor_mesos.condor.messages import JOB_ADVICE, JOB_ID
from condor_mesos.mesos.subscription import Json
from condor_mesos.settings.file import PREFIX
from condor_mesos.web import relay
from condor_mesos.web.client import Client

MAX_EVENTS = 1000


@click.command(epilog="Example: condor-mesos why 12.3")
@click.argument("job", default="", required=False)
@operate.place_options
@options.as_json
def why(job: str, config: Path | None, stack: str | None, os_cloud: str | None, as_json: bool) -> None:
    """Say why JOB waits, and what to do. JOB is a cluster or one job; without it, all that wait or are held."""
    if job and not JOB_ID.fullmatch(job):
        raise click.BadParameter(JOB_ADVICE, param_hint="JOB")
    answer = relay.ask(job) if operate.uses_relay(stack) else operate.connect(config, stack, os_cloud).why(job)
    if as_json:
        options.print_json(answer)
    else:
        paragraphs = [f"{one['cause']}\n{one['advice']}" for one in answer["answers"]]
        click.echo(view.plain("\n\n".join(paragraphs) or "No job waits for a worker, and none is held."))


def line_of(event: Json) -> str:
    at = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event["at"]))
    return view.plain(f"{at}  {event['kind']:8}  {event['message']}")


@click.command(epilog="Example: condor-mesos events --follow")
@click.option("--follow", "-f", is_flag=True, help="Go on until Ctrl-C. With --json, one event a line.")
@click.option("--limit", "-n", type=click.IntRange(1, MAX_EVENTS), default=100, show_default=True, help="How many.")
@operate.leader_options
@options.as_json
def events(follow: bool, limit: int, leader: Client, as_json: bool) -> None:
    """Show what the leader has decided lately, and why."""
    if as_json and not follow:
        options.print_json(leader.events(limit=limit))
        return
    with contextlib.suppress(KeyboardInterrupt):
        for event in followed(leader, limit) if follow else leader.events(limit=limit)["events"]:
            click.echo(json.dumps(event) if as_json else line_of(event))


def followed(leader: Client, limit: int) -> Iterator[Json]:
    after, silent = 0, False

    def newer() -> Json:
        return leader.events(after, MAX_EVENTS if after else limit)

    for answer in operate.polled(newer):
        if not isinstance(answer, str):
            yield from answer["events"]
            after = max([after, *(event["id"] for event in answer["events"])])
        elif not silent:
            click.echo(view.plain(answer), err=True)
        silent = isinstance(answer, str)


def logged(leader: Client) -> list[str]:
    status = leader.status()
    ended = [one["subject"] for one in leader.events()["events"] if one["kind"] in ("ended", "failed")]
    return [*ended, *(one["name"] for one in (*status["workers"], *status["failed_vms"]))]


@click.command(epilog="Example: condor-mesos logs wn-0a1b2c3d4e")
@click.argument("name", shell_complete=operate.completing(logged))
@operate.leader_options
@options.as_json
def logs(name: str, leader: Client, as_json: bool) -> None:
    """Show the end of the worker NAME's HTCondor logs, or of the console of a VM that never joined.

    Both are kept for a while after the worker or the VM is gone. For a VM whose set-up is failing, it shows the fault.
    """
    answer = leader.call("GET", f"logs/{operate.in_url(name)}")
    if as_json:
        options.print_json(answer)
    elif answer["kind"] == "vm":
        fate = "keeps trying to set itself up, and says:" if answer.get("live") else f"was removed: {answer['reason']}"
        click.echo(view.plain(f"{name} {fate}\n{answer['console']}"))
    else:
        fate = f"is on {answer['machine']}" if answer["live"] else f"ended on {answer['machine']}: {answer['reason']}"
        files = [f"==> {file} <==\n{tail.rstrip()}" for file, tail in answer["files"].items()]
        click.echo(view.plain("\n\n".join([f"{name} {fate}", *(files or ["No log of HTCondor's has come from it."])])))


@click.command(epilog="Example: condor-mesos completion fish > ~/.config/fish/completions/condor-mesos.fish")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options, and the names of machines and workers."""
    if completer := get_completion_class(shell):
        click.echo(completer(context.find_root().command, {}, "condor-mesos", f"_{PREFIX}COMPLETE").source())
