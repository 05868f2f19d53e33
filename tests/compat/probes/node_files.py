"""The files that the release's bootstrap.py left on a node, through an upgrade, a new set-up and the way back.

The node is a folder. Its bootstrap.py runs with every system path moved into that folder, and with stand-ins for
Heat and for the programs that it starts.
"""

import contextlib
import io
import json
import os
import re
import subprocess
import types
import zipfile
from pathlib import Path
from unittest import mock

from condor_mesos.node import joining
from tests.compat.probes import documents, init_folder, stack

SYSTEM_PATH = re.compile(r"""(?<=["'])(?=/(etc|opt|var|usr|run|root|srv)\b)""")


class Node:
    def __init__(self, root):
        self.etc, self.home, self.root = root / "etc/condor-mesos", root / "opt/condor-mesos", root
        self.package, self.setups, self.reports = "", [], []

    def bootstrap(self, step):
        """Takes one step of whichever bootstrap.py the node has by now."""
        program = types.ModuleType("bootstrap")
        program.__file__ = str(self.home / "bootstrap.py")
        exec(SYSTEM_PATH.sub(str(self.root), Path(program.__file__).read_text()), vars(program))
        program.ask_heat = self.ask_heat
        program.fetch = mock.Mock(side_effect=AssertionError("The sample node has no network"))
        with (
            mock.patch.object(subprocess, "run", self.run),
            mock.patch.object(os, "sync"),
            mock.patch.dict(os.environ),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            getattr(program, step)()

    def ask_heat(self, login, path, body=None):
        if path == "reports/signal":
            return self.reports.append((login["user_id"], body["status"]))
        stored = json.loads((self.root / "heat.json").read_text())
        return {"metadata": {"code/metadata": {"package": self.package}, "master_document/metadata": stored}[path]}

    def run(self, command, **_):
        words = [*map(str, command)]
        if words[1:3] == ["node", "setup"]:
            self.setups.append(words[3])
        elif "venv" in words:
            Path(words[-1], "lib").mkdir(parents=True, exist_ok=True)
        elif "pip" in words and "--no-deps" in words:
            self.install(words[-1], Path(words[0]).parents[1] / "lib/python3/site-packages")
        return subprocess.CompletedProcess(command, 0, "", "")

    @staticmethod
    def install(wheel, packages):
        """Releases share files through hard links, so each file is replaced, as pip does."""
        with zipfile.ZipFile(wheel) as archive:
            for name in archive.namelist():
                (packages / name).unlink(missing_ok=True)
            archive.extractall(packages)


def write(folder):
    master = stack.document("master", stack.LEAST)
    login = stack.LOGIN | {"stack_id": f"pool/{stack.ID}", "resource_name": "master_document"}
    (folder / "package.txt").write_text(init_folder.package_text())
    for name, file, content in (
        ("fixed", "login.json", json.dumps(login)),
        ("elastic", "given.json", documents.given_json(master)),
    ):
        node = Node(folder / name)
        node.etc.mkdir(parents=True)
        node.home.mkdir(parents=True)
        (node.etc / file).write_text(content)
        (node.root / "heat.json").write_text(json.dumps(master))
        (node.home / "bootstrap.py").write_text(joining.BOOTSTRAP.read_text())
        node.package = init_folder.package_text()
        node.bootstrap("refresh")


def life_of(node, released_package):
    first = (node.home / "venv").resolve()
    node.package = init_folder.package_text()
    node.bootstrap("upgrade")
    assert (node.home / "bootstrap.py").read_text() == joining.BOOTSTRAP.read_text(), "The node kept its bootstrap.py"
    (node.etc / "applied.json").unlink()
    node.bootstrap("refresh")
    document = json.loads((node.etc / "node.json").read_text())
    node.package = released_package
    node.bootstrap("upgrade")
    went_back = (node.home / "venv").resolve() == first
    return {"document": document, "setups": node.setups, "reports": node.reports, "went back": went_back}


def read(folder):
    return {name: life_of(Node(folder / name), (folder / "package.txt").read_text()) for name in ("fixed", "elastic")}
