"""The routes by which the pool explains itself. They only read."""

import re

import flask
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from condor_mesos.condor.messages import JOB_ADVICE, JOB_ID
from condor_mesos.scheduler.leadership.daemon import Daemon


def routes(daemon: Daemon) -> flask.Blueprint:
    explain = flask.Blueprint("explain", __name__)

    @explain.get("/why")
    def why_all() -> ResponseReturnValue:
        return daemon.why()

    @explain.get("/why/<job>")
    def why(job: str) -> ResponseReturnValue:
        if not JOB_ID.fullmatch(job):
            raise BadRequest(f"that is no job id: {JOB_ADVICE}")
        return daemon.why(job)

    @explain.get("/logs/<name>")
    def logs(name: str) -> ResponseReturnValue:
        return daemon.logs(name)

    @explain.get("/events")
    def events() -> ResponseReturnValue:
        return daemon.events(number("after", 0), number("limit", 100))

    @explain.get("/usage")
    def usage() -> ResponseReturnValue:
        return daemon.usage()

    @explain.get("/history")
    def history() -> ResponseReturnValue:
        return daemon.history()

    return explain


def number(name: str, default: int) -> int:
    text = flask.request.args.get(name, str(default))
    if not re.fullmatch(r"[0-9]{1,19}", text):
        raise BadRequest(f"`{name}` must be a whole number, 0 or more, of at most 19 digits")
    return int(text)
