"""Released constants that today's code does without. The tables of reason codes are derived from today's reasons."""

from collections.abc import Iterator

from condor_mesos.planner import reasons
from condor_mesos.planner.reasons import Reason


def kinds_of(base: type[Reason]) -> Iterator[type[Reason]]:
    for kind in base.__subclasses__():
        if kind.code:
            yield kind
        yield from kinds_of(kind)


def codes_of(base: type[Reason]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(kind.code for kind in kinds_of(base)))


FULL = codes_of(reasons.NoRoom)
CAPS = codes_of(reasons.VmLimit)
ADVICE = {
    kind.code: kind.advises.replace("{limit}", "{settings.max_workers}")
    for kind in reversed([*kinds_of(Reason)])  # The first of a code has the general advice.
    if kind.advises and not issubclass(kind, reasons.NoMatch)
}
CUT = tuple(kind.code for kind in kinds_of(Reason) if kind.adds and kind.code in ADVICE)
BLOCKED_BY = {kind.code: kind.blocked_by for kind in kinds_of(Reason) if kind.blocked_by}
STALE = reasons.Stale.says
USER_LIMIT_REACHED = "their owner has reached max_cores_per_user"
APT_TRIES = 5
SHORTEST_IDLE = 60
LONGEST_IDLE = 120
FADE = 300
