"""The round of system updates, for the status and the operator's messages."""

import time
from collections.abc import Iterator

from condor_mesos.planner.problems import Problem, ProblemCode
from condor_mesos.report import models
from condor_mesos.report.records import Report
from condor_mesos.settings.units import DAY, format_duration

TROUBLED_FOR = 600  # A node may be away for this many seconds before that is a problem.
OVERDUE_AFTER = 14 * DAY


def describe(report: Report) -> models.Updates | None:
    if not (decision := report.updates):
        return None
    current, reason = decision.round, decision.reason
    ended_at = current.ended_at if current else None
    if not current or ended_at:
        last = time.strftime("the last round ended on %F at %R UTC, and ", time.gmtime(ended_at)) if ended_at else ""
        state, summary = models.UpdatesState.IDLE, f"System updates: {last}{reason}."
    elif current.fault:
        state, summary = models.UpdatesState.STOPPED, f"System updates have stopped at {current.node}."
    else:
        progress = f"{len(current.done)} of {len(current.done) + len(decision.left)} nodes done"
        state, summary = models.UpdatesState.RUNNING, f"System updates, with {progress}: {reason}."
    return {
        "state": state,
        "node": current.node if current and current.node else None,
        "step": current.step if current and current.node else None,
        "done": current.done if current else (),
        "left": decision.left,
        "ended_at": ended_at,
        "summary": summary,
    }


def problems(report: Report) -> Iterator[Problem]:
    if not ((decision := report.updates) and (current := decision.round) and current.ended_at is None):
        return
    if current.fault:
        advice = f"Mend or replace {current.node}, and then run `condor-mesos update-nodes`"
        yield Problem(ProblemCode.UPDATES_STOPPED, f"{current.fault}. {advice}")
    elif report.at - report.updates_untroubled_at > TROUBLED_FOR:
        advice = "They go on once that is mended. To leave an agent out, run `condor-mesos drain NAME`"
        yield Problem(ProblemCode.UPDATES_WAITING, f"System updates wait: {decision.reason}. {advice}")
    elif report.at - current.began_at > OVERDUE_AFTER:
        age = format_duration(OVERDUE_AFTER)
        yield Problem(ProblemCode.UPDATES_WAITING, f"System updates have taken over {age}: {decision.reason}")
