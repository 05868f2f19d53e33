"""The commands that the ledger answers: `usage`, `report` and `link`."""

import csv
import os
import pwd
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
from rich.table import Column, Table
from rich.text import Text

from condor_mesos.cli import operate, options, view
from condor_mesos.mesos.subscription import Json
from condor_mesos.settings.units import count
from condor_mesos.web import relay

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", " ", "'")
HEADINGS = {"paid_core_hours": "PAID", "core_hours": "USED", "idle_core_hours": "IDLE", "cost": "COST", "runs": "RUNS"}


def ask(topic: str, config: Path | None, stack: str | None, os_cloud: str | None, **question: str | None) -> Json:
    given = {name: text for name, text in question.items() if text}
    if operate.uses_relay(stack):
        return relay.ask_ledger(topic, given)
    return operate.connect(config, stack, os_cloud).ask_ledger(topic, given)


def own_name() -> str:
    return pwd.getpwuid(os.geteuid()).pw_name


def grid(headings: Iterable[str], rows: Iterable[Iterable[str]], texts: int = 1) -> Table:
    """The first so many columns are `texts`, and the others figures."""
    columns = (Column(name, justify="left" if place < texts else "right") for place, name in enumerate(headings))
    table = Table(*columns, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        table.add_row(*(Text(" ".join(view.plain(cell).split())) for cell in row))
    return table


def hours(value: float) -> str:
    return f"{value:,.1f}" if value >= 10 else f"{value:.3f}"


@click.command(epilog="Example: condor-mesos usage --by pool --since 2027-01-01 --until 2027-03-31")
@click.option(
    "--by", type=click.Choice(["user", "pool", "day"], case_sensitive=False), default="user", show_default=True
)
@click.option("--since", metavar="DATE", help="The first day, in UTC, such as 2027-01-01. Unset, the ledger's first.")
@click.option("--until", metavar="DATE", help="The last day, which is included. Unset, today.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@operate.place_options
@options.as_json
def usage(by: str, since: str | None, until: str | None, as_csv: bool, as_json: bool, **place: Any) -> None:
    """Show the core-hours that the servers were paid for, that jobs used, and that stayed idle."""
    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, and not both.")
    answer = ask("usage", **place, by=by, since=since, until=until)
    keys, total = ["core_hours", "runs"] if by == "user" else [*HEADINGS], answer["total"]
    if as_json:
        options.print_json(answer)
    elif as_csv:
        rows = (
            [as_text(row["name"]), *(f"{row[key]:.{6 * (key != 'runs')}f}" for key in keys)] for row in answer["rows"]
        )
        csv.writer(sys.stdout).writerows([["name", *keys], *rows])
    else:
        cells = (
            [row["name"], *(f"{row[key]:,}" if key == "runs" else hours(row[key]) for key in keys)]
            for row in answer["rows"]
        )
        if answer["rows"]:
            view.console().print(grid([by.upper(), *map(HEADINGS.__getitem__, keys)], cells), "")
        paid, used, idle = (hours(total[key]) for key in ("paid_core_hours", "core_hours", "idle_core_hours"))
        click.echo(f"In all, {paid} core-hours were paid for. Jobs used {used}, and {idle} stayed idle.")


def as_text(name: str) -> str:
    """A spreadsheet would take such a name for a formula."""
    return view.plain(f"'{name}" if name.startswith(FORMULA_STARTS) else name)


@click.command(epilog="Example: condor-mesos report 12")
@click.argument("job", required=False)
@click.option(
    "--user", metavar="NAME", help="Whose jobs. Unset, your own on the schedd node, and elsewhere everyone's."
)
@click.option("--month", metavar="YYYY-MM", help="Unset, the last 30 days.")
@operate.place_options
@options.as_json
def report(job: str | None, user: str | None, month: str | None, as_json: bool, **place: Any) -> None:
    """Show what finished jobs asked for and used, and what to ask for next time.

    JOB is a cluster, one job, or a DAG's cluster. Without it, the report has those that wasted most.
    """
    if job and (user or month):
        raise click.UsageError("Give JOB, or else --user and --month.")
    if not (job or user) and operate.uses_relay(place["stack"]) and os.geteuid():
        user = own_name()
    answer = ask("report", **place, job=job, user=user, month=month)
    if as_json:
        options.print_json(answer)
        return
    for submit in answer["submits"]:
        print_submit(submit)
    if answer["more"]:
        click.echo(f"{count(answer['more'], 'other cluster')} wasted less.")
    if not answer["submits"]:
        click.echo(view.plain(f"No run has ended among {answer['subject']}."))
    elif not job:
        totals = f"{hours(answer['wasted_core_hours'])} of {hours(answer['core_hours'])} core-hours were wasted"
        click.echo(view.plain(f"In all {answer['subject']}, {totals}."))


def print_submit(submit: Json) -> None:
    def row(name: str, unit: str) -> list[str]:
        asked, used = (submit[name][key] for key in ("asked", "used"))
        figure = f"{{:,.0f}} {unit}".format if unit else "{:,.3g}".format
        share = f"{used / asked:.0%}" if used is not None and asked >= 1 else ""
        most = "not measured" if used is None else figure(used)
        return [name.title(), figure(asked) if asked >= 1 else "none", most, share]

    what = f"{submit['name']} of {submit['user']}, {submit['program']}"
    click.echo(view.plain(f"{what}: {count(submit['jobs'], 'job')} in {count(submit['runs'], 'run')}"))
    view.console().print(
        grid(["", "ASKED", "MOST USED", ""], [row("cores", ""), row("memory", "MiB"), row("disk", "MiB")])
    )
    for name in submit["outgrew"]:
        click.echo(f"A run was held for using more {name} than it had, so what it needs is not known, and may be more.")
    click.echo(f"{hours(submit['wasted_core_hours'])} of {hours(submit['core_hours'])} core-hours were wasted.")
    click.echo("\n  ".join(["Next time:", *submit["requests"]]) + "\n" if submit["requests"] else "")


@click.command(epilog="Example: condor-mesos link --valid-for 30d")
@click.option("--user", metavar="NAME", help="Whose link. Only the operator can get another's. Unset, your own.")
@click.option("--valid-for", metavar="TIME", help="At most 90d. Unset, 7d.")
@operate.place_options
@options.as_json
def link(user: str | None, valid_for: str | None, as_json: bool, **place: Any) -> None:
    """Print a personal link to the dashboard, which shows one user's jobs, usage and report, and changes nothing."""
    answer = ask("link", **place, user=user or own_name(), valid_for=valid_for)
    if as_json:
        options.print_json(answer)
    else:
        click.echo(answer["url"])
        until = time.strftime("%F %R UTC", time.gmtime(answer["expires_at"]))
        click.echo(f"It shows the jobs of {answer['user']} to whoever has it, until {until}.", err=True)
