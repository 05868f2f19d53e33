"""The routes that are served, what the OpenAPI document promises of them, their real answers, and the metrics."""

import re

from prometheus_client.parser import text_string_to_metric_families

from condor_mesos.web import api
from tests.compat.probes import leader
from tests.unit import fake_daemon

NAMES = {"why": "412", "logs": "worker", "drain": "agent-1", "undrain": "agent-1", "static": "dashboard.css"}


def write(folder):
    """The routes are those of the release's document, so that today's code is asked for the same ones."""
    routes = [f"{method.upper()} {path}" for path, methods in api.document()["paths"].items() for method in methods]
    (folder / "routes").write_text("\n".join(routes))


def resolved(node, document):
    while "$ref" in node:
        target = document
        for key in node["$ref"].split("/")[1:]:
            target = target[key]
        node = target
    return node


def promises(schema, document):
    schema = resolved(schema, document)
    kinds = schema.get("type", [])
    own = {
        "required": {key: {} for key in schema.get("required", ())},
        "enum": {value: {} for value in schema.get("enum", ())},
        "type": {" or ".join(sorted([kinds] if isinstance(kinds, str) else kinds)): {}} if kinds else {},
        "keys": {key: promises(part, document) for key, part in schema.get("properties", {}).items()},
    }
    own |= {key: promises(schema[key], document) for key in ("items", "additionalProperties") if schema.get(key)}
    return leader.merged([own, *(promises(part, document) for part in schema.get("allOf", ()))])


def documented(operation, document):
    parameters = [resolved(one, document) for one in operation.get("parameters", ())]
    return {
        "operationId": operation["operationId"],
        "parameters": {one["name"]: promises(one["schema"], document) for one in parameters},
        "required parameters": sorted(one["name"] for one in parameters if one.get("required")),
        "responses": {
            status: {
                kind: promises(content.get("schema", {}), document)
                for kind, content in resolved(response, document)["content"].items()
            }
            for status, response in operation["responses"].items()
        },
    }


def answer(client, route):
    method, path = route.split()
    url = re.sub(r"(\w+)/\{\w+\}", lambda match: f"{match[1]}/{NAMES.get(match[1], 'name')}", path)
    with client.open(url, method=method, auth=leader.LOGIN) as response:
        assert response.status_code < 500, f"{route} answers {response.status}"
        keys = {} if path.endswith("openapi.json") else leader.shape(response.get_json(silent=True))
        return {"status": response.status_code, "type": response.mimetype, "keys": keys}


def metrics(daemon):
    """A query that sums or joins series depends on exactly which labels they have."""
    text = api.create_app(daemon).test_client().get("/metrics", auth=leader.LOGIN).text
    return {
        sample.name: {"type": family.type, "labels": sorted(sample.labels)}
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def read(folder):
    daemon = leader.daemon()
    daemon.admit = lambda name, token: "script"
    client = api.create_app(daemon).test_client()
    document = client.get("/api/v1/openapi.json", auth=leader.LOGIN).json
    return {
        "document": {
            f"{method.upper()} {path}": documented(operation, document)
            for path, methods in document["paths"].items()
            for method, operation in methods.items()
        },
        "answers": {route: answer(client, route) for route in (folder / "routes").read_text().splitlines()},
        "metrics": metrics(fake_daemon.busy()) | metrics(fake_daemon.failing()),
    }
