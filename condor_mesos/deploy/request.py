"""A folder's templates and parameters, beside the cloud and the stack that they are meant for."""

import functools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from condor_mesos.cloud import login, marks
from condor_mesos.cloud.heat.stack import Json, Order, Stack
from condor_mesos.cloud.login import MissingError
from condor_mesos.cloud.project import QUOTA_NAMES, Flavor, Project
from condor_mesos.deploy import folder, logins, needs, parameters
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


class Request:
    provider = "heat"
    cluster: Stack | Cluster | None  # The one that has this name already.

    def __init__(self, directory: Path, environments: Sequence[Path], name: str, cloud: str | None) -> None:
        if not re.fullmatch(r"[A-Za-z][\w.-]{0,39}", name, re.ASCII):
            raise DeployError("A stack's name is a letter and then up to 39 letters, digits, '.', '_' and '-'.")
        self.name = name
        self._template, self._files = folder.read(directory)
        self.schema = self._template["parameters"]
        self.given = parameters.read(environments or [directory / folder.ENVIRONMENT], self.schema)
        self.session = login.log_in(cloud)
        self.project, self.stack = Project(self.session), Stack.find(self.session, name)
        self.cluster = self.stack
        self._metadata: dict[str, Json] = {}
        self.given = self._kept() | self.given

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

    def masters_credential(self) -> str:
        """Its id, unless one is yet to be made."""
        return str(self.values["application_credential_id"] or (self.before or {}).get("application_credential_id", ""))

    @property
    def values(self) -> Values:
        return parameters.with_defaults(self.given, self.schema)

    @functools.cached_property
    def before(self) -> Values | None:
        """The stack's present parameters, but for the hidden ones."""
        if not self.stack:
            return None
        shown = ours(self.stack).state().parameters
        visible = (name for name, declared in self.schema.items() if name in shown and not declared.get("hidden"))
        known = {name: parameters.typed(name, shown[name], self.schema[name]) for name in visible}
        return parameters.with_defaults(known, self.schema)

    def hidden_before(self) -> Values:
        """The stack's present hidden parameters. A blank one is None."""
        assert self.stack
        found = {name: next(filter(None, map(self.look_up, paths)), None) for name, paths in HIDDEN.items()}
        if password := found["marathon_password"]:
            shown = self.stack.output("dashboard") or {}
            if shown.get("password") == password:  # The output shows only a password that the stack generated.
                found["marathon_password"] = None
        return found

    def look_up(self, path: str) -> Any:
        """A value in a resource's metadata, or None if there is no such thing. A failed read raises."""
        assert self.stack
        part, *keys = path.split(".")
        if part not in self._metadata:
            try:
                self._metadata[part] = self.stack.metadata(part)
            except MissingError:  # The stack failed early, or has no node of that role.
                self._metadata[part] = {}
        value: Any = self._metadata[part]
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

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
    raise MissingError(f"The project has no stack named {name}, nor such a cluster of Terraform's. Give --stack.")
