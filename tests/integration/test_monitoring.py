"""The metrics, the alerts and the API, judged by Prometheus's and OpenAPI's own tools."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest
import requests

from condor_mesos.software import debian
from condor_mesos.software.cache import Component, ensure
from condor_mesos.web import api
from tests.harness import wait_for
from tests.unit import fake_daemon

MONITORING = Path(__file__).parents[2] / "monitoring"
PROMTOOL = debian.Package(
    "trixie",
    "promtool",
    "2.53.3+ds1-2",
    "pool/main/p/prometheus/promtool_2.53.3+ds1-2_amd64.deb",
    "ff27654eacc95abd846d344e91fe4ba3b4f0588a50d606ed1d2f09ad3408722f",
)


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def promtool():
    if found := shutil.which("promtool"):
        return found
    ensure(component := Component("promtool", [PROMTOOL.sha256], lambda folder: debian.unpack([PROMTOOL], folder)))
    return component.folder / "usr/bin/promtool"


@pytest.mark.parametrize(
    "scene", [fake_daemon.busy, fake_daemon.failing, fake_daemon.filling, lambda: fake_daemon.FakeDaemon(leads=False)]
)
def test_promtool_accepts_the_metrics(promtool, scene):
    text = api.create_app(scene()).test_client().get("/metrics", auth=fake_daemon.LOGIN).text
    assert "condor_mesos_leader" in text
    run(promtool, "check", "metrics", input=text)


def test_the_alerts_are_valid_and_fire_when_they_should(promtool):
    assert "SUCCESS" in run(promtool, "check", "rules", "--lint-fatal", MONITORING / "alerts.yaml")
    assert "SUCCESS" in run(promtool, "test", "rules", MONITORING / "alerts.test.yaml")


def test_the_grafana_dashboards_queries_are_valid(promtool, tmp_path):
    panels = json.loads((MONITORING / "grafana.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    (file := tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "grafana", "rules": rules}]}))
    assert f"SUCCESS: {len(queries)} rules" in run(promtool, "check", "rules", file)


def test_a_real_leader_keeps_to_its_openapi_document(new_pool, promtool, tmp_path):
    pool = new_pool(agents=1, schedulers=2, worker_runtime="process", number_of_wn_instances=1)
    pool.submit(request_cpus=1000)
    wait_for(lambda: pool.status()["waiting"])
    http = requests.Session()
    http.auth, http.trust_env = pool.settings.api_login, False
    standby, leader = sorted(pool.settings.api_urls, key=lambda url: http.get(f"{url}/leader").ok)

    for url, lines in ((leader, ["leader 1.0", 'jobs{state="idle"} 1.0']), (standby, ["leader 0.0"])):
        text = http.get(f"{url}/metrics").text
        assert {f"condor_mesos_{line}" for line in lines} < set(text.splitlines())
        run(promtool, "check", "metrics", input=text)

    (worker,) = wait_for(lambda: pool.workers("running"))
    schema = {"$ref": "#/components/schemas/Logs", "components": api.document()["components"]}
    jsonschema_rs.validate(schema, http.get(f"{leader}/api/v1/logs/{worker}").json())

    for size, status in ((api.MAX_BODY_BYTES - 1, 200), (api.MAX_BODY_BYTES, 413)):
        assert http.post(f"{leader}/api/v1/resume", data=b" " * size).status_code == status
    assert http.get(f"{leader}/leader", headers={"Cookie": "x" * api.MAX_HEADER_BYTES}).status_code == 431

    # Else it takes the `"job": null` of one answer for a valid id in the next request.
    config = "[phases.fuzzing.extra-data-sources]\nresponses = false\n"
    # No schema can say which texts are dates or durations, or that a period must not end before it begins.
    config += '[[operations]]\ninclude-path-regex = "/ledger/"\n'
    config += 'checks.positive_data_acceptance.expected-statuses = ["2xx", "4xx"]\n'
    (tmp_path / "schemathesis.toml").write_text(config)
    schemathesis = Path(sys.executable).with_name("schemathesis")
    options = ("--checks=all", "--max-examples=25", "--seed=1", "--phases=examples,coverage,fuzzing", "--no-color")
    login = f"--auth={':'.join(http.auth)}"
    run(schemathesis, "run", f"{leader}/api/v1/openapi.json", login, *options, cwd=tmp_path)
    assert "Traceback" not in pool.log(pool.status()["leader"]["name"])
