"""A folder's templates and parameters, beside the cloud and the stack that they are meant for."""

import functools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from condor_mesos.cloud import login, marks
from condor_mesos.cloud.heat.stack import Json, Order, Stack
from condor_mesos.cloud.login import MissingError
from condor_mesos.cloud.project import QUOTA_NAMES, Flavor, Project
from condor_mesos.deploy import changes, folder, hidden, logins, needs, parameters, pins
from condor_mesos.deploy.changes import Makeups
from condor_mesos.deploy.parameters import Values
from condor_mesos.deploy.terraform.cluster import Cluster
from condor_mesos.errors import DeployError

MINUTES_TO_BUILD = 30  # For the cloud's own work, before the nodes' time to boot begins.
SOURCES = ("mesos_source", "condor_source", "consul_source")
# Heat shows a hidden parameter only in the nodes' documents. Each has the paths at which it may be.
HIDDEN = {
    "marathon_password": ["master_document.settings.marathon_password"],
    "tls_certificate": ["schedd_document.secrets.tls_certificate", "balancer_document.secrets.tls_certificate"],
    "notify": ["master_document.settings.notify"],
    "settings": ["master_document.more_settings"],
    "shared_mounts": ["master_document.shares.shared_mounts"],
    "application_credential_secret": ["master_document.credential.secret"],
}


class StackValues:
    """A stack's present parameters. Each part is read from Heat once, when it is first needed."""

    def __init__(self, stack: Stack, schema: Mapping[str, Any]) -> None:
        self._stack, self._schema, self._metadata = stack, schema, dict[str, Json]()

    @functools.cached_property
    def _shown(self) -> Mapping[str, str]:
        return ours(self._stack).state().parameters

    @functools.cached_property
    def visible(self) -> Values:
        """With the defaults in place of the hidden ones."""
        names = (name for name, declared in self._schema.items() if name in self._shown and not declared.get("hidden"))
        known = {name: parameters.typed(name, self._shown[name], self._schema[name]) for name in names}
        return parameters.with_defaults(known, self._schema)

    @functools.cached_property
    def hidden(self) -> Values:
        """A blank one is None."""
        paths = {name: paths for name, paths in HIDDEN.items() if name in self._schema}
        found = {name: next(filter(None, map(self.look_up, paths[name])), None) for name in paths}
        if password := found["marathon_password"]:
            shown = self._stack.output("dashboard") or {}
            if shown.get("password") == password:  # The output shows only a password that the stack generated.
                found["marathon_password"] = None
        return found

    @property
    def pinned(self) -> Makeups:
        return pins.read(self._shown)

    def look_up(self, path: str) -> Any:
        """A value in a resource's metadata, or None if there is no such thing. A failed read raises."""
        part, *keys = path.split(".")
        if part not in self._metadata:
            try:
                self._metadata[part] = self._stack.metadata(part)
            except MissingError:  # The stack failed early, or has no node of that role.
                self._metadata[part] = {}
        value: Any = self._metadata[part]
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value


class Request:
    provider = "heat"
    name: str
    given: Values  # The folder's values, and those that the cluster keeps.
    cluster: Stack | Cluster | None  # The one that has this name already.
    before: Values | None = None  # Its present parameters, but for the hidden ones.

    def __init__(
        self, directory: Path, environments: Sequence[Path], name: str, cloud: str | None, identity: Path | None = None
    ) -> None:
        if not re.fullmatch(r"[A-Za-z][\w.-]{0,39}", name, re.ASCII):
            raise DeployError("A stack's name is a letter and then up to 39 letters, digits, '.', '_' and '-'.")
        self.directory, self.name, self.identity = directory, name, identity
        self._template, self._files = folder.read(directory)
        self.schema = self._template["parameters"]
        self._written = parameters.read(environments or [directory / folder.ENVIRONMENT], self.schema)
        self.session = login.log_in(cloud)
        self.project, self.stack = Project(self.session), Stack.find(self.session, name)
        self.cluster, self._reset = self.stack, set[str]()
        self.read_cluster()

    def read_cluster(self) -> None:
        """Finds what the cluster has now, and with that completes the folder's values."""
        self.given, self.hidden_before, self.unlike = dict(self._written), Values(), Makeups()
        if self.stack:
            self._present = present = StackValues(self.stack, self.schema)
            self.before, self.hidden_before, self.unlike = present.visible, present.hidden, present.pinned
        self.given = self._kept() | self.given
        self._keep_secrets()

    def _kept(self) -> Values:
        """A stack's nodes have their software installed, so a template's new defaults must not choose other."""
        if not (before := self.before):
            return logins.implied(self.session, self.values)
        image = {} if before["worker_image"] else {"worker_image": ""}
        return (
            {name: before[name] for name in SOURCES}
            | image
            | {name: before[name] for name in logins.FROM_LOGIN if before.get(name)}
        )

    def _keep_secrets(self) -> None:
        self.given, self.kept_secrets = hidden.keep(self.given, (self.before or {}) | self.hidden_before, self._reset)

    def reset(self, secrets: Collection[str]) -> None:
        """These go back to their defaults, unless the folder gives them."""
        if secrets:
            hidden.require_known(secrets, self.hidden_before)
            self._reset = set(secrets)
            self.read_cluster()

    def masters_credential(self) -> str:
        """Its id, unless one is yet to be made."""
        return str(self.values["application_credential_id"] or (self.before or {}).get("application_credential_id", ""))

    @property
    def values(self) -> Values:
        return parameters.with_defaults(self.given, self.schema)

    def outdated(self) -> Makeups:
        """The nodes to replace one at a time."""
        resizes = self.provider == "heat"
        return changes.outdated(self.before, self.values, self.unlike, resizes) if self.before else {}

    def look_up(self, path: str) -> Any:
        return self._present.look_up(path)

    def held(self, flavors: Mapping[str, Flavor]) -> Counter[str]:
        """The quota that the cluster has now."""
        return needs.of_stack(self.before, flavors) + self.elastic_use() if self.before else Counter()

    def refusals(self) -> Iterator[str]:
        """Changes that cannot be made. A stack's are found by the preview of its update."""
        yield from ()

    def elastic_use(self) -> Counter[str]:
        """The quota that the stack's elastic VMs have now."""
        vms = (marks.read(server.marks, self.cluster.id) for server in self.project.servers() if self.cluster)
        return sum((Counter(dict(zip(QUOTA_NAMES, map(int, vm.uses), strict=True))) for vm in vms if vm), Counter())

    def brings_new_code(self) -> bool:
        assert self.stack and self.before
        had = self.before["package_url"] or self.look_up("code.package")
        return bool(had and had != (self.values["package_url"] or self._files[folder.PACKAGE]))

    def order(self) -> Order:
        minutes = MINUTES_TO_BUILD + math.ceil(self.values["boot_timeout"] / 60)
        return Order(self._template, self._files, self.given, minutes)


def ours(stack: Stack) -> Stack:
    if not {"data_volume_id", "cpu_x_wn"} <= stack.state().parameters.keys():
        raise DeployError(f"The stack {stack.name} was not made from our templates. Give another --stack.")
    return stack


def named(session: login.Session, name: str) -> Stack | Cluster:
    if stack := Stack.find(session, name):
        return ours(stack)
    if cluster := Cluster.find(session, name):
        return cluster
    raise MissingError(
        f"The project has no stack named {name}, nor such a cluster of Terraform's. Give its name with --stack: "
        "`openstack server list` shows a server NAME-schedd for each cluster."
    )
