"""The worker's entry in Consul. Consul being down stops nothing."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from condor_mesos.executor.spec import Spec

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
            self._attempt(lambda service: service.deregister(self._spec.name))

    def _keep(self, host: str, port: int) -> None:
        spec = self._spec
        check = {
            "TCP": f"{host}:{port}",
            "Interval": "10s",
            "Status": "passing",
            "DeregisterCriticalServiceAfter": "1m",  # For a worker that ends while Consul is down.
        }
        meta = {"cluster": spec.cluster, "cpus": str(spec.cpus), "memory": str(spec.memory)}

        def register(service: Any) -> None:
            service.register(spec.consul_service, spec.name, host, port, check=check, meta=meta)

        while not self._ended.wait(RENEW_SECONDS if self._attempt(register) else RETRY_SECONDS):
            pass

    def _attempt(self, call: Callable[[Any], None]) -> bool:
        import consul  # It takes longer to import than the rest of the executor takes to start the worker.

        host, _, port = self._spec.consul_address.rpartition(":")
        try:
            with consul.Consul(host, int(port), token=self._spec.consul_token, connections_timeout=3) as client:
                client.http.session.trust_env = False
                call(client.agent.service)
        except (OSError, consul.ConsulException) as error:
            log.warning("Consul at %s: %s", self._spec.consul_address, error)
            return False
        return True
