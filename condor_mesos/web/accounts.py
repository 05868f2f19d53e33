"""The routes that the ledger answers: the operator's, and the two that a personal link opens."""

import flask
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from condor_mesos.report import models
from condor_mesos.scheduler.leadership.daemon import Daemon


def operators_routes(daemon: Daemon) -> flask.Blueprint:
    routes = flask.Blueprint("accounts", __name__)

    def ask(topic: str, *known: str) -> ResponseReturnValue:
        """A misspelt parameter would otherwise give the figures of another period, with no word."""
        if flask.request.args.keys() - known:
            raise BadRequest(f"the only parameters here are {', '.join(known)}")
        return flask.jsonify(daemon.ask_ledger(topic, flask.request.args.to_dict()))

    @routes.get("/ledger/usage")
    def usage() -> ResponseReturnValue:
        return ask("usage", "by", "since", "until")

    @routes.get("/ledger/report")
    def report() -> ResponseReturnValue:
        return ask("report", "job", "user", "month")

    @routes.post("/ledger/link")
    def link() -> ResponseReturnValue:
        return ask("link", "user", "valid_for")

    return routes


def users_routes(daemon: Daemon) -> flask.Blueprint:
    """The ledger checks the link's token each time, and answers only about its user."""
    routes = flask.Blueprint("me", __name__)

    def link() -> dict[str, str]:
        return {"token": flask.request.headers.get("Authorization", "").removeprefix("Bearer ")}

    @routes.get("/me/jobs")
    def jobs() -> models.OwnJobs:
        visitor: models.Visitor = daemon.ask_ledger("visitor", link())
        return {**visitor, "cluster": daemon.settings.cluster_name, "waiting": daemon.why_own(visitor["user"])}

    @routes.get("/me/usage")
    def usage() -> models.OwnUsage:
        own: models.OwnUsage = daemon.ask_ledger("own", link())
        return own | {"budget": budget["summary"] if (budget := daemon.budget()) else ""}

    return routes
