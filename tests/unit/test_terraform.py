"""The Terraform module's generated files, its folder, and the documents that its nodes get. None needs a cloud."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests.certs
import yaml
from click.testing import CliRunner

from condor_mesos.cli.main import main
from condor_mesos.cloud.project import Project
from condor_mesos.deploy import deployment, folder, logins, package, parameters, removal
from condor_mesos.deploy.terraform import description, program, steps
from condor_mesos.deploy.terraform import folder as module
from condor_mesos.errors import DeployError, SettingsError
from condor_mesos.node import certificate, scheduler
from condor_mesos.node.document import Document
from condor_mesos.provision import roles
from tools import terraform

REQUIRED = {"ssh_key_name": "key", "server_image": "debian"}
SECRETS = ("zookeeper", "framework", "agent", "consul_admin", "consul_member", "signing", "tls", "api")
COMPACT = {"compact": True, "number_of_loadbalancers": 0}


def documents(*nodes, **given):
    made = description.Description(
        folder="",
        secrets={name: f"hush-{name}" for name in SECRETS},
        groups={"member": "members", "agent": "agents"},
        servers={},
        addresses={name: f"10.0.0.{number}" for number, name in enumerate(("schedd", *nodes), 1)},
        network="network",
        subnet="subnet",
        cidr="10.0.0.0/24",
        entry="10.0.0.99",
        public="192.0.2.9",
    )
    return description.documents("pool", "1", steps.values_of(REQUIRED | given), made, "volume")


@pytest.mark.parametrize("file", terraform.FILES, ids=lambda file: file.name)
def test_a_generated_file_is_up_to_date(file):
    assert file.read_text() == terraform.FILES[file](), "Run `make docs`"


def test_each_role_gets_a_document_with_only_its_own_secrets():
    found = documents("master-0", "balancer-0", "balancer-1", floating_ip=True, cloud_auth_url="https://keystone")
    held = {role: set(re.findall(r"hush-(\w+)", str(document))) for role, document in found.items()}
    assert held == {
        "master": {*SECRETS} - {"tls"},
        "schedd": {"consul_member", "signing", "api"},
        "balancer": {"tls"},
        "agent": {"agent", "consul_member"},
    }
    master = Document.parse(found["master"])
    assert (master.code, master.roles) == ({"auth_url": "https://keystone"}, ("master",))
    assert (str(master.network.entry), str(master.network.public)) == ("10.0.0.99", "192.0.2.9")
    assert scheduler.master_values(master, "10.0.0.2")["vm_provider"] == "nova"


def test_a_compact_node_takes_each_step_of_both_roles_once_and_its_firewall_first():
    node = Document.parse(documents(**COMPACT)["master"])
    apart = documents("master-0", number_of_loadbalancers=0)
    names = [name for name, _ in roles.steps(node)]
    both = {name for role in ("master", "schedd") for name, _ in roles.steps(Document.parse(apart[role]))}
    assert (sorted(names), names[0], node.data_volume) == (sorted(both), "raise the firewall", "volume")
    assert {"ZooKeeper", "HTCondor"} <= {*roles.needs(node)}


def test_the_record_has_what_the_commands_need_and_none_of_the_services_secrets():
    found = documents(**COMPACT)
    record = steps.record_of(found, {}, ("id", "secret"), ready=True)
    assert re.findall(r"hush-(\w+)", record.model_dump_json()) == ["api"]
    assert record.fingerprint == certificate.fingerprint(certificate.of(Document.parse(found["master"])))
    assert Document.parse(record.schedd).data_volume == "volume"


def test_variables_mean_what_they_would_in_an_environment_file():
    pools = {"cpu": {"flavor": "größe 🚀", "max": 400, "preemptible": True, "cost": 0.5, "bootstrap": 'a: "b"\n#c'}}
    values = steps.values_of(REQUIRED | {"pools": pools, "marathon_password": "0123", "cpu_x_wn": "", "tags": []})
    assert (values["pools"], values["marathon_password"], [*parameters.faults(values, "nova")]) == (pools, "0123", [])
    assert "one stack holds 300" in next(parameters.faults(values))
    assert "one standing node" in next(parameters.faults(steps.values_of(REQUIRED | {"compact": True})))
    with pytest.raises(SettingsError, match="server_image has no value"):
        steps.values_of(REQUIRED | {"server_image": " "})


@pytest.mark.parametrize("example", sorted(file.stem for file in folder.ENVIRONMENTS.glob("*.yaml")))
def test_an_example_keeps_its_parameters_and_the_projects_names_stay_text(example):
    choices = {"ssh_key_name": ['${file("x")} %{if} # "é"'], "dns_nameservers": ["192.0.2.1,192.0.2.2"]}
    text = folder.example_text(example, choices, {"network": "Or the project has 'own'"})
    lines = [*module.variables(text)]
    assert [line.split()[0] for line in lines if line[:1].isalpha()] == [*yaml.safe_load(text)["parameters"]]
    assert 'ssh_key_name = "$${file(\\"x\\")} %%{if} # \\"é\\""' in lines
    assert 'dns_nameservers = ["192.0.2.1", "192.0.2.2"]' in lines
    assert "network = \"\"  # Or the project has 'own'" in lines


@pytest.mark.parametrize("used", ["login", "another"])
def test_nobody_is_told_to_delete_the_credential_with_which_they_log_in(used, monkeypatch):
    monkeypatch.setattr(Project, "remove_credentials", lambda *_, **__: [])
    session, said = SimpleNamespace(sdk=None, credential=("login", "secret")), []
    removal.remove_credential(Project(session), "pool", used, said.append)
    deployment.retire_credentials(session, "pool", "new", used, said.append)
    assert " ".join(said).count(f"credential delete {used}") == (0 if used == "login" else 2)


def test_init_keeps_a_folders_kind_its_values_and_others_files(tmp_path, monkeypatch):
    def init(directory, *flags):
        return CliRunner().invoke(main, ["init", str(directory), *flags], env={"OS_AUTH_URL": None, "OS_CLOUD": None})

    monkeypatch.setattr(package, "text", lambda: "#")
    assert "Edit terraform.tfvars" in init(tmp_path, "--terraform").output
    (tmp_path / module.VALUES).write_text("mine")
    assert "It still has your terraform.tfvars" in init(tmp_path).output
    assert "is a folder for Terraform" in init(tmp_path, "--heat").output
    assert ((tmp_path / module.VALUES).read_text(), tmp_path.stat().st_mode & 0o077) == ("mine", 0)
    (tmp_path / folder.PACKAGE).unlink()
    assert "did not write" in init(tmp_path, "--terraform").output


def test_nodes_get_only_the_private_authorities_of_a_whole_systems_list(tmp_path):
    own = logins.CERTIFICATE.search(
        certificate.self_signed("seed", Document.parse(documents(**COMPACT)["schedd"]).network.schedd)
    )
    (tmp_path / "all.pem").write_text(Path(requests.certs.where()).read_text() + own[0])
    session = SimpleNamespace(auth_url="https://keystone", region="", ca_file=tmp_path / "all.pem")
    values = steps.values_of(REQUIRED | {"cloud_auth_url": "https://given"})
    assert logins.implied(session, values) == {"cloud_ca_certificate": own[0]}


def test_ctrl_c_leaves_terraform_the_time_to_write_its_state(tmp_path, monkeypatch):
    """This stand-in presses Ctrl-C itself, and then takes longer than Python would wait before it kills a child."""
    (tofu := tmp_path / "tofu").write_text("#!/bin/sh\nkill -INT $PPID; sleep 0.6; echo whole >state\n")
    tofu.chmod(0o755)
    monkeypatch.setattr(program, "path", lambda _: str(tofu))
    with pytest.raises(DeployError, match="the same command goes on"):
        program.run(tmp_path, None, "apply")
    assert (tmp_path / "state").read_text() == "whole\n"
