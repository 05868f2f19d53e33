"""A stack's parameters: reading them from environment files, and what can be checked with no cloud."""

import contextlib
import difflib
import ipaddress
import json
import math
import ssl
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from condor_mesos.errors import SettingsError
from condor_mesos.node import certificate, scheduler, storage
from condor_mesos.node.cvmfs import Cvmfs
from condor_mesos.node.document import checked
from condor_mesos.node.shares import Shares
from condor_mesos.node.sources import Software
from condor_mesos.settings import Settings
from condor_mesos.settings import file as settings_file
from condor_mesos.settings import types as setting_types

Values = dict[str, Any]
SECTIONS = ("parameter_defaults", "parameters")
MASK = "******"  # What Heat shows in place of a hidden value.
# `openstack stack environment show` prints this section too.
EMPTY_REGISTRY: tuple[str, object] = ("resource_registry", {"resources": {}})
UNMASKING = {
    "application_credential_secret": "Delete it and application_credential_id, and `deploy` keeps the stack's own.",
    "update_id": "Delete that line.",
}
FORMS = {
    "string": "text",
    "number": "a whole number",
    "boolean": "true or false",
    "comma_delimited_list": "a list",
    "json": "`name: value` pairs",
}


def read(files: Sequence[Path], schema: Mapping[str, Any]) -> Values:
    """Those that are given, with their types. A later file overrides an earlier one, and a blank is not given.

    The exception is `worker_image: ""`, which names HTCondor's own image.
    """
    given: Values = {}
    for file in files:
        if not file.is_file():
            raise SettingsError(f"There is no environment file {file}. `condor-mesos init` writes one.")
        environment = settings_file.read(file)
        used = (key for key, value in environment.items() if value and (key, value) != EMPTY_REGISTRY)
        if others := [key for key in used if key not in SECTIONS]:
            raise SettingsError(f"{file} has {others[0]!r} at its top. Indent each parameter under `parameters:`.")
        for section in (environment.get(name) or {} for name in SECTIONS):
            if not isinstance(section, dict):
                raise SettingsError(f"{file} must hold one `name: value` on each line under `parameters:`.")
            given |= section
    return interpret(given, schema, files[-1])


def interpret(given: Values, schema: Mapping[str, Any], source: object) -> Values:
    """`given` has every value as text."""
    faults, values = [], {}
    for name, value in given.items():
        if name not in schema:
            nearest = difflib.get_close_matches(name, schema, n=1)
            advice = "put it under `settings`" if name in Settings.model_fields else "docs/parameters.md lists them"
            faults.append(f"unknown parameter {name!r}; {f'did you mean {nearest[0]}?' if nearest else advice}")
        elif places := [*masked(name, value)]:
            advice = UNMASKING.get(name, "Write the real value there.")
            faults += [f"{place} is {MASK}, which Heat shows in place of a hidden value. {advice}" for place in places]
        elif (name, value) == ("worker_image", ""):
            values[name] = ""
        elif value is not None and (str(value).strip() or schema[name]["type"] == "comma_delimited_list"):
            try:
                values[name] = typed(name, value, schema[name])
            except ValueError:
                faults.append(f"{name} should be {FORMS[schema[name]['type']]}")
    faults += [f"{name} has no value" for name in schema if "default" not in schema[name] and name not in values]
    if faults:
        raise SettingsError("\n  ".join([f"The parameters in {source} are not valid:", *faults]))
    return values


def masked(place: str, value: Any) -> Iterator[str]:
    """The places at or below this one that hold nothing but asterisks. A map may be written as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from masked(f"{place}.{key}", item)
    elif isinstance(value, str) and MASK in value and not value.strip().strip("*"):
        yield place


def typed(name: str, value: Any, declared: Mapping[str, Any]) -> Any:
    """From an environment file's text, or from the text that Heat shows."""
    match declared["type"], value:
        case "string", str():
            return str(value) if declared.get("hidden") else value.strip()
        case "number", str() if name.endswith("_size") and value.strip()[-1:].isalpha():
            return math.ceil(TypeAdapter(setting_types.Size).validate_python(value) / 1024)
        case "number", str() if name.endswith("_timeout"):
            return math.ceil(TypeAdapter(setting_types.Duration).validate_python(value))
        case "number", str():
            return TypeAdapter(int).validate_python(value)
        case "boolean", str():
            return TypeAdapter(bool).validate_python(value.strip())
        case "comma_delimited_list", str() | list():
            items = value.split(",") if isinstance(value, str) else value
            return TypeAdapter(list[str]).validate_python(setting_types.tidy(items))
        case "json", str() | dict():
            return TypeAdapter(dict[str, Any]).validate_python(
                json.loads(value) if isinstance(value, str) else as_json(value)
            )
    raise ValueError


def as_json(value: Any) -> Any:
    """What stood unquoted and reads as a number or a truth value becomes one."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    plain = setting_types.attribute_value(value) if isinstance(value, setting_types.Unquoted) else value
    return plain if isinstance(plain, bool) or str(plain) == value or value is None else str(value)


def with_defaults(given: Values, schema: Mapping[str, Any]) -> Values:
    return {name: given.get(name, declared.get("default")) for name, declared in schema.items()}


def settings_of(values: Values, provider: str = "heat") -> Settings:
    own = {name: value for name, value in values.items() if name in Settings.model_fields}
    return settings_file.validate(scheduler.chosen(own, values["settings"]) | {"vm_provider": provider})


def check_project(values: Values, settings: Settings) -> None:
    if values.get("project_folder") and storage.volumes_take_project(settings.worker_volumes):
        raise SettingsError(
            f"worker_volumes has a volume at {storage.PROJECT}, where the group's folder is. "
            "Set project_folder to false, or give the volume another path."
        )


def faults(values: Values, provider: str = "heat") -> Iterator[str]:
    """What the nodes would refuse, found before any is made."""
    for check in (
        lambda: check_project(values, settings_of(values, provider)),
        lambda: checked(Cvmfs, {name: values[name] for name in Cvmfs.model_fields}),
        lambda: checked(Software, values | {"packages": []}),  # They are a setting too, and were checked as one.
        lambda: checked(Shares, values),
        lambda: checked(storage.Storage, values),
        lambda: certificate.check(values["tls_certificate"]) if values["tls_certificate"] else None,
    ):
        try:
            check()
        except SettingsError as error:
            yield str(error)
    for name, kind in (("allowed_cidrs", ipaddress.IPv4Network), ("root_only_addresses", ipaddress.ip_network)):
        for text in values[name]:
            try:
                kind(text)
            except ValueError:
                yield f"{name} has {text!r}. Write a range such as 192.0.2.0/24."
    if values["cloud_ca_certificate"]:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=values["cloud_ca_certificate"])
        except (ssl.SSLError, TypeError):
            yield "cloud_ca_certificate must be the certificate's own text, as PEM. Write it as a `|` block."
    if values.get("compact") and (values["number_of_masters"], values["number_of_loadbalancers"]) != (1, 0):
        yield "A compact cluster has one standing node. Set number_of_masters to 1, and number_of_loadbalancers to 0."
    if bool(values["application_credential_id"]) != bool(values["application_credential_secret"]):
        yield "Give both application_credential_id and application_credential_secret, or neither."
