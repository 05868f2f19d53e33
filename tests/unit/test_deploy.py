"""The templates, the folder that `init` writes, environment files and previews. None needs a cloud."""

import base64
import importlib.util
import io
import json
import lzma
import re
import zipfile

import pytest
import yaml
from click.testing import CliRunner

from condor_mesos.cli.main import main
from condor_mesos.deploy import changes, folder, package, parameters
from condor_mesos.errors import DeployError, SettingsError
from condor_mesos.node import ports
from condor_mesos.provision import users
from tools import references

TEMPLATE = yaml.safe_load((folder.TEMPLATES / "cluster.yaml").read_text())
SCHEMA = TEMPLATE["parameters"]
REQUIRED = {"ssh_key_name": "key", "server_image": "noble"}
OF_2018 = """ssh_key_name network server_image master_flavor loadbalancer_flavor slave_flavor number_of_masters
number_of_slaves availability_zone marathon_username marathon_password number_of_wn_instances cpu_x_wn ram_x_wn
docker_cpu_x_wn docker_ram_x_wn ams_default_squid ams_default_squid_port ams_use_local_squid ams_repo_repository_name
ams_repo_server_url ams_repo_http_proxy ams_repo_public_key_path ams_repo_public_key ams_repo_public_key_url"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder.write(directory := tmp_path_factory.mktemp("pool"), "minimal", {})
    return directory


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", newline="\n"):
        lines = [
            "parameters:",
            "  ssh_key_name: key",
            "  server_image: noble",
            *(f"  {line}" for line in text.splitlines()),
        ]
        (tmp_path / "env.yaml").write_bytes(newline.join([*lines, ""]).encode(encoding))
        return parameters.read([tmp_path / "env.yaml"], SCHEMA)

    return read


def values(**given):
    return parameters.with_defaults(REQUIRED | given, SCHEMA)


def test_the_template_has_the_2018_interface():
    assert len(set(OF_2018.split()) & SCHEMA.keys()) == 25
    assert {"mesos_master_ips", "mesos_slaves_ips", "loadbalancers_vip", "cluster_endpoints"} <= {*TEMPLATE["outputs"]}


def test_the_template_opens_the_ports_that_the_nodes_share_and_no_other():
    groups = json.dumps([one for one in TEMPLATE["resources"].values() if "SecurityGroup" in one["type"]])
    opened = {int(port) for port in re.findall(r"\b\d{4,5}\b", groups)}
    on_loopback = {ports.CONSUL_HTTP, ports.CONSUL_DNS, ports.BALANCER_MONITOR}
    chosen_by_programs = {30000, 60999}
    assert 30000 <= ports.LEDGER < 32768
    assert (
        opened - chosen_by_programs | {ports.LEDGER}
        == {port for port in vars(ports).values() if type(port) is int} - on_loopback
    )


def test_the_operators_name_follows_the_rule_for_every_user():
    assert [one["allowed_pattern"] for one in SCHEMA["admin_user"]["constraints"]] == [users.NAME.pattern]


def test_every_parameter_is_in_one_group_and_is_used():
    assert sorted(name for group in TEMPLATE["parameter_groups"] for name in group["parameters"]) == sorted(SCHEMA)
    body = json.dumps([TEMPLATE["conditions"], TEMPLATE["resources"]])
    assert [name for name in SCHEMA if f'"get_param": "{name}"' not in body] == []


@pytest.mark.parametrize("page", references.PAGES, ids=lambda page: page.name)
def test_a_generated_reference_is_up_to_date(page):
    assert page.read_text() == references.PAGES[page](), "Run `make docs`"


def test_the_holder_of_the_elastic_agents_never_changes():
    """Heat would replace it, and delete every VM in it."""
    holder = TEMPLATE["resources"]["elastic_agents"]
    assert holder["type"] == "OS::Heat::AutoScalingGroup"
    assert holder["properties"] == {"min_size": 0, "max_size": 100000, "resource": {"type": "OS::Heat::None"}}


def test_everything_fits_heats_and_novas_default_limits(written):
    one_file = yaml.safe_load((written / "horizon.yaml").read_text())
    assert len(json.dumps(one_file, default=str)) < 512 * 1024
    assert "get_file" not in json.dumps(one_file, default=str)
    assert len(json.dumps((written / "bootstrap.py").read_text())) < 49_150 // 2  # The rest is for a CA's certificate.


def test_the_package_is_a_wheel_that_the_bootstrap_can_open(written):
    spec = importlib.util.spec_from_file_location("bootstrap", written / "bootstrap.py")
    spec.loader.exec_module(bootstrap := importlib.util.module_from_spec(spec))
    name, content = bootstrap.unpack((written / "package.txt").read_text())
    files = zipfile.ZipFile(io.BytesIO(content)).namelist()
    assert name.endswith("-py3-none-any.whl")
    assert {"condor_mesos/cli/main.py", "condor_mesos/heat/requirements.lock", "condor_mesos/executor/entry.sh"} < {
        *files
    }
    assert bootstrap.unpack((folder.TEMPLATES / "package.txt").read_text()) is None
    assert lzma.decompress(base64.b64decode((written / "package.txt").read_text().split()[1])) == package.wheel()[1]


def test_init_keeps_the_users_environment_and_others_files(tmp_path):
    (tmp_path / "environment.yaml").write_text("mine")
    assert not folder.write(tmp_path, "minimal", {})
    assert (tmp_path / "environment.yaml").read_text() == "mine"
    (tmp_path / "package.txt").unlink()
    with pytest.raises(DeployError, match="did not write"):
        folder.write(tmp_path, "minimal", {})


def test_init_fills_in_only_what_has_one_choice():
    choices = {"ssh_key_name": ['my: "key"'], "server_image": ["a", "b"], "external_network": []}
    filled = folder.filled((folder.ENVIRONMENTS / "minimal.yaml").read_text(), choices)
    given = yaml.safe_load(filled)["parameters"]
    assert [given[name] for name in choices] == ['my: "key"', None, None]
    assert '# One of "a", "b"' in filled


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_an_environment_file_reads_the_same_however_it_was_saved(read, encoding, newline):
    text = """number_of_masters: "3"
floating_ip: Yes
data_volume_size: 1.5 TB
boot_timeout: 20m
tags: a, b
network:
marathon_password: 0123
settings: {worker_attributes: {Rack: 007, Big: true, Text: "true", Cores: 4}}"""
    assert read(text, encoding, newline) == REQUIRED | {
        "number_of_masters": 3,
        "floating_ip": True,
        "data_volume_size": 1536,
        "boot_timeout": 1200,
        "tags": ["a", "b"],
        "marathon_password": "0123",
        "settings": {"worker_attributes": {"Rack": "007", "Big": True, "Text": "true", "Cores": 4}},
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("number_of_slave: 2", "did you mean number_of_slaves"),
        ("log_level: debug", "put it under `settings`"),
        ("number_of_slaves: two", "should be a whole number"),
        ("floating_ip: maybe", "should be true or false"),
        ("pools: [a]", "should be `name: value` pairs"),
        ("network: [a]", "should be text"),
    ],
)
def test_a_wrong_parameter_is_named(read, line, message):
    with pytest.raises(SettingsError, match=message):
        read(line)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ram_x_wn": "lots"}, "ram_x_wn is 'lots'"),
        ({"settings": {"mesos_secret": "x"}}, "The stack sets mesos_secret itself"),
        ({"settings": {"cpu_x_wn": 2}}, "cpu_x_wn is a parameter of its own"),
        ({"allowed_cidrs": ["10.0.0.1/8"]}, "allowed_cidrs has '10.0.0.1/8'"),
        ({"cvmfs_repositories": ["a;rm"]}, "cvmfs_repositories.0 is 'a;rm'"),
        ({"ams_repo_server_url": "http://a"}, "needs ams_repo_repository_name"),
        ({"ams_repo_repository_name": "a", "ams_repo_public_key_path": "/etc/cvmfs/../shadow"}, "below /etc/cvmfs"),
        ({"package_sources": {"clusterd": {"url": "x"}}}, "package_sources.clusterd.url"),
        ({"tls_certificate": "no"}, "tls_certificate must hold"),
        ({"cloud_ca_certificate": "/etc/ssl/ca.pem"}, "certificate's own text"),
        ({"application_credential_id": "a"}, "Give both"),
    ],
)
def test_what_a_node_would_refuse_is_found_first(given, message):
    assert list(parameters.faults(values())) == []
    (fault,) = parameters.faults(values(**given))
    assert message in fault


@pytest.mark.parametrize(
    ("change", "stopped"),
    [
        ({"cpu_x_wn": "2", "number_of_slaves": 3, "tags": ["a"], "data_volume_size": 60}, set()),
        ({"number_of_slaves": 1}, {"agent-1"}),
        ({"slave_flavor": "m1.large"}, {"schedd", "agent-0", "agent-1"}),
        ({"slave_flavor": "m1.large", "schedd_flavor": "m1.small"}, {"agent-0", "agent-1"}),
        ({"availability_zones": ["a", "b"]}, {"balancer-1"}),
        ({"server_image": "new"}, {"master-0", "balancer-0", "balancer-1", "schedd", "agent-0", "agent-1"}),
    ],
)
def test_a_preview_names_the_servers_that_stop(change, stopped):
    before = values(number_of_slaves=2, availability_zone="a")
    preview = changes.preview(before, before | change, SCHEMA, ())
    assert (set(preview.disturbed), len(preview.changed), preview.refusals) == (stopped, len(change), [])


def test_a_preview_refuses_what_cannot_change_and_shows_no_secret():
    preview = changes.preview(values(), values(network="n", data_volume_size=1, marathon_password="hush"), SCHEMA, ())
    assert [refusal.partition(".")[0] for refusal in preview.refusals] == [
        "network cannot change",
        "A volume cannot shrink",
    ]
    assert "hush" not in str(preview)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "nowhere"], "Name the folder that `condor-mesos init DIR` wrote"),
        (["deploy", "--stack", "a b"], "A stack's name is"),
        (["user", "add", "Bob Smith"], "cannot be a user"),
        (["user", "add", "worker-1"], "cannot be a user"),
        (["node", "setup", "agent"], "Only a stack's nodes have it"),
    ],
)
def test_a_misused_command_says_what_to_do(arguments, message):
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, message in result.output) == (1, True), result.output
