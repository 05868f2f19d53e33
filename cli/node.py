"""`node`: what runs on a cluster's own machines."""

import json
from typing import Any

import click

from condor_mesos.settings import file as settings_file

ROLES = ("master", "agent", "schedd", "balancer")


@click.group(epilog="Example: condor-mesos node setup agent")
def node() -> None:
    """Set up the machine that this runs on. A stack's nodes do so by themselves."""


@node.command(epilog="Example: condor-mesos node setup agent")
@click.argument("role", type=click.Choice(ROLES))
def setup(role: Any) -> None:
    """Install what ROLE lacks, write its configuration from the stack's document, and start its services.

    It is safe to run again: a service restarts only if its configuration has changed.
    """
    from condor_mesos.provision import roles

    roles.setup(role, click.echo)


@node.command(epilog="Example: condor-mesos node install --packages libgsl-dev,r-base --no-cvmfs")
@click.option("--mesos-source", metavar="clusterd|apache", help="As the stack's parameter.")
@click.option("--condor-source", metavar="htcondor|debian", help="As the stack's parameter.")
@click.option("--consul-source", metavar="hashicorp|legacy", help="As the stack's parameter.")
@click.option("--package-sources", metavar="YAML", default="{}", help="As the stack's parameter.")
@click.option("--packages", metavar="NAME,...", help="As the stack's parameter.")
@click.option("--mirror", metavar="URL", help="As the stack's parameter.")
@click.option("--proxy", metavar="URL", help="As the stack's parameter.")
@click.option("--pip-index-url", metavar="URL", help="As the stack's parameter.")
@click.option("--cvmfs/--no-cvmfs", default=True, help="Whether to install the CVMFS client.")
@click.option("--cephfs", is_flag=True, help="Also install the CephFS client.")
@click.option("--gpu", is_flag=True, help="Also install NVIDIA's driver and container toolkit.")
def install(package_sources: str, cvmfs: bool, cephfs: bool, gpu: bool, **sources: str | None) -> None:
    """Install every role's software and start nothing, to prebuild an image."""
    from condor_mesos.node.document import checked
    from condor_mesos.node.sources import Software
    from condor_mesos.provision import roles

    given = {name: value for name, value in sources.items() if value}
    software = checked(Software, given | {"package_sources": settings_file.parse(package_sources, "--package-sources")})
    optional = {"CVMFS": cvmfs, "the CephFS client": cephfs, "the GPU driver": gpu}
    with roles.alone():
        roles.install([name for name in roles.PROGRAMS if optional.get(name, True)], software, click.echo)


@node.command(epilog="Example: condor-mesos node make-image")
def make_image() -> None:
    """Make the default worker image from this machine's system, unless Docker has an image of it already."""
    from condor_mesos.provision import roles, worker_image

    with roles.alone(), roles.step("make the worker image", click.echo):
        worker_image.make()


@node.command(hidden=True, epilog="Example: condor-mesos node build")
def build() -> None:
    """The builder's half of an image that the leader makes. The machine is good only for a snapshot afterwards."""
    from condor_mesos.provision import roles

    roles.build(click.echo)


@node.command(hidden=True, epilog="Example: condor-mesos node add-user ada 'ssh-ed25519 AAAA...'")
@click.argument("name")
@click.argument("keys", nargs=-1)
def add_user(name: str, keys: tuple[str, ...]) -> None:
    """The schedd node's half of `user add`."""
    from condor_mesos.provision import members, users

    click.echo(members.add(name, users.parse_keys("\n".join(keys).encode()) if keys else []).model_dump_json())


@node.command(hidden=True, epilog="Example: condor-mesos node list-users")
def list_users() -> None:
    """The schedd node's half of `user list`."""
    from condor_mesos.provision import members

    click.echo(json.dumps(members.listing()))
