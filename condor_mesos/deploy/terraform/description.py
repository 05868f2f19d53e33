"""The nodes' documents, from what the module says that it has made.

They are worked out from the Heat template's own, so that a parameter reaches the nodes alike in both kinds of cluster.
"""

import functools
import operator
import secrets
from typing import Any

from pydantic import BaseModel

from condor_mesos.cloud.heat.stack import Json
from condor_mesos.deploy import folder
from condor_mesos.deploy.parameters import Values

LEFT_OUT = object()  # What an `if` with no third part gives when its condition does not hold.


class Description(BaseModel):
    """main.tf writes it. Each map of nodes is by their names."""

    folder: str
    secrets: dict[str, str]
    groups: dict[str, str]
    servers: dict[str, str]
    addresses: dict[str, str]
    network: str
    subnet: str
    cidr: str
    entry: str
    public: str

    def of_role(self, role: str) -> list[str]:
        return [address for name, address in sorted(self.addresses.items()) if name.startswith(role)]


def documents(name: str, cluster_id: str, values: Values, made: Description, volume: str) -> dict[str, Json]:
    """By role."""
    own = {"OS::stack_name": name, "OS::stack_id": cluster_id, "subnet": made.subnet, "update_id": secrets.token_hex(8)}
    addresses = {
        "cidr": [made.cidr],
        "schedd": made.of_role("schedd"),
        "masters": made.of_role("master") or made.of_role("schedd"),
        "balancers": made.of_role("balancer"),
    }
    attributes = {f"{name}_secret": {"value": secret} for name, secret in made.secrets.items()} | {
        "code": {"os_collect_config": {"heat": {}}},
        "reports": {"signal": ""},
        "addresses": {"value": addresses},
        "virtual_address": {"value": made.entry},
        "public_ip": {"floating_ip_address": made.public},
        "schedd-port": {"network_id": made.network},
    }
    resources = {f"{name}_group": group for name, group in made.groups.items()} | {"data_volume": volume}
    template = Template(values | own, attributes, resources)
    found = {role: template.document(role) for role in ("master", "schedd", "balancer", "agent")}
    found["master"]["stack"]["provider"] = "nova"
    return found


class Template:
    """Evaluates those of Heat's functions that the documents use."""

    def __init__(self, values: Values, attributes: Json, resources: Json) -> None:
        self._template, self._values, self._attributes, self._resources = (
            folder.installed(),
            values,
            attributes,
            resources,
        )

    def document(self, role: str) -> Json:
        return dict(self.value(self._template["resources"][f"{role}_document"]["metadata"]))

    def value(self, node: Any) -> Any:
        match node:
            case {"get_param": name}:
                return self._values[name]
            case {"get_resource": name}:
                return self._resources[name]
            case {"get_attr": path}:
                return functools.reduce(operator.getitem, path, self._attributes)
            case {"if": [condition, then, *otherwise]}:
                return self.value(then if self.holds(condition) else next(iter(otherwise), LEFT_OUT))
            case {"map_merge": maps}:
                return functools.reduce(operator.or_, self.value(maps))
            case dict():
                return {key: found for key, item in node.items() if (found := self.value(item)) is not LEFT_OUT}
            case list():
                return [*map(self.value, node)]
        return node

    def holds(self, condition: Any) -> bool:
        match condition:
            case str():
                return self.holds(self._template["conditions"][condition])
            case {"not": other}:
                return not self.holds(other)
            case {"equals": [left, right]}:
                return bool(self.value(left) == self.value(right))
        return bool(self.value(condition))
