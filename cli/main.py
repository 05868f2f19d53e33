"""The `condor-mesos` command."""

import importlib
import importlib.util
from typing import Any

import click

from condor_mesos.cli import accounts, cluster, config, explain, node, notebook, operate, run, s3_keys, view
from condor_mesos.errors import CondorMesosError

NOT_ON_NODES = "This does not run on a cluster's nodes. Install condor-mesos on your own machine, and run it there."


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CondorMesosError as error:
            raise click.ClickException(view.plain(str(error))) from None
        except ModuleNotFoundError as error:
            # Nodes have commands, such as `status --stack`, that need this package for only some of their work.
            if error.name != "condor_mesos.deploy":
                raise
            raise click.ClickException(NOT_ON_NODES) from None


def refuse() -> None:
    raise click.ClickException(NOT_ON_NODES)


def off_nodes(module: str, *names: str) -> list[click.Command]:
    """The commands of a module that nodes do not get. On a node, each is hidden and says where to run it."""
    path = f"condor_mesos.cli.{module}"
    if importlib.util.find_spec(path):
        return [getattr(importlib.import_module(path), name) for name in names]
    lenient = {"ignore_unknown_options": True, "allow_extra_args": True}
    return [
        click.Command(name.replace("_", "-"), lenient, callback=refuse, hidden=True, add_help_option=False)
        for name in names
    ]


@click.group(
    cls=Commands,
    commands=[
        config.config,
        *off_nodes("local", "demo", "local"),
        *off_nodes("stack", "init", "export", "check", "deploy", "destroy"),
        *off_nodes("care", "stop", "start", "backup", "restore"),
        *off_nodes("terraform", "terraform_step"),
        cluster.ssh,
        cluster.user,
        cluster.credential,
        cluster.upgrade,
        node.node,
        run.run,
        operate.status,
        explain.why,
        accounts.usage,
        accounts.report,
        accounts.link,
        s3_keys.s3_keys,
        notebook.notebook,
        explain.events,
        explain.logs,
        operate.drain,
        operate.undrain,
        operate.pause,
        operate.resume,
        operate.update_nodes,
        *off_nodes("simulate", "simulate"),
        explain.completion,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog="Example: condor-mesos demo",
)
@click.version_option(package_name="condor-mesos")
def main() -> None:
    """An HTCondor pool on Mesos that grows with the queue and shrinks to zero."""
