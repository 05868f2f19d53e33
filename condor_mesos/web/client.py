"""Asking the leader, whichever scheduler that is."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any
from urllib.parse import urlencode

import requests
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth

from condor_mesos.errors import CondorMesosError, UnavailableError
from condor_mesos.mesos.subscription import Json
from condor_mesos.settings import Settings

PROBE_TIMEOUT, CALL_TIMEOUT = 3, 20
NO_ROUTE = "The requested URL was not found"  # Flask's words.


class Pinned(HTTPAdapter):
    """Accepts one certificate, whoever signed it and whatever it names."""

    def __init__(self, fingerprint: str) -> None:
        self._fingerprint = fingerprint
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, assert_fingerprint=self._fingerprint, **options)


class Client:
    def __init__(self, settings: Settings, fingerprint: str | None = None) -> None:
        """With the SHA-256 `fingerprint` of a cluster's certificate, it trusts that certificate alone."""
        self._fingerprint = fingerprint
        host = "127.0.0.1" if settings.api_host == "0.0.0.0" else settings.api_host
        self._urls = [url.rstrip("/") for url in settings.api_urls] or [f"http://{host}:{settings.api_port}"]
        self._login = settings.api_login

    def status(self) -> Json:
        return self.call("GET", "status")

    def why(self, job: str = "") -> Json:
        return self.call("GET", f"why/{job}" if job else "why")

    def events(self, after: int = 0, limit: int = 100) -> Json:
        return self.call("GET", f"events?after={after}&limit={limit}")

    def ask_ledger(self, topic: str, question: Mapping[str, str]) -> Json:
        return self.call(
            "POST" if topic == "link" else "GET", f"ledger/{topic}?{urlencode(question, errors='replace')}"
        )

    def call(self, method: str, path: str) -> Json:
        url = self.leader()
        try:
            response = self._request(method, f"{url}/api/v1/{path}", CALL_TIMEOUT, self._login)
            answer: Json = response.json()
        except requests.RequestException:
            raise UnavailableError(f"The leader at {url} stopped answering. Try again.") from None
        if not response.ok:
            if answer["error"].startswith(NO_ROUTE):
                raise CondorMesosError(f"The leader at {url} runs a release that lacks this command. Upgrade it.")
            kind = UnavailableError if response.status_code == requests.codes.unavailable else CondorMesosError
            asked_wrongly = response.status_code in (requests.codes.not_found, requests.codes.bad_request)
            raise kind(answer["error"] if asked_wrongly else f"{url}: {answer['error']}")
        return answer

    def leader(self) -> str:
        """Its URL. All are asked at once, so that a frozen one costs no time."""
        threads = ThreadPoolExecutor(len(self._urls))
        probes = {threads.submit(self._probe, url): url for url in self._urls}
        threads.shutdown(wait=False)
        for probe in as_completed(probes):
            if not probe.result():
                return probes[probe]
        found = "; ".join(f"{url} {probe.result()}" for probe, url in probes.items())
        if self._fingerprint:
            advice = "Unless a master is just rebooting, check the masters, and that allowed_cidrs has your address."
            raise UnavailableError(f"No scheduler leads ({found}). {advice}")
        raise UnavailableError(
            f"No scheduler leads ({found}). For a cluster on a cloud, give --stack, and for a local pool use "
            "`condor-mesos local exec --dir DIR -- COMMAND`. Start `condor-mesos run` and point --config at its "
            "settings only for a scheduler of your own."
        )

    def _probe(self, url: str) -> str:
        """Why this one is not the leader."""
        try:
            response = self._request("GET", f"{url}/leader", PROBE_TIMEOUT)
            return "" if response.json()["leading"] else "stands by, or cannot reach ZooKeeper"
        except (requests.JSONDecodeError, KeyError, TypeError):
            return "is not condor-mesos"
        except requests.exceptions.SSLError:
            return "shows a certificate that is not trusted"
        except requests.RequestException:
            return "does not answer"

    def _request(
        self, method: str, url: str, timeout: float, login: tuple[str, str] | None = None
    ) -> requests.Response:
        with requests.Session() as session:
            session.trust_env = False
            if self._fingerprint:
                session.verify = False
                session.mount("https://", Pinned(self._fingerprint))
            # As bytes, since requests would send text as Latin-1.
            session.auth = login and HTTPBasicAuth(login[0].encode(), login[1].encode())
            return session.request(method, url, timeout=timeout)
