"""What a vendor's packages need from the vendor's own repository.

apt tries only one version of each package, its candidate, and under our pins that is the distribution's. Where it is
too old, or is another program of the same name, apt must be asked for the vendor's version outright.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from condor_mesos.errors import SetupError
from condor_mesos.provision import host

FIELD = re.compile(r"^([\w-]+): *(.*(?:\n[ \t].*)*)", re.MULTILINE)
NEED = re.compile(r"\s*([^\s:(]+)(?::\w+)?\s*(?:\(\s*([<=>]+)\s*([^\s)]+)\s*\))?")
CANDIDATE = re.compile(r"^(\S+):\n  Installed: .*\n  Candidate: (?!\(none\))(\S+)", re.MULTILINE)

Offers = dict[str, dict[str, str]]
"""The dependencies of each version of each package."""


def resolve(listed: Path, pinned: Sequence[str], pattern: str) -> list[str]:
    """The arguments for `apt-get install`, given the vendor's file in sources.list.d and the pinned version."""
    offers = read_offers(listed)
    chosen = dict(CANDIDATE.findall(host.run("apt-cache", "policy", *pinned, *offers)))
    for name in pinned:
        if name not in chosen:
            found = f"Its newest is {newest(offers[name])}" if name in offers else "It has no such package"
            raise SetupError(f"The repository has no {name} of version {pattern}. {found}.")
    outright: dict[str, str] = {}
    reached = list(pinned)
    for package in reached:  # The list grows as the loop goes.
        for name, relation, bound in needs(offers.get(package, {}).get(chosen.get(package, ""), "")):
            if name in pinned or name not in offers:
                continue
            if name not in reached:
                reached.append(name)
            if name in chosen and holds(chosen[name], relation, bound):
                continue
            if fitting := [version for version in offers[name] if holds(version, relation, bound)]:
                chosen[name] = outright[name] = newest(fitting)
    return [*pinned, *(f"{name}={version}" for name, version in outright.items())]


def check(arguments: Sequence[str]) -> None:
    """A quiet `apt-get install` fails without naming the dependencies that it cannot meet."""
    result = host.attempt("apt-get", "--simulate", "--no-install-recommends", "install", *arguments)
    if unmet := result.stdout.partition("unmet dependencies:")[2].rstrip():
        raise SetupError(f"The repository's packages do not suit this system:{unmet[: host.TAIL]}")


def read_offers(listed: Path) -> Offers:
    # With no names for its caches, apt does not replace them with ones of this repository alone.
    only = [f"-oDir::Etc::SourceList={listed}", "-oDir::Etc::SourceParts=/dev/null"]
    only += ["-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="]
    indexes = host.run("apt-get", *only, "indextargets", "--format=$(FILENAME)", "Created-By: Packages").splitlines()
    architectures = ("all", host.run("dpkg", "--print-architecture").strip())
    offers: Offers = {}
    for index in indexes:
        for paragraph in host.run("/usr/lib/apt/apt-helper", "cat-file", index).split("\n\n"):
            if (fields := dict(FIELD.findall(paragraph))).get("Architecture") in architectures:
                depends = f"{fields.get('Pre-Depends', '')},{fields.get('Depends', '')}"
                offers.setdefault(fields["Package"], {})[fields["Version"]] = depends
    return offers


def needs(depends: str) -> Iterator[tuple[str, str, str]]:
    """Each name with its relation and version, which may be blank. A choice between packages is left to apt."""
    for clause in depends.split(","):
        if "|" not in clause and (need := NEED.match(clause)):
            yield need[1], need[2] or "", need[3] or ""


def holds(version: str, relation: str, bound: str) -> bool:
    return not relation or host.succeeds("dpkg", "--compare-versions", version, relation, bound)


def newest(versions: Iterable[str]) -> str:
    return functools.reduce(lambda best, version: version if holds(version, ">>", best) else best, versions)
