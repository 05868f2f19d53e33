"""The Heat template takes every value that the release's took, and keeps its outputs and its resources."""

import math

import yaml

from tests.compat import compare


def template_of(tree):
    return yaml.load((tree / "heat/templates/cluster.yaml").read_text(), yaml.CSafeLoader)


def constraints(declared):
    listed = declared.get("constraints", [])
    return [(kind, rule) for constraint in listed for kind, rule in constraint.items() if kind != "description"]


def admits(kind, rule, earlier):
    """Whether a rule takes all that an earlier one of its kind took. For patterns, only equality can show it."""
    if kind == "allowed_values":
        return set(earlier) <= set(rule)
    if kind in ("range", "length"):
        low = rule.get("min", -math.inf) <= earlier.get("min", -math.inf)
        return low and rule.get("max", math.inf) >= earlier.get("max", math.inf)
    return rule == earlier


def is_fixed(declared):
    return declared.get("immutable") or "fixed" in declared.get("tags", ())


def new_demands(old, new):
    for name, declared in new.items():
        if "default" not in declared and (name not in old or "default" in old[name]):
            yield f"parameters > {name} is now required"
        if name not in old:
            continue
        if is_fixed(declared) and not is_fixed(old[name]):
            yield f"parameters > {name} can no longer be changed"
        for kind, rule in constraints(declared):
            if not any(kind == other and admits(kind, rule, earlier) for other, earlier in constraints(old[name])):
                yield f"parameters > {name} > {kind} is now {rule!r}, which may refuse what the release took"


def keys_of(value):
    """A map with one key is a call of one of Heat's functions."""
    return {key: keys_of(item) for key, item in value.items()} if isinstance(value, dict) and len(value) > 1 else {}


def outline(template):
    """Heat deletes a resource whose name or type changes, and with it a secret, an address or a server."""
    return {
        "parameters": {name: declared["type"] for name, declared in template["parameters"].items()},
        "outputs": {name: keys_of(output["value"]) for name, output in template["outputs"].items()},
        "resources": {
            name: {key: resource[key] for key in ("type", "deletion_policy") if key in resource}
            for name, resource in template["resources"].items()
        },
    }


def test_the_template_keeps_its_parameters_outputs_and_resources(released, today):
    old, new = template_of(released), template_of(today)
    lost = compare.losses(outline(old), outline(new))
    compare.require_none("template", [*lost, *new_demands(old["parameters"], new["parameters"])])
