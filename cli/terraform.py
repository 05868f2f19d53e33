"""The command that the Terraform module runs on the operator's machine."""

import json
import os
from pathlib import Path

import click

from condor_mesos.cli import cluster, options, view
from condor_mesos.errors import DeployError


@click.command("terraform-step", hidden=True, epilog="Example: condor-mesos terraform-step check")
@click.argument("step", type=click.Choice(["check", "hand-over", "clear"]))
@options.os_cloud
@cluster.identity
def terraform_step(step: str, os_cloud: str | None, identity: Path | None) -> None:
    """What the Terraform module runs. It describes the cluster in $CLUSTER."""
    from condor_mesos.cloud import login
    from condor_mesos.deploy.terraform import steps
    from condor_mesos.deploy.terraform.cluster import Cluster
    from condor_mesos.deploy.terraform.description import Description

    def say(text: str) -> None:
        click.echo(view.plain(text))

    if "CLUSTER" not in os.environ:
        raise DeployError("Only the Terraform module runs this. Use `condor-mesos deploy`, or `tofu apply`.")
    told = json.loads(os.environ.pop("CLUSTER"))
    found = Cluster(login.log_in(os_cloud), told["name"], told["id"])
    if step == "check":
        steps.check(found, told["parameters"])
    elif step == "hand-over":
        steps.hand_over(
            found, told["parameters"], Description.model_validate(told), identity, cluster.known_hosts(), say
        )
    else:
        steps.clear(found, say)
