"""A folder that the release's `init` wrote, with each example environment and one that sets nearly everything.

It must deploy as it is, which is the way back from an upgrade, and also once `init` has renewed its templates.
"""

import functools
import hashlib
import json
from unittest import mock

import yaml
from condor_mesos.cloud.stack import Stack

from condor_mesos.cloud import login
from condor_mesos.deploy import changes, needs, package, parameters, request
from condor_mesos.deploy import folder as site
from tests.compat.probes import stack

CHOICES = {"ssh_key_name": ["laptop"], "server_image": ["noble"], "external_network": ["public"]}

package_text = functools.cache(package.text)  # It takes seconds to compress.


def init(directory):
    with mock.patch.object(package, "text", package_text):
        site.write(directory, "minimal", CHOICES)


def write(folder):
    init(folder / "site")
    for example in site.ENVIRONMENTS.iterdir():
        (folder / example.name).write_text(site.filled(example.read_text(), CHOICES))
    (folder / "most.yaml").write_text(yaml.safe_dump({"parameters": stack.MOST}))
    template, _ = site.read(folder / "site")
    given = parameters.read([folder / "site" / site.ENVIRONMENT], template["parameters"])
    running = parameters.with_defaults(given, template["parameters"])
    (folder / "stack.json").write_text(json.dumps({name: as_heat_shows(one) for name, one in running.items()}))


def as_heat_shows(value):
    if isinstance(value, list):
        return ",".join(value)
    return json.dumps(value) if isinstance(value, dict) else str(value)


def request_for(folder):
    """What `deploy` reads, beside a stand-in for a running stack of the release."""
    running = mock.Mock()
    running.state().parameters = json.loads((folder / "stack.json").read_text())
    with mock.patch.object(login, "log_in"), mock.patch.object(Stack, "find", return_value=running):
        return request.Request(folder / "site", [], "pool", None)


def understood(file, schema):
    given = parameters.read([file], schema)
    values = parameters.with_defaults(given, schema)
    return {"given": given, "faults": [*parameters.faults(values)], "servers": len([*needs.fixed(values)])}


def deployment(folder):
    asked = request_for(folder)
    preview = changes.preview(asked.before, asked.values, asked.schema, ())
    return {
        "given": asked.given,
        "sources": {name: asked.values[name] for name in ("mesos_source", "condor_source", "consul_source")},
        "update": {"refusals": preview.refusals, "stopped": sorted(preview.disturbed)},
        "environments": {file.name: understood(file, asked.schema) for file in sorted(folder.glob("*.yaml"))},
    }


def read(folder):
    template, files = site.read(folder / "site")
    sent = files | {"template": json.dumps(template, sort_keys=True)}
    found = {"files": {name: hashlib.sha256(text.encode()).hexdigest() for name, text in sent.items()}}
    found["as it is"] = deployment(folder)
    init(folder / "site")
    return found | {"renewed": deployment(folder)}
