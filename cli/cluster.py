"""`ssh`, `user`, `credential` and `upgrade`: looking after a deployed cluster."""

import json
import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import click

from condor_mesos.cli import options, view
from condor_mesos.errors import DeployError
from condor_mesos.node import ports
from condor_mesos.settings.file import PREFIX

identity = click.option(
    "--identity",
    "-i",
    envvar=f"{PREFIX}IDENTITY",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The private key of the stack's key pair, if ssh does not find it by itself.",
)


def known_hosts() -> Path:
    from condor_mesos.deploy import shell

    return shell.known_hosts()


def ssh_command(node: str, stack: str, cloud: str | None, key: Path | None) -> list[str]:
    from condor_mesos.deploy import access

    return access.ssh_command(options.find_stack(stack, cloud), node, key, known_hosts())


def on_schedd(stack: str, cloud: str | None, key: Path | None, *arguments: str) -> bytes:
    """The last line that our command prints there."""
    from condor_mesos.deploy import shell

    remote = shlex.join(["sudo", "condor-mesos", *arguments])
    ssh = [*ssh_command("schedd", stack, cloud, key), *(f"-o{option}" for option in shell.TIME_LIMITS)]
    result = subprocess.run([*ssh, remote], stdout=subprocess.PIPE)
    if result.returncode:
        raise DeployError("The schedd node did not do it; the cause is above. If ssh was refused, give --identity.")
    return result.stdout.splitlines()[-1]


@click.command(epilog="Example: condor-mesos ssh master-0 -- sudo journalctl -u condor-mesos")
@click.argument("node")
@click.argument("arguments", nargs=-1, metavar="[-- ARGUMENT...]")
@options.stack_name
@options.os_cloud
@identity
def ssh(node: str, arguments: tuple[str, ...], stack: str, os_cloud: str | None, identity: Path | None) -> None:
    """Log in as the operator on NODE, such as schedd, master-0, balancer-1 or agent-2. ssh gets the arguments."""
    os.execvp("ssh", [*ssh_command(node, stack, os_cloud, identity), *arguments])


@click.group(epilog="Example: condor-mesos user add ada --key ada.pub")
def user() -> None:
    """Manage who may log in and submit."""


@user.command(epilog="Example: condor-mesos user add ada --key ada.pub")
@click.argument("name")
@click.option("--key", type=click.File("rb"), help="Their public ssh key. Unset, they can only submit remotely.")
@click.option("--token-file", type=click.Path(path_type=Path), help="Where to put their token. Unset, NAME.token.")
@options.stack_name
@options.os_cloud
@identity
def add(
    name: str, key: BinaryIO | None, token_file: Path | None, stack: str, os_cloud: str | None, identity: Path | None
) -> None:
    """Give NAME a login on the schedd node, a home, and a token for remote submit.

    Run it with your cloud login, or as root on the schedd node. A known user gains the key, and gets a new token.
    """
    from condor_mesos.node import document
    from condor_mesos.provision import members, users

    users.check_name(name)
    keys = users.parse_keys(key.read(users.MAX_KEYS_BYTES + 1)) if key else []
    if document.FILE.exists():
        welcome = members.add(name, keys)
    else:
        answer = on_schedd(stack, os_cloud, identity, "node", "add-user", name, *keys)
        welcome = members.Welcome.model_validate_json(answer)
    token_file = token_file or Path(f"{name}.token")
    try:
        token_file.touch(0o600)
        token_file.write_text(welcome.token + "\n")
    except OSError as error:
        raise DeployError(f"Cannot write {token_file}: {error.strerror}. Give another --token-file.") from None
    click.echo(
        f"Added {name}." + f" They log in with\n  ssh -p {ports.SSH_ENTRY} {name}@{welcome.address}" * bool(keys)
    )
    click.echo(
        f"To submit from their own machine, they put {token_file} in ~/.condor/tokens.d/ and run\n"
        f"  condor_submit -pool {welcome.address}:{ports.CONDOR} -remote schedd@pool job.sub"
    )


@user.command("list", epilog="Example: condor-mesos user list --json")
@options.stack_name
@options.os_cloud
@identity
@options.as_json
def list_users(stack: str, os_cloud: str | None, identity: Path | None, as_json: bool) -> None:
    """Show the operator, the users, and those who were removed, with what each has on the data volume."""
    from condor_mesos.node import document
    from condor_mesos.provision import members

    here = document.FILE.exists()
    found = members.listing() if here else json.loads(on_schedd(stack, os_cloud, identity, "node", "list-users"))
    if as_json:
        options.print_json({"users": found})
    else:
        view.console().print(
            *view.table("NAME UID STATE KEYS HOME IN_HOME QUOTA IN_PROJECT FILES", map(row, found))[1:]
        )


def row(user: Mapping[str, Any]) -> list[object]:
    """A schedd node of an earlier release gives no figures."""
    from condor_mesos.report.volume import size

    sizes = (user.get(key) for key in ("home_bytes", "home_quota_bytes", "project_bytes"))
    return [
        *(user[key] for key in ("name", "uid", "state", "keys", "home")),
        *("-" if amount is None else size(amount) for amount in sizes),
        "-" if user.get("files") is None else f"{user['files']:,}",
    ]


@user.command(epilog="Example: condor-mesos user remove ada")
@click.argument("name")
@options.stack_name
@options.os_cloud
@identity
def remove(name: str, stack: str, os_cloud: str | None, identity: Path | None) -> None:
    """End NAME's logins, refuse their keys and tokens, and hold their waiting jobs.

    Their files stay, and their running jobs finish. `user add` lets them back in.
    """
    from condor_mesos.node import document
    from condor_mesos.provision import members

    if document.FILE.exists():
        members.remove(name)
    else:
        on_schedd(stack, os_cloud, identity, "user", "remove", "--", name)
    click.echo(f"Removed {name}. Their files stay in /home/{name}, and their running jobs finish.")


@click.command(epilog="Example: condor-mesos upgrade --stack my-pool")
@options.stack_name
@options.os_cloud
@identity
def upgrade(stack: str, os_cloud: str | None, identity: Path | None) -> None:
    """Put the code that `deploy` gave the stack on each running node, one master at a time. No job is killed.

    A node whose set-up fails returns to its earlier code. To go back, deploy the earlier folder and upgrade again.
    """
    from condor_mesos.deploy import access
    from condor_mesos.deploy.upgrade import roll

    access.require_started(found := options.find_stack(stack, os_cloud))
    roll(found, identity, known_hosts(), lambda text: click.echo(view.plain(text)))
    click.echo("The cluster runs the stack's code.")


@click.group(epilog="Example: condor-mesos credential rotate")
def credential() -> None:
    """Manage the application credential with which the masters add and remove VMs."""


@credential.command(epilog="Example: condor-mesos credential rotate --stack my-pool")
@click.option("--id", "given", metavar="ID", help="Use this credential, and ask for its secret. Unset, one is made.")
@options.stack_name
@options.os_cloud
@identity
def rotate(given: str | None, stack: str, os_cloud: str | None, identity: Path | None = None) -> None:
    """Give the masters a new credential, and remove the old one. No server is replaced.

    In a Heat stack it must be of the user who created the stack, since Heat lets no other member's change it.
    A login that is a restricted credential can make no other, and gives the masters itself.
    """
    from condor_mesos.deploy import access, deployment
    from condor_mesos.deploy.terraform import deployment as terraform
    from condor_mesos.deploy.terraform.cluster import Cluster

    access.require_started(found := options.find_stack(stack, os_cloud))
    pair = (given, click.prompt("Its secret", hide_input=True)) if given else None
    if isinstance(found, Cluster):
        terraform.rotate(found, pair, identity, known_hosts(), click.echo)
    else:
        deployment.rotate(found, pair, click.echo)
