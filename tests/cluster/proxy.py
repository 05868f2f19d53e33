"""An HTTP proxy between a leader and the test cloud, which can make the cloud look slow or busy."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from condor_mesos.cloud.retries import RetryPolicy
from tests.cluster.rig.plane.layout import ADDRESS

PASS, SLOW, HOLD = "pass", "slow", "hold"
WORDS = "The service is busy"


class Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with proxy.lock:
            proxy.seen.append((self.command, self.path, fate := proxy.fate(self.command, self.path, body)))
        if fate == HOLD:
            proxy.held.append(lambda: self.forward(body)[0])
        elif fate == SLOW:
            self.forward(body)
        elif fate == PASS:
            return self.answer(*self.forward(body))
        else:
            return self.answer(fate, {"Retry-After": "1", "Content-Type": "text/plain"}, WORDS.encode())
        return self.rfile.read()  # Until the client gives up.

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_request

    def forward(self, body):
        url = urlsplit(self.path)
        assert url.hostname == ADDRESS
        with contextlib.closing(http.client.HTTPConnection(url.netloc)) as cloud:
            cloud.request(self.command, url._replace(scheme="", netloc="").geturl(), body, dict(self.headers))
            response = cloud.getresponse()
            return response.status, dict(response.headers), response.read()

    def answer(self, status, headers, body):
        with contextlib.suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in (headers | {"Content-Length": len(body), "Connection": "close"}).items():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


class Proxy(ThreadingHTTPServer):
    """`fate` decides on each request. It gives a status to answer with, or one of these:

    PASS: the cloud answers. SLOW: the cloud carries it out, and the answer never comes. HOLD: it waits in `held`.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.fate, self.seen, self.held, self.lock = lambda *_: PASS, [], [], threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Proxied(RetryPolicy):
    def __init__(self, proxy):
        super().__init__()
        self._url = f"http://127.0.0.1:{proxy.server_port}"

    def apply(self, http):
        super().apply(http)
        http.trust_env, http.proxies = False, {"http": self._url}
