"""How a node reaches its downloads and its document, on a mirror and a master that the tests play."""

import importlib.util
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from condor_mesos.errors import DownloadError, SettingsError, SetupError, UnknownNameError
from condor_mesos.executor import executor
from condor_mesos.executor.spec import NODE_IMAGE
from condor_mesos.node import joining
from condor_mesos.node.document import Document, checked
from condor_mesos.node.sources import Software
from condor_mesos.provision import host, restarts, roles, worker_image
from condor_mesos.scheduler.vms import admission
from condor_mesos.settings import Settings
from tests.unit.test_executor import rig, wait_for  # noqa: F401

MIRROR = "http://mirror.example.org/pool"
NETWORK = {"cidr": "127.0.0.0/8", "masters": ["127.0.0.1"], **dict.fromkeys(("schedd", "entry", "public"), "127.0.0.2")}


def document(role="master", **parts):
    secrets = {"agent": "a", "consul_member": "b", "signing": "c"}
    return Document.parse(
        {"format": 1, "role": role, "admin_user": "m", "network": NETWORK, "secrets": secrets} | parts
    )


@pytest.fixture
def bootstrap(tmp_path):
    spec = importlib.util.spec_from_file_location("bootstrap", joining.BOOTSTRAP)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.GIVEN = tmp_path / "given.json"
    return module


@pytest.fixture
def server():
    """`answer` gives each request's status and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = own.answer(self)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own:
        own.url = f"http://127.0.0.1:{own.server_port}"
        threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
        yield own
        own.shutdown()


def test_apt_goes_to_each_mirror_in_turn_and_back_to_its_own_sources(bootstrap, tmp_path):
    own = {
        "sources.list": "deb http://deb.debian.org/debian bookworm main\n",
        "sources.list.d/debian.sources": "Types: deb\nURIs: mirror+file:///etc/apt/mirrors/debian.list\n",
        "mirrors/debian.list": "https://deb.debian.org/debian\n",
    }
    for name, text in own.items():
        host_file = tmp_path / name
        host_file.parent.mkdir(exist_ok=True)
        host_file.write_text(text)
    (tmp_path / "apt.conf.d").mkdir()

    def after(**software):
        bootstrap.route_apt(software, tmp_path)
        return {str(file.relative_to(tmp_path)): file.read_text() for file in tmp_path.rglob("*") if file.is_file()}

    after(mirror="https://first.example.org")
    routed = after(mirror=f"{MIRROR}/", proxy="http://proxy:3128")
    assert routed["sources.list"] == f"deb {MIRROR}/deb.debian.org/debian bookworm main\n"
    assert routed["mirrors/debian.list"] == f"{MIRROR}/deb.debian.org/debian\n"
    assert routed["sources.list.d/debian.sources"] == own["sources.list.d/debian.sources"]
    assert after() == own


@pytest.mark.parametrize(
    ("software", "options"),
    [
        ({"pip_index_url": ""}, ""),
        ({"pip_index_url": "http://own:81/s", "mirror": MIRROR}, "--index-url=http://own:81/s --trusted-host=own"),
        ({"mirror": "https://m", "proxy": "http://p"}, "--index-url=https://m/pypi.org/simple --proxy=http://p"),
    ],
)
def test_pip_trusts_only_the_index_that_was_named_on_plain_http(bootstrap, software, options):
    assert bootstrap.pip_options(software.get("pip_index_url"), software) == options.split()


def test_a_download_takes_the_mirror_and_the_proxy_and_outlasts_an_outage(server, monkeypatch):
    monkeypatch.setattr(host, "RETRY_SECONDS", 0)
    statuses, got = [503, 502, 200], []
    server.answer = lambda request: (statuses.pop(0), request.path.encode())
    software = Software(mirror=MIRROR, proxy=server.url)
    host.with_downloads(software, lambda: got.append(host.download("https://vendor.example.org/key")))
    assert got == [f"{MIRROR}/vendor.example.org/key".encode()]


@pytest.mark.parametrize(("status", "boot_timeout", "error"), [(503, 0.1, DownloadError), (404, 43200, SetupError)])
def test_an_outage_that_lasts_and_a_missing_file_fail_the_step(server, monkeypatch, status, boot_timeout, error):
    monkeypatch.setattr(host, "RETRY_SECONDS", 0)
    server.answer = lambda _: (status, b"")
    with pytest.raises(error, match=str(status)):
        host.with_downloads(Software(boot_timeout=boot_timeout), lambda: host.download(server.url))


def test_an_elastic_vm_takes_the_masters_news_keeps_its_own_part_and_outlasts_their_silence(bootstrap, server):
    first = joining.agent_document(document(), "cpu", "echo mine")
    master = document(network=NETWORK | {"root_only_addresses": ["198.51.100.0/24"]})
    bootstrap.GIVEN.write_text(json.dumps(first))
    bootstrap.API_PORT = server.server_port
    server.answer = lambda request: (
        200 if request.headers["X-Auth-Token"] == joining.document_token(master) else 404,
        json.dumps(joining.common_document(master)).encode(),
    )
    latest = joining.agent_document(master, "cpu", "echo mine")
    assert bootstrap.follow() == latest != first
    assert "signing" not in latest["secrets"]
    server.answer = lambda _: (503, b"")
    assert bootstrap.follow() == latest


def test_a_master_gives_the_document_only_for_an_agents_token(tmp_path):
    values = {"format": 1, "role": "master", "admin_user": "m", "network": NETWORK}
    (file := tmp_path / "node.json").write_text(json.dumps(values | {"secrets": {"agent": "a", "consul_member": "b"}}))
    settings, token = Settings(cluster_document=str(file)), joining.document_token(document())
    assert admission.document_for_agents(settings, token)["role"] == "agent"
    for wrong in ("", "é", token[:-1], joining.token(document(), "cpu-1")):
        with pytest.raises(UnknownNameError):
            admission.document_for_agents(settings, wrong)


def test_a_worker_retires_when_its_agent_has_changed(rig, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(executor, "REVISION_FILE", str(revision := tmp_path / "revision"))
    monkeypatch.setattr(executor, "REVISION_POLL_SECONDS", 0.01)
    revision.write_text("one")
    rig.launch()
    rig.come_up()
    revision.write_text("two")
    wait_for(lambda: "TASK_KILLING" in rig.driver.states())
    rig.runtime.end(0)
    wait_for(lambda: rig.driver.stopped)
    assert rig.driver.states() == ["TASK_STARTING", "TASK_RUNNING", "TASK_KILLING", "TASK_KILLED"]


@pytest.mark.parametrize(
    ("image", "schedd", "agent"), [(NODE_IMAGE, True, True), ("mine", True, False), ("", False, False)]
)
def test_only_nodes_that_need_the_tools_for_jobs_get_them(image, schedd, agent):
    found = [roles.needs(document(role, software={"worker_image": image})) for role in ("schedd", "agent", "master")]
    assert ["the tools for jobs" in names for names in found] == [schedd, agent, False]


@pytest.mark.parametrize("given", [["g++", " libgsl-dev", ""], "g++, libgsl-dev", "g++ libgsl-dev\r\n"])
def test_packages_read_the_same_however_they_were_typed(given):
    assert Software(packages=given).packages == ("g++", "libgsl-dev")


@pytest.mark.parametrize(
    "given",
    [
        {"packages": ["--purge"]},
        {"packages": ["haproxy-"]},  # apt would take it as an order to remove that package.
        {"packages": ["a;id"]},
        {"mirror": "mirror.example.org"},
        {"proxy": "http://ada:secret@proxy:3128"},
        {"pip_index_url": "pypi.example.org"},
    ],
)
def test_what_is_no_package_or_url_is_refused_by_name(given):
    with pytest.raises(SettingsError, match=next(iter(given))):
        checked(Software, given)


def test_the_image_gets_no_file_that_is_closed_to_others_or_is_the_nodes_own(tmp_path):
    modes = {"etc/passwd": 0o644, "etc/shadow": 0o640, "etc/condor-mesos/cloud-ca.pem": 0o644, "opt/site/tool": 0o755}
    for name, mode in (modes | {"opt/closed/file": 0o644}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    (tmp_path / "opt/closed").chmod(0o700)
    listed = worker_image.files(["etc", "opt"], root=str(tmp_path)).decode().split("\0")
    assert set(listed) == {"", "etc", "etc/passwd", "opt", "opt/site", "opt/site/tool"}


@pytest.mark.parametrize(
    ("asked", "installing", "status"),
    [
        ("docker.service restart", "", 101),
        ("--quiet nfs-kernel-server restart", "", 101),
        ("ssh.service restart", "", 0),
        ("mariadb.service start", "1", 101),
    ],
)
def test_packages_may_restart_other_services_but_not_ours(tmp_path, monkeypatch, asked, installing, status):
    written = {}
    monkeypatch.setattr(restarts, "POLICY", policy := tmp_path / "policy-rc.d")
    monkeypatch.setattr(host, "write", lambda path, text, *_: written.update({path: text}))
    restarts.forbid()
    command = ["/bin/sh", "-c", written[policy], "policy", *asked.split()]
    assert subprocess.run(command, env={restarts.INSTALLING: installing}).returncode == status
