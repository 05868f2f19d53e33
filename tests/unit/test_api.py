"""The HTTP API, in front of a fake daemon."""

import pytest

from condor_mesos.errors import UnavailableError, UnknownNameError
from condor_mesos.scheduler import levers
from condor_mesos.scheduler.state import State
from condor_mesos.settings import Settings
from condor_mesos.web.api import create_app
from tests.unit.builders import agent

LOGIN = ("admin", "pä:ss€")
CHANGES = {
    "drain/a.example": ("drain", "a.example"),
    "undrain/a.example": ("undrain", "a.example"),
    "pause": ("pause", ""),
    "pause/scale-down": ("pause-scale-down", ""),
    "resume": ("resume", ""),
}


class FakeDaemon:
    def __init__(self, password=LOGIN[1], leads=True, fault=""):
        self.settings = Settings(marathon_password=password, scheduler_name="first")
        self.leading, self.trouble, self.requests = lambda: leads, lambda: fault, []
        self.http = create_app(self).test_client()

    def status(self):
        if not self.leading():
            raise UnavailableError("first does not lead: it stands by")
        return {"workers": []}

    def request(self, request):
        self.status()
        self.requests.append((request.lever, request.name))
        if isinstance(answer := levers.pull(request, State(), [agent("a")]), UnknownNameError):
            raise answer
        return answer


@pytest.mark.parametrize("path", CHANGES)
def test_a_change_needs_the_login_and_a_post_from_our_own_site(path):
    daemon, url = FakeDaemon(), f"/api/v1/{path}"
    for wrong in (None, ("admin", ""), ("admin", "pä"), ("other", LOGIN[1])):
        refusal = daemon.http.post(url, auth=wrong)
        assert refusal.status_code == 401 and refusal.headers["WWW-Authenticate"].startswith("Basic")
    assert daemon.http.get(url, auth=LOGIN).status_code == 405
    assert daemon.http.post(url, auth=LOGIN, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert not daemon.requests
    assert daemon.http.post(url, auth=LOGIN).json["message"]
    assert daemon.requests == [CHANGES[path]]


def test_the_status_needs_the_login_and_the_probes_do_not():
    http = FakeDaemon().http
    assert [http.get(url).status_code for url in ("/api/v1/status", "/health", "/leader")] == [401, 200, 200]
    assert http.get("/api/v1/status", auth=LOGIN).json == {"workers": []}


def test_with_no_password_anyone_reads_and_nobody_changes():
    daemon = FakeDaemon(password=None)
    assert daemon.http.get("/api/v1/status").status_code == 200
    for path in CHANGES:
        refusal = daemon.http.post(f"/api/v1/{path}", auth=("admin", ""))
        assert refusal.status_code == 403 and "set marathon_password" in refusal.json["error"]
    assert not daemon.requests


def test_a_standby_is_healthy_and_answers_503_to_the_rest():
    http = FakeDaemon(leads=False).http
    assert (http.get("/health").status_code, http.get("/leader").status_code) == (200, 503)
    for answer in (http.get("/api/v1/status", auth=LOGIN), http.post("/api/v1/pause", auth=LOGIN)):
        assert answer.status_code == 503 and "stands by" in answer.json["error"]


def test_trouble_fails_the_health_check():
    answer = FakeDaemon(fault="ZooKeeper does not answer").http.get("/health")
    assert (answer.status_code, answer.json["error"]) == (503, "ZooKeeper does not answer")


@pytest.mark.parametrize(("name", "advice"), [("a.exampel", "Did you mean a.example?"), ("x/y", "status` lists them")])
def test_an_unknown_name_gets_advice(name, advice):
    answer = FakeDaemon().http.post(f"/api/v1/drain/{name}", auth=LOGIN)
    assert answer.status_code == 404 and advice in answer.json["error"]
