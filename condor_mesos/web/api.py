"""The HTTP server: open probes, and behind the login the dashboard, the metrics and the API.

Every scheduler serves it. On one that does not lead, whatever needs the leader answers 503.
"""

import functools
import gzip
import threading
from importlib import resources

import flask
import prometheus_client
import yaml
from flask.typing import ResponseReturnValue
from pydantic import TypeAdapter, ValidationError
from waitress.server import create_server
from werkzeug.exceptions import BadRequest, HTTPException

from condor_mesos.errors import ExpiredLinkError, QuestionError, SettingsError, UnavailableError, UnknownNameError
from condor_mesos.mesos.subscription import Json
from condor_mesos.planner.updates.records import NodeReport
from condor_mesos.report import models
from condor_mesos.scheduler.events import Request
from condor_mesos.scheduler.leadership.daemon import Daemon
from condor_mesos.scheduler.vms import admission
from condor_mesos.web import accounts, explain, guards, metrics, pages

MAX_BODY_BYTES = 4096
MAX_HEADER_BYTES = 16384
COMPRESS_FROM_BYTES = 8192
NODE_REPORT = TypeAdapter(NodeReport)


def create_app(daemon: Daemon) -> flask.Flask:
    private = flask.Blueprint("private", __name__)
    private.before_request(lambda: pages.check_operator(daemon))
    private.after_request(compress)
    private.register_blueprint(api_routes(daemon), url_prefix="/api/v1")
    registry = metrics.registry(daemon)

    @private.get("/metrics")
    def measurements() -> ResponseReturnValue:
        return prometheus_client.generate_latest(registry), {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}

    app = flask.Flask(__name__, static_folder=None)
    app.url_map.merge_slashes = False
    app.after_request(guards.restrict)
    app.register_blueprint(open_routes(daemon))
    app.register_blueprint(pages.routes(daemon))
    app.register_blueprint(accounts.users_routes(daemon), url_prefix="/api/v1")
    app.register_blueprint(private)
    app.register_error_handler(HTTPException, refusal)
    app.register_error_handler(QuestionError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(ExpiredLinkError, lambda error: ({"error": str(error)}, 401))
    app.register_error_handler(UnknownNameError, lambda error: ({"error": str(error)}, 404))
    app.register_error_handler(UnavailableError, lambda error: ({"error": str(error)}, 503))
    return app


def open_routes(daemon: Daemon) -> flask.Blueprint:
    routes = flask.Blueprint("open", __name__)

    @routes.get("/health")
    def health() -> ResponseReturnValue:
        trouble = daemon.trouble()
        return {"healthy": not trouble, "error": trouble or None}, 503 if trouble else 200

    @routes.get("/leader")
    def leader() -> ResponseReturnValue:
        leading = daemon.leading()
        return {"name": daemon.settings.scheduler_name, "leading": leading}, 200 if leading else 503

    @routes.get("/join/<name>")
    def join(name: str) -> ResponseReturnValue:
        return daemon.admit(name, join_token()), {"Content-Type": "text/plain"}

    @routes.post("/join/<name>")
    def report_setup(name: str) -> ResponseReturnValue:
        daemon.hear(name, join_token(), flask.request.get_data().decode(errors="replace"))
        return {"message": "heard"}

    @routes.post("/join/<name>/built")
    def report_built(name: str) -> ResponseReturnValue:
        daemon.hear_built(name, join_token(), flask.request.get_data().decode(errors="replace"))
        return {"message": "heard"}

    @routes.post("/updates/<name>")
    def report_node(name: str) -> ResponseReturnValue:
        try:
            report = NODE_REPORT.validate_json(flask.request.get_data())
        except ValidationError:
            raise BadRequest("the body is not a node's report; /api/v1/openapi.json has its form") from None
        return daemon.hear_node(name, flask.request.remote_addr or "", join_token(), report)

    @routes.get("/document")
    def agents_document() -> ResponseReturnValue:
        return admission.document_for_agents(daemon.settings, flask.request.headers.get("X-Auth-Token", ""))

    @routes.get("/document/package")
    def agents_package() -> ResponseReturnValue:
        token = flask.request.headers.get("X-Auth-Token", "")
        return admission.package_for_agents(daemon.settings, token), {"Content-Type": "text/plain"}

    return routes


def join_token() -> str:
    return flask.request.headers.get("Authorization", "").removeprefix("Bearer ")


def api_routes(daemon: Daemon) -> flask.Blueprint:
    routes = flask.Blueprint("api", __name__)
    routes.register_blueprint(explain.routes(daemon))
    routes.register_blueprint(accounts.operators_routes(daemon))

    @routes.get("/openapi.json")
    def openapi() -> ResponseReturnValue:
        return document()

    @routes.get("/status")
    def status() -> ResponseReturnValue:
        return daemon.status()

    @routes.post("/drain/<path:name>")
    def drain(name: str) -> ResponseReturnValue:
        return {"message": daemon.request(Request("drain", name))}

    @routes.post("/undrain/<path:name>")
    def undrain(name: str) -> ResponseReturnValue:
        return {"message": daemon.request(Request("undrain", name))}

    @routes.post("/pause")
    def pause() -> ResponseReturnValue:
        return {"message": daemon.request(Request("pause"))}

    @routes.post("/pause/scale-down")
    def pause_scale_down() -> ResponseReturnValue:
        return {"message": daemon.request(Request("pause-scale-down"))}

    @routes.post("/resume")
    def resume() -> ResponseReturnValue:
        return {"message": daemon.request(Request("resume"))}

    @routes.post("/stop")
    def stop() -> ResponseReturnValue:
        return {"message": daemon.request(Request("stop"))}

    @routes.post("/start")
    def start() -> ResponseReturnValue:
        return {"message": daemon.request(Request("start"))}

    @routes.post("/update-nodes")
    def update_nodes() -> ResponseReturnValue:
        return {"message": daemon.request(Request("update-nodes"))}

    return routes


@functools.cache
def document() -> Json:
    """The routes as they are written down, with the schemas of the types that they answer with."""
    written: Json = yaml.safe_load(resources.files(__package__).joinpath("openapi.yaml").read_bytes())
    schema = TypeAdapter(models.Answers).json_schema(
        ref_template="#/components/schemas/{model}", union_format="primitive_type_array"
    )
    written["components"]["schemas"] = schema["$defs"]
    return written


def refusal(error: HTTPException) -> ResponseReturnValue:
    headers = [(name, value) for name, value in error.get_headers() if name != "Content-Type"]
    return {"error": error.description}, error.code or 500, headers


def compress(response: flask.Response) -> flask.Response:
    """The dashboard fetches the status every few seconds, and with 5,000 workers that is a megabyte."""
    large = (response.content_length or 0) >= COMPRESS_FROM_BYTES
    if large and not response.direct_passthrough and flask.request.accept_encodings["gzip"]:
        response.set_data(gzip.compress(response.get_data(), compresslevel=1))
        response.content_encoding = "gzip"
    return response


def serve(daemon: Daemon) -> None:
    """In the background, until the process ends."""
    host, port = daemon.settings.api_host, daemon.settings.api_port
    try:
        server = create_server(
            create_app(daemon),
            host=host,
            port=port,
            ident="condor-mesos",
            threads=8,
            max_request_body_size=MAX_BODY_BYTES,
            max_request_header_size=MAX_HEADER_BYTES,
        )
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot listen on {host}:{port}: {error}. Change api_host or api_port.") from None
    threading.Thread(target=server.run, daemon=True).start()
