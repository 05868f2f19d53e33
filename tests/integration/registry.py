"""A stand-in for an image registry, on loopback, with one image."""

import contextlib
import gzip
import hashlib
import http.server
import io
import json
import tarfile
import threading

OCI = "application/vnd.oci.image"
PARTS = ("config.v1+json", "layer.v1.tar+gzip")


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@contextlib.contextmanager
def serving(folder, entrypoint=None):
    """Yields the image's name, and the paths that have been asked for."""
    with tarfile.open(fileobj=(files := io.BytesIO()), mode="w") as tar:
        tar.add(folder, ".")
    about = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Entrypoint": entrypoint},
        "rootfs": {"type": "layers", "diff_ids": [digest(files.getvalue())]},
    }
    blobs = json.dumps(about).encode(), gzip.compress(files.getvalue())
    config, layer = (
        {"mediaType": f"{OCI}.{part}", "size": len(blob), "digest": digest(blob)}
        for part, blob in zip(PARTS, blobs, strict=True)
    )
    manifest = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "config": config, "layers": [layer]}
    known, requests = {digest(blob): blob for blob in blobs}, []

    class Answer(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            body = known.get(self.path.rpartition("/")[2]) or json.dumps(manifest).encode()
            self.send_response(200)
            self.send_header("Content-Type", manifest["mediaType"])
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Docker-Content-Digest", digest(body))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}/image:1", requests
        finally:
            server.shutdown()
