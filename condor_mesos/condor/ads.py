"""Reading what users wrote into their jobs' ads.

With condor_qedit, a user can give almost any attribute an expression, a value of any type, or bytes that are not UTF-8.
The bindings raise errors of many types on those, and none of these functions does.
"""

import math
from collections.abc import Callable

from classad2 import ClassAd


def has(ad: ClassAd, name: str) -> bool:
    """The bindings' own `in` converts the value, and so can raise."""
    return bool(source(ad, name))


def value(ad: ClassAd, name: str) -> object:
    """What the attribute evaluates to. None if it is not there, or if the bindings cannot convert it."""
    try:
        return ad.eval(name)
    except Exception:
        return None


def text(ad: ClassAd, name: str) -> str:
    """Empty if it is no string."""
    return _decoded(lambda: ad.eval(name))


def whole(ad: ClassAd, name: str, default: int = 0) -> int:
    """As HTCondor reads an integer: a real number is cut down, and a truth value is 0 or 1."""
    found = value(ad, name)
    if isinstance(found, int | float) and type(found) in (bool, int, float) and math.isfinite(found):
        return int(found)  # The exact type matters, since the bindings' Undefined and Error are integers too.
    return default


def source(ad: ClassAd, name: str | None = None) -> str:
    """An attribute as it is written, or the whole ad. Empty if it is not there."""
    return _decoded(lambda: repr(ad) if name is None else str(ad.lookup(name)))


def _decoded(read: Callable[[], object]) -> str:
    try:
        found = read()
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")
    except Exception:
        return ""
    return found if isinstance(found, str) else ""
