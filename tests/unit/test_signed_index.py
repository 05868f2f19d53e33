"""A mirror on plain HTTP can supply the successor of a withdrawn package, if Debian's key vouches for its index."""

import subprocess

import pytest

from condor_mesos.errors import InstallError
from condor_mesos.software import debian
from tests.unit.test_install import cache, mirror, sha256  # noqa: F401


@pytest.fixture
def gpg(tmp_path):
    def run(*arguments, text=b""):
        command = ["gpg", f"--homedir={tmp_path}", "--batch", "--passphrase=", *arguments]
        return subprocess.run(command, input=text, capture_output=True, check=True).stdout

    for name in ("debian", "stranger"):
        run("--quick-generate-key", name, "ed25519", "sign", "never")
    yield run
    subprocess.run(["gpgconf", f"--homedir={tmp_path}", "--kill", "all"], check=True)


def test_only_an_index_that_debian_signed_is_believed(mirror, gpg, tmp_path, monkeypatch):  # noqa: F811
    (keyring := tmp_path / "keyring.gpg").write_bytes(gpg("--export", "debian"))
    monkeypatch.setattr(debian, "KEYRING", keyring)
    monkeypatch.setattr(debian, "LOOPBACK", ())
    pinned, successor = mirror.withdrawn("libc6", "2.41-1"), mirror.publish("libc6", "2.41-2")
    checksum = sha256(mirror.files[f"/dists/trixie/{debian.INDEX}"]).encode()

    def signed(text, *signers):
        return gpg(*(f"--local-user={signer}" for signer in signers), "--clearsign", text=text + b"\n")

    other = signed(b"another index", "debian")
    for release in (signed(checksum, "stranger"), other, other + checksum, other.replace(b"another index", checksum)):
        mirror.serve("dists/trixie/InRelease", release)
        with pytest.raises(InstallError, match="Debian's signature"):
            debian.fetch(pinned)
    mirror.serve("dists/trixie/InRelease", signed(checksum, "stranger", "debian"))
    assert debian.fetch(pinned).name == successor.sha256
