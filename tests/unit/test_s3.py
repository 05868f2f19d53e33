"""Object storage's settings, keys and signature, and the plugin's files. The real store is in the integration tests."""

import ast
import contextlib
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import classad2
import pytest
from click.testing import CliRunner

from condor_mesos.cli.main import main
from condor_mesos.errors import SettingsError
from condor_mesos.executor import s3
from condor_mesos.executor.s3 import errors, keys, plugin, store, transfers
from condor_mesos.planner.profile import profile_of
from condor_mesos.planner.resources import Resources
from condor_mesos.settings.file import validate
from tests.object_store import certificates

PAIR = keys.Keys("AK1", "se+cr/et=")
AUTHORITY, _, PRIVATE_KEY = certificates()
FOLDER = Path(s3.__file__).parent


@pytest.mark.parametrize(
    "pasted",
    [
        b"AK1\nse+cr/et=",
        "\ufeff \u201cAK1\u201d\u00a0\r\n\r\n 'se+cr/et=' \r\n".encode(),
        "AK1\r\nse+cr/et=\r\n".encode("utf-16"),
        PAIR.text().encode(),
        b'export AWS_SECRET_ACCESS_KEY="se+cr/et="\nexport AWS_ACCESS_KEY_ID=AK1\n',
        b"[default]\naccess_key = AK1\naccess_token =\nhost_base = s3.example.org\nsecret_key = se+cr/et=\n",
        b"+---+\n| Field  | Value |\n| access | AK1   |\n| links | {'self': 'x'} |\n| secret | se+cr/et= |\n+---+\n",
        b'{"keys": [{"user": "ada", "access_key": "AK1", "secret_key": "se+cr\\/et="}]}',
    ],
)
def test_keys_are_the_same_however_they_are_pasted(pasted):
    assert keys.parse(pasted) == PAIR


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        (b"", "not a pair"),
        (b"AK1\nhidden\nmore", "not a pair"),
        (b"secret = hidden\nAK1", "not a pair"),
        (b"hidden/x\nAK1", "no space, comma or slash"),
        (b"AK1\nhidden\xff", "not text"),
        (b"access=A\nsecret=hidden\naccess=B\nsecret=hidden2", "more than one"),
        (b"access=A\nsecret=hidden\nAWS_SESSION_TOKEN=t", "session token"),
    ],
)
def test_what_is_not_one_pair_is_refused_and_not_repeated(pasted, cause):
    with pytest.raises(errors.TransferError, match=cause) as refusal:
        keys.parse(pasted)
    assert "hidden" not in str(refusal.value)


@pytest.mark.parametrize("given", [["AK1", "hidden"], ["--secret=hidden"]])
def test_a_key_on_the_command_line_is_refused_and_not_repeated(given):
    result = CliRunner().invoke(main, ["s3-keys", *given])
    assert (result.exit_code, "give no key" in result.output, "hidden" in result.output) == (2, True, False)


def test_the_signature_is_that_of_the_example_in_the_s3_reference():
    pair = keys.Keys("AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY")
    headers = {
        "host": "examplebucket.s3.amazonaws.com",
        "x-amz-date": "20130524T000000Z",
        "x-amz-content-sha256": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "range": "bytes=0-9",
    }
    signed = store.authorization(pair, "us-east-1", "GET", "/test.txt", "", headers)
    assert signed.endswith("Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41")


def test_only_the_code_of_an_error_is_repeated():
    body = b"<Error><Code>Odd</Code><Message>AK1</Message><AWSAccessKeyId>AK1</AWSAccessKeyId></Error>"
    said = str(errors.from_answer(403, store.error_code(body)))
    assert "[HTTP 403, Odd]" in said and "AK1" not in said
    assert isinstance(errors.from_answer(503, ""), errors.UnreachableError)


def test_names_pass_unchanged_between_htcondor_and_the_plugin():
    name = 's3://data/ü "a\\b\' \t]; Url = "x"\n'
    ads = repr(classad2.ClassAd({"Url": name, "LocalFileName": "/in/ü"})) * 2
    assert plugin.requests(ads.encode()) == [(name, Path("/in/ü"))] * 2
    assert classad2.ClassAd(f"[a = {plugin.literal(name)}]")["a"] == name


class Listing:
    """A store that gives one name on each page."""

    def __init__(self, *names):
        self.names = names

    def ask(self, method, name, query):
        place = int(query.get("continuation-token", 0))
        more = f"<NextContinuationToken>{place + 1}</NextContinuationToken>" * (place + 1 < len(self.names))
        return ElementTree.fromstring(f"<R><Contents><Key>in/{self.names[place]}</Key></Contents>{more}</R>")


@pytest.mark.parametrize("name", ["../up", "/etc/passwd"])
def test_a_folder_with_a_name_that_leads_out_of_it_is_refused(name, tmp_path):
    with pytest.raises(errors.TransferError, match="leads out"):
        transfers.Transfers(Listing("fine", name), 0).download("s3://data/in/", tmp_path)


def test_two_files_for_one_object_are_refused(tmp_path):
    class Accepting:
        def open(self, *_):
            return contextlib.nullcontext(SimpleNamespace(headers={}))

    sending = transfers.Transfers(Accepting(), 0)
    for folder in ("plots", "tables"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "x").write_text(folder)
    assert sending.upload(tmp_path / "plots/x", "s3://lab/run/") == 5
    with pytest.raises(errors.TransferError, match="overwrite the job's plots/x"):
        sending.upload(tmp_path / "tables/x", "s3://lab/run//x")


@pytest.mark.parametrize(
    "form",
    [
        "Access key ID,Secret access key\r\n{},{}\r\n",
        "# My keys\n{}\n{}",
        'access={}\nexport AWS_SECRET_KEY="{}" # lab',
    ],
)
def test_a_table_and_comments_give_the_same_keys(form):
    assert keys.parse(form.format(PAIR.access, PAIR.secret).encode()) == PAIR


def test_the_plugin_needs_nothing_but_an_older_python():
    for file in FOLDER.glob("*.py"):
        nodes = [*ast.walk(ast.parse(file.read_text(), feature_version=(3, 9)))]
        modules = [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
        modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
        assert {name.partition(".")[0] for name in modules} <= sys.stdlib_module_names


@pytest.mark.parametrize(("python", "cause"), [("missing", "Python 3.9"), ("/bin/true", "no space")])
def test_a_worker_that_cannot_run_the_plugin_does_not_offer_the_store(python, cause, tmp_path):
    (home := tmp_path / "a b").mkdir()
    (home / "config").write_text(config := "CONDOR_MESOS_STORE = {}\n")
    (tmp_path / "sed").symlink_to("/bin/sed")
    (tmp_path / "python3").symlink_to(python)
    command = ["/bin/sh", FOLDER.with_suffix(".sh"), FOLDER.parent, home]
    result = subprocess.run(command, env={"PATH": os.fspath(tmp_path)}, capture_output=True, text=True, check=True)
    assert cause in result.stderr and (home / "config").read_text() == config


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (" 'HTTPS://S3.Example.org:443/' \r\n", "https://s3.example.org"),
        ("rgw.example.org:7480", "https://rgw.example.org:7480"),
        ("http://192.0.2.1:80", "http://192.0.2.1"),
    ],
)
def test_an_endpoint_has_one_form(given, meant):
    assert validate({"object_storage": given}).object_storage == meant


@pytest.mark.parametrize("given", ["s3://data", "https://s3.example.org/data", "https://a:hidden@host", "host:70000"])
def test_what_is_no_endpoint_is_refused(given):
    with pytest.raises(SettingsError, match="no bucket, path or keys") as refusal:
        validate({"object_storage": given})
    assert "hidden" not in str(refusal.value)


def test_an_authority_is_the_same_however_it_is_pasted():
    for given in ("\ufeff" + AUTHORITY.replace("\n", "\r\n  "), AUTHORITY.replace("\n", " ")):
        assert validate({"object_storage_ca_certificate": given}).object_storage_ca_certificate == AUTHORITY.strip()
    for given, cause in (("/etc/ssl/ca.pem", "own text"), (AUTHORITY + PRIVATE_KEY, "private key")):
        with pytest.raises(SettingsError, match=cause) as refusal:
            validate({"object_storage_ca_certificate": given})
        assert PRIVATE_KEY.split("\n")[1] not in str(refusal.value)


def test_a_change_of_the_store_replaces_the_workers():
    changes = [{}, {"object_storage_region": "north"}, {"object_storage_ca_certificate": AUTHORITY}]
    all_settings = [{}, {"object_storage": "b"}, *({"object_storage": "a"} | change for change in changes)]
    kinds = {profile_of("default", Resources(4, 4096, 4096, 0), validate(one)).kind for one in all_settings}
    assert len(kinds) == len(all_settings)
