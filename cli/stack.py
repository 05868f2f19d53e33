"""`init`, `export`, `check`, `deploy` and `destroy`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from condor_mesos.cli import cluster, options
from condor_mesos.errors import CloudError, DeployError
from condor_mesos.settings.units import parse_duration

if TYPE_CHECKING:
    from condor_mesos.cloud.heat.stack import Stack
    from condor_mesos.deploy.checks import Findings
    from condor_mesos.deploy.request import Request

EXAMPLES = sorted(file.stem for file in Path(options.__file__).parent.with_name("heat").glob("environments/*.yaml"))

directory = click.argument("directory", type=click.Path(path_type=Path), default=".", metavar="[DIR]")
environments = click.option(
    "--environment",
    "-e",
    "environments",
    type=click.Path(path_type=Path),
    multiple=True,
    metavar="FILE",
    help="An environment file; a later one overrides an earlier. Unset, DIR/environment.yaml.",
)
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask before going ahead.")


def confirm(question: str, agreed: bool) -> None:
    if not agreed and sys.stdin.isatty():
        click.confirm(question, abort=True)


@click.command(epilog="Example: condor-mesos init my-pool --example highly-available")
@click.argument("directory", type=click.Path(path_type=Path), metavar="DIR")
@click.option("--example", type=click.Choice(EXAMPLES), default="minimal", help="The environment file to start from.")
@click.option("--terraform/--heat", default=None, help="Unset, Heat if the cloud has it and your login can use it.")
@options.stack_name
@options.os_cloud
def init(
    directory: Path, example: str, os_cloud: str | None, terraform: bool | None = None, stack: str = "condor-mesos"
) -> None:
    """Write the Heat templates or the Terraform module, with our code inside, and a file of values to fill in.

    With a cloud login it fills in what has only one choice. A file of values that is there is kept. An environment
    file's go into horizon.yaml, the template for Horizon, so run it again after you edit that file.
    """
    from condor_mesos.cloud import login, project
    from condor_mesos.deploy import choices, folder, images, logins
    from condor_mesos.deploy.terraform import folder as module

    def warn(text: str) -> None:
        click.echo(text, err=True)

    found, remarks = dict[str, list[str]](), dict[str, str]()
    if (directory / folder.ENVIRONMENT).exists() or module.is_module(directory):
        if terraform not in (None, module.is_module(directory)):
            raise DeployError(f"{directory} is a folder for {'Heat' if terraform else 'Terraform'}. Choose another.")
        terraform = module.is_module(directory)
    if not (directory / (module.VALUES if terraform else folder.ENVIRONMENT)).exists():
        try:
            session = login.log_in(os_cloud)
            if terraform is None and (refusal := logins.heat_refusal(session)):
                warn(f"{refusal} So this cluster will be made with Terraform.")
                terraform = True
            found, remarks = choices.of_project(project.Project(session))
        except CloudError as error:
            warn(f"Nothing is filled in from the cloud. {error}")
    if terraform:
        fresh = module.write(directory, folder.example_text(example, found, remarks), stack)
    else:
        fresh = folder.write(directory, example, found, warn, remarks)
    if found and (caveat := images.caveat(found["server_image"])):
        warn(caveat)
    edit, deploy = "Edit" if fresh else "It still has your", f"; then\n  condor-mesos deploy {directory}\nor\n"
    if terraform:
        click.echo(f"Wrote the module in {directory}. {edit} {module.VALUES}{deploy}  tofu init && tofu apply, there")
        return
    click.echo(
        f"Wrote the templates in {directory}. {edit} {folder.ENVIRONMENT}{deploy}  openstack stack create --wait "
        f"-t {directory / folder.ROOT_TEMPLATE} -e {directory / folder.ENVIRONMENT} {stack}"
    )
    if (one_file := directory / folder.ONE_FILE).exists():
        click.echo(
            f"or give {one_file} to Horizon, with no environment file. It has the present values of "
            f"{folder.ENVIRONMENT}, so after an edit run\n  condor-mesos init {directory}"
        )


@click.command(epilog="Example: condor-mesos export my-pool --stack my-pool")
@click.argument("directory", type=click.Path(path_type=Path), metavar="DIR")
@options.stack_name
@options.os_cloud
def export(directory: Path, stack: str, os_cloud: str | None) -> None:
    """Write a running cluster's folder anew, in DIR, with its present values and with none of its secrets."""
    from condor_mesos.deploy.export import write

    write(options.find_stack(stack, os_cloud), directory, lambda text: click.echo(text, err=True))
    click.echo(
        f"Wrote the folder of {stack}. To change the cluster, edit it and run\n"
        f"  condor-mesos deploy {directory} --stack {stack}"
    )


def request_for(
    directory: Path, environments: tuple[Path, ...], stack: str, cloud: str | None, identity: Path | None = None
) -> "Request":
    from condor_mesos.deploy.request import Request
    from condor_mesos.deploy.terraform.deployment import ModuleRequest
    from condor_mesos.deploy.terraform.folder import VALUES, is_module

    if not is_module(directory):
        return Request(directory, environments, stack, cloud, identity)
    if environments:
        raise DeployError(
            f"{directory} is a folder for Terraform, whose values are in {VALUES}. Leave --environment out."
        )
    unnamed = click.get_current_context().get_parameter_source("stack") is click.core.ParameterSource.DEFAULT
    return ModuleRequest(directory, None if unnamed else stack, cloud, identity)


def report(findings: "Findings") -> None:
    for kind, messages in (("Warning", findings.warnings), ("Problem", findings.problems)):
        for message in messages:
            click.echo(f"{kind}: {message}")


@click.command(epilog="Example: condor-mesos check my-pool --os-cloud campus")
@directory
@environments
@options.stack_name
@options.os_cloud
@cluster.identity
@options.as_json
def check(
    directory: Path,
    environments: tuple[Path, ...],
    stack: str,
    os_cloud: str | None,
    as_json: bool,
    identity: Path | None = None,
) -> None:
    """Test DIR's parameters against the cloud: the login, flavors, images, networks and quota. It leaves nothing."""
    from condor_mesos.deploy import checks

    findings = checks.check(request := request_for(directory, environments, stack, os_cloud, identity))
    cost = checks.standing_core_hours(request)
    if as_json:
        options.print_json(findings._asdict() | {"standing_core_hours": cost})
    else:
        report(findings)
        click.echo(f"The standing servers cost {cost:,} core-hours a year.")
        if not findings.problems:
            click.echo("No problem was found.")
    sys.exit(bool(findings.problems))


def seconds(_: click.Context, __: click.Parameter, text: str) -> object:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command(epilog="Example: condor-mesos deploy my-pool --os-cloud campus")
@directory
@environments
@options.stack_name
@options.os_cloud
@click.option("--replace", multiple=True, metavar="NODE", help="Make this node anew, such as schedd or master-1.")
@click.option("--reset", multiple=True, metavar="SECRET", help="Drop this secret, which the file no longer gives.")
@click.option("--drain-timeout", default="10m", show_default=True, callback=seconds, help="Each wait for running jobs.")
@click.option("--credential/--no-credential", default=True, help="Make an application credential if there is none.")
@click.option("--dry-run", is_flag=True, help="Only check, and show what would change.")
@click.option("--no-check", is_flag=True, help="Go ahead in spite of what `check` finds.")
@click.option("--force", is_flag=True, help="Replace or remove nodes all at once, even if jobs or state are lost.")
@cluster.identity
@yes
def deploy(
    directory: Path,
    environments: tuple[Path, ...],
    stack: str,
    os_cloud: str | None,
    replace: tuple[str, ...],
    drain_timeout: float,
    credential: bool,
    dry_run: bool,
    no_check: bool,
    force: bool,
    yes: bool,
    reset: tuple[str, ...] = (),
    identity: Path | None = None,
) -> None:
    """Check DIR, and create its stack or bring the stack in line with it. It returns when every node is ready.

    A new image or master flavor goes to one node at a time. A secret that the file leaves out keeps its value.
    """
    from condor_mesos.deploy import access, changes, checks, deployment, replacing
    from condor_mesos.deploy.terraform import deployment as terraform

    def go_ahead() -> bool:
        confirm("Go ahead?", yes or dry_run)
        return not dry_run

    request, say = request_for(directory, environments, stack, os_cloud, identity), click.echo
    if request.cluster and not replace:
        access.require_started(request.cluster)
    followed = not dry_run and deployment.follow_earlier(request, say)
    request.reset(reset)
    if not no_check:
        report(findings := checks.check(request))
        if findings.problems:
            raise DeployError("Nothing was changed. Mend these problems, or add --no-check.")
    if isinstance(module := request, terraform.ModuleRequest):
        if not credential:
            raise DeployError("Terraform's masters always get a credential. Leave --no-credential out.")
        if terraform.apply(module, replace, None if force else drain_timeout, go_ahead, say):
            replacing.roll(module, terraform.replace_one, drain_timeout, say)
            say(f"The cluster is ready. `tofu output dashboard` in {directory} gives the dashboard's login.")
        return
    if not request.stack:
        if replace:
            raise DeployError(f"There is no stack named {stack} in which to replace a node. Check --stack.")
        say(f"{'Would create' if dry_run else 'Creating'} the stack {stack}.")
        if not dry_run:
            welcome(deployment.create(request, credential, say), request)
        return
    update = deployment.Update(request, request.stack, replace, at_once=force)
    if followed and not (
        update.preview.changed or update.preview.disturbed or update.waiting or update.brings_new_code
    ):
        replacing.end_pause(request, say)
        welcome(request.stack, request)
        return
    lines = changes.summary(update.preview, request.kept_secrets, replacing.foreseen(update.waiting, request))
    say("\n  ".join([f"The update of {stack}:", *lines]))
    if update.preview.refusals:
        raise DeployError("\n".join(update.preview.refusals))
    if not force:
        update.guard()
    if not go_ahead():
        return
    if not force:
        update.drain(drain_timeout, say)
    update.apply(credential, say)
    replacing.roll(request, deployment.replace_one, drain_timeout, say)
    welcome(request.stack, request)
    if update.renews_workers:
        say("Running agents need a few minutes for the change. Until then, a new job may get an old worker.")
    if update.brings_new_code:
        say("The stack has other code than before. `condor-mesos upgrade` puts it on the running nodes.")


def welcome(stack: "Stack", request: "Request | None" = None) -> None:
    dashboard, state = stack.output("dashboard"), "The cluster is ready."
    if request and request.values["pools"] and not request.masters_credential():
        state = "The nodes are up, but can order no VM until `condor-mesos credential rotate` gives them a credential."
    click.echo(
        f"{state}\nLog in:     {stack.output('login')}\n"
        f"Dashboard:  {dashboard['url']} (`openstack stack output show {stack.name} dashboard` gives its login)"
    )


@click.command(epilog="Example: condor-mesos destroy --stack my-pool --keep-data")
@options.stack_name
@options.os_cloud
@click.option(
    "--delete-data/--keep-data",
    default=None,
    help="The volume with the queue and users' files. Unset, it asks, or with no terminal or with --yes keeps it.",
)
@click.option("--delete-backups", is_flag=True, help="With the data volume, delete its back-ups, as Cinder requires.")
@click.option("--force", is_flag=True, help="Go ahead even if jobs are queued.")
@yes
def destroy(
    stack: str, os_cloud: str | None, delete_data: bool | None, force: bool, yes: bool, delete_backups: bool = False
) -> None:
    """Delete the stack, the images that it has made, and the application credential that `deploy` made for it.

    After a plain `openstack stack delete`, it deletes the images that were left.
    """
    from condor_mesos.cloud import login
    from condor_mesos.cloud.project import Project
    from condor_mesos.deploy import backups, removal
    from condor_mesos.deploy.request import named
    from condor_mesos.deploy.terraform import deployment as terraform
    from condor_mesos.deploy.terraform import program
    from condor_mesos.deploy.terraform.cluster import Cluster

    session = login.log_in(os_cloud)
    try:
        doomed = named(session, stack)
    except login.MissingError:
        if removal.remove_images(session, stack, click.echo):
            return
        raise
    project, volume = Project(session), removal.data_volume(doomed)
    module = terraform.folder_of(doomed) if isinstance(doomed, Cluster) else Path()
    if not force:
        removal.guard(doomed)
    confirm(f"Delete the stack {stack} and all its servers?", yes)
    if volume and not yes and (delete_data or (delete_data is None and sys.stdin.isatty())):
        question = f"Also delete the data volume {volume}, with every user's files?"
        delete_data = click.confirm(question, abort=bool(delete_data))
    if volume and delete_data:
        backups.guard(session, volume, delete_backups)
    if isinstance(doomed, Cluster):
        removal.delete_shelved(doomed)
        program.run(module, os_cloud, "destroy", "-auto-approve")
    else:
        credential = doomed.state().parameters["application_credential_id"]
        removal.delete(doomed, click.echo)
        removal.remove_credential(project, stack, credential, click.echo)
    deleted = f"Deleted the {'cluster' if isinstance(doomed, Cluster) else 'stack'}"
    if volume and delete_data:
        if delete_backups:
            backups.delete_all(session, volume, click.echo)
        project.delete_volume(volume)
        click.echo(f"{deleted} and the data volume.")
    else:
        click.echo(f"{deleted}.{f' A new one adopts its files if you set data_volume_id to {volume}' * bool(volume)}")
    removal.remove_images(session, stack, click.echo)
