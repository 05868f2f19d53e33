"""Removing a stack, and saying what is left."""

import contextlib

from condor_mesos.cloud.heat.stack import Stack
from condor_mesos.cloud.images import Images
from condor_mesos.cloud.login import Session
from condor_mesos.cloud.marks import MARK
from condor_mesos.cloud.power import SHELVED
from condor_mesos.cloud.project import Project
from condor_mesos.deploy import access, progress
from condor_mesos.deploy.deployment import answers, queued_jobs
from condor_mesos.deploy.draining import FORCE
from condor_mesos.deploy.progress import Say
from condor_mesos.errors import CloudError, DeployError
from condor_mesos.settings.units import count

TRIES = 3
# A stack in such a state may have no leader to ask.
NOT_SERVING = ("CREATE_IN_PROGRESS", "CREATE_FAILED", "DELETE_IN_PROGRESS", "DELETE_FAILED")


def guard(stack: access.Deployed) -> None:
    if isinstance(stack, Stack):
        serving = stack.state().status not in NOT_SERVING
    else:
        serving = bool((record := stack.record()) and record.ready)
    if (serving or answers(stack)) and (jobs := queued_jobs(stack)):
        raise DeployError(f"Refusing: the queue holds {count(jobs, 'job')}. Wait for them, or remove them. {FORCE}")


def data_volume(stack: access.Deployed) -> str:
    """Its id, if the stack has one. After a failed deletion it is no longer among the stack's resources."""
    if not isinstance(stack, Stack):
        return volume.id if (volume := stack.volume()) else ""
    made = [one.id for one in Project(stack.session).volumes() if one.marks.get(MARK) == stack.id]
    return made[0] if made else stack.state().parameters["data_volume_id"]


def delete(stack: Stack, say: Say) -> None:
    for attempt in range(1, TRIES + 1):
        last = stack.last_event()
        stack.delete()
        if (state := progress.follow(stack, last, say)).status == "DELETE_COMPLETE":
            return
        if attempt < TRIES:
            say(f"The deletion failed, so trying again. {state.reason}")
            free_agent_group(stack)
    left = (part for part in stack.parts() if part.id and part.status != "DELETE_COMPLETE")
    lines = [
        f"  {part.name}, {part.kind} {part.id}{f': {part.reason}' if part.status.endswith('FAILED') else ''}"
        for part in left
        if part.kind.startswith(("OS::Nova", "OS::Neutron", "OS::Cinder"))
    ]
    raise DeployError(
        "\n".join([f"The deletion failed {TRIES} times. These are left:", *lines, "Free them, and destroy again."])
    )


def delete_shelved(cluster: access.Deployed) -> None:
    """Older releases of Terraform's provider fail on reading a shelved server, but pass over one that is gone."""
    for server in access.standing(cluster).values():
        if server.status in SHELVED:
            Project(cluster.session).delete_server(server.id)


def remove_images(session: Session, name: str, say: Say) -> bool:
    """Those that any stack of this name has made, once no such stack is left. Returns whether there were any."""
    images = Images(session)
    own = [image for (_, stack), found in images.of_stacks().items() if stack == name for image in found]
    errors = []
    for image in own:
        try:
            images.delete(image)
            say(f"Deleted the image {image.name}.")
        except CloudError as error:
            errors.append(str(error))
    if errors:
        raise DeployError("\n".join([*errors, "Free what uses them, and destroy again."]))
    return bool(own)


def free_agent_group(stack: Stack) -> None:
    """Heat loses the port that it made on a subnet for a server that was deleted behind its back."""
    for part in stack.parts():
        if (part.name, part.status) == ("agent_group", "DELETE_FAILED") and part.id:
            Project(stack.session).delete_loose_ports(part.id)


def remove_credential(project: Project, name: str, used: str, say: Say) -> None:
    removed: list[str] = []
    with contextlib.suppress(CloudError):
        removed = project.remove_credentials(name)
    for credential in removed:
        say(f"Removed the application credential {credential}.")
    if used not in ("", project.login_credential, *removed):
        say(f"If nothing else uses it, its owner can run: openstack application credential delete {used}")
