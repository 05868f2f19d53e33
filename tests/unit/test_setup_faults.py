"""An elastic VM whose set-up fails: what it tells the leader, and what the leader makes of that."""

import json
import subprocess
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from condor_mesos.cli import view
from condor_mesos.errors import DownloadError, UnknownNameError
from condor_mesos.node import joining
from condor_mesos.node.document import Document
from condor_mesos.node.sources import Software
from condor_mesos.provision import faults, host, roles
from condor_mesos.report import logs, redaction
from condor_mesos.scheduler.vms import admission
from condor_mesos.web import api
from tests.unit.builders import agent
from tests.unit.fake_daemon import FakeDaemon
from tests.unit.test_first_boot import NETWORK, bootstrap  # noqa: F401
from tests.unit.test_why import alter_readings, answers, elastic, run, said, submitted

FAULT = "step 'install `packages`' failed: E: Unable to locate package libnothing"
MASTER = {
    "format": 1,
    "role": "master",
    "admin_user": "manager",
    "network": NETWORK,
    "code": {"password": "HeatsOwnWord"},
    "secrets": {"agent": "AgentsWord", "consul_member": "ConsulsWord", "signing": "c"},
    "shares": {"shared_mounts": {"/data": {"type": "ceph", "source": "ceph:/", "secret": "CephsWord=="}}},
}
DOCUMENT = Document.parse(MASTER)


@pytest.fixture
def pool(tmp_path):
    """One job waits for one VM, which does not join."""
    (file := tmp_path / "node.json").write_text(json.dumps(MASTER))
    pools = {"cpu": {"flavor": "m1.medium", "bootstrap": "LICENCE_KEY='open sesame'\nactivate"}}
    pool = submitted(elastic(pools, cluster_document=str(file), machine_join_timeout="15m"))
    pool.never_join = {"cpu"}
    (pool.vm,) = run(pool, 5).vms
    return pool


def tell(pool, text):
    pool.leader.inbox.append(admission.hear(pool.leader.report, pool.vm, joining.token(DOCUMENT, pool.vm), text))
    return run(pool, 1).leader.status()


def join(pool):
    pool.mesos.agents[pool.vm] = replace(agent(pool.vm, 2, pool="cpu"), hostname=pool.vm)
    assert run(pool, 15).busy() == {pool.vm}


def setup_events(pool):
    return [one.message for one in pool.leader.report.events if one.kind == "setup"]


def test_the_status_why_the_events_and_the_logs_have_the_fault_in_the_next_pass(pool):
    status = tell(pool, FAULT)
    assert status["vms"][0]["reason"] == f"its set-up fails: {FAULT}"
    assert status["problems"] == [{"code": "setup", "message": f"The set-up of {pool.vm} fails: {FAULT}"}]
    assert (
        answers(pool)["setup"]["cause"] == f"Job 1.0 waits because the set-up of the new VM {pool.vm} fails: {FAULT}."
    )
    assert "given up 15m after its order" in answers(pool)["setup"]["advice"]
    assert setup_events(pool) == [f"The set-up of {pool.vm} fails: {FAULT}."]
    found = logs.describe(pool.leader.report, pool.vm, None)
    assert (found["kind"], found["live"], found["console"]) == ("vm", True, FAULT)


def test_a_job_that_waits_for_the_vm_to_show_an_attribute_is_told_too(pool):
    (shape,) = pool.leader.report.snapshot.condor.shapes
    unknown = {"refusal": "no worker has shown yet whether it meets HasAvx", "clause": "HasAvx", "unknown": True}
    alter_readings(pool, verdicts={key: replace(one, **unknown) for key, one in shape.verdicts.items()})
    said(pool, "learning")
    tell(pool, FAULT)
    assert FAULT in answers(pool)["setup"]["cause"]


def test_a_fault_that_passes_costs_nothing(pool):
    tell(pool, FAULT)
    run(pool, 60, seconds=10)
    status = tell(pool, "")
    assert (status["vms"][0]["reason"], status["problems"], [*answers(pool)]) == ("", [], ["booting"])
    join(pool)
    assert ([*pool.vms], pool.leader.report.snapshot.memory.backoffs) == ([pool.vm], {})
    assert setup_events(pool)[1:] == [f"The set-up of {pool.vm} has got past its fault."]


def test_a_fault_that_lasts_is_the_reason_for_the_removal_and_the_back_off(pool):
    tell(pool, FAULT)
    assert FAULT in said(run(pool, 95, seconds=10), "pool_backoff")
    status = pool.leader.status()
    assert status["failed_vms"][0]["reason"] == f"it has not joined in 15m: {FAULT}"
    assert [one["code"] for one in status["problems"]] == ["pool_backoff"]
    assert not pool.leader.report.snapshot.cloud.faults


def test_a_vm_that_fails_a_change_shows_it_and_keeps_its_job(pool):
    join(pool)
    tell(pool, FAULT)
    assert run(pool, 200, seconds=10).busy() == {pool.vm}
    with (screen := view.console()).capture() as captured:
        screen.print(view.render(pool.leader.status()))
    assert f"joined  its set-up fails: {FAULT}" in captured.get()


def test_a_new_leader_hears_it_at_the_next_try(pool):
    tell(pool, FAULT)
    pool.restart()
    run(pool, 3)
    assert FAULT in tell(pool, FAULT)["vms"][0]["reason"]


def test_a_long_fault_keeps_its_step_and_its_last_words_and_repeats_make_no_events(pool):
    for attempt in range(5):
        status = tell(pool, f"step 'one' failed: {'{noise} ' * 400}\nthe cause, at try {attempt}")
    (event,) = setup_events(pool)
    assert "step 'one' failed" in event and event.endswith("the cause, at try 0.")
    assert len(status["vms"][0]["reason"]) < 400 and status["vms"][0]["reason"].endswith("at try 4")


def test_only_a_vms_own_token_is_heard(pool):
    daemon = FakeDaemon()
    daemon.hear = lambda *given: pool.leader.inbox.append(admission.hear(pool.leader.report, *given))
    http, own, other = api.create_app(daemon).test_client(), *(joining.token(DOCUMENT, one) for one in (pool.vm, "x"))
    for name, token, status in ((pool.vm, other, 404), (pool.vm, "é", 404), ("x", other, 404), (pool.vm, own, 200)):
        assert not run(pool, 1).leader.status()["problems"]
        answer = http.post(f"/join/{name}", data=b"caf\xe9", headers={"Authorization": f"Bearer {token}"})
        assert answer.status_code == status
    assert run(pool, 1).leader.status()["vms"][0]["reason"].endswith("caf\ufffd")
    with pytest.raises(UnknownNameError):
        admission.hear(pool.leader.report, pool.vm, "", FAULT)


def test_no_secret_that_the_vm_has_is_shown(pool):
    tokens = joining.token(DOCUMENT, pool.vm), joining.document_token(DOCUMENT), DOCUMENT.token("agent", "census")
    secrets = [*tokens, "AgentsWord", "ConsulsWord", "HeatsOwnWord", "CephsWord==", "open sesame", "atsOwnWord"]
    assert tell(pool, ", ".join(secrets))["vms"][0]["reason"] == f"its set-up fails: {', '.join(['[hidden]'] * 9)}"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[31mred\x1b[0m\x07\0\u202e\r\n\tnext ", "red\n next"),
        ("cannot reach https://ada:hunter2@pypi.example/simple", "cannot reach https://[hidden]@pypi.example/simple"),
        ("GET https://swift/a.whl?temp_url_sig=abc failed", "GET https://swift/a.whl?[hidden] failed"),
        ("+ export DB_PASSWORD='two words'", "+ export DB_PASSWORD='[hidden]'"),
        ('{"api_key": "abc", "user": "ada"}', '{"api_key": "[hidden]", "user": "ada"}'),
        ("+ tool --token abc -u ada:def", "+ tool --token [hidden] -u ada:[hidden]"),
        ("-H 'Authorization: Bearer abc'", "-H 'Authorization: Bearer [hidden]'"),
        ("-----BEGIN PRIVATE KEY-----\nabc\ndef", "-----BEGIN PRIVATE KEY-----[hidden]"),
        ("refused ghp_" + "a1" * 18, "refused ghp_[hidden]"),
        ("E: Unable to locate package libboost-program-options1.74-dev", None),
        ("cannot download https://vendor.example/key: HTTP Error 503", None),
    ],
)
def test_what_has_the_form_of_a_secret_is_hidden_and_the_rest_is_plain_text(text, shown):
    assert redaction.redact(text, [""]) == (shown or text)


def test_the_join_script_leaves_the_token_for_root_alone(pool, tmp_path):
    script = admission.admit(pool.leader.report, pool.vm, token := joining.token(DOCUMENT, pool.vm))
    (line,) = (line for line in script.splitlines() if str(joining.TOKEN_FILE) in line)
    subprocess.run(["sh", "-c", line.replace(str(joining.TOKEN_FILE), "token")], cwd=tmp_path, check=True)
    assert ((tmp_path / "token").read_text(), (tmp_path / "token").stat().st_mode & 0o777) == (token, 0o600)


@pytest.fixture
def vm(bootstrap, tmp_path):  # noqa: F811
    """bootstrap.py, with two masters that answer with `statuses` and then with 200. `heard` is what the leader took."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            own = (self.path, self.headers["Authorization"]) == (f"/join/{bootstrap.node_name()}", "Bearer mine")
            status = bootstrap.statuses.pop(0) if bootstrap.statuses else 200
            if own and status == 200:
                bootstrap.heard.append(body.decode(errors="replace"))
            self.send_response(status)
            self.end_headers()

    bootstrap.heard, bootstrap.statuses = [], []
    for name in ("JOIN_TOKEN", "TOLD", "APPLIED"):
        setattr(bootstrap, name, tmp_path / name)
    bootstrap.JOIN_TOKEN.write_text("mine")
    bootstrap.GIVEN.write_text(json.dumps({"network": {"masters": ["127.0.0.1"] * 2}, "secrets": {"agent": "a"}}))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        bootstrap.API_PORT, bootstrap.PAUSE = server.server_port, 60
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield bootstrap
        server.shutdown()


def failing(*errors):
    """An action that raises each of these, and then succeeds."""
    left = list(errors)

    def action(*_):
        if left:
            raise left.pop(0)

    return action


def test_a_vm_tells_each_failure_and_then_its_success_until_a_leader_has_heard_it(vm, monkeypatch):
    monkeypatch.setattr(vm.os, "sync", lambda: None)
    vm.apply, vm.statuses = failing(vm.StepError(FAULT), vm.StepError(FAULT)), [503, 200, 200, 503, 503]
    for _ in range(2):
        with pytest.raises(vm.StepError):
            vm.refresh()
    vm.refresh()
    assert vm.heard == [FAULT, FAULT]
    vm.refresh()
    vm.refresh()
    assert vm.heard == [FAULT, FAULT, ""]


def test_a_vm_with_no_route_to_the_mirror_tells_of_it_while_it_tries(vm, monkeypatch):
    monkeypatch.setattr(vm.time, "sleep", lambda _: None)
    vm.persist({}, failing(vm.NetworkError("no route")))
    assert [text.partition("\n")[0] for text in vm.heard] == ["no route", ""]


def test_a_report_fits_the_api_and_a_node_with_no_token_or_no_fault_sends_none(vm):
    vm.tell("")
    vm.tell(f"step {'€' * 5000} cause")
    vm.JOIN_TOKEN.unlink()
    vm.tell(FAULT)
    (text,) = vm.heard
    assert text.startswith("step") and text.endswith("cause") and len(text.encode()) < api.MAX_BODY_BYTES


def test_a_step_that_retries_a_download_or_waits_long_tells_of_it_and_of_its_end(monkeypatch):
    sent, ready = [], iter([False, True])
    monkeypatch.setattr(faults, "send", sent.append)
    for name in ("RETRY_SECONDS", "POLL_SECONDS", "TELL_SECONDS"):
        monkeypatch.setattr(host, name, 0)
    with roles.step("install Docker", print):
        host.with_downloads(Software(), failing())
        host.with_downloads(Software(), failing(DownloadError("no route")))
        host.wait(lambda: next(ready), "no answer")
    assert sent == ["step 'install Docker' is held up: no route", "", "step 'install Docker' is held up: no answer", ""]
