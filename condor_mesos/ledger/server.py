"""The ledger's HTTP routes. Only the schedulers and the schedd node's root have their token."""

import hmac
import re
import sqlite3
import time
from collections import defaultdict
from datetime import date, timedelta
from typing import Any

import flask
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Forbidden, HTTPException

from condor_mesos.condor.messages import JOB_ADVICE, JOB_ID
from condor_mesos.errors import CondorMesosError, QuestionError, UnknownNameError
from condor_mesos.ledger import efficiency, usage
from condor_mesos.ledger.service import Ledger
from condor_mesos.report import models
from condor_mesos.scheduler.accounting.client import DELIVERY, ERRORS, RECEIPT, VOLUME
from condor_mesos.settings.units import DAY, EPOCH, parse_day, parse_duration, start_of

RECENT_DAYS = 30
USUAL_LINK, LONGEST_LINK = 7 * DAY, 90 * DAY


def create_app(ledger: Ledger) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    login = f"Bearer {ledger.signer.secret_for('ledger')}".encode()
    answers = {"usage": usage_of, "report": report_of, "link": link_for, "visitor": visitor, "own": own_usage}

    @app.before_request
    def check_login() -> None:
        if not hmac.compare_digest(flask.request.headers.get("Authorization", "").encode(), login):
            raise Forbidden("The ledger has another signing key. Check condor_signing_key_file")

    @app.post("/servers")
    def servers() -> Any:
        return RECEIPT.dump_python(ledger.receive(DELIVERY.validate_json(flask.request.get_data())), mode="json")

    @app.post("/volume")
    def volume() -> Any:
        """Apart from the receipt, which a full volume could prevent."""
        return flask.jsonify(VOLUME.dump_python(ledger.volume.measure() if ledger.volume else None, mode="json"))

    @app.post(f"/<any({', '.join(answers)}):topic>")
    def answer(topic: str) -> Any:
        asked = {
            key: str(text).encode(errors="replace").decode() for key, text in flask.request.get_json().items() if text
        }
        return answers[topic](ledger, asked)

    @app.errorhandler(CondorMesosError)
    def refusal(error: CondorMesosError) -> ResponseReturnValue:
        return {"error": str(error)}, next((code for code, kind in ERRORS.items() if isinstance(error, kind)), 503)

    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(sqlite3.Error, lambda error: ({"error": f"The ledger's file fails: {error}"}, 503))
    return app


def day_in(asked: dict[str, str], name: str) -> Any:
    try:
        return parse_day(asked[name]) if name in asked else None
    except ValueError as error:
        raise QuestionError(f"{name} is {asked[name][:30]!r}: {error}.") from None


def usage_of(ledger: Ledger, asked: dict[str, str]) -> models.LedgerUsage:
    by: Any = asked.get("by", "user")
    since, until = day_in(asked, "since"), day_in(asked, "until")
    if by not in ("user", "pool", "day"):
        raise QuestionError("Usage is by user, pool or day.")
    if since and until and until < since:
        raise QuestionError(f"The period would end on {until}, before it begins on {since}. Swap the two days.")
    return usage.table(ledger.database, ledger.running(), by, since, until)


def recent() -> date:
    """The first of the last 30 days."""
    return EPOCH + timedelta(time.time() // DAY - RECENT_DAYS + 1)


def report_of(ledger: Ledger, asked: dict[str, str]) -> models.JobReport:
    if job := asked.get("job"):
        if not JOB_ID.fullmatch(job):
            raise QuestionError(f"That is no job id: {JOB_ADVICE}.")
        if not (report := efficiency.of_job(ledger.database, job))["submits"]:
            raise UnknownNameError(f"No run of job {job} has ended. `condor_q {job}` shows whether it is in the queue.")
        return report
    user, when, start, end = asked.get("user"), f"the last {RECENT_DAYS} days", start_of(recent()), time.time()
    if month := asked.get("month"):
        if not (found := re.fullmatch(r"([2-8]\d\d\d)[-/](0?[1-9]|1[0-2])", month.strip(), re.ASCII)):
            raise QuestionError(f"The month is {month[:30]!r}: write it as year-month, such as 2027-06.")
        first = date(int(found[1]), int(found[2]), 1)
        when, start, end = f"{first:%B %Y}", start_of(first), start_of((first + timedelta(31)).replace(day=1))
    subject = f"the jobs of {user or 'all users'} in {when}"
    return efficiency.of_period(ledger.database, subject, user, start, end)


def link_for(ledger: Ledger, asked: dict[str, str]) -> models.Link:
    try:
        seconds: Any = parse_duration(asked.get("valid_for", USUAL_LINK))
    except ValueError as error:
        raise QuestionError(f"For the link's lifetime, {error}.") from None
    if not 1 <= seconds <= LONGEST_LINK:
        raise QuestionError(f"A link lasts from one second to {LONGEST_LINK // DAY} days.")
    token, ends = ledger.links.make(user := asked.get("user", ""), seconds)
    base = ledger.settings().api_public_url or next(iter(ledger.settings().api_urls), "")
    return {"user": user, "url": f"{base.rstrip('/')}/me#{token}", "expires_at": ends}


def visitor(ledger: Ledger, asked: dict[str, str]) -> models.Visitor:
    (user, ends), clusters = ledger.links.read(asked.get("token", "")), defaultdict(list)
    with ledger.database.reading() as db:
        for run in usage.still_running(db, (run for run in ledger.running() if run.owner == user)):
            clusters[run.cluster].append(run)
    running: list[models.Running] = [
        {
            "cluster": cluster,
            "program": runs[0].program,
            "jobs": len(runs),
            "cores": sum(run.cores for run in runs),
            "longest_seconds": round(max(run.seconds for run in runs)),
        }
        for cluster, runs in sorted(clusters.items(), reverse=True)
    ]
    return {"user": user, "expires_at": ends, "running": running if ledger.queue_is_known else None}


def own_usage(ledger: Ledger, asked: dict[str, str]) -> models.OwnUsage:
    user, database, running = ledger.links.read(asked.get("token", ""))[0], ledger.database, ledger.running()
    allowance: models.Fit | None = None
    if (terms := ledger.terms) and (allowed := terms.allowance(user)) is not None:
        allowance = {"asked": allowed, "used": usage.against_budgets(database, running, terms.since)[user, user]}
    subject = f"your jobs in the last {RECENT_DAYS} days"
    return {
        "usage": usage.table(database, running, "day", recent(), None, user),
        "report": efficiency.of_period(database, subject, user, start_of(recent()), time.time(), own=True),
        "allowance": allowance,
        "budget": "",
    }
