"""The steps that the module runs on the operator's machine, for what no provider can do."""

import contextlib
import json
from pathlib import Path

from condor_mesos.cloud.data_volume import DataVolume
from condor_mesos.cloud.heat.stack import Json, Stack
from condor_mesos.cloud.images import Images
from condor_mesos.cloud.login import MissingError, Session
from condor_mesos.cloud.nova import leftovers
from condor_mesos.cloud.project import Project, Server
from condor_mesos.deploy import changes, deployment, folder, hidden, logins, lone_master, parameters, removal
from condor_mesos.deploy.changes import Makeups
from condor_mesos.deploy.hidden import CREDENTIAL
from condor_mesos.deploy.parameters import Values
from condor_mesos.deploy.progress import Say
from condor_mesos.deploy.shell import Shell
from condor_mesos.deploy.terraform import cluster as clusters
from condor_mesos.deploy.terraform import description, handover, state
from condor_mesos.deploy.terraform.cluster import Cluster, Record
from condor_mesos.deploy.terraform.description import Description
from condor_mesos.deploy.terraform.handover import Delivery
from condor_mesos.errors import CloudError, DeployError
from condor_mesos.node import certificate
from condor_mesos.node.document import Document
from condor_mesos.settings import file as settings_file

FOR_COMMANDS = ("format", "role", "admin_user", "network", "data_volume")


def values_of(given: Json) -> Values:
    """Read as an environment file's would be, so that both kinds of cluster make the same of them."""
    schema = folder.installed()["parameters"]
    as_text = settings_file.parse(json.dumps(given, ensure_ascii=False), "The variables")
    return parameters.with_defaults(parameters.interpret(as_text, schema, "terraform.tfvars"), schema)


def check(cluster: Cluster, given: Json) -> None:
    values, session = values_of(given), cluster.session
    faults = [*parameters.faults(values, "nova")]
    other = Stack.find(session, cluster.name) or Cluster.find(session, cluster.name)
    if other and other.id != cluster.id:
        faults.append(
            f"The project has another cluster named {cluster.name}. Set `name`, or use that cluster's folder."
        )
    if (record := cluster.record()) and values["data_volume_size"] < (size := record.parameters["data_volume_size"]):
        faults.append(f"A volume cannot shrink. Keep data_volume_size at {size} or more.")
    if faults:
        raise DeployError("\n".join(faults))


def hand_over(
    cluster: Cluster, given: Json, made: Description, identity: Path | None, known_hosts: Path, say: Say
) -> None:
    values, before = values_of(given), cluster.record()
    if before:
        values |= {name: before.parameters.get(name, "") for name in logins.FROM_LOGIN if not values[name]}
    else:
        values |= logins.implied(cluster.session, values)
    volume = data_volume(cluster, values, made.servers["schedd"], say)
    if not values["data_volume_id"] or (before and before.parameters["data_volume_size"] < values["data_volume_size"]):
        volume.grow(values["data_volume_size"])  # An adopted one keeps its size until the user asks for more.
    credential = values[CREDENTIAL[0]], values[CREDENTIAL[1]]
    if not credential[0]:
        credential = before.credential if before else deployment.new_credential(cluster.session, cluster.name, say)
    documents = description.documents(
        cluster.name, cluster.id, values | dict(zip(CREDENTIAL, credential, strict=True)), made, volume.id
    )
    servers, source = cluster.servers(), Path(made.folder)
    files = {folder.PACKAGE: (source / folder.PACKAGE).read_text(), "cloud-ca.pem": values["cloud_ca_certificate"]}
    record = record_of(documents, hidden.without_secrets(values), credential, bool(before and before.ready))
    more = {"name": cluster.name, "folder": made.folder, "code": state.digest(files[folder.PACKAGE])}
    clusters.keep(record := record.model_copy(update=more | {"makeups": makeups(before, values, made)}), volume)

    deliveries, carried = {}, lone_master.state_file(source, cluster)
    for name in sorted(made.servers):
        role = "master" if values["compact"] and name == "schedd" else name.partition("-")[0]
        if name not in servers:
            raise DeployError(f"The server of {name} is gone. Apply again, to make another.")
        scratch = {}
        if role == "agent" and values["scratch_volume_size"]:
            scratch["scratch-volume"] = scratch_volume(cluster.session, servers[name])
        first = lone_master.unpacking(carried) if name == lone_master.name(values) else ""
        deliveries[name] = Delivery(documents[role], files | scratch, (source / "bootstrap.py").read_text(), first)
    shell = Shell(Document.parse(record.schedd), servers, identity, known_hosts)
    handover.hand_over(shell, deliveries, values["boot_timeout"], say)
    shell.pin()
    clusters.keep(record.model_copy(update={"ready": True}), volume)
    carried.unlink(missing_ok=True)
    unlike = {name: record.makeups[server] for name, server in made.servers.items()}
    if left := changes.differences(values, values, unlike):
        say(f"These have their earlier image or flavor until `condor-mesos deploy` replaces them: {', '.join(left)}.")


def makeups(before: Record | None, values: Values, made: Description) -> Makeups:
    """A server that the last record does not know was made by this `apply`."""
    known = before.makeups if before else {}
    return {
        server: known.get(server) or {key: changes.makeup(name, values)[key] for key in changes.ROLLED}
        for name, server in made.servers.items()
    }


def data_volume(cluster: Cluster, values: Values, schedd: str, say: Say) -> DataVolume:
    if not (volume := cluster.volume()):
        if values["data_volume_id"]:
            volume = DataVolume(cluster.session, values["data_volume_id"])
            if volume.id not in (one.id for one in Project(cluster.session).volumes() if one.status == "available"):
                raise DeployError(f"The volume {volume.id} is in use, or not the project's. Check data_volume_id.")
            volume.adopt(cluster.id)
        else:
            size, zone = values["data_volume_size"], values["volume_zone"]
            volume = DataVolume.create(cluster.session, cluster.name, cluster.id, size, zone)
            say(f"Made the data volume {volume.id}.")
    volume.attach(schedd)
    return volume


def scratch_volume(session: Session, server: Server) -> str:
    return next(one.id for one in Project(session).volumes() if server.id in one.servers and not one.bootable)


def record_of(documents: dict[str, Json], shown: Values, credential: tuple[str, str], ready: bool) -> Record:
    schedd = documents["schedd"]
    entrance = Document.parse(documents["balancer" if schedd["network"]["balancers"] else "schedd"])
    trimmed = {key: schedd[key] for key in FOR_COMMANDS} | {
        "secrets": {},
        "software": {"package_url": schedd["software"]["package_url"]},
        "settings": {key: value for key, value in schedd["settings"].items() if key.startswith("marathon_")},
    }
    fingerprint = certificate.fingerprint(certificate.of(entrance))
    return Record(schedd=trimmed, fingerprint=fingerprint, parameters=shown, credential=credential, ready=ready)


def clear(cluster: Cluster, say: Say) -> None:
    """The masters stop first, or they would replace the VMs. The schedd node does, to leave the volume in order."""
    project = Project(cluster.session)
    for name, server in sorted(cluster.servers().items()):
        if "node" in server.marks and name.startswith(("master", "schedd")) and server.status != "SHUTOFF":
            try:
                project.shut_down(server.id)
            except CloudError:  # Nova stops no server that is in error or on a lost host, but it does delete one.
                with contextlib.suppress(MissingError):
                    project.delete_server(server.id)
    leftovers.delete_all(cluster.session, cluster.id)
    images = Images(cluster.session)
    for image in images.of_stacks().get((cluster.id, cluster.name), []):
        images.delete(image)
        say(f"Deleted the image {image.name}.")
    if volume := cluster.volume():
        if record := cluster.record():
            removal.remove_credential(project, cluster.name, record.credential[0], say)
        volume.write_note("")
        say(f"Terraform does not delete the data volume. Its id, for data_volume_id, is {volume.id}")
