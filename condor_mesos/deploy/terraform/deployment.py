"""`check`, `deploy`, `credential rotate` and `destroy` for a cluster that Terraform makes."""

import contextlib
import json
import secrets
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from condor_mesos.cloud import login
from condor_mesos.cloud.heat.stack import Stack
from condor_mesos.cloud.project import Flavor, Project
from condor_mesos.deploy import changes, deployment, folder, logins, needs
from condor_mesos.deploy.deployment import CREDENTIAL
from condor_mesos.deploy.draining import Drain
from condor_mesos.deploy.progress import Say
from condor_mesos.deploy.request import Request
from condor_mesos.deploy.terraform import cluster as clusters
from condor_mesos.deploy.terraform import handover, program, steps
from condor_mesos.deploy.terraform.cluster import Cluster
from condor_mesos.deploy.terraform.folder import is_module
from condor_mesos.deploy.terraform.handover import Delivery, Shell
from condor_mesos.errors import CloudError, DeployError
from condor_mesos.node.document import Document

ROTATION_SECONDS = 600


class ModuleRequest(Request):
    provider = "nova"
    cluster: Cluster | None

    def __init__(self, directory: Path, name: str | None, cloud: str | None) -> None:
        """`name` is the one that the user gave, if any."""
        given = json.loads(program.values(directory))
        self.directory, self.cloud, self.name = directory, cloud, given.pop("name")
        if name not in (None, self.name):
            raise DeployError(f"{directory} is the folder of {self.name}. Leave --stack out, or set `name` there.")
        self.schema, self.given = folder.installed()["parameters"], steps.values_of(given)
        self.session = login.log_in(cloud)
        self.project, self.stack = Project(self.session), None
        if Stack.find(self.session, self.name):
            raise DeployError(f"The project has a Heat stack named {self.name}. Set another `name` in {directory}.")
        self.cluster = Cluster.find(self.session, self.name)
        self.record = self.cluster.record() if self.cluster else None
        self.before = self.given | self.record.parameters if self.record else None
        kept = self.before or logins.implied(self.session, self.given)
        self.given |= {name: kept[name] for name in logins.FROM_LOGIN if name in kept and not self.given[name]}

    def held(self, flavors: Mapping[str, Flavor]) -> Counter[str]:
        """An `apply` that broke off has left no record, and may have made any of the networks and groups."""
        if self.before or not program.holds(self.directory, "openstack_networking_secgroup_v2"):
            return super().held(flavors)
        whole, servers = needs.of_stack(self.values, flavors), needs.of_machines([*needs.fixed(self.values)], flavors)
        return whole if self.cluster else whole - servers

    def refusals(self) -> Iterator[str]:
        """What the module's plan would refuse."""
        if self.before:
            preview = changes.preview(self.before, self.values, self.schema, ())
            yield from preview.refusals
            if cause := preview.disturbed.get("schedd") or preview.disturbed.get("master-0"):
                yield f"A node with state cannot be replaced, and {cause}. Put the value back, or make a new cluster."

    def masters_credential(self) -> str:
        return str(self.given[CREDENTIAL[0]] or (self.record.credential[0] if self.record else ""))


def apply(
    request: ModuleRequest,
    replace: Collection[str],
    drain_timeout: float | None,
    go_ahead: Callable[[], bool],
    say: Say,
) -> bool:
    """With no `drain_timeout` it is forced. Says whether it went ahead."""
    names = [name.removeprefix(f"{request.name}-") for name in replace]
    if unknown := set(names).difference(changes.node_names(request.values)):
        raise DeployError(f"The cluster has no standing node named {min(unknown)}.")
    serving = request.cluster and request.before and request.record and request.record.ready
    changed, disturbed, _ = changes.preview(request.before or request.values, request.values, request.schema, names)
    program.initialise(request.directory)
    if request.cluster and not program.holds(request.directory, request.cluster.id):
        raise DeployError(
            f"This folder's state does not have {request.name}, which was made from {request.cluster.folder()}. "
            "Use the folder with its terraform.tfstate, restore that file, or set another `name`."
        )
    with tempfile.TemporaryDirectory() as private:
        replacing = (f'-replace=openstack_compute_instance_v2.node["{name}"]' for name in names)
        program.run(request.directory, request.cloud, "plan", f"-out={private}/plan", *replacing)
        if changed:  # The plan shows none of them, since they reach the nodes together with secrets.
            say("\n  ".join(["These variables change, beside any hidden ones:", *changed]))
        if serving and drain_timeout is not None:
            deployment.guard_masters(request.values, disturbed)
        if not go_ahead():
            return False
        agents = [name for name in disturbed if name.startswith("agent")]
        drain = Drain(request.cluster, agents) if request.cluster and serving else None
        if drain and drain_timeout is not None:
            drain.wait(drain_timeout, say)
        if request.cluster and "schedd" in names and (schedd := request.cluster.servers().get("schedd")):
            with contextlib.suppress(CloudError):  # It is down already.
                request.project.shut_down(schedd.id)  # Or the volume would be pulled from under it.
        program.run(request.directory, request.cloud, "apply", f"{private}/plan")
    if drain:
        drain.release(changes.node_names(request.values))
    return True


def rotate(cluster: Cluster, given: tuple[str, str] | None, identity: Path | None, known_hosts: Path, say: Say) -> None:
    """The old credential goes only once every master has the new one."""
    record, servers, volume = cluster.require_record(), cluster.servers(), cluster.volume()
    assert volume
    if record.parameters[CREDENTIAL[0]]:
        raise DeployError(f"The variables give {CREDENTIAL[0]}. Put the new credential there, and deploy.")
    shell = Shell(Document.parse(record.schedd), servers, identity, known_hosts)
    shell.pin()
    masters = [name for name in changes.node_names(record.parameters) if name.startswith("master")] or ["schedd"]
    if down := [name for name in masters if name not in servers or servers[name].status != "ACTIVE"]:
        raise DeployError(f"{down[0]} is down. Start it, or run `condor-mesos deploy --replace {down[0]}`.")
    if (present := shell.run(masters[0], f"cat {handover.HANDED}")).returncode:
        raise DeployError(f"Cannot reach {masters[0]}: {present.stderr.strip()}\nIf ssh was refused, give --identity.")
    credential = given or deployment.new_credential(cluster.session, cluster.name, say)
    deployment.require_another(credential[0], record.credential[0], given)
    clusters.keep(record.model_copy(update={"credential": credential}), volume)
    change = {"credential": {"id": credential[0], "secret": credential[1]}, "update_id": secrets.token_hex(8)}
    handover.hand_over(
        shell, dict.fromkeys(masters, Delivery(json.loads(present.stdout) | change)), ROTATION_SECONDS, say
    )
    deployment.retire_credentials(cluster.session, cluster.name, credential[0], say)


def folder_of(cluster: Cluster) -> Path:
    """The one whose state has the cluster: the present folder, or that in which it was last applied."""
    for directory in (Path(), cluster.folder()):
        if is_module(directory) and program.holds(directory, cluster.id):
            return directory
    raise DeployError(
        f"Terraform made {cluster.name}, from {cluster.folder()}. Run this in the folder that has its state."
    )
