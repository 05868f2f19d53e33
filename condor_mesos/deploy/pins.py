"""A stack's template, changed so that the nodes which wait for their turn keep their image and flavor.

Heat would give a new image to every server at once. With the old values written into the template, each node's turn is
a whole update of its own. The stack itself then records how far a replacement has come, for any later `deploy`.
"""

import json
from collections.abc import Mapping
from typing import Any

from condor_mesos.cloud.heat.stack import Json
from condor_mesos.deploy import changes
from condor_mesos.deploy.changes import Makeups
from condor_mesos.deploy.parameters import Values

PARAMETER = "not_yet_replaced"


def read(parameters: Mapping[str, str]) -> Makeups:
    return dict(json.loads(parameters.get(PARAMETER, "{}")))


def pinned(template: Json, waiting: Makeups, values: Values) -> Json:
    if not waiting:
        return template
    has = {node: changes.makeup(node, values) | waiting.get(node, {}) for node in changes.node_names(values)}
    resources = dict(template["resources"])
    for node in waiting.keys() & resources.keys():
        resources[node] = swapped(resources[node], {"get_param": "server_image"}, has[node]["server_image"])
        resources[node]["properties"]["flavor"] = has[node]["flavor"]
    if agents := [node for node in has if node.startswith("agent")]:
        for parameter, key in (("server_image", "server_image"), ("slave_flavor", "flavor")):
            choice = by_index([has[node][key] for node in agents])
            resources["fixed_agents"] = swapped(resources["fixed_agents"], {"get_param": parameter}, choice)
    record = {"type": "json", "default": waiting, "description": "The nodes that `deploy` has yet to replace."}
    return template | {"resources": resources, "parameters": template["parameters"] | {PARAMETER: record}}


def by_index(choices: list[str]) -> Json:
    """A value for each member of a group, whose members all have one definition.

    The members' own stack must evaluate `str_replace`, since only there is %index% filled in. So the function has
    another name until `map_replace` has been evaluated, in the parent stack.
    """
    choice = {"template": "<%index%>", "params": {f"<{index}>": value for index, value in enumerate(choices)}}
    return {"map_replace": [{"later": choice}, {"keys": {"later": "str_replace"}}]}


def swapped(node: Any, old: Any, new: Any) -> Any:
    """A copy, with `new` wherever `old` was."""
    if node == old:
        return new
    if isinstance(node, dict):
        return {key: swapped(child, old, new) for key, child in node.items()}
    return [swapped(child, old, new) for child in node] if isinstance(node, list) else node
