"""`simulate`."""

from pathlib import Path

import click
from rich.table import Column, Table

from condor_mesos.cli import options, view
from condor_mesos.errors import TraceError
from condor_mesos.settings import Settings
from condor_mesos.settings import file as settings_file
from condor_mesos.settings.units import format_duration, parse_duration
from condor_mesos.simulate import report, trace
from condor_mesos.simulate.replay import replay
from condor_mesos.simulate.scenario import BOOT_SECONDS, scenario

ROWS = {
    "jobs": ("Jobs run", "{:,}"),
    "mean_wait_seconds": ("Mean wait", "{:,.1f} s"),
    "p95_wait_seconds": ("95% waited at most", "{:,.0f} s"),
    "paid_core_hours": ("Paid core-hours", "{:,.1f}"),
    "work_core_hours": ("Work in core-hours", "{:,.1f}"),
    "waste": ("Waste", "{:,.1%}"),
    "cost": ("Cost", "{:,.2f}"),
    "boots": ("Boots", "{:,}"),
    "peak_vms": ("Most VMs", "{:,}"),
    "peak_workers": ("Most workers", "{:,}"),
    "jobs_without_pool": ("Jobs that no pool could run", "{:,}"),
    "jobs_skipped": ("Jobs with no run time on a worker", "{:,}"),
}


@click.command(epilog="Example: condor-mesos simulate history.json --config few-large.yaml --config many-small.yaml")
@click.argument("file", metavar="TRACE", type=click.Path(path_type=Path))
@click.option(
    "--config",
    "configs",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A settings file; repeat it to compare several. Unset, three pools of 2, 8 and 32 cores.",
)
@click.option(
    "--boot-time",
    type=parse_duration,
    default=format_duration(BOOT_SECONDS),
    show_default=True,
    metavar="TIME",
    help="From a VM's order until it has joined.",
)
@click.option(
    "--worker-start-time",
    type=parse_duration,
    default="0s",
    show_default=True,
    metavar="TIME",
    help="From a worker's launch until it takes jobs.",
)
@click.option("--plot", type=click.Path(path_type=Path), metavar="FILE.svg", help="Draw cores and idle jobs over time.")
@options.as_json
def simulate(
    file: Path, configs: tuple[Path, ...], boot_time: float, worker_start_time: float, plot: Path | None, as_json: bool
) -> None:
    """Replay TRACE through the planner, and report wait, paid core-hours, waste and boots.

    TRACE is an SWF log, or the output of `condor_history -long` or `-json`. It may be gzipped.
    """
    if plot and (plot.suffix.lower() != ".svg" or not plot.parent.is_dir()):
        raise click.BadParameter("give a name that ends in .svg, in a folder that exists", param_hint="--plot")
    given = {str(path): settings_file.validate(settings_file.read(path), path) for path in configs}
    scenarios = {
        name: scenario(settings, boot_time, worker_start_time)
        for name, settings in (given or {"defaults": Settings.model_validate({})}).items()
    }
    loaded = trace.read(file)
    logs = {name: replay(loaded.jobs, one) for name, one in scenarios.items()}
    for name, log in logs.items():
        if not log.started:
            raise TraceError(f"With {name}, no job of {file} runs. Check the pools' sizes, their max and max_cores.")
    results = {name: report.figures(log, loaded) for name, log in logs.items()}
    if as_json:
        named = [{"config": name, **figures} for name, figures in results.items()]
        options.print_json(named if len(configs) > 1 else named[0])
    else:
        table = Table("", *(Column(name, justify="right") for name in results), box=None, pad_edge=False)
        for key, (label, form) in ROWS.items():
            table.add_row(label, *(form.format(figures[key]) for figures in results.values()))
        view.console().print(table)
    if plot:
        try:
            plot.write_text(report.plot(logs), encoding="utf-8", errors="replace")
        except OSError as error:
            raise click.FileError(str(plot), error.strerror) from None
