"""Writes the nodes' share of requirements.lock. `make lock` runs it, and a test fails if the file is out of date."""

import ast
import configparser
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from condor_mesos.deploy import package
from condor_mesos.deploy.package import library_name

ROOT = Path(__file__).parent.parent
# Debian 12, Ubuntu 24.04 and Debian 13 have these.
NODE_PYTHONS = ("3.11", "3.12", "3.13")


def imports(file: Path) -> Iterator[str]:
    """The absolute names that a file imports, be it at its top or inside a function."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def direct_requirements() -> list[Requirement]:
    """Those of setup.cfg, but for the ones that are imported only by code that nodes do not get."""
    owners, on_nodes, elsewhere = metadata.packages_distributions(), set(), set()
    for file in package.installed_files():
        for name in imports(file) if file.suffix == ".py" else ():
            libraries = map(library_name, owners.get(name.partition(".")[0], ()))
            (on_nodes if package.is_shipped(file) else elsewhere).update(libraries)
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    declared = setup["options"]["install_requires"].strip().splitlines()
    return [Requirement(line) for line in declared if library_name(line) not in elsewhere - on_nodes]


def applies(requirement: Requirement, extra: str) -> bool:
    nodes = [{"python_version": python, "python_full_version": f"{python}.2"} for python in NODE_PYTHONS]
    return not requirement.marker or any(requirement.marker.evaluate(node | {"extra": extra}) for node in nodes)


def with_dependencies(requirements: Iterable[Requirement], pinned: set[str]) -> set[str]:
    """A library that has no pin, as one that only a later Python needs, is not installed here to be asked."""
    waiting, seen = list(requirements), set()
    while waiting:
        requirement = waiting.pop()
        name = library_name(requirement.name)
        for extra in ("", *requirement.extras):
            if name in pinned and (name, extra) not in seen:
                seen.add((name, extra))
                waiting += [need for need in map(Requirement, metadata.requires(name) or ()) if applies(need, extra)]
    return {name for name, _ in seen}


def text() -> str:
    pins = {library_name(line): line for line in (ROOT / "requirements.lock").read_text().splitlines()}
    needed = with_dependencies(direct_requirements(), set(pins))
    return "".join(f"{line}\n" for name, line in pins.items() if name in needed)


if __name__ == "__main__":
    package.LOCK.write_text(text())
