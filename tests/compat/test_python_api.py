"""The release's modules, functions, classes and parameters, as griffe reads them from the source."""

import shutil

import griffe
import pytest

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
def new(today, tmp_path_factory):
    return load(today, tmp_path_factory.mktemp("new"))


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
        names = [field.name for field in fields(before)]
        if [field.name for field in after[: len(names)]] != names:
            yield f"{before.path}: Its first fields are no longer {', '.join(names)}"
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
