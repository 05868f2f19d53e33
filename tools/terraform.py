"""Writes the Terraform module's variables and security rules from the Heat template. `make docs` runs it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

ROOT = Path(__file__).parent.parent
HEADING = "# `make docs` generates this file from heat/templates/cluster.yaml.\n"
TYPES = {"string": "string", "number": "number", "boolean": "bool", "comma_delimited_list": "list(string)"}
NAME = {
    "type": "string",
    "description": "The cluster's name, which the commands take as --stack.",
    "default": "condor-mesos",
    "constraints": [
        {
            "allowed_pattern": "[A-Za-z][A-Za-z0-9_.-]{0,39}",
            "description": "Use a letter and then up to 39 letters, digits, ., _ and -.",
        }
    ],
}


def template() -> dict:
    return yaml.load((ROOT / "heat/templates/cluster.yaml").read_text(), yaml.CSafeLoader)


def conditions(name: str, declared: dict) -> Iterator[tuple[str, str]]:
    """Each with what to do if it does not hold."""
    value = f"var.{name}"
    if "default" not in declared:
        yield f'{value} != ""', "Give it a value in terraform.tfvars."
    if declared["type"] == "number":
        yield f"floor({value}) == {value}", "Use a whole number."
    if declared["type"] == "json":
        yield f"can(keys({value}))", "Write a map, such as { name = value }."
    for constraint in declared.get("constraints", ()):
        advice = constraint.get("description")
        if allowed := constraint.get("allowed_values"):
            yield f"contains({json.dumps(allowed)}, {value})", advice or f"Use one of {', '.join(allowed)}."
        elif bounds := constraint.get("range") or constraint.get("length"):
            measure, low, high = (
                value if "range" in constraint else f"length({value})",
                bounds.get("min", 0),
                bounds["max"],
            )
            yield f"{measure} >= {low} && {measure} <= {high}", advice or f"Use {low} to {high}."
        elif pattern := constraint.get("allowed_pattern"):
            yield matches(pattern, value), advice
        elif constraint["custom_constraint"] == "net_cidr":
            yield f"can(cidrnetmask({value}))", "Write a range such as 10.42.0.0/22."


def matches(pattern: str, value: str) -> str:
    """Terraform's patterns cannot look ahead, so one that begins by ruling names out becomes two."""
    if parts := re.fullmatch(r"\(\?!(.*)\$\)(.*)", pattern):
        return f"!{matches(parts[1], value)} && {matches(parts[2], value)}"
    return f"can(regex({json.dumps(f'^(?:{pattern})$')}, {value}))"


def aligned(pairs: dict, indent: str) -> list[str]:
    width = max(map(len, pairs))
    return [f"{indent}{key:{width}} = {value}" for key, value in pairs.items()]


def variables() -> str:
    parameters = {name: declared for name, declared in template()["parameters"].items() if name != "update_id"}
    lines = [HEADING]
    for name, declared in ({"name": NAME} | parameters).items():
        fields = {"description": json.dumps(declared["description"]), "type": TYPES.get(declared["type"], "any")}
        fields |= {"default": json.dumps(declared["default"])} if "default" in declared else {}
        fields |= {"nullable": "false"} | ({"sensitive": "true"} if declared.get("hidden") else {})
        lines += [f'variable "{name}" {{', *aligned(fields, "  ")]
        for condition, advice in conditions(name, declared):
            check = {"condition": condition, "error_message": json.dumps(f"{name} is not valid. {advice}")}
            lines += ["  validation {", *aligned(check, "    "), "  }"]
        lines.append("}\n")
    fixed = [name for name, declared in parameters.items() if "fixed" in declared.get("tags", ())]
    lines.append("locals {")
    for local, names in (("parameters", parameters), ("fixed_parameters", fixed)):
        lines += [f"  {local} = {{", *aligned({name: f"var.{name}" for name in names}, "    "), "  }"]
    return "\n".join([*lines, "}\n"])


def rules() -> str:
    def of_kind(kind: str) -> dict:
        found = {name: one for name, one in template()["resources"].items() if one["type"] == kind}
        return {
            name.rpartition("_")[0] if kind.endswith(("Group", "String")) else name: one for name, one in found.items()
        }

    def entry(group: str, rule: dict) -> tuple[str, str]:
        remote = rule.get("remote_group_id", rule.get("remote_group"))
        source = remote["get_resource"].removesuffix("_group") if remote else group
        first, last = rule.get("port_range_min"), rule.get("port_range_max")
        fields = {"from": source, "to": group, "protocol": rule["protocol"], "first": first, "last": last}
        key = " ".join(map(str, filter(None, [source, "to", group, rule["protocol"], first])))
        return json.dumps(key), f"{{ {', '.join(f'{name} = {json.dumps(value)}' for name, value in fields.items())} }}"

    groups = {name: one["properties"] for name, one in of_kind("OS::Neutron::SecurityGroup").items()}
    inside = [(name, rule) for name, group in groups.items() if name != "entry" for rule in group.get("rules", ())]
    for rule in (one["properties"] for one in of_kind("OS::Neutron::SecurityGroupRule").values()):
        inside.append((rule["security_group"]["get_resource"].removesuffix("_group"), rule))
    lists = {
        "secrets": json.dumps([*of_kind("OS::Heat::RandomString")]),
        "entry_ports": json.dumps(groups["entry"]["rules"]["repeat"]["for_each"]["<port>"]),
    }
    lines = [HEADING, "locals {", *aligned(lists, "  "), "  groups = {"]
    lines += aligned({name: json.dumps(group["description"]) for name, group in groups.items()}, "    ")
    lines += ["  }", "  rules = {", *aligned(dict(entry(*one) for one in inside), "    "), "  }", "}\n"]
    return "\n".join(lines)


FILES = {ROOT / "terraform/variables.tf": variables, ROOT / "terraform/rules.tf": rules}

if __name__ == "__main__":
    for file, text in FILES.items():
        file.write_text(text())
