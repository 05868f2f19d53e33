"""What an update would do to a stack's nodes.

Heat's own preview cannot resolve references, and calls a rebuilt or resized server merely updated.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from condor_mesos.deploy.hidden import is_secret
from condor_mesos.deploy.parameters import Values
from condor_mesos.settings import Settings

EVERY_NODE = ("server_image", "ssh_key_name", "root_volume_size")
ROLLED = ("server_image", "flavor")
REPLACED = "it is replaced"
Makeups = dict[str, Values]  # By the node's name, some of what `makeup` gives.


class Preview(NamedTuple):
    changed: list[str]  # One line for each value.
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


def masters(values: Values) -> list[str]:
    return [node for node in node_names(values) if node.startswith("master")] or ["schedd"]


def differences(before: Values, after: Values, unlike: Makeups) -> Makeups:
    """What each node that stays has and should not have. `unlike` is where nodes differ from `before`."""
    found, remaining = {}, set(node_names(after))
    for node in filter(remaining.__contains__, node_names(before)):
        has, wanted = makeup(node, before) | unlike.get(node, {}), makeup(node, after)
        found[node] = {name: value for name, value in has.items() if value != wanted[name]}
    return {node: old for node, old in found.items() if old}


def outdated(before: Values, after: Values, unlike: Makeups, resizes: bool) -> Makeups:
    """The nodes that are replaced one at a time, with what they have until then.

    With `resizes`, a node that is no master and gets only another flavor is resized instead, which keeps its disk.
    """
    return {
        node: old
        for node, old in differences(before, after, unlike).items()
        if old.keys() <= {*ROLLED} and ("server_image" in old or node in masters(after) or not resizes)
    }


def changed_values(name: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    """It goes into maps, and gives None for a key that one of them lacks."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changed_values(f"{name}.{key}", old.get(key), new.get(key))
    elif old != new:
        yield name, old, new


def shown(value: Any) -> str:
    return "unset" if value is None else json.dumps(value)


def hidden_changes(before: Values, after: Values) -> Iterator[str]:
    """One line for each hidden value that changes. Only a plain setting, which can hold no secret, shows its value."""
    for parameter, value in before.items():
        blank = type(after[parameter])()
        for name, old, new in changed_values(parameter, value or blank, after[parameter]):
            fate = "is set" if old in (None, "") else "is DROPPED" if new in (None, "") else "changes"
            place, is_map = tuple(name.split(".")), isinstance(old, dict) or isinstance(new, dict)
            if (
                name.removeprefix("settings.") in Settings.model_fields
                and len(place) == 2
                and not (is_map or is_secret(place))
            ):
                yield f"{name}: {shown(old)} -> {shown(new)}"
            else:
                yield f"{name}: the hidden value {fate}"


def preview(
    before: Values,
    after: Values,
    schema: Mapping[str, Any],
    replaced: Collection[str],
    hidden: Values | None = None,
    unlike: Makeups | None = None,
    waiting: Collection[str] = (),
) -> Preview:
    """`hidden` has the present values of the hidden parameters. The `waiting` nodes keep what they have for now."""
    changed = [name for name, declared in schema.items() if before[name] != after[name] and not declared.get("hidden")]
    refusals = [
        f"{name} cannot change. Destroy the stack, keeping its data, and give the volume to a new one."
        for name in changed
        if "fixed" in schema[name].get("tags", ())
    ]
    if after["data_volume_size"] < before["data_volume_size"]:
        refusals.append(f"A volume cannot shrink. Keep data_volume_size at {before['data_volume_size']} or more.")
    disturbed = dict.fromkeys(replaced, REPLACED)
    disturbed |= dict.fromkeys(sorted({*node_names(before)} - {*node_names(after)}), "it is removed")
    for node, old in differences(before, after, unlike or {}).items():
        if node not in waiting:
            disturbed.setdefault(node, f"its {next(iter(old))} changes")
    values = (one for name in changed for one in changed_values(name, before[name], after[name]))
    lines = [f"{name}: {shown(old)} -> {shown(new)}" for name, old, new in values]
    return Preview([*lines, *hidden_changes(hidden or {}, after)], disturbed, refusals)


def summary(found: Preview, kept: Collection[str], waiting: Collection[str]) -> list[str]:
    """What `deploy` shows before it asks whether to go ahead."""
    lines = [*(found.changed or ["No parameter changes"])]
    lines += [f"{name} keeps its hidden value, since the file does not give it" for name in kept]
    lines += [f"{node} stops, since {cause}" for node, cause in found.disturbed.items()]
    if waiting:
        return [*lines, f"These are replaced one at a time, for their new image or flavor: {', '.join(waiting)}"]
    return lines if found.disturbed else [*lines, "No server stops"]
