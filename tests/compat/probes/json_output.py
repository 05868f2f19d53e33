"""The keys that each command prints with `--json`. Those that ask a leader ask the real API on a port of its own."""

import contextlib
import json
import logging
import threading
from types import SimpleNamespace
from unittest import mock

from click.testing import CliRunner
from werkzeug.serving import make_server

from condor_mesos.cli.main import main
from condor_mesos.deploy import checks, request
from condor_mesos.node import document
from condor_mesos.provision import members, roles, users
from condor_mesos.web import api
from tests.compat.probes import commands, leader
from tests.unit import test_simulate

LINES = (
    "status --config api.yaml",
    "why --config api.yaml",
    "events --config api.yaml",
    "logs worker --config api.yaml",
    "logs vm --config api.yaml",
    "drain agent-1 --config api.yaml",
    "undrain agent-1 --config api.yaml",
    "pause --config api.yaml",
    "resume --config api.yaml",
    "config check one.yaml",
    "simulate trace",
    "simulate trace --config one.yaml --config two.yaml",
    "check",
    "user list",
)


def write(folder):
    for path, context in commands.contexts():
        if any("--json" in one.opts for one in context.command.params):
            assert any(tuple(line.split()[: len(path)]) == path for line in LINES), f"LINES lacks {path}"
    (folder / "trace").write_text(test_simulate.SWF)
    (folder / "one.yaml").write_text("pools: {cpu: {flavor: m1.large, cpus: 8, memory: 16 GB, max: 2}}")
    (folder / "two.yaml").write_text("spare_cores: 0")
    (folder / "manager").write_text("ssh-ed25519 AAAA\n")


@contextlib.contextmanager
def served(settings):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, api.create_app(leader.daemon()))
    settings.write_text(json.dumps({"api_port": server.port, "marathon_password": leader.LOGIN[1]}))
    (thread := threading.Thread(target=server.serve_forever)).start()
    try:
        yield
    finally:
        server.shutdown()
        thread.join()


@contextlib.contextmanager
def no_cloud():
    """`check` finds one warning, and asks no cloud."""
    with mock.patch.object(request, "Request"), mock.patch.object(checks, "check") as check:
        check.return_value = checks.Findings([], ["A warning."])
        yield


@contextlib.contextmanager
def as_schedd_node(folder):
    """`user list` finds an operator, whose key is in the folder, and no other user."""
    account = SimpleNamespace(pw_uid=1000, pw_dir="/home/manager")
    with (
        mock.patch.object(document, "FILE", folder / "manager"),
        mock.patch.object(roles, "read_document", return_value=SimpleNamespace(admin_user="manager")),
        mock.patch.multiple(users, KEYS=folder, REGISTRY=folder / "users.json"),
        mock.patch.object(members.pwd, "getpwnam", return_value=account),
    ):
        yield


def printed(line):
    result = CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, f"`{line} --json` failed: {result.output}"
    return leader.shape(json.loads(result.stdout))


def read(folder):
    with contextlib.chdir(folder), served(folder / "api.yaml"), no_cloud(), as_schedd_node(folder):
        return {line: printed(line) for line in LINES}
