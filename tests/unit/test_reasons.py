"""A reason is one class, and all that shows it takes it from there."""

import pickle
import re
from dataclasses import replace
from pathlib import Path

import pytest

from condor_mesos.cli import view
from condor_mesos.planner import phases, reasons
from condor_mesos.planner.problems import ProblemCode
from condor_mesos.report import why
from condor_mesos.web import api
from tests.unit import fake_daemon

DOCS = Path(__file__).parents[2] / "docs"


class OverBudget(reasons.Reason):
    says, advises, outlook = "{user} has spent the {{budget}}", "Ask for more for {job}", reasons.Outlook.SOON
    user: str


def test_a_new_reason_reaches_the_status_why_and_the_metrics(monkeypatch):
    monkeypatch.setattr(OverBudget, "code", "budget")
    daemon = fake_daemon.busy()
    waiting = daemon.report.plan.waiting
    waiting[:] = [replace(waiting[-1], jobs=6).because(OverBudget(user="{job}; they"))]
    client = api.create_app(daemon).test_client()
    status = client.get("/api/v1/status", auth=fake_daemon.LOGIN).json
    assert [(one["code"], one["outlook"]) for one in status["waiting"]] == [("budget", "soon")]
    with (screen := view.console()).capture() as captured:
        screen.print(view.render(status))
    assert "{job}; they has spent the {budget}" in captured.get()
    assert 'waiting_jobs{code="budget"} 6' in client.get("/metrics", auth=fake_daemon.LOGIN).text
    (answer,) = why.explain(daemon.report, "", None)["answers"]
    assert answer["cause"].endswith("because {job}; they has spent the {budget}.")
    assert answer["advice"] == "Ask for more for 415."


def test_a_reason_keeps_its_fields_on_its_way_from_the_child_process():
    sent = reasons.TooLarge(asked="9 cores", held="8 cores", clause="Cpus >= 9")
    got = pickle.loads(pickle.dumps(sent))
    assert (type(got), got, got.clause, got.cause) == (reasons.TooLarge, sent, "Cpus >= 9", sent.cause)


def codes_of(base):
    return {code for kind in base.__subclasses__() for code in (kind.code, *codes_of(kind)) if code}


def test_the_manual_explains_every_code():
    quoted = set(re.findall(r"`(\w+)`", "".join((DOCS / name).read_text() for name in ("operating.md", "scaling.md"))))
    assert {*codes_of(reasons.Reason), *ProblemCode} - quoted == set()


@pytest.mark.parametrize("table", [phases.WORKER_TRANSITIONS, phases.VM_TRANSITIONS])
def test_the_architecture_has_each_table_of_transitions(table):
    rows = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", (DOCS / "architecture.md").read_text(), re.MULTILINE)
    written = {name: set(re.findall(r"`(\w+)`", following)) for name, following in rows}
    assert {phase: written[phase] for phase in table} == table


def test_an_illegal_transition_is_named():
    with pytest.raises(phases.TransitionError, match="vm-1 cannot go from removing to joined"):
        phases.check(phases.VM_TRANSITIONS, "vm-1", phases.VmPhase.REMOVING, phases.VmPhase.JOINED)
