"""Shared folders and extra HTCondor configuration, as operators write them."""

import pytest

from condor_mesos.errors import SettingsError
from condor_mesos.node import joining, scheduler
from condor_mesos.node.document import Document, checked
from condor_mesos.node.shares import Shares
from condor_mesos.settings import file as settings_file
from tests.unit.test_reconciler import MASTER

KEY = "AQBq0PRIVATE+/=="


def shares(**mounts):
    return checked(Shares, {"shared_homes": "True", "shared_mounts": mounts})


def test_a_mount_has_the_same_path_for_jobs_and_its_key_reaches_an_elastic_vm():
    ceph = {"type": "ceph", "source": "192.0.2.1:6789,192.0.2.2:6789:/volumes/a", "options": "name=me", "secret": KEY}
    document = Document.parse(MASTER | {"shares": shares(**{" /data/ ": "files.example.org:/data ", "/ceph": ceph})})
    assert settings_file.validate(scheduler.schedd_values(document)).shared_paths == ["/home", "/data", "/ceph"]
    assert joining.agent_document(document, "cpu", "")["shares"]["shared_mounts"]["/ceph"]["secret"] == KEY
    assert KEY not in repr(document)


@pytest.mark.parametrize(
    ("mounts", "advice"),
    [
        ({"/usr/local": "a:/b"}, "overlaps /usr"),
        ({"/srv": "a:/b"}, "overlaps /srv/pool"),
        ({"/data": "a:/b", "/data/more": "a:/c"}, "overlaps /data"),
        ({"data": "a:/b"}, "such as /data"),
        ({"/data/../etc": "a:/b"}, "such as /data"),
        ({"/data": "/b"}, "HOST:/path"),
        ({"/data": "a:/b\nWhere=/etc"}, "HOST:/path"),
        ({"/data": {"source": "a:/b", "type": "ceph", "options": f"secret={KEY}"}}, "with no key"),
        ({"/data": {"source": "a:/b", "type": "ceph", "secret": f"key = {KEY}"}}, "key alone"),
        ({"/data": {"source": "a:/b", "secret": KEY}}, "type: ceph"),
        ({f"/d{number}": "a:/b" for number in range(21)}, "at most 20"),
    ],
)
def test_a_bad_mount_is_refused_without_showing_its_key(mounts, advice):
    with pytest.raises(SettingsError, match=advice) as refusal:
        shares(**mounts)
    assert KEY not in str(refusal.value)


def test_a_node_passes_over_a_setting_from_a_later_releases_template():
    document = Document.parse(MASTER | {"settings": {"job_lease": "5m", "from_a_later_release": True}})
    assert settings_file.validate(scheduler.schedd_values(document)).job_lease == 300


def test_extra_configuration_as_saved_on_windows_is_the_same():
    lines = ["# Ours", "MAX_JOBS_PER_OWNER = 10 * 500", "JOB_TRANSFORM_Mine @=end", "SET A 1", "@end"]
    saved = settings_file.validate({"extra_schedd_config": "\ufeff" + "\r\n".join(lines)})
    assert saved.extra_schedd_config == "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("MAX_JOBS_PER_OWNER 5", "one KNOB = VALUE on each line"),
        ("SCHEDD.ALLOW_WRITE = *", "its own value of SCHEDD.ALLOW_WRITE"),
        ("use POLICY : Desktop", "needs its own value of"),
        ("NEGOTIATOR_INTERVAL = 5m", "NEGOTIATOR_INTERVAL takes a"),
        ("RANK = (Owner ==", "takes a ClassAd expression"),
        ("include : /etc/mine", "paste that file's lines"),
        ("A = 1\n" * 6000, "at most 32,768 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_extra_configuration_that_would_stop_or_endanger_the_pool_is_refused(text, advice):
    with pytest.raises(SettingsError, match=advice):
        settings_file.validate({"extra_worker_config": text})
