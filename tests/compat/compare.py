"""Values as plain JSON, and the rule by which today's must hold all that the release's did."""

import dataclasses
from collections.abc import Mapping

import pytest
from pydantic import BaseModel, SecretStr

from tests.compat import exceptions


def plain(value):
    """It reads attributes and uses none of the product's serializers, so that no field can hide."""
    if isinstance(value, BaseModel):
        return {name: plain(getattr(value, name)) for name in type(value).model_fields}
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value))
    if isinstance(value, list | tuple):
        return [*map(plain, value)]
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    return value if isinstance(value, str | int | float | None) else str(value)


def losses(released, today, path=()):
    """A map may gain keys. Everything else must be as it was."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key in today:
                yield from losses(value, today[key], (*path, key))
            else:
                yield f"{' > '.join((*path, key))} is gone"
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today, strict=True)):
            yield from losses(*pair, (*path, str(index)))
    elif released != today:
        yield f"{' > '.join(path)} was {released!r:.200} and is {today!r:.200}"


def require_none(check, differences):
    if faults := exceptions.unexcused(check, differences):
        pytest.fail("\n".join(faults), pytrace=False)
