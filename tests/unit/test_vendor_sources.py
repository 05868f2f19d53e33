"""The vendors' repositories, and a cloud's own GPU driver. tests/cluster/test_vendors.py resolves them with apt."""

import platform

import pytest

from condor_mesos.errors import SetupError
from condor_mesos.provision import apt


def run_on(monkeypatch, system, codename):
    release = {"ID": system, "VERSION_CODENAME": codename, "PRETTY_NAME": f"{system} {codename}"}
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: release)


def test_debian_13_is_supported_and_named_to_those_on_another_system(monkeypatch):
    run_on(monkeypatch, "debian", "trixie")
    assert apt.system() == ("debian", "trixie")
    run_on(monkeypatch, "debian", "bullseye")
    with pytest.raises(SetupError, match=r"debian bullseye.*Debian 13"):
        apt.system()
