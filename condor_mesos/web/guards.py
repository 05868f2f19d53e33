"""Who may read, who may make changes, and what a browser may do with an answer."""

import hmac

import flask
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

BROWSER_RULES = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def check(request: flask.Request, login: tuple[str, str] | None, logged_in: bool = False) -> None:
    """Raises the HTTP error that refuses the request. A browser may have `logged_in` at the login page."""
    changes = request.method == "POST"
    if changes and not login:
        raise Forbidden("changes need a login; set marathon_password")
    if changes and from_another_origin(request):
        raise Forbidden("another site's page may not make changes")
    given = request.authorization and f"{request.authorization.username}:{request.authorization.password}"
    if login and not logged_in and not is_login(given or "", login):
        # Asked for a basic login, a browser would open a dialog of its own over our page.
        scheme = "cookie" if "X-Requested-With" in request.headers else "basic"
        challenge = WWWAuthenticate(scheme, {"realm": "condor-mesos"})
        raise Unauthorized("wrong or missing login; use marathon_username and marathon_password", None, challenge)


def is_login(given: str, login: tuple[str, str]) -> bool:
    return hmac.compare_digest(given.encode(), ":".join(login).encode())


def from_another_origin(request: flask.Request) -> bool:
    """A browser adds a remembered login to any page's request, but also says where that request comes from."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    # Over plain HTTP there is only Origin. Its scheme cannot be compared, since TLS may have ended at a balancer.
    origin, host = request.headers.get("Origin"), request.headers.get("Host")
    return origin not in (None, f"http://{host}", f"https://{host}")


def restrict(response: flask.Response) -> flask.Response:
    response.headers.update(BROWSER_RULES)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
