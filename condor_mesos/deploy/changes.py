"""What an update would do to a stack's nodes.

Heat's own preview cannot resolve references, and calls a rebuilt or resized server merely updated.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from condor_mesos.deploy.parameters import Values

EVERY_NODE = ("server_image", "ssh_key_name", "root_volume_size")


class Preview(NamedTuple):
    changed: list[str]  # One line for each parameter.
    disturbed: dict[str, str]  # Nodes that are replaced, rebuilt, restarted or removed, and why.
    refusals: list[str]


def flavor(node: str, values: Values) -> str:
    role = node.partition("-")[0]
    parameter = {"master": "master_flavor", "balancer": "loadbalancer_flavor", "schedd": "schedd_flavor"}.get(role, "")
    return str(values.get(parameter) or values["slave_flavor"])


def makeup(node: str, values: Values) -> Values:
    """What a server cannot change while it runs."""
    role, _, number = node.partition("-")
    zones = (values["availability_zones"] if role in ("master", "balancer") else []) or [values["availability_zone"]]
    own = {"flavor": flavor(node, values), "availability_zone": zones[int(number or 0) % len(zones)]}
    return {name: values[name] for name in (*EVERY_NODE, *(["scratch_volume_size"] * (role == "agent")))} | own


def node_names(values: Values) -> Iterator[str]:
    yield "schedd"
    for role, parameter in (("master", "masters"), ("balancer", "loadbalancers"), ("agent", "slaves")):
        if not (role == "master" and values.get("compact")):
            yield from (f"{role}-{number}" for number in range(values[f"number_of_{parameter}"]))


def hidden_changes(before: Values, after: Values) -> Iterator[str]:
    """One line for each hidden parameter that changes. It names a map's keys, and never a value."""
    for name, old in before.items():
        new = after[name]
        if old and not new:
            keys = f" ({', '.join(old)})" if isinstance(old, dict) else ""
            yield f"{name}: the stack's hidden value{keys} is DROPPED, since the environment file does not give it"
        elif new and not old:
            yield f"{name}: a hidden value is set"
        elif old and old != new:
            lost = [key for key in old if key not in new] if isinstance(old, dict) else []
            yield f"{name}: the hidden value changes" + f", and DROPS {', '.join(lost)}" * bool(lost)


def preview(
    before: Values, after: Values, schema: Mapping[str, Any], replaced: Collection[str], hidden: Values | None = None
) -> Preview:
    """`hidden` has the present values of the hidden parameters, which `before` lacks."""
    changed = [name for name, declared in schema.items() if before[name] != after[name] and not declared.get("hidden")]
    refusals = [
        f"{name} cannot change. Destroy the stack, keeping its data, and give the volume to a new one."
        for name in changed
        if "fixed" in schema[name].get("tags", ())
    ]
    if after["data_volume_size"] < before["data_volume_size"]:
        refusals.append(f"A volume cannot shrink. Keep data_volume_size at {before['data_volume_size']} or more.")
    disturbed = dict.fromkeys(replaced, "it is replaced")
    remaining = set(node_names(after))
    for node in node_names(before):
        if node not in remaining:
            disturbed[node] = "it is removed"
        elif causes := [name for name, value in makeup(node, before).items() if value != makeup(node, after)[name]]:
            disturbed[node] = f"its {causes[0]} changes"
    lines = [f"{name}: {json.dumps(before[name])} -> {json.dumps(after[name])}" for name in changed]
    return Preview([*lines, *hidden_changes(hidden or {}, after)], disturbed, refusals)
