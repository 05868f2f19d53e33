"""The HTTP API, in front of a fake daemon."""

import gzip
import json
import re

import jsonschema_rs
import pytest

from condor_mesos.web import api, metrics
from tests.unit import fake_daemon
from tests.unit.fake_daemon import LOGIN, FakeDaemon

CHANGES = {
    "drain/a.example": ("drain", "a.example"),
    "undrain/a.example": ("undrain", "a.example"),
    "pause": ("pause", ""),
    "pause/scale-down": ("pause-scale-down", ""),
    "resume": ("resume", ""),
}


def client(daemon):
    return api.create_app(daemon).test_client()


@pytest.mark.parametrize("path", CHANGES)
def test_a_change_needs_the_login_and_a_post_from_our_own_site(path):
    daemon, url = FakeDaemon(), f"/api/v1/{path}"
    for wrong in (None, ("admin", ""), ("admin", "pä"), ("other", LOGIN[1])):
        refusal = client(daemon).post(url, auth=wrong)
        assert refusal.status_code == 401 and refusal.headers["WWW-Authenticate"].startswith("Basic")
    assert client(daemon).get(url, auth=LOGIN).status_code == 405
    assert client(daemon).post(url, auth=LOGIN, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert not daemon.requests
    assert client(daemon).post(url, auth=LOGIN).json["message"]
    assert daemon.requests == [CHANGES[path]]


def test_the_status_needs_the_login_and_the_probes_do_not():
    http = client(FakeDaemon())
    assert [http.get(url).status_code for url in ("/api/v1/status", "/health", "/leader")] == [401, 200, 200]
    assert http.get("/api/v1/status", auth=LOGIN).json["workers"] == []


def test_with_no_password_anyone_reads_and_nobody_changes():
    daemon = FakeDaemon(password=None)
    assert client(daemon).get("/api/v1/status").status_code == 200
    for path in CHANGES:
        refusal = client(daemon).post(f"/api/v1/{path}", auth=("admin", ""))
        assert refusal.status_code == 403 and "set marathon_password" in refusal.json["error"]
    assert not daemon.requests


def test_a_standby_is_healthy_and_answers_503_to_the_rest():
    http = client(FakeDaemon(leads=False))
    assert (http.get("/health").status_code, http.get("/leader").status_code) == (200, 503)
    for answer in (http.get("/api/v1/status", auth=LOGIN), http.post("/api/v1/pause", auth=LOGIN)):
        assert answer.status_code == 503 and "stands by" in answer.json["error"]


def test_trouble_fails_the_health_check():
    answer = client(FakeDaemon(fault="ZooKeeper does not answer")).get("/health")
    assert (answer.status_code, answer.json["error"]) == (503, "ZooKeeper does not answer")


@pytest.mark.parametrize(("name", "advice"), [("a.exampel", "Did you mean a.example?"), ("x/y", "status` lists them")])
def test_an_unknown_name_gets_advice(name, advice):
    answer = client(FakeDaemon()).post(f"/api/v1/drain/{name}", auth=LOGIN)
    assert answer.status_code == 404 and advice in answer.json["error"]


@pytest.mark.parametrize("url", ["/", "/static/dashboard.js", "/metrics", "/api/v1/openapi.json", "/api/v1/usage"])
def test_the_dashboard_and_the_rest_need_the_login(url):
    http = client(FakeDaemon())
    assert http.get(url).status_code == 401
    with http.get(url, auth=LOGIN) as answer:
        assert answer.status_code == 200
        assert {"default-src 'none'", "frame-ancestors 'none'"} < {
            *answer.headers["Content-Security-Policy"].split("; ")
        }


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://192.0.2.1:8443"}, 200),
        ({"Origin": "https://192.0.2.1:8443"}, 200),  # TLS has ended at the balancer.
        ({"Origin": "https://name.example", "Sec-Fetch-Site": "same-origin"}, 200),  # A proxy has changed Host.
        ({"Origin": "http://192.0.2.1:8443", "Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "https://192.0.2.1:8000", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://192.0.2.1:8000"}, 403),
        ({"Origin": "https://192.0.2.1"}, 403),
        ({"Origin": "https://other.example:8443"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_a_page_of_our_own_origin_makes_changes(headers, status):
    daemon = FakeDaemon()
    answer = client(daemon).post("/api/v1/pause", auth=LOGIN, base_url="http://192.0.2.1:8443", headers=headers)
    assert (answer.status_code, bool(daemon.requests)) == (status, status == 200)


def test_a_long_answer_is_compressed_only_for_those_who_ask():
    http = client(fake_daemon.busy())
    plain = http.get("/api/v1/history", auth=LOGIN)
    packed = http.get("/api/v1/history", auth=LOGIN, headers={"Accept-Encoding": "gzip"})
    assert (plain.content_encoding, packed.content_encoding) == (None, "gzip")
    assert json.loads(gzip.decompress(packed.data)) == plain.json


def test_the_openapi_document_has_exactly_the_routes_and_the_limits():
    http = client(FakeDaemon())
    document = http.get("/api/v1/openapi.json", auth=LOGIN).json
    assert {(method.upper(), path) for path, methods in document["paths"].items() for method in methods} == {
        (method, re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule))
        for rule in http.application.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
    for limit in (f"{api.MAX_HEADER_BYTES} bytes of headers", f"{api.MAX_BODY_BYTES} bytes of body"):
        assert limit in document["info"]["description"]


@pytest.mark.parametrize("scene", [fake_daemon.busy, fake_daemon.failing])
def test_a_pool_with_vms_and_problems_is_as_the_document_says(scene):
    http = client(scene())
    for name in ("status", "events", "usage", "history"):
        schema = {"$ref": f"#/components/schemas/{name.title()}", "components": api.document()["components"]}
        jsonschema_rs.validate(schema, http.get(f"/api/v1/{name}", auth=LOGIN).json)


def test_the_metrics_count_the_status():
    value = metrics.registry(fake_daemon.busy()).get_sample_value
    assert value("condor_mesos_leader") == value("condor_mesos_healthy") == 1
    assert value("condor_mesos_jobs", {"state": "idle"}) == 154
    assert value("condor_mesos_waiting_jobs", {"code": "no_match"}) == 6
    assert value("condor_mesos_workers", {"pool": "large", "state": "running"}) == 3
    assert value("condor_mesos_workers", {"pool": "gpu", "state": "running"}) == 0
    assert value("condor_mesos_vms", {"pool": "large", "state": "booting"}) == 1
    assert value("condor_mesos_reserved_cores", {"pool": "large"}) == 96
    assert value("condor_mesos_memory_bytes", {"pool": "default"}) == 32 * 2**30
    assert value("condor_mesos_idle_core_seconds_total", {"pool": "large"}) == 731.9 * 3600


def test_a_stale_queue_gives_a_problem_and_no_job_counts():
    value = metrics.registry(fake_daemon.failing()).get_sample_value
    assert value("condor_mesos_problems", {"code": "stale"}) == 1
    assert value("condor_mesos_jobs", {"state": "idle"}) is None


def test_a_standby_has_only_metrics_of_its_own():
    lines = client(FakeDaemon(leads=False)).get("/metrics", auth=LOGIN).text.splitlines()
    ours = {line for line in lines if line.startswith("condor_mesos_") and "build_info" not in line}
    assert ours == {"condor_mesos_healthy 1.0", "condor_mesos_leader 0.0"}


def test_no_label_grows_with_the_users_or_the_workers():
    families = [
        family for scene in (fake_daemon.busy, fake_daemon.failing) for family in metrics.registry(scene()).collect()
    ]
    labels = {label for family in families for sample in family.samples for label in sample.labels}
    assert labels == {"version", "pool", "state", "code"}


def test_the_alerts_the_grafana_dashboard_and_the_guide_name_only_metrics_that_exist(pytestconfig):
    exposed = {
        sample.name
        for scene in (fake_daemon.busy, fake_daemon.failing, fake_daemon.filling)
        for family in metrics.registry(scene()).collect()
        for sample in family.samples
    }
    for file in ("monitoring/alerts.yaml", "monitoring/grafana.json", "docs/monitoring.md"):
        named = set(re.findall(r"\b(?:condor_mesos|process)_\w+", (pytestconfig.rootpath / file).read_text()))
        assert named and named <= exposed
    assert {name for name in exposed if name.startswith("condor_mesos_")} <= named
