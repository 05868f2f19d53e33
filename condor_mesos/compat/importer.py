"""Applies the tables of `names` while modules are imported."""

import functools
import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from condor_mesos.compat.names import KEYWORDS, MEMBERS, MODULES, NAMES

PREFIX = "condor_mesos."
AFFECTED = {PREFIX + module for table in (MODULES, NAMES, MEMBERS, KEYWORDS) for module in table}


def install() -> None:
    sys.meta_path.insert(0, Finder())


def locate(module: str, name: str) -> tuple[ModuleType, str] | None:
    """Today's module and name for a name that a released module had, if it has moved."""
    module = module.removeprefix(PREFIX)
    if target := NAMES.get(module, {}).get(name):
        home, _, name = target.rpartition(".")
        return importlib.import_module(PREFIX + home), name
    for home in () if name.startswith("__") else MODULES.get(module, ()):
        if name in vars(found := importlib.import_module(PREFIX + home)):
            return found, name
    return None


class ForwardingModule(ModuleType):
    """Reading, setting or deleting a name that has moved goes to its new place too, so that patching it works."""

    def __getattr__(self, name: str) -> Any:
        if not (place := locate(self.__name__, name)):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return vars(self).setdefault(name, getattr(*place))

    def __setattr__(self, name: str, value: object) -> None:
        if place := locate(self.__name__, name):
            setattr(*place, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if place := locate(self.__name__, name):
            delattr(*place)
        super().__delattr__(name)


class Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, _: object = None, /) -> ModuleSpec | None:
        if name not in AFFECTED:
            return None
        if name.removeprefix(PREFIX) in MODULES:
            return ModuleSpec(name, MovedLoader(name, ""))
        if (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = Loader(name, spec.origin)
        return spec


class Loader(SourceFileLoader):
    """Loads one of today's modules, and gives its classes and functions their released names too."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return ForwardingModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        own = module.__name__.removeprefix(PREFIX)
        for path, keywords in KEYWORDS.get(own, {}).items():
            owner, name = owner_of(module, path)
            setattr(owner, name, accepting(keywords, getattr(owner, name)))
        for path, new in MEMBERS.get(own, {}).items():
            setattr(*owner_of(module, path), alias(new))


class MovedLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        """A module that has moved has no code, and only the names of the modules that took its place."""
        own = module.__name__.removeprefix(PREFIX)
        homes = [importlib.import_module(PREFIX + home) for home in MODULES[own]]
        for name in {*NAMES.get(own, ()), *(name for home in homes for name in vars(home))}:
            getattr(module, name, None)


def owner_of(module: ModuleType, path: str) -> tuple[object, str]:
    """`path` is `function` or `Class.member`."""
    owner, _, name = path.rpartition(".")
    return getattr(module, owner) if owner else module, name


def alias(new: str) -> property:
    return property(lambda self: getattr(self, new), lambda self, value: setattr(self, new, value))


def accepting(keywords: Mapping[str, str], function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: object, **given: object) -> Any:
        for old in keywords.keys() & given.keys():
            given[keywords[old]] = given.pop(old)
        return function(*arguments, **given)

    return call
