"""Personal links to the dashboard. Each is signed, and ends by itself or when its user is removed."""

import json
import time
from pathlib import Path

from itsdangerous import BadData, URLSafeSerializer

from condor_mesos.errors import ExpiredLinkError, UnknownNameError
from condor_mesos.ledger.homes import accounts

ANOTHER = "Run `condor-mesos link` on the schedd node for a new one."


class Links:
    def __init__(self, secret: str, homes: Path) -> None:
        self._signer, self._homes = URLSafeSerializer(secret), homes

    def make(self, user: str, seconds: float) -> tuple[str, int]:
        """The token, and when it ends."""
        now = time.time()
        if not self._admits(user, now):
            raise UnknownNameError(f"There is no user named {user[:40]!r}. `condor-mesos user list` shows them.")
        return self._signer.dumps([user, round(now, 3), ends := int(now + seconds)]), ends

    def read(self, token: str) -> tuple[str, int]:
        """The user, and when it ends."""
        try:
            user, made, ends = self._signer.loads(token)
        except BadData:
            raise ExpiredLinkError(f"This link is cut short, or is not of this cluster. {ANOTHER}") from None
        if time.time() >= ends or not self._admits(user, made):
            raise ExpiredLinkError(f"This link has ended. {ANOTHER}")
        return user, ends

    def _admits(self, user: str, made: float) -> bool:
        """A local pool has no `users.json`, and a cluster's does not list the operator."""
        registry = self._homes.with_name("users.json")
        listed = (json.loads(registry.read_bytes())["users"] if registry.exists() else {}).get(user, {})
        return user in accounts(self._homes) and not listed.get("removed") and int(made) > listed.get("revoked_at", 0)
