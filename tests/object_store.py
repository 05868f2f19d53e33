"""A real S3 server on loopback, with TLS from its own authority, behind a relay that counts and breaks traffic."""

import contextlib
import json
import socket
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address

import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from condor_mesos.local.pool import HOST, Pool
from condor_mesos.software import cache, conda
from tests.harness import wait_for

SEAWEEDFS = (
    "https://conda.anaconda.org/conda-forge/linux-64/seaweedfs-4.18-hfc2019e_0.conda"
    "#9267bfd6eaa3b3c0fd8278f28cca98b8f63c8593b1ab02b309aad26043445288"
)
BUCKET = "data"
ACCESS, SECRET = "ADA7QXK2ACCESSKEY", "ada+Secret/0f9c=Key"
READER_ACCESS, READER_SECRET = "BOB4MZW8ACCESSKEY", "bobSecret71d3Key"
IDENTITIES = [
    {"name": "ada", "credentials": [{"accessKey": ACCESS, "secretKey": SECRET}], "actions": ["Admin"]},
    {"name": "bob", "credentials": [{"accessKey": READER_ACCESS, "secretKey": READER_SECRET}], "actions": ["Read"]},
]
PEM = serialization.Encoding.PEM
FLAGS = f"""-ip={HOST} -ip.bind={HOST} -dir=. -master.telemetry=false -master.peers=none
    -volume.max=100 -volume.minFreeSpace=0 -filer -filer.localSocket=filer.sock
    -s3 -s3.config=users -s3.cert.file=cert -s3.key.file=key -s3.localSocket=s3.sock -s3.port.iceberg=0"""


def certificates():
    """An authority's certificate, and a certificate and key for loopback that it has signed, all as PEM."""
    authority, server, now = *(ec.generate_private_key(ec.SECP256R1()) for _ in range(2)), datetime.now(UTC)

    def signed(name, key, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={one}") for one in ("authority", name))
        period = now - timedelta(days=1), now + timedelta(days=1)
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), *period)
        return builder.add_extension(extension, False).sign(authority, hashes.SHA256()).public_bytes(PEM).decode()

    return (
        signed("authority", authority, x509.BasicConstraints(True, None)),
        signed("store", server, x509.SubjectAlternativeName([x509.IPAddress(IPv4Address(HOST))])),
        server.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode(),
    )


class Relay:
    def __init__(self, port):
        self._target, self._listener = (HOST, port), socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self.passed = {"up": 0, "down": 0}
        self.breaks = {}  # The count of bytes in each direction at which the store goes away for two connections.
        self.turned_away = self._away = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                if self._away:
                    self._away, self.turned_away = self._away - 1, self.turned_away + 1
                    client.close()
                else:
                    threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, socket.create_connection(self._target) as server:
            (answers := threading.Thread(target=self._pass, args=(server, client, "down"), daemon=True)).start()
            self._pass(client, server, "up")
            answers.join()

    def _pass(self, source, sink, way):
        with contextlib.suppress(OSError):
            while block := source.recv(2**20):
                self.passed[way] += len(block)
                if way in self.breaks and self.passed[way] > self.breaks[way]:
                    del self.breaks[way]
                    self._away = 2
                    break
                sink.sendall(block)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class ObjectStore:
    """Tests put and get objects through SeaweedFS's own file interface, and so with none of the code under test."""

    def __init__(self, folder):
        cache.ensure(component := conda.packages("seaweedfs", [SEAWEEDFS]))
        self.authority, certificate, key = certificates()
        for name, text in {"cert": certificate, "key": key, "users": json.dumps({"identities": IDENTITIES})}.items():
            (folder / name).write_text(text)
        port = Pool(directory=folder).port
        ports = [f"-{name}={port(name)}" for part in ("master", "volume", "filer", "s3") for name in ports_of(part)]
        command = [component.folder / "env/bin/weed", "server", *FLAGS.split(), *ports]
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(command, cwd=folder, env={"HOME": folder}, stdout=log, stderr=log)
        self._port, self._files = port("s3.port"), f"http://{HOST}:{port('filer.port')}/buckets/{BUCKET}"
        self.relay = Relay(self._port)
        self.url = f"https://{HOST}:{self.relay.port}"

    def wait(self):
        def ready():
            assert self._process.poll() is None, "SeaweedFS has ended"
            with contextlib.suppress(OSError), socket.create_connection((HOST, self._port)):
                return self.put("ready", b"yes") or True

        wait_for(ready)

    def stop(self):
        self.relay.close()
        self._process.kill()
        self._process.wait()

    def put(self, key, content):
        requests.put(f"{self._files}/{requests.utils.quote(key)}", content).raise_for_status()

    def get(self, key):
        answer = requests.get(f"{self._files}/{requests.utils.quote(key)}")
        return answer.content if answer.ok else None


def ports_of(part):
    return f"{part}.port", f"{part}.port.grpc"
