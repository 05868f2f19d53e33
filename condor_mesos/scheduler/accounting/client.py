"""Asking the ledger, which runs on the schedd node."""

from typing import Any

import requests
from pydantic import TypeAdapter

from condor_mesos.condor.tokens import Signer
from condor_mesos.errors import ExpiredLinkError, QuestionError, UnavailableError, UnknownNameError
from condor_mesos.report.records import VolumeUse
from condor_mesos.scheduler.accounting.rows import Delivery, Receipt
from condor_mesos.settings import Settings

TIMEOUT = 12
ERRORS = {400: QuestionError, 401: ExpiredLinkError, 404: UnknownNameError}
DELIVERY, RECEIPT = TypeAdapter(Delivery), TypeAdapter(Receipt)
VOLUME: TypeAdapter[VolumeUse | None] = TypeAdapter(VolumeUse | None)
NO_LEDGER = "This pool has no ledger: a cluster and a local pool have one, and ledger_address names it."


class LedgerClient:
    def __init__(self, settings: Settings, signer: Signer) -> None:
        self._address, self._token = settings.ledger_address, signer.secret_for("ledger")

    def deliver(self, delivery: Delivery) -> Receipt:
        return RECEIPT.validate_python(self.ask("servers", DELIVERY.dump_python(delivery, mode="json")))

    def volume(self) -> VolumeUse | None:
        return VOLUME.validate_python(self.ask("volume", {}))

    def ask(self, topic: str, question: object) -> Any:
        if not self._address:
            raise UnknownNameError(NO_LEDGER)
        try:
            with requests.Session() as session:
                session.trust_env, session.headers["Authorization"] = False, f"Bearer {self._token}"
                response = session.post(f"http://{self._address}/{topic}", json=question, timeout=TIMEOUT)
                answer = response.json()
        except requests.RequestException:
            raise UnavailableError(
                f"The ledger at {self._address} does not answer. Check condor-mesos-ledger on the schedd node"
            ) from None
        if not response.ok:
            raise ERRORS.get(response.status_code, UnavailableError)(answer["error"])
        return answer
