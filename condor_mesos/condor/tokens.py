"""HTCondor's IDTOKENS, signed with the pool's key."""

import hmac
import itertools
import secrets
import time
from collections.abc import Iterable
from pathlib import Path

import jwt

from condor_mesos.errors import SettingsError

LIFETIME = 2 * 365 * 86400  # A token must outlast its worker, whose jobs and retirement have no time limit.
CLOCK_SKEW = 300


def scramble(content: bytes) -> bytes:
    """How HTCondor stores a key. Applied twice, it gives the key back."""
    return bytes(byte ^ mask for byte, mask in zip(content, itertools.cycle(b"\xde\xad\xbe\xef")))


class Signer:
    def __init__(self, key_file: Path, trust_domain: str) -> None:
        try:
            key = scramble(key_file.read_bytes())
        except OSError as error:
            raise SettingsError(
                f"Cannot read HTCondor's signing key {key_file}: {error.strerror}. "
                "Set condor_signing_key_file to a readable copy of the pool's POOL key."
            ) from None
        # HKDF-SHA256 of the key, which HTCondor ends at the first NUL and doubles when it is named POOL.
        material = key.partition(b"\0")[0] * 2
        if not material:
            raise SettingsError(f"HTCondor's signing key {key_file} is empty. Copy the pool's POOL key there.")
        self._secret = hmac.digest(hmac.digest(b"htcondor", material, "sha256"), b"master jwt\x01", "sha256")
        self._domain = trust_domain

    def mint(self, user: str, scopes: Iterable[str], skew: int = CLOCK_SKEW) -> str:
        now = int(time.time())
        claims = {
            "iss": self._domain,
            "sub": f"{user}@{self._domain}",
            "iat": now - skew,
            "exp": now + LIFETIME,
            "jti": secrets.token_hex(16),
            "scope": " ".join(f"condor:/{scope}" for scope in scopes),
        }
        return jwt.encode(claims, self._secret, "HS256", headers={"kid": "POOL", "typ": None})

    def secret_for(self, purpose: str) -> str:
        """The masters and the schedd node all have the pool's key, so they agree on this with no exchange."""
        return hmac.digest(self._secret, f"condor-mesos {purpose}".encode(), "sha256").hex()

    def for_worker(self, name: str) -> str:
        return self.mint(f"worker-{name}", ["ADVERTISE_STARTD", "ADVERTISE_MASTER"])

    def for_framework(self) -> str:
        """Reads the pool, and removes dead workers' ads."""
        return self.mint("framework", ["READ", "ADVERTISE_STARTD", "ADVERTISE_MASTER"])
