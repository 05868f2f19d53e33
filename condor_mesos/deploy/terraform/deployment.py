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
from condor_mesos.deploy import changes, deployment, folder, logins, needs, replacing
from condor_mesos.deploy.draining import Drain
from condor_mesos.deploy.hidden import CREDENTIAL
from condor_mesos.deploy.parameters import Values
from condor_mesos.deploy.progress import Say
from condor_mesos.deploy.request import HIDDEN, Request
from condor_mesos.deploy.shell import Shell
from condor_mesos.deploy.terraform import cluster as clusters
from condor_mesos.deploy.terraform import handover, program, state, steps
from condor_mesos.deploy.terraform.cluster import Cluster
from condor_mesos.deploy.terraform.folder import is_module
from condor_mesos.deploy.terraform.handover import Delivery
from condor_mesos.errors import CloudError, DeployError
from condor_mesos.node.document import Document

ROTATION_SECONDS = 600


class ModuleRequest(Request):
    provider = "nova"
    cluster: Cluster | None

    def __init__(self, directory: Path, name: str | None, cloud: str | None, identity: Path | None = None) -> None:
        """`name` is the one that the user gave, if any."""
        given = json.loads(program.values(directory))
        self.directory, self.cloud, self.name, self.identity = directory, cloud, given.pop("name"), identity
        if name not in (None, self.name):
            raise DeployError(f"{directory} is the folder of {self.name}. Leave --stack out, or set `name` there.")
        self.schema, self._written = folder.installed()["parameters"], steps.values_of(given)
        self.session = login.log_in(cloud)
        self.project, self.stack, self._reset = Project(self.session), None, set[str]()
        if Stack.find(self.session, self.name):
            raise DeployError(f"The project has a Heat stack named {self.name}. Set another `name` in {directory}.")
        self.read_cluster()

    def read_cluster(self) -> None:
        self.cluster = Cluster.find(self.session, self.name)
        self.record = self.cluster.record() if self.cluster else None
        self.given, self.hidden_before, self.unlike = dict(self._written), {}, {}
        if self.cluster and self.record:
            state.fetch_if_exported(self.cluster, self.directory, self.identity)
            self.before, made = self.given | self.record.parameters, self.record.makeups
            self.unlike = {name: made[one.id] for name, one in self.cluster.servers().items() if one.id in made}
            if program.holds(self.directory, self.cluster.id) and (last := program.last_applied(self.directory)):
                self.hidden_before = {name: value for name, value in steps.values_of(last).items() if name in HIDDEN}
        kept = self.before or logins.implied(self.session, self.given)
        self.given |= {name: kept[name] for name in logins.FROM_LOGIN if name in kept and not self.given[name]}
        self._keep_secrets()

    def kept_variables(self) -> Values:
        """Those that hold a secret which the folder leaves out."""
        return {name: self.given[name] for name in {secret.partition(".")[0] for secret in self.kept_secrets}}

    def held(self, flavors: Mapping[str, Flavor]) -> Counter[str]:
        """An `apply` that broke off has left no record, and may have made any of the networks and groups."""
        if self.before or not program.holds(self.directory, "openstack_networking_secgroup_v2"):
            return super().held(flavors)
        whole, servers = needs.of_stack(self.values, flavors), needs.of_machines([*needs.fixed(self.values)], flavors)
        return whole if self.cluster else whole - servers

    def refusals(self) -> Iterator[str]:
        """What the module's plan would refuse."""
        if self.before:
            preview = deployment.preview(self, (), self.outdated())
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
    serving = bool(request.record and request.record.ready)
    waiting = [node for node in request.outdated() if node not in names]
    if drain_timeout is None or not serving:
        names, waiting = [*names, *waiting], []
    preview = deployment.preview(request, names, waiting)
    program.initialise(request.directory)
    if request.cluster and not program.holds(request.directory, request.cluster.id):
        raise DeployError(
            f"This folder's state does not have {request.name}, which was made from {request.cluster.folder()}. "
            "Use the folder with its terraform.tfstate, make one with `condor-mesos export`, or set another `name`."
        )
    with tempfile.TemporaryDirectory() as private:
        (kept := Path(private, "kept.tfvars.json")).write_text(json.dumps(request.kept_variables()))
        targets = (f'-replace=openstack_compute_instance_v2.node["{name}"]' for name in names)
        program.run(request.directory, request.cloud, "plan", f"-out={private}/plan", f"-var-file={kept}", *targets)
        if request.before:  # The plan shows no variable, since they reach the nodes together with secrets.
            lines = changes.summary(preview, request.kept_secrets, replacing.foreseen(waiting, request))
            say("\n  ".join([f"The update of {request.name}:", *lines]))
        if serving and drain_timeout is not None:
            deployment.guard_state(request, preview.disturbed, waiting)
        if not go_ahead():
            return False
        agents = [name for name in preview.disturbed if name.startswith("agent")]
        drain = Drain(request.cluster, agents) if request.cluster and serving else None
        if drain and drain_timeout is not None:
            drain.wait(drain_timeout, say)
        if serving:
            stop_nodes(request, names)
        program.run(request.directory, request.cloud, "apply", f"{private}/plan")
    if drain:
        drain.release(changes.node_names(request.values))
    if cluster := Cluster.find(request.session, request.name):
        state.save(cluster, request.directory, request.identity, say)
    return True


def replace_one(request: ModuleRequest, node: str, drain_timeout: float, say: Say) -> None:
    apply(request, [node], drain_timeout, lambda: True, say)


def stop_nodes(request: ModuleRequest, replaced: Collection[str]) -> None:
    """Terraform would delete a lone master with its state, and pull the data volume from under the schedd node."""
    assert request.cluster
    with contextlib.ExitStack() as undo:
        if (master := deployment.lone(request)) and master.node in replaced:
            master.take_state(undo)
        undo.pop_all()
    if "schedd" in replaced and (schedd := request.cluster.servers().get("schedd")):
        with contextlib.suppress(CloudError):  # It is down already.
            request.project.shut_down(schedd.id)


def rotate(cluster: Cluster, given: tuple[str, str] | None, identity: Path | None, known_hosts: Path, say: Say) -> None:
    """The old credential goes only once every master has the new one."""
    record, servers, volume = cluster.require_record(), cluster.servers(), cluster.volume()
    assert volume
    if record.parameters[CREDENTIAL[0]]:
        raise DeployError(f"The variables give {CREDENTIAL[0]}. Put the new credential there, and deploy.")
    shell = Shell(Document.parse(record.schedd), servers, identity, known_hosts)
    shell.pin()
    masters = changes.masters(record.parameters)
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
    deployment.retire_credentials(cluster.session, cluster.name, credential[0], record.credential[0], say)


def folder_of(cluster: Cluster) -> Path:
    """The one whose state has the cluster: the present folder, or that in which it was last applied."""
    for directory in (Path(), cluster.folder()):
        if is_module(directory) and program.holds(directory, cluster.id):
            return directory
    raise DeployError(
        f"Terraform made {cluster.name}, from {cluster.folder()}. Run this in the folder that has its state."
    )
