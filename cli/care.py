"""`stop`, `start`, `backup` and `restore`."""

import signal
import time
from typing import TYPE_CHECKING

import click

from condor_mesos.cli import options, view
from condor_mesos.cli.stack import confirm, seconds, yes
from condor_mesos.errors import DeployError

if TYPE_CHECKING:
    from condor_mesos.cloud.backups import Backup


def say(text: str) -> None:
    click.echo(view.plain(text))


@click.command(epilog="Example: condor-mesos stop --wait 2h --shelve")
@options.stack_name
@options.os_cloud
@click.option(
    "--wait",
    default="0",
    metavar="DURATION",
    callback=seconds,
    help="Start no new job, and wait this long for the running ones. Unset, it refuses while any runs.",
)
@click.option("--shelve", is_flag=True, help="Shelve the servers too, which frees their hosts.")
@click.option("--force", is_flag=True, help="Do not wait or refuse. Running jobs start again after `start`.")
@yes
def stop(stack: str, os_cloud: str | None, wait: float, shelve: bool, force: bool, yes: bool) -> None:
    """Delete the elastic VMs and switch all other servers off. The queue and the files stay, for `start`."""
    from condor_mesos.deploy import power

    if wait and force:
        raise click.UsageError("--force does not wait. Give only one of --wait and --force.")
    cluster = options.find_stack(stack, os_cloud)
    confirm(f"Stop the cluster {stack}, and end every login on it?", yes)
    for number in (signal.SIGTERM, signal.SIGHUP):  # As with Ctrl-C, the cluster then goes back to work.
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    power.stop(cluster, wait, shelve, force, say)
    say(f"The cluster is {'shelved' if shelve else 'stopped'}. `condor-mesos start` brings it back.")


@click.command(epilog="Example: condor-mesos start --stack my-pool")
@options.stack_name
@options.os_cloud
@click.option(
    "--timeout",
    default="15m",
    metavar="DURATION",
    show_default=True,
    callback=seconds,
    help="The wait for the cluster to serve, once its servers are on.",
)
def start(stack: str, os_cloud: str | None, timeout: float) -> None:
    """Bring a stopped or shelved cluster back, with its queue. It returns when the cluster serves."""
    from condor_mesos.deploy import access, power

    try:
        power.start(cluster := options.find_stack(stack, os_cloud), timeout, say)
    except KeyboardInterrupt:
        raise DeployError("Interrupted. No job starts until you run `condor-mesos start` again.") from None
    paused = access.api(cluster).status()["paused"]
    say("The cluster is ready." + " Scaling is still paused, until `condor-mesos resume`." * paused)


def as_row(backup: "Backup") -> list[object]:
    made = time.strftime("%F %T", time.gmtime(backup.made_at))
    by = "schedule" if backup.scheduled else "hand"
    return [backup.name, made, by, backup.status, backup.size, backup.volume[:8], backup.id]


@click.command(epilog="Example: condor-mesos backup --keep 3")
@options.stack_name
@options.os_cloud
@click.option("--keep", type=click.IntRange(min=1), metavar="N", help="Then keep only the newest N made by hand.")
@click.option("--list", "listing", is_flag=True, help="Make none, and show those that there are.")
@options.as_json
def backup(stack: str, os_cloud: str | None, keep: int | None, listing: bool, as_json: bool) -> None:
    """Make a snapshot of the data volume, with the files, the users, the queue and the ledger. Jobs run on.

    With the setting backup_every, the cluster makes them by itself.
    """
    from condor_mesos.cloud import login
    from condor_mesos.deploy import backups

    if listing and keep:
        raise click.UsageError("--list deletes nothing. Give only one of --list and --keep.")
    if listing:
        found = backups.of_cluster(login.log_in(os_cloud), stack)
    else:
        found = [backups.take(options.find_stack(stack, os_cloud), keep, lambda text: click.echo(text, err=as_json))]
    if as_json:
        options.print_json({"backups": [one._asdict() for one in found]})
    elif not found:
        say(f"The project has no back-up of a cluster named {stack}.")
    elif listing:
        view.console().print(*view.table("NAME MADE_UTC BY STATUS GB OF_VOLUME ID", map(as_row, found))[1:])


@click.command(epilog="Example: condor-mesos restore my-pool-20270131-020000")
@click.argument("name", required=False, metavar="[BACKUP]")
@options.stack_name
@options.os_cloud
@options.as_json
def restore(name: str | None, stack: str, os_cloud: str | None, as_json: bool) -> None:
    """Make a new volume from BACKUP, a name or an id, or else from the stack's newest. Nothing else is changed.

    A new cluster adopts the volume through data_volume_id. The old cluster need not exist any more.
    """
    from condor_mesos.cloud import login
    from condor_mesos.deploy import backups

    session = login.log_in(os_cloud)
    volume = backups.restore(session, chosen := backups.choose(session, stack, name))
    if not name and (others := [one for one in backups.of_cluster(session, stack) if one.volume != chosen.volume]):
        click.echo(
            f"Warning: {chosen.name} is the newest back-up, but an earlier cluster of this name had another volume. "
            f"For the files of that one, run `condor-mesos restore {others[-1].name}`.",
            err=True,
        )
    if as_json:
        options.print_json({"data_volume_id": volume, "backup": chosen._asdict()})
    else:
        say(f"Made a new volume from {chosen.name or chosen.id}. A new cluster adopts it with data_volume_id: {volume}")
