"""The operator's dashboard with its login, and a user's own page. Any scheduler's address leads to the leader's."""

from urllib.parse import urlsplit

import flask
from flask.typing import ResponseReturnValue
from itsdangerous import BadData, TimestampSigner
from werkzeug.exceptions import Forbidden, Unauthorized

from condor_mesos.errors import UnavailableError
from condor_mesos.scheduler.leadership.daemon import Daemon
from condor_mesos.web import guards
from condor_mesos.web.client import Client

SESSION_SECONDS = 7 * 86400
OPERATORS_FILES = ("index.html", "dashboard.js")  # The other static files also serve the login and a user's page.


def cookie_name(daemon: Daemon) -> str:
    """Browsers share cookies among the ports of a host, and so among the local pools of a machine."""
    return f"session-{daemon.settings.cluster_name}"


def signer(daemon: Daemon) -> TimestampSigner:
    """A session holds at every scheduler, and ends when the password changes."""
    return TimestampSigner(daemon.secret_for(f"session {daemon.settings.api_login}"))


def check_operator(daemon: Daemon) -> None:
    try:
        cookie = flask.request.cookies.get(cookie_name(daemon))
        logged_in = bool(cookie and signer(daemon).unsign(cookie, SESSION_SECONDS))
    except BadData:
        logged_in = False
    guards.check(flask.request, daemon.settings.api_login, logged_in)


def leader_elsewhere(daemon: Daemon) -> str | None:
    """A visitor who has come through a cluster's balancer could not reach a master's own address."""
    settings = daemon.settings
    direct = not settings.cluster_document or flask.request.host in (urlsplit(url).netloc for url in settings.api_urls)
    try:
        return Client(settings).leader() if settings.api_urls and direct and not daemon.leading() else None
    except UnavailableError:
        return None


def login_page(wrong: bool = False) -> ResponseReturnValue:
    """A program that asks for anything but HTML is still challenged for the basic login."""
    return flask.render_template("login.html", wrong=wrong), 401, {"WWW-Authenticate": 'Cookie realm="condor-mesos"'}


def routes(daemon: Daemon) -> flask.Blueprint:
    pages = flask.Blueprint("pages", __name__, static_folder="static", template_folder="templates")

    @pages.before_request
    def guard() -> ResponseReturnValue | None:
        request = flask.request
        if request.endpoint in ("pages.dashboard", "pages.own") and (leader := leader_elsewhere(daemon)):
            return flask.redirect(leader + request.path)
        if request.method == "POST" and guards.from_another_origin(request):
            raise Forbidden("another site's page may not log in or out")
        if (request.view_args or {}).get("filename") in OPERATORS_FILES:
            check_operator(daemon)
        return None

    @pages.get("/")
    def dashboard() -> ResponseReturnValue:
        try:
            check_operator(daemon)
        except Unauthorized:
            if "text/html" not in flask.request.accept_mimetypes.values():
                raise
            return login_page()
        return pages.send_static_file("index.html")

    @pages.get("/me")
    def own() -> ResponseReturnValue:
        return pages.send_static_file("me.html")

    @pages.post("/")
    def log_in() -> ResponseReturnValue:
        form, login = flask.request.form, daemon.settings.api_login
        if login and not guards.is_login(f"{form.get('username', '').strip()}:{form.get('password', '')}", login):
            return login_page(wrong=True)
        response, session = flask.redirect("./", 303), signer(daemon).sign("operator").decode()
        secure = bool(daemon.settings.cluster_document)  # A cluster's dashboard is behind TLS.
        response.set_cookie(cookie_name(daemon), session, SESSION_SECONDS, secure=secure, httponly=True, samesite="Lax")
        return response

    @pages.post("/logout")
    def log_out() -> ResponseReturnValue:
        (response := flask.redirect("./", 303)).delete_cookie(cookie_name(daemon))
        return response

    return pages
