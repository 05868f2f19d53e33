"""Declaring a template's parameters so that Horizon's form hands the user's values to Heat unchanged.

The form has a one-line field for each parameter that is in a group. It fills the field from the default, and sends
back every field. It is `CreateStackForm` in heat-dashboard.
"""

import json
from collections.abc import Mapping
from typing import Any

from condor_mesos.deploy.parameters import Values
from condor_mesos.errors import SettingsError

# A one-line field would join the lines of what is pasted into these.
MULTI_LINE = (
    "tls_certificate",
    "cloud_ca_certificate",
    "extra_schedd_config",
    "extra_worker_config",
    "object_storage_ca_certificate",
)
LONGEST_LIST = 100_000  # In characters.
NO_SCRATCH = "The one-file template has no scratch volumes. Raise root_volume_size instead."


def fit_to_form(template: dict[str, Any], given: Values) -> None:
    """Makes the given values the defaults. A parameter that its field would change gets none, and keeps its default."""
    if given.get("scratch_volume_size"):
        raise SettingsError(f"scratch_volume_size must be 0. {NO_SCRATCH}")
    schema = template["parameters"]
    schema["scratch_volume_size"]["constraints"] = [{"allowed_values": [0], "description": NO_SCRATCH}]
    # The values' text is of our own subclass of `str`, which YAML cannot write.
    for name, value in json.loads(json.dumps(given)).items():
        schema[name]["default"] = value
    off_form = [name for name, declared in schema.items() if not suits_a_field(name, declared)]
    for name, declared in schema.items():
        if name not in off_form:
            fit_to_field(declared)
    groups = [
        group | {"parameters": [name for name in group["parameters"] if name not in (*off_form, "update_id")]}
        for group in template["parameter_groups"]
    ]
    template["parameter_groups"] = [group for group in groups if group["parameters"]]
    template["description"] += (
        f"The form has no field for {', '.join(off_form)}. They are as in the environment.yaml from which "
        "`condor-mesos init` wrote this template. Upload no environment file with it, since the form damages that "
        "file's lists. Write a list as a,b with no brackets.\n"
    )


def suits_a_field(name: str, declared: Mapping[str, Any]) -> bool:
    """A hidden value gets no field either. The form would show JSON in the clear, and browsers overwrite passwords."""
    value = declared.get("default")
    if name in MULTI_LINE or (value and declared.get("hidden")):
        return False
    if declared["type"] == "comma_delimited_list":
        return not any(mark in item for item in value or () for mark in ",\r\n")
    return not (isinstance(value, str) and any(mark in value for mark in "\r\n"))


def fit_to_field(declared: dict[str, Any]) -> None:
    # A custom constraint becomes a menu of ids, which sends its first entry if the default is a name. For a range of
    # addresses the menu is empty. Heat checks the same things where the servers and the subnet use the values.
    constraints = [one for one in declared.pop("constraints", ()) if "custom_constraint" not in one]
    if declared["type"] == "comma_delimited_list":
        if "default" in declared:
            declared["default"] = ",".join(declared["default"])  # The field would hold a list as Python prints it.
        if any("length" in one for one in constraints):
            # The field takes the last limit on items for one on characters. Heat still applies both.
            constraints.append({"length": {"max": LONGEST_LIST}})
    if constraints:
        declared["constraints"] = constraints
