"""The release's modules, functions, classes and parameters, as griffe reads them from the source."""

import ast
import dataclasses
import importlib
import shutil

import griffe
import pytest

from condor_mesos.compat import importer, names
from tests.compat import compare


def load(tree, scratch):
    """griffe passes over folders with no `__init__.py`, such as heat/, so it reads a copy with them and no links."""
    package = shutil.copytree(tree / "condor_mesos", scratch / "condor_mesos", ignore=lambda *_: ["__pycache__"])
    for source in list(package.rglob("*.py")):
        for folder in source.relative_to(package).parents:
            (package / folder / "__init__.py").touch()
    return griffe.load("condor_mesos", search_paths=[scratch], try_relative_path=False, allow_inspection=False)


@pytest.fixture(scope="module")
def old(released, tmp_path_factory):
    return load(released, tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="module")
def new(old, today, tmp_path_factory):
    """griffe runs no code, so it is shown what `compat` does at run time. Another test checks that this happens."""
    package = load(today, tmp_path_factory.mktemp("new"))
    for module, members in names.MEMBERS.items():
        for path, name in members.items():
            owner, _, released_name = path.rpartition(".")
            target = package[f"{module}.{owner}"].all_members[name]
            package[f"{module}.{owner}"].set_member(released_name, griffe.Alias(released_name, final(target)))
    for module, functions in names.KEYWORDS.items():
        for path, keywords in functions.items():
            for released_name, name in keywords.items():
                package[f"{module}.{path}"].parameters[name].name = released_name
    for module in names.MODULES:
        package.set_member(module, griffe.Module(module.rpartition(".")[2], filepath=today / f"{module}.py"))
    for module in {*names.MODULES, *names.NAMES}:
        for name in (name for name, member in old[module].members.items() if not member.is_alias):
            if place := importer.locate(module, name):
                target = package.modules_collection[place[0].__name__].members.get(place[1])
                package[module].set_member(
                    name, griffe.Alias(name, final(target)) if target else griffe.Attribute(name)
                )
    return package


def final(member):
    return member.final_target if member.is_alias else member


def definitions(parent):
    for member in parent.members.values():
        if not member.is_alias:
            yield member
            yield from definitions(member)


def breaks(old, new):
    for breakage in griffe.find_breaking_changes(old, new):
        if breakage.kind is not griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE:
            values = (breakage.old_value, breakage.new_value)
            parameter = next((f"({one.name})" for one in values if isinstance(one, griffe.Parameter)), "")
            yield f"{breakage.obj.path}{parameter}: {breakage.kind.value}"


def fields(record):
    return [member for member in record.members.values() if member.is_attribute and member.annotation]


def named_tuple_breaks(old, new):
    """griffe does not know that a named tuple's fields are its parameters."""
    for before in definitions(old):
        if not (before.is_class and before.is_public and "NamedTuple" in map(str, before.bases)):
            continue
        try:
            after = fields(new.modules_collection[before.path])
        except KeyError:
            continue  # griffe reports that it is gone.
        first = [field.name for field in fields(before)]
        if [field.name for field in after[: len(first)]] != first:
            yield f"{before.path}: Its first fields are no longer {', '.join(first)}"
        required = {field.name for field in fields(before) if field.value is None}
        for field in after:
            if field.value is None and field.name not in required:
                yield f"{before.path}({field.name}): Field is now required"


def test_griffe_reads_every_released_module_also_behind_the_links(released, old):
    sources = {
        ".".join(("condor_mesos", *file.relative_to(base).with_suffix("").parts)).removesuffix(".__init__")
        for top, base in (("condor_mesos", released / "condor_mesos"), ("cli", released), ("heat", released))
        for file in (released / top).rglob("*.py")
    }
    assert {"condor_mesos.cli.main", "condor_mesos.heat.templates.bootstrap"} < sources
    assert sources <= {old.path, *(one.path for one in definitions(old) if one.is_module)}


def test_no_public_name_or_parameter_is_lost(old, new):
    compare.require_none("python", [*breaks(old, new), *named_tuple_breaks(old, new)])


def constants(module):
    """griffe passes over names that are assigned several at a time."""
    targets = (
        target for node in ast.parse(module.source).body if isinstance(node, ast.Assign) for target in node.targets
    )
    return [name.id for target in targets if isinstance(target, ast.Tuple) for name in target.elts]


def test_every_released_name_can_be_imported_and_every_released_method_is_there(old):
    missing = []
    for module in (one for one in definitions(old) if one.is_module and one.name != "__main__"):
        today = importlib.import_module(module.path)
        missing += [f"{module.path}.{name}" for name in constants(module) if not hasattr(today, name)]
        for member in (one for one in module.members.values() if not one.is_alias and one.is_public):
            methods = [one.name for one in member.functions.values() if one.is_public] if member.is_class else []
            if not (member.is_module or hasattr(today, member.name)):
                missing.append(member.path)
            missing += [f"{member.path}.{name}" for name in methods if not hasattr(getattr(today, member.name), name)]
    assert missing == []


def test_a_released_keyword_and_attribute_reach_todays():
    from condor_mesos.planner.snapshot import Snapshot, Watch

    snapshot = dataclasses.replace(Snapshot(watch=Watch(load=1)), watch=Watch(load=2))
    assert snapshot.watch.load == snapshot.timers.load == 2
