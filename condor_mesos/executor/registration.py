"""The worker's entry in Consul. Consul being down stops nothing.

It makes its two calls itself: importing a Consul client costs more CPU time than all the rest of an executor's start.
"""

import contextlib
import http.client
import json
import logging
import threading

from condor_mesos.executor.spec import Spec

TIMEOUT = 3
RETRY_SECONDS = 5
RENEW_SECONDS = 60  # An agent that lost its data has lost the entry too.

log = logging.getLogger(__name__)


class Registration:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None

    def begin(self, host: str, port: int) -> None:
        self._thread = threading.Thread(target=self._keep, args=(host, port), daemon=True)
        self._thread.start()

    def end(self) -> None:
        self._ended.set()
        if self._thread:
            self._thread.join()
        if self._thread or self._spec.sweep:
            self._put(f"deregister/{self._spec.name}")

    def _keep(self, host: str, port: int) -> None:
        spec = self._spec
        service = {
            "ID": spec.name,
            "Name": spec.consul_service,
            "Address": host,
            "Port": port,
            "Meta": {"cluster": spec.cluster, "cpus": str(spec.cpus), "memory": str(spec.memory)},
            "Check": {
                "TCP": f"{host}:{port}",
                "Interval": "10s",
                "Status": "passing",
                "DeregisterCriticalServiceAfter": "1m",  # For a worker that ends while Consul is down.
            },
        }
        while not self._ended.wait(RENEW_SECONDS if self._put("register", json.dumps(service)) else RETRY_SECONDS):
            pass

    def _put(self, action: str, body: str = "") -> bool:
        address, token = self._spec.consul_address, self._spec.consul_token
        try:
            with contextlib.closing(http.client.HTTPConnection(address, timeout=TIMEOUT)) as connection:
                connection.request("PUT", f"/v1/agent/service/{action}", body, {"X-Consul-Token": token or ""})
                response = connection.getresponse()
                if response.status != http.HTTPStatus.OK:
                    raise http.client.HTTPException(response.read(300).decode(errors="replace"))
        except (OSError, http.client.HTTPException) as error:
            log.warning("Consul at %s did not %s: %s", address, action, error)
            return False
        return True
