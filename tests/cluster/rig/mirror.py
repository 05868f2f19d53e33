"""A mirror of the nodes' downloads: a folder that holds https://HOST/PATH as HOST/PATH, served over plain HTTP."""

import contextlib
import shutil
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import requests

REGISTRIES = ("deb.debian.org", "pypi.org", "files.pythonhosted.org", "conda.anaconda.org")


class Handler(SimpleHTTPRequestHandler):
    """It also takes a whole URL, as a proxy does, and answers from the same folder."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        asked = urlsplit(self.path)
        self.path = asked.path
        self.server.asked.append((self.client_address[0], asked.netloc, asked.path))
        if self.server.fails(self.client_address[0], asked.path):
            self.send_error(503)
        else:
            self.server.provide(asked.path, Path(self.translate_path(asked.path)))
            super().do_GET()

    def log_message(self, *_arguments):
        pass


class Mirror(ThreadingHTTPServer):
    """`asked` has each request's client, the host that it named if it took this for a proxy, and its path."""

    request_queue_size = 128

    def __init__(self, folder, address):
        super().__init__((address, 0), lambda *request: Handler(*request, directory=folder))
        self.url, self.asked = f"http://{address}:{self.server_port}", []

    def fails(self, _client, _path):
        return False

    def provide(self, path, file):
        """It has what was put there beforehand, and calls nobody."""

    @contextlib.contextmanager
    def serving(self):
        with self:
            threading.Thread(target=self.serve_forever, daemon=True).start()
            try:
                yield self
            finally:
                self.shutdown()


class Filling(Mirror):
    """Fills the folder with what apt, pip and the installer ask the registries for. It runs outside any test cloud."""

    def __init__(self, folder):
        super().__init__(folder, "127.0.0.1")

    def provide(self, path, file):
        page = path.endswith("/")
        file = file / "index.html" if page else file
        if file.exists() or path.split("/")[1] not in REGISTRIES:
            return
        with requests.get(f"https:/{path}", stream=not page, timeout=180) as response:
            if response.status_code == 404:
                return
            response.raise_for_status()
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
                if page:  # PyPI's pages link to its other host.
                    draft.write(response.content.replace(b'href="https://', b'href="/'))
                else:
                    response.raw.decode_content = True
                    shutil.copyfileobj(response.raw, draft)
            Path(draft.name).replace(file)
