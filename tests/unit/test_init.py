"""What `init` puts in the one-file template and in the environment file. tests/cluster has Horizon itself."""

from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from condor_mesos.cli.main import main
from condor_mesos.cloud import login, project
from condor_mesos.deploy import folder, images, package, parameters
from condor_mesos.errors import CloudError

SCHEMA = yaml.safe_load((folder.TEMPLATES / folder.ROOT_TEMPLATE).read_text())["parameters"]


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Runs the command, with these parameters in the environment file, or on a cloud with these images."""
    monkeypatch.setattr(package, "text", lambda: "# Compressing the code takes a second.\n")

    def run(*lines, example="minimal", cloud_images=None):
        def log_in(_):
            if cloud_images is None:
                raise CloudError("There is no login.")

        listed = [SimpleNamespace(name=name) for name in cloud_images or ()]
        fake = SimpleNamespace(key_pairs=lambda: ["key"], images=lambda: listed, networks=list, quota=dict)
        vars(fake).update(dict.fromkeys(("routed_networks", "name_servers", "zones", "volume_zones"), list))
        monkeypatch.setattr(login, "log_in", log_in)
        monkeypatch.setattr(project, "Project", lambda _: fake)
        if lines:
            (tmp_path / folder.ENVIRONMENT).write_text("\n  ".join(["parameters:", *lines]) + "\n", "utf-8")
        result = CliRunner().invoke(main, ["init", str(tmp_path), "--heat", "--example", example])
        assert result.exit_code == 0, result.output
        return result

    return run


@pytest.fixture
def one_file(tmp_path):
    return lambda: yaml.load((tmp_path / folder.ONE_FILE).read_text(), yaml.CSafeLoader)


def fields(template):
    return {
        name: template["parameters"][name] for group in template["parameter_groups"] for name in group["parameters"]
    }


@pytest.mark.parametrize("example", sorted(file.stem for file in folder.ENVIRONMENTS.glob("*.yaml")))
def test_the_defaults_are_the_values_that_deploy_would_send(init, one_file, tmp_path, example):
    init(example=example, cloud_images=["Debian 12"])
    expected = parameters.with_defaults(parameters.read([tmp_path / folder.ENVIRONMENT], SCHEMA), SCHEMA)
    defaults = {name: one["default"] for name, one in one_file()["parameters"].items() if name in SCHEMA}
    for name in (name for name in SCHEMA if SCHEMA[name]["type"] == "comma_delimited_list"):
        expected[name] = ",".join(expected[name])
    assert defaults == expected


def test_init_again_takes_up_an_edit(init, one_file):
    assert "after an edit run\n  condor-mesos init" in init().stdout
    init(
        "number_of_slaves: 0",
        "shared_homes: no",
        "cvmfs_repositories: []",
        "tags: [a, b]",
        "data_volume_size: 1 TB",
        "network: 0123",
        "pools: {cpu: {flavor: größe, min: 0}}",
    )
    expected = {
        "number_of_slaves": 0,
        "shared_homes": False,
        "cvmfs_repositories": "",
        "tags": "a,b",
        "data_volume_size": 1024,
        "network": "0123",
        "pools": {"cpu": {"flavor": "größe", "min": 0}},
    }
    assert {name: fields(one_file())[name]["default"] for name in expected} == expected


def test_the_form_asks_for_what_is_blank_and_has_no_menu_of_ids(init, one_file):
    init()
    form = fields(one_file())
    assert [name for name, declared in form.items() if "default" not in declared] == ["ssh_key_name", "server_image"]
    assert "custom_constraint" not in str(form)


def test_a_lists_limit_holds_for_heat_and_not_for_the_fields_characters(init, one_file):
    init()
    first, *_, last = (one["length"]["max"] for one in fields(one_file())["allowed_cidrs"]["constraints"])
    assert first == 20
    assert last > first * len("255.255.255.255/32,")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("extra_worker_config", '"A = 1\\nB = 2"', "A = 1\nB = 2"),
        ("cloud_ca_certificate", "", ""),
        ("ams_repo_public_key", '"a\\nb"', "a\nb"),
        ("marathon_password", '" hush "', " hush "),
        ("shared_mounts", "{/data: 'nfs:/data'}", {"/data": "nfs:/data"}),
        ("tags", '["a,b"]', ["a,b"]),
    ],
)
def test_what_a_field_would_change_or_show_has_none(init, one_file, name, text, value):
    init(f"{name}: {text}")
    template = one_file()
    assert name not in fields(template)
    assert template["parameters"][name]["default"] == value
    assert name in template["description"]


def test_a_secret_goes_only_into_a_private_file_and_init_says_so(init, one_file, tmp_path):
    assert "holds your" not in init().output
    assert "marathon_password" in fields(one_file())
    (tmp_path / folder.ONE_FILE).chmod(0o644)
    said = init("marathon_password: hush-hush").output
    assert "horizon.yaml holds your marathon_password" in said
    assert "hush-hush" not in said
    holders = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir() if "hush-hush" in file.read_text()}
    assert holders == {folder.ENVIRONMENT: 0o600, folder.ONE_FILE: 0o600}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("number_of_slave: 2", "did you mean number_of_slaves"),
        ("pools: {", "environment.yaml"),
        ("scratch_volume_size: 20", "Raise root_volume_size instead"),
    ],
)
def test_values_that_cannot_be_used_leave_no_template_with_old_ones(init, tmp_path, line, message):
    assert "to Horizon" in init().stdout
    result = init(line)
    assert message in result.stderr
    assert "there is no horizon.yaml" in result.stderr
    assert "to Horizon" not in result.stdout
    assert not (tmp_path / folder.ONE_FILE).exists()


@pytest.mark.parametrize(
    ("names", "best"),
    [
        (["Ubuntu 24.04", "Debian 13", "Debian 12", "condor-mesos"], ["Debian 12"]),
        (["Featured-Ubuntu24.04", "debian-13-genericcloud-amd64-20251201"], ["debian-13-genericcloud-amd64-20251201"]),
        (["Debian 13 (2025-12-01)", "debian_x86_64_12", "Bookworm"], ["Bookworm", "debian_x86_64_12"]),
        (["debian-12-arm64", "Debian 11 (2024-12-13)", "noble", "ubuntu-noble"], ["ubuntu-noble"]),
        (["Ubuntu 24.04", "condor-mesos"], ["condor-mesos"]),
        (["Ubuntu 22.04", "Rocky 9"], []),
    ],
)
def test_a_tested_system_is_preferred(names, best):
    assert images.preferred(names) == best


@pytest.mark.parametrize(
    ("names", "image", "warning"),
    [
        (["Ubuntu 24.04", "Debian 12"], "Debian 12", ""),
        (["Ubuntu 24.04", "Debian 13"], "Debian 13", ""),
        (["Ubuntu 24.04"], "Ubuntu 24.04", "server_image is Ubuntu 24.04. Ubuntu 24.04 is supported, but has not"),
        (["Ubuntu 24.04", "Ubuntu 24.04 GPU"], None, "server_image lists Ubuntu 24.04 and others"),
        (["Rocky 9"], None, "Upload one"),
    ],
)
def test_init_says_when_its_image_is_not_a_tested_one(init, tmp_path, names, image, warning):
    said = init(cloud_images=names).stderr
    assert yaml.safe_load((tmp_path / folder.ENVIRONMENT).read_text())["parameters"]["server_image"] == image
    assert warning in said if warning else not said
