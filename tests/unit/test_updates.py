"""`check` and `deploy` on a stack that exists, through the real command line and a stand-in for Heat's client."""

import json
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml
from click.testing import CliRunner
from heatclient import exc

from condor_mesos.cli import operate
from condor_mesos.cli.main import main
from condor_mesos.cloud import login
from condor_mesos.cloud.heat.stack import SERVER, Stack
from condor_mesos.deploy import access, checks, deployment, folder, logins, parameters, progress, request
from condor_mesos.errors import CloudError, UnavailableError

SCHEMA = yaml.safe_load((folder.TEMPLATES / folder.ROOT_TEMPLATE).read_text())["parameters"]
REQUIRED = {"ssh_key_name": "key", "server_image": "noble"}
CREDENTIAL = {"application_credential_id": "old-id", "application_credential_secret": "hush-credential"}
CEPH = {"type": "ceph", "source": "store.example.org:/data"}
SECRETS = {
    "marathon_password": "hush-password",
    "tls_certificate": "hush-certificate",
    "settings": {"registry_username": "robot", "registry_password": "hush-registry"},
    "shared_mounts": {"/data": CEPH | {"secret": "hushkey"}},
}
SECRET_NAMES = {"marathon_password", "tls_certificate", "settings.registry_password", "shared_mounts./data.secret"}
SOFTWARE = [
    {"mesos_source": "clusterd", "condor_source": "htcondor", "consul_source": "hashicorp", "worker_image": ""},
    {"mesos_source": "apache", "condor_source": "debian", "consul_source": "legacy", "worker_image": "localhost/made"},
]


class Cloud:
    """One stack, with the parts of Heat's client that `deploy` uses. It notes each change, and can fail one read."""

    def __init__(self, directory):
        self.directory, self.status, self.changes = directory, "UPDATE_COMPLETE", []
        self.reads, self.failing, self.error, self.unmade, self.drained = 0, None, exc.HTTPServiceUnavailable, (), set()
        self.values = parameters.with_defaults(REQUIRED | CREDENTIAL, SCHEMA)
        self.stacks = SimpleNamespace(
            list=self.read(lambda: [SimpleNamespace(stack_name="condor-mesos", id="1")]),
            get=self.read(self.state),
            output_show=lambda _, key: {"output": {"output_value": self.read(self.outputs)()[key]}},
            update=self.update,
        )
        self.resources = SimpleNamespace(
            list=self.read(self.parts),
            metadata=self.metadata,
            mark_unhealthy=lambda *arguments: self.changes.append("mark"),
        )
        self.events = SimpleNamespace(list=self.read(list))

    def read(self, answer):
        def call(*_, **__):
            self.reads += "update" not in self.changes
            if self.reads == self.failing and "update" not in self.changes:
                raise self.error
            return answer()

        return call

    def state(self):
        def shown(name, value):
            if SCHEMA[name].get("hidden"):
                return "******"
            return (
                ",".join(value) if isinstance(value, list) else json.dumps(value) if type(value) is dict else str(value)
            )

        texts = {name: shown(name, value) for name, value in self.values.items()}
        return SimpleNamespace(stack_status=self.status, stack_status_reason="", parameters=texts)

    def outputs(self):
        password = "as given in marathon_password" if self.values["marathon_password"] else "generated"
        return {"dashboard": {"url": "", "password": password}, "login": ""}

    def documents(self):
        values, balanced = self.values, bool(self.values["number_of_loadbalancers"])
        master = {
            "settings": {"marathon_password": values["marathon_password"] or "generated", "notify": values["notify"]},
            "more_settings": values["settings"],
            "shares": {"shared_mounts": values["shared_mounts"]},
            "credential": {key: values[f"application_credential_{key}"] for key in ("id", "secret")},
        }
        found = {"code": {"package": "earlier"}, "master_document": master, "schedd_document": {"secrets": {}}}
        found["balancer_document" if balanced else "schedd_document"] = {
            "secrets": {"tls_certificate": values["tls_certificate"]}
        }
        return {name: document for name, document in found.items() if name not in self.unmade}

    def metadata(self, _, part):
        if part not in (documents := self.read(self.documents)()):
            raise exc.HTTPNotFound
        return documents[part]

    def parts(self):
        return [
            SimpleNamespace(
                resource_name=name,
                resource_type=SERVER if name == "0" else "other",
                physical_resource_id=name,
                resource_status="CREATE_COMPLETE",
                resource_status_reason="",
                links=[{"rel": "stack", "href": "/stacks/condor-mesos/1"}],
            )
            for name in ("reports", "0", *self.documents())
        ]

    def update(self, _, **order):
        self.changes.append("update")
        base = self.values if order.get("existing") else parameters.with_defaults({}, order["template"]["parameters"])
        self.values, self.status = base | order["parameters"], "UPDATE_COMPLETE"

    def make_credential(self, *_, **__):
        self.changes.append("credential")
        return SimpleNamespace(id="new-id", secret="new-secret")

    def api(self, stack):
        """Like the real one, it needs a document. Its leader has one idle agent, and then misses it."""
        stack.metadata("schedd_document")
        machine = {"name": "agent-0", "state": "inactive" if "update" in self.changes else "ready"}
        status = {"machines": [machine], "workers": [], "jobs": {"stale": False}}
        levers = {"drain/agent-0": self.drained.add, "undrain/agent-0": self.drained.discard}
        return SimpleNamespace(status=lambda: status, call=lambda _, path: levers[path]("agent-0"))

    def run(self, *command, **given):
        (self.directory / folder.ENVIRONMENT).write_text(yaml.safe_dump({"parameters": REQUIRED | given}))
        return CliRunner().invoke(main, [*command, str(self.directory)])

    def deploy(self, *flags, **given):
        self.changes.clear()
        result = self.run("deploy", *flags, **given)
        assert result.exit_code == 0, result.output
        return result.output

    def set_defaults(self, defaults):
        template = yaml.safe_load((path := self.directory / folder.ROOT_TEMPLATE).read_text())
        for name, default in defaults.items():
            template["parameters"][name]["default"] = default
        path.write_text(json.dumps(template, default=str))


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    monkeypatch.setattr(folder.package, "text", lambda: "later")
    monkeypatch.setattr(yaml, "safe_load", lambda text: yaml.load(text, yaml.CSafeLoader))  # It is ten times as fast.
    folder.write(tmp_path, "minimal", {})
    made, sdk = Cloud(tmp_path), mock.MagicMock()
    sdk.identity.create_application_credential = made.make_credential
    sdk.compute.servers.return_value = [SimpleNamespace(id="0", name="", status="ACTIVE", addresses={}, metadata={})]
    made.session = SimpleNamespace(
        heat=made,
        sdk=sdk,
        by_credential=False,
        has_heat=True,
        auth_url="",
        ca_file=None,
        credential=("", ""),
        user_id="",
        project_id="",
        region="",
    )
    monkeypatch.setattr(login, "log_in", lambda _: made.session)
    monkeypatch.setattr(checks, "check", lambda _: checks.Findings([], []))
    monkeypatch.setattr(access, "api", made.api)
    return made


@pytest.mark.parametrize("command", ["check", "deploy"])
def test_a_saved_environment_is_refused_with_a_fix_for_each_mask(cloud, command):
    hidden = [name for name, declared in SCHEMA.items() if declared.get("hidden")]
    saved = {"parameters": REQUIRED | dict.fromkeys(hidden, "******"), "resource_registry": {"resources": {}}}
    (file := cloud.directory / "saved.yaml").write_text(yaml.safe_dump(saved | {"parameter_defaults": {}}))
    result = cloud.run(command, f"--environment={file}")
    assert (result.exit_code, cloud.changes) == (1, [])
    assert all(f"{name} is ******" in result.output for name in hidden)
    assert "`deploy` keeps the stack's own" in result.output


@pytest.mark.parametrize("form", [dict, json.dumps])
def test_a_mask_inside_a_map_is_refused(cloud, form):
    result = cloud.run("deploy", shared_mounts=form({"/data": {"source": "a:/b", "secret": "******"}}))
    assert (result.exit_code, cloud.changes) == (1, [])
    assert "shared_mounts./data.secret is ******" in result.output


def test_every_hidden_parameter_is_where_the_preview_looks_for_it():
    resources = yaml.safe_load((folder.TEMPLATES / folder.ROOT_TEMPLATE).read_text())["resources"]
    assert {name for name, declared in SCHEMA.items() if declared.get("hidden")} == {*request.HIDDEN, "update_id"}
    for name, paths in request.HIDDEN.items():
        for part, *keys in (path.split(".") for path in paths):
            found = resources[part]["metadata"]
            for key in keys:
                found = found[key]
            assert json.dumps({"get_param": name}) in json.dumps(found)


@pytest.mark.parametrize("balancers", [0, 2])
def test_a_secret_that_the_file_leaves_out_is_kept_until_it_is_reset(cloud, balancers):
    cloud.values |= SECRETS | (public := {"number_of_loadbalancers": balancers})
    public |= {"settings": {"registry_username": "robot"}, "shared_mounts": {"/data": CEPH}}
    before, said = dict(cloud.values), cloud.deploy(**public)
    assert "No parameter changes\n" in said and "hush" not in said
    assert {line.split()[0] for line in said.splitlines() if "keeps its hidden value" in line} == SECRET_NAMES
    assert cloud.values == before | {"update_id": mock.ANY}

    said = cloud.deploy(*(f"--reset={name}" for name in SECRET_NAMES), **public)
    assert {line.split(":")[0].strip() for line in said.splitlines() if "DROPPED" in line} == SECRET_NAMES
    assert "hush" not in said + str([cloud.values[name] for name in SECRETS])


def test_a_mounts_key_goes_with_the_mount_and_a_credentials_secret_with_its_id(cloud):
    cloud.values |= SECRETS
    assert "shared_mounts./data: the hidden value is DROPPED" in cloud.deploy(application_credential_id="old-id")
    assert (cloud.values["shared_mounts"], cloud.values | CREDENTIAL) == ({}, cloud.values)
    cloud.deploy(application_credential_id="another")
    assert cloud.values["application_credential_secret"] == ""


def test_pools_with_no_credential_are_not_called_ready(cloud):
    cloud.values |= dict.fromkeys(CREDENTIAL, "")
    pools = {"cpu": {"flavor": "small", "max": 2}}
    assert "is ready" in cloud.deploy("--no-credential")
    said = cloud.deploy("--no-credential", pools=pools)
    assert "can order no VM" in said and "is ready" not in said
    assert "is ready" in cloud.deploy(pools=pools)


def test_only_a_secret_that_the_stack_has_can_be_reset(cloud):
    cloud.values |= {"notify": "hush"}
    result = cloud.run("deploy", "--reset=password")
    assert (result.exit_code, cloud.changes) == (1, [])
    assert "no secret named password to reset. Choose one of: notify." in result.output


def test_the_preview_names_each_value_that_changes_and_shows_no_hidden_one(cloud):
    assert "No parameter changes\n" in cloud.deploy()
    said = cloud.deploy(**SECRETS, pools={"cpu": {"flavor": "small", "max": 2}})
    assert said.count("the hidden value is set") == len(SECRETS) and "hush" not in said
    assert 'pools.cpu: unset -> {"flavor": "small", "max": 2}' in said
    other = {"settings": {"registry_password": "hush-other"}, "pools": {"cpu": {"flavor": "small", "max": 3}}}
    assert cloud.deploy(**SECRETS | other).splitlines()[1:4] == [
        "  pools.cpu.max: 2 -> 3",
        "  settings.registry_password: the hidden value changes",
        '  settings.registry_username: "robot" -> unset',
    ]


def test_an_export_has_no_secret_and_deploying_it_changes_nothing(cloud, tmp_path):
    pools = {"cpu": {"flavor": "1", "cost": 0.5, "preemptible": True, "bootstrap": "echo 'é: ${a}'\n  # b\n"}}
    cloud.deploy(**SECRETS, pools=pools, ram_x_wn="1500", worker_image="", cvmfs_repositories=[], tags=["no", "1"])
    before, exported = dict(cloud.values), tmp_path / "exported"
    assert "begins an upgrade" in CliRunner().invoke(main, ["export", str(exported)]).output
    assert not [file for file in exported.iterdir() if "hush" in file.read_text()]
    assert "No parameter changes\n" in CliRunner().invoke(main, ["deploy", str(exported)]).output
    assert cloud.values == before | {"update_id": mock.ANY}
    assert "exists already" in CliRunner().invoke(main, ["export", str(exported)]).output


def test_ctrl_c_says_that_the_cloud_carries_on_and_the_next_deploy_follows_the_same_update(cloud, monkeypatch):
    def update(*arguments, **order):
        cloud.update(*arguments, **order)
        cloud.status = "UPDATE_IN_PROGRESS"

    cloud.stacks.update = update
    (cloud.directory / folder.PACKAGE).write_text(cloud.documents()["code"]["package"])
    monkeypatch.setattr(progress.time, "sleep", mock.Mock(side_effect=KeyboardInterrupt))
    result = cloud.run("deploy", max_workers="7")
    assert (result.exit_code, "The cloud carries on" in result.output) == (1, True)
    monkeypatch.setattr(progress.time, "sleep", lambda _: setattr(cloud, "status", "UPDATE_COMPLETE"))
    said = cloud.deploy(max_workers="7")
    assert ("still under way" in said, "The cluster is ready" in said, cloud.changes) == (True, True, [])


@pytest.mark.parametrize(
    ("environment", "asks_the_stack"),
    [
        ({"OS_AUTH_URL": "https://cloud.invalid"}, True),
        ({"OS_CLOUD": "campus"}, True),
        ({"OS_CLOUD": "campus", "CONDOR_MESOS_API_PORT": "1"}, False),
        ({}, False),
    ],
)
def test_with_only_a_cloud_login_a_command_asks_the_default_stack(cloud, monkeypatch, environment, asks_the_stack):
    monkeypatch.setattr(operate, "client", lambda _: cloud.api(mock.Mock()))
    CliRunner().invoke(main, ["status", "--json"], env=environment, catch_exceptions=False)
    assert bool(cloud.reads) == asks_the_stack


def test_a_rotation_says_that_a_credential_which_we_did_not_make_stays(cloud):
    result = CliRunner().invoke(main, ["credential", "rotate", "--id=own-id"], input="secret\n")
    assert "The old credential old-id was not removed" in result.output
    assert cloud.values["application_credential_id"] == "own-id"


@pytest.mark.parametrize("status", ["UPDATE_COMPLETE", "CREATE_FAILED"])
@pytest.mark.parametrize("error", [exc.HTTPServiceUnavailable, exc.HTTPNotFound])
def test_whichever_read_of_heat_fails_nothing_is_changed(cloud, status, error):
    before = cloud.values = cloud.values | {"number_of_slaves": 1, "number_of_loadbalancers": 2}
    given = {"number_of_slaves": 0, "number_of_loadbalancers": 2}
    cloud.status = status
    assert "other code" in cloud.deploy(**given)
    assert (cloud.changes, cloud.values | CREDENTIAL) == (["mark", "update"], cloud.values)

    for failing in range(1, cloud.reads + 1):
        cloud.values, cloud.status, cloud.changes = before, status, []
        cloud.reads, cloud.failing, cloud.error = 0, failing, error
        result = cloud.run("deploy", **given)
        assert (failing, result.exit_code, cloud.changes, cloud.drained) == (failing, 1, [], set())
        assert "Error: Cannot" in result.output


def test_a_rotation_makes_no_credential_before_its_last_read(cloud):
    stack = Stack(cloud.session, "condor-mesos", "1")
    cloud.events.list = mock.Mock(side_effect=exc.HTTPServiceUnavailable)
    with pytest.raises(CloudError):
        deployment.rotate(stack, None, print)
    assert cloud.changes == []


def test_a_stack_that_failed_before_its_documents_can_be_deployed_again(cloud):
    cloud.status, cloud.unmade = "CREATE_FAILED", [*cloud.documents()]
    assert "other code" not in cloud.deploy()
    assert cloud.values["application_credential_id"] == "new-id"


def test_only_a_silent_leader_or_a_missing_document_means_that_a_stack_does_not_serve(cloud, monkeypatch):
    stack, cloud.failing = Stack(cloud.session, "condor-mesos", "1"), 1
    with pytest.raises(CloudError):
        deployment.answers(stack)
    monkeypatch.setattr(access, "api", mock.Mock(side_effect=UnavailableError))
    assert not deployment.answers(stack)


@pytest.mark.parametrize(("present", "defaults"), [SOFTWARE, SOFTWARE[::-1]])
def test_a_stack_keeps_its_sources_on_every_deploy_unless_the_file_names_one(cloud, present, defaults):
    cloud.values |= present
    cloud.set_defaults(defaults)
    for _ in range(2):
        assert "_source" not in cloud.deploy()
        assert all(cloud.values[name] == present[name] for name in request.SOURCES)
    cloud.deploy(condor_source=defaults["condor_source"])
    cloud.deploy()
    assert (cloud.values["condor_source"], cloud.values["mesos_source"]) == (
        defaults["condor_source"],
        present["mesos_source"],
    )


def test_a_blank_worker_image_is_kept_and_can_be_chosen(cloud):
    cloud.values |= {"worker_image": ""}
    cloud.set_defaults({"worker_image": "localhost/made"})
    steps = [({}, ""), ({}, ""), ({"worker_image": "mine"}, "mine"), ({}, "localhost/made"), ({"worker_image": ""}, "")]
    for given, expected in steps:
        cloud.deploy(**given)
        assert cloud.values["worker_image"] == expected


def test_a_new_stack_gets_the_templates_defaults(cloud):
    cloud.stacks.list = lambda **_: []
    assert cloud.run("check").exit_code == 0
    assert request.Request(cloud.directory, [], "condor-mesos", None).order().parameters == REQUIRED


@pytest.mark.parametrize(
    ("failing", "updates", "status"),
    [([], 1, 0), (["elastic_agents-3"] * 3, 4, 0), (["elastic_agents"] * 4, 4, 1), (["schedd_document"], 1, 1)],
)
def test_an_update_is_repeated_only_if_it_fails_in_a_group_of_elastic_vms(cloud, failing, updates, status):
    def update(*arguments, **order):
        cloud.update(*arguments, **order)
        failed[:] = failing[cloud.changes.count("update") - 1 :][:1]
        cloud.status = "UPDATE_FAILED" if failed else cloud.status

    def parts(*_, **__):
        sample = vars(cloud.parts()[0]) | {"resource_status": "UPDATE_FAILED"}
        return [*cloud.parts(), *(SimpleNamespace(**sample | {"resource_name": name}) for name in failed)]

    failed, cloud.stacks.update, cloud.resources.list = [], update, parts
    result = cloud.run("deploy", max_workers="7")
    assert (cloud.changes.count("update"), result.exit_code, cloud.values["max_workers"]) == (updates, status, "7")


def test_a_heat_that_is_closed_to_the_login_leads_to_terraform(cloud):
    cloud.stacks.list = mock.Mock(side_effect=exc.HTTPForbidden)
    assert Stack.find(cloud.session, "condor-mesos") is None
    assert logins.heat_refusal(cloud.session) == "The cloud does not let this login use Heat."
