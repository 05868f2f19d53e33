"""The code that nodes get: what it holds, and that it runs with nothing else of the checkout."""

import ast
import configparser
import io
import os
import subprocess
import sys
import sysconfig
import zipfile
from importlib import metadata

import pytest

from condor_mesos.cli.main import NOT_ON_NODES, main
from condor_mesos.deploy import package
from tools import lock_nodes

OFF_NODES = {"demo", "local", "init", "export", "check", "deploy", "destroy", "simulate", "terraform-step"}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    zipfile.ZipFile(io.BytesIO(package.wheel()[1])).extractall(folder := tmp_path_factory.mktemp("wheel"))
    return folder


@pytest.fixture
def python(unpacked):
    """Without `site`, Python does not find the checkout through its editable installation."""

    def run(*arguments):
        environment = {"PATH": os.environ["PATH"], "PYTHONPATH": f"{unpacked}:{sysconfig.get_path('purelib')}"}
        command = [sys.executable, "-S", *arguments]
        return subprocess.run(command, env=environment, cwd=unpacked, capture_output=True, text=True)

    return run


def module_name(path):
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


def test_nodes_get_what_they_read_and_not_what_only_an_operator_runs(unpacked):
    root = unpacked / "condor_mesos"
    heat = {path.relative_to(root).as_posix() for path in root.glob("heat/**/*.*")}
    assert heat == {"heat/requirements.lock", "heat/templates/bootstrap.py"}
    assert [name for name in ("software/bookworm.lock", "web/static/index.html") if not (root / name).exists()] == []
    assert [name for name in ("deploy", "simulate", "local") if (root / name).exists()] == []


def test_leaving_out_the_prose_changes_no_statement_and_no_lines_number():
    def statements(source):
        nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt))
        simple = (node for node in nodes if not hasattr(node, "body"))
        return [(one.lineno, ast.dump(one)) for one in simple if not isinstance(getattr(one, "value", 0), ast.Constant)]

    sample = b'"""Module.\n\nMore."""\ndef f(a):  # Why.\n    """Only."""\n'
    sample += b'b = f("""\n# Text\n""")  # \xc3\xa4\nc = ["#"]\n'
    assert package.without_prose(sample) == b'""\n\n\ndef f(a):\n    ""\nb = f("""\n# Text\n""")\nc = ["#"]\n'
    for file in package.ROOT.glob("[ln]*/*.py"):
        assert statements(package.without_prose(file.read_bytes())) == statements(file.read_bytes())


def test_only_a_plain_functions_signature_loses_its_types():
    kept = b"@command\ndef g(a: int) -> int:\n    b: int = a\n"
    plain = b'def f(a: "\xc3\xa4", *b: int, c: dict[str, int] = {}) -> None: ...\n'
    assert package.without_signature_types(plain + kept) == b"def f(a, *b, c = {}): ...\n" + kept


def test_narrowing_changes_neither_the_program_nor_a_string():
    sample = b'def f():\n    if a:\n        return """\n    kept\n    """\n    b = 1\n'
    assert package.narrowed(sample) == b'def f():\n if a:\n  return """\n    kept\n    """\n b = 1\n'
    for source in (file.read_bytes() for file in package.ROOT.glob("[np]*/*.py")):
        assert ast.dump(ast.parse(package.narrowed(source))) == ast.dump(ast.parse(source))


def test_pip_installs_every_file_of_the_checkout():
    """The tests run on an editable installation, which would not miss a folder that setup.cfg leaves out."""
    (setup := configparser.ConfigParser()).read(package.ROOT.with_name("setup.cfg"))
    installed = set()
    for name in setup["options"]["packages"].split():
        folder = package.ROOT.parent / name.replace(".", "/")
        for pattern in ("*.py", *setup["options.package_data"].get(name, "").replace(",", " ").split()):
            installed.update(folder.glob(pattern))
    assert set(package.installed_files()) - installed == set()


def test_every_module_imports_from_the_wheel_alone(unpacked, python):
    modules = [module_name(path.relative_to(unpacked)) for path in unpacked.rglob("*.py") if path.stem != "__main__"]
    assert "condor_mesos.scheduler.leadership.daemon" in modules
    result = python("-c", f"import {', '.join(modules)}")
    assert result.returncode == 0, result.stderr


def test_no_function_on_a_node_imports_what_is_left_out(unpacked):
    """Only commands may import the package `deploy`, whose absence `main` explains."""
    left_out = [file for file in package.installed_files() if file.suffix == ".py" and not package.is_shipped(file)]
    absent = tuple(f"{module_name(file.relative_to(package.ROOT.parent))}." for file in left_out)
    found = {
        (file.parent.name, name.split(".")[1])
        for file in unpacked.rglob("*.py")
        for name in lock_nodes.imports(file)
        if f"{name}.".startswith(absent)
    }
    assert found == {("cli", "deploy")}


def test_a_nodes_help_lists_the_commands_that_it_has(python):
    listed = python("-m", "condor_mesos", "--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    names = {line.split()[0] for line in listed.splitlines()}
    assert {"status", "why", "user", "run"} <= names
    assert names & OFF_NODES == set()
    assert main.commands.keys() >= OFF_NODES


@pytest.mark.parametrize(
    "line", ["init my-pool --example elastic", "local up --help", "simulate", "status --stack pool", "upgrade"]
)
def test_a_node_says_where_to_run_what_it_lacks(python, line):
    result = python("-m", "condor_mesos", *line.split())
    assert (result.returncode, result.stderr) == (1, f"Error: {NOT_ON_NODES}\n")


def test_the_nodes_lock_is_their_share_of_ours():
    assert package.LOCK.read_text() == lock_nodes.text(), "Run `python tools/lock_nodes.py`"
    locked = set(map(package.library_name, package.LOCK.read_text().splitlines()))
    assert {"htcondor", "flask", "werkzeug"} <= locked
    assert locked & {"pytest", "playwright", "mypy"} == set()


def test_a_library_that_only_left_out_code_imports_stays_off_the_nodes(monkeypatch, tmp_path):
    monkeypatch.setattr(package, "LEFT_OUT", (*package.LEFT_OUT, "web/*", "ledger/*"))
    (lock := tmp_path / "requirements.lock").write_text(lock_nodes.text())
    monkeypatch.setattr(package, "LOCK", lock)
    (tmp_path / "ours.whl").write_bytes(package.wheel()[1])
    (own,) = metadata.distributions(path=[str(tmp_path / "ours.whl")])
    required = set(map(package.library_name, own.requires))
    assert ("kazoo" in required, "flask" in required, "itsdangerous" in lock.read_text()) == (True, False, False)
