"""Every setting of the release, with the values that it accepted and what it took them to mean."""

import json
import os
from unittest import mock

from condor_mesos import settings_file
from condor_mesos.errors import SettingsError
from condor_mesos.settings import Pool, Settings

# Each is tried on every setting, beside the choices, limits, default and examples that the setting itself declares.
SPELLINGS = [
    *("0", "1", "2.5", "010", "true", "No", "on", "word", "Two Words", "a.b_c-d", "é", "GPU", "25%", "a, b", "[a, b]"),
    *("512M", "1.5 GB", "2GiB", "1 TB", "45s", "10m", "1.5h", "1h30m", "2d", "/a/b", "/a/b/", "/a:/b", "/a:/b:ro"),
    *("host:1", "a:1,b:65535", "https://host:8443/", "{Name: 7, Other: '7'}", "Mon-Fri 22:00-04:00", "TARGET.X > 1"),
]
# Some settings are valid only beside these.
COMPANIONS = {"cpu_x_wn": "1", "ram_x_wn": "1 GB", "registry_username": "robot", "registry_password": "secret"}
SLOW = ("extra_schedd_config", "extra_worker_config")  # Each of their values is checked in a process of its own.


def declared_values(schema):
    yield from schema.get("enum", ())
    yield from (schema[key] for key in ("default", "minimum", "maximum", "ge", "le") if schema.get(key) is not None)
    yield from schema.get("examples", ())
    for branch in schema.get("anyOf", ()):
        yield from declared_values(branch)


def candidates(model):
    for name, schema in model.model_json_schema()["properties"].items():
        texts = [value if isinstance(value, str) else json.dumps(value) for value in declared_values(schema)]
        more = [] if name in SLOW else [*map(str.upper, schema.get("enum", ())), *SPELLINGS]
        yield name, [text for text in dict.fromkeys(texts + more) if text]


def from_variable(name, text):
    variables = {f"CONDOR_MESOS_{key.upper()}": value for key, value in (COMPANIONS | {name: text}).items()}
    with mock.patch.dict(os.environ, variables):
        return getattr(settings_file.load(), name)


def from_pool(name, text):
    values = {"flavor": "m1.small", name: settings_file.parse(text, name) if text[0] in "[{" else text}
    return getattr(settings_file.validate({"pools": {"cpu": values}}).pools["cpu"], name)


SOURCES = {"top": (Settings, from_variable), "pool": (Pool, from_pool)}


def meaning(source, name, text):
    try:
        return {"value": SOURCES[source][1](name, text)}
    except (SettingsError, AttributeError) as error:
        return f"refused: {error}"


def write(folder):
    accepted = {source: {} for source in SOURCES}
    for source, (model, _) in SOURCES.items():
        for name, texts in candidates(model):
            accepted[source][name] = [text for text in texts if isinstance(meaning(source, name, text), dict)]
            assert accepted[source][name], f"The release accepts no value that is tried for {name}"
    (folder / "accepted.json").write_text(json.dumps(accepted))


def read(folder):
    return {
        source: {name: {text: meaning(source, name, text) for text in texts} for name, texts in settings.items()}
        for source, settings in json.loads((folder / "accepted.json").read_text()).items()
    }
