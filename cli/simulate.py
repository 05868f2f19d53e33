"""`simulate`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import click
from rich.table import Column, Table
from rich.text import Text

from condor_mesos.cli import options, view
from condor_mesos.errors import SettingsError, TraceError
from condor_mesos.settings import Settings
from condor_mesos.settings import file as settings_file
from condor_mesos.settings.units import format_duration, parse_duration
from condor_mesos.simulate import report, trace
from condor_mesos.simulate.replay import replay
from condor_mesos.simulate.scenario import BOOT_SECONDS, Scenario, scenario
from condor_mesos.simulate.sweep import curve
from condor_mesos.simulate.trace import Trace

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
    "jobs_over_budget": ("Jobs that a budget kept out", "{:,}"),
    "jobs_skipped": ("Jobs left out, with under 1 s on a worker", "{:,}"),
}
SWEEP_COLUMNS = "mean_wait_seconds", "p95_wait_seconds", "waste", "cost", "boots"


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
@click.option("--sweep", is_flag=True, help="Replay with every value of the setting eagerness.")
@click.option(
    "--plot",
    type=click.Path(path_type=Path),
    metavar="FILE.svg",
    help="Draw cores and idle jobs over time, or with --sweep, waste against wait.",
)
@options.as_json
def simulate(
    file: Path,
    configs: tuple[Path, ...],
    boot_time: float,
    worker_start_time: float,
    plot: Path | None,
    as_json: bool,
    sweep: bool = False,
) -> None:
    """Replay TRACE through the planner, and report wait, paid core-hours, waste and boots.

    TRACE is an SWF log, or the output of `condor_history -long` or `-json`, or of Slurm's `sacct`. It may be gzipped.
    """
    if plot and (plot.suffix.lower() != ".svg" or not plot.parent.is_dir()):
        raise click.BadParameter("give a name that ends in .svg, in a folder that exists", param_hint="--plot")
    given = {str(path): settings_file.validate(settings_file.read(path), path) for path in configs}
    scenarios = {
        name: scenario(settings, boot_time, worker_start_time)
        for name, settings in (given or {"defaults": Settings.model_validate({})}).items()
    }
    loaded = trace.read(file)
    picture = (print_sweep if sweep else print_replays)(file, loaded, scenarios, as_json)
    if plot:
        try:
            plot.write_text(picture(), encoding="utf-8", errors="replace")
        except OSError as error:
            raise click.FileError(str(plot), error.strerror) from None


def print_replays(file: Path, loaded: Trace, scenarios: Mapping[str, Scenario], as_json: bool) -> Callable[[], str]:
    """Returns the function that draws the plot."""
    logs = {name: replay(loaded.jobs, one) for name, one in scenarios.items()}
    for name, log in logs.items():
        if not log.started:
            raise nothing_runs(file, name)
    results = {name: report.figures(log, loaded) for name, log in logs.items()}
    if as_json:
        named = [{"config": name, **figures} for name, figures in results.items()]
        options.print_json(named if len(named) > 1 else named[0])
    else:
        table = Table("", *(Column(name, justify="right") for name in results), box=None, pad_edge=False)
        for key, (label, form) in ROWS.items():
            table.add_row(label, *(form.format(figures[key]) for figures in results.values()))
        view.console().print(table)
    return lambda: report.plot(logs)


def print_sweep(file: Path, loaded: Trace, scenarios: Mapping[str, Scenario], as_json: bool) -> Callable[[], str]:
    """Returns the function that draws the plot."""
    for name, one in scenarios.items():
        if one.settings.machine_idle_timeout and one.settings.spare_cores is not None:
            raise SettingsError(
                f"eagerness changes nothing with {name}, which sets both machine_idle_timeout and spare_cores. "
                "Take them out for --sweep."
            )
    curves = {name: curve(loaded, one) for name, one in scenarios.items()}
    for name, points in curves.items():
        if not points:
            raise nothing_runs(file, name)
    if as_json:
        options.print_json([{"config": name, **point} for name, points in curves.items() for point in points])
    else:
        for name, points in curves.items():
            view.console().print(sweep_table(name, points, scenarios[name].settings.eagerness))
    return lambda: report.plot_curves(curves)


def sweep_table(name: str, points: Sequence[Mapping[str, float]], current: int) -> Table:
    first = points[0]
    left_out = (
        f"{label}: {first[key]:,}." for key, (label, _) in ROWS.items() if key.startswith("jobs_") and first[key]
    )
    title = Text(" ".join([f"With {name}, eagerness is {current}. Jobs run: {first['jobs']:,}.", *left_out]))
    columns = (Column(label, justify="right") for label in ("eagerness", *(ROWS[key][0] for key in SWEEP_COLUMNS)))
    table = Table(*columns, title=title, title_justify="left", box=None, pad_edge=False)
    for point in points:
        table.add_row(str(point["eagerness"]), *(ROWS[key][1].format(point[key]) for key in SWEEP_COLUMNS))
    return table


def nothing_runs(file: Path, config: str) -> TraceError:
    return TraceError(
        f"With {config}, no job of {file} runs. Check the pools' sizes, gpus, max, max_cores and the budgets."
    )
