"""Whether a user's next job may take over the slot that their last one has left.

Going back to the negotiator leaves the slot idle for a second or two. But only the negotiator gives it to another user.
"""

from collections.abc import Iterable

from condor_mesos.planner.snapshot import Shape

CALM_SECONDS = 30  # Claims are reused again once users have not competed for this long.


def contested(shapes: Iterable[Shape]) -> bool:
    """Whether more than one user has jobs that could run."""
    runnable = (one for one in shapes if one.demand and not all(said.refusal for said in one.verdicts.values()))
    return len({shape.user for shape in runnable}) > 1
