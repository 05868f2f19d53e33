"""Tokens, checked against HKDF and JWT worked out with the standard library alone."""

import base64
import hashlib
import hmac
import json
import time

import pytest

from condor_mesos.condor.tokens import Signer, scramble
from condor_mesos.errors import SettingsError

KEY = b"a pool's signing key"


def signer(tmp_path, key=KEY):
    (tmp_path / "POOL").write_bytes(scramble(key))
    return Signer(tmp_path / "POOL", "example.org")


def decoded(part):
    return base64.urlsafe_b64decode(part + "=" * (-len(part) % 4))


def claims(token):
    return json.loads(decoded(token.split(".")[1]))


def test_a_key_is_stored_under_htcondors_mask():
    assert scramble(b"\x00\x00\x00\x00\xff").hex() == "deadbeef21"


@pytest.mark.parametrize("stored", [KEY, KEY + b"\0ignored"])
def test_a_token_is_signed_as_htcondor_checks_it(tmp_path, stored):
    extracted = hmac.new(b"htcondor", KEY + KEY, hashlib.sha256).digest()
    expanded = hmac.new(extracted, b"master jwt" + bytes([1]), hashlib.sha256).digest()
    header, body, signature = signer(tmp_path, stored).for_worker("w1").split(".")
    assert json.loads(decoded(header)) == {"alg": "HS256", "kid": "POOL"}
    assert decoded(signature) == hmac.new(expanded, f"{header}.{body}".encode(), hashlib.sha256).digest()


def test_a_worker_may_only_advertise_itself(tmp_path):
    granted = claims(signer(tmp_path).for_worker("w1"))
    assert (granted["iss"], granted["sub"]) == ("example.org", "worker-w1@example.org")
    assert granted["scope"] == "condor:/ADVERTISE_STARTD condor:/ADVERTISE_MASTER"


def test_the_framework_may_read_and_remove_ads(tmp_path):
    scope = claims(signer(tmp_path).for_framework())["scope"]
    assert scope == "condor:/READ condor:/ADVERTISE_STARTD condor:/ADVERTISE_MASTER"


def test_a_token_is_unique_and_valid_from_before_now_for_over_a_year(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    first, second = (claims(signer(tmp_path).for_worker("w1")) for _ in range(2))
    assert first["iat"] < 1_000_000 < first["exp"] - 365 * 86400
    assert first["jti"] != second["jti"]


def test_a_missing_key_names_the_setting(tmp_path):
    with pytest.raises(SettingsError, match="condor_signing_key_file"):
        Signer(tmp_path / "absent", "pool")


def test_an_empty_key_signs_nothing(tmp_path):
    with pytest.raises(SettingsError, match="is empty"):
        signer(tmp_path, b"")
