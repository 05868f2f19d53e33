"""The one-file template, launched in real Horizon by a browser. The servers boot nothing."""

import base64
import json
from ipaddress import IPv4Address

import pytest

from condor_mesos.deploy import folder, parameters
from condor_mesos.deploy.package import compact
from condor_mesos.node import certificate
from tests import browser
from tests.cluster.rig import horizon
from tests.cluster.site import BLANK, output, refusal
from tests.harness import wait_for

PEM = certificate.self_signed("seed", IPv4Address("192.0.2.9"))
# Each of these is of a kind that Horizon's form changes, unless the template is written for it.
GIVEN = BLANK | {
    "external_network": "ext-net",
    "network_cidr": "10.99.0.0/24",
    "master_flavor": "m1.medium",
    "number_of_slaves": 0,
    "number_of_loadbalancers": 0,
    "shared_homes": False,
    "container_jobs": True,
    "allowed_cidrs": ["192.0.2.0/24", "198.51.100.0/24"],
    "tags": ["a-tag-of-more-than-forty-characters-in-all", "physics"],
    "cvmfs_repositories": [],
    "pools": {"cpu": {"flavor": "m1.small", "min": 0, "max": 2, "bootstrap": 'echo "<a> & b"\necho é\n'}},
    "settings": {"max_cores": 8},
    "extra_schedd_config": "MAX_JOBS_PER_OWNER = 10\nMAX_JOBS_SUBMITTED = 20",
    "marathon_password": " with spaces ",
    "tls_certificate": PEM,
}
TYPED = {"max_workers": "7"}


@pytest.fixture
def site(site):
    site.set(**GIVEN)
    output(site.cli("init", "."))
    return site


@pytest.fixture(scope="module")
def page(cloud):
    with horizon.serving(cloud) as address, browser.chromium() as chromium:
        page = chromium.new_page(base_url=address)
        page.set_default_timeout(120_000)
        page.goto("/auth/login/?next=/project/stacks/")
        page.fill("#id_username", "demo")
        page.fill("#id_password", "demo")
        page.click("#loginBtn")
        page.wait_for_url("**/project/stacks/")
        yield page


def launch(page, site, **typed):
    """Returns the message with which Horizon answers."""
    page.goto("/project/stacks/")
    page.get_by_role("link", name="Launch Stack").click()
    page.set_input_files("#id_template_upload", site.folder / folder.ONE_FILE)
    page.get_by_role("button", name="Next").click()
    page.fill("#id_stack_name", site.name)
    page.fill("#id_password", "demo")
    for name, text in typed.items():
        page.fill(f"[name=__param_{name}]", text)
    page.get_by_role("button", name="Launch", exact=True).click()
    return page.locator(".messages .alert, .modal .has-error").first.text_content()


def metadata(site, resource):
    return site.heat("GET", f"resources/{resource}/metadata").json()["metadata"]


def secrets_of(site):
    master, schedd = metadata(site, "master_document"), metadata(site, "schedd_document")
    return master["settings"]["marathon_password"], master["more_settings"], schedd["secrets"]["tls_certificate"]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"allowed_cidrs": ",".join(f"10.{number}.0.0/16" for number in range(21))}, "Give 1 to 20 ranges"),
        ({"server_image": "no-such-image"}, "no-such-image"),
    ],
)
def test_a_wrong_value_in_the_form_makes_no_stack(page, site, typed, message):
    assert message in launch(page, site, **typed)
    assert not site.stack()


def the_stack_has_the_users_values(page, site):
    assert "Stack creation started" in launch(page, site, **TYPED)

    def waits_for_nodes():
        stack = site.stack()
        assert stack.status != "CREATE_FAILED", stack.status_reason
        events = site.sdk.orchestration.get(f"/stacks/{site.name}/{stack.id}/events?resource_name=nodes_ready")
        return events.json()["events"]

    wait_for(waits_for_nodes, 600, interval=2)
    site.report_for_all()
    wait_for(lambda: site.stack().status == "CREATE_COMPLETE", 120, interval=1)

    schema = folder.read(site.folder)[0]["parameters"]
    expected = parameters.with_defaults(GIVEN | TYPED, schema)
    shown = site.sdk.orchestration.get_stack(site.stack().id, resolve_outputs=False).parameters
    visible = [name for name, declared in schema.items() if not declared.get("hidden")]
    assert {name: parameters.typed(name, shown[name], schema[name]) for name in visible} == {
        name: expected[name] for name in visible
    }
    assert secrets_of(site) == (GIVEN["marathon_password"], GIVEN["settings"], PEM)
    assert metadata(site, "master_document")["cvmfs"]["cvmfs_repositories"] == []
    assert metadata(site, "code")["package"] == (site.folder / folder.PACKAGE).read_text()
    assert set(site.servers()) == {"master-0", "schedd"}


def a_server_gets_the_bootstrap_program(cloud, site):
    with cloud.connect("admin") as admin:
        user_data = base64.b64decode(admin.compute.get_server(site.server_ids()["schedd"]).user_data).decode()
    files = {one["path"]: one["content"] for one in json.loads(user_data.removeprefix("#cloud-config"))["write_files"]}
    assert files["/opt/condor-mesos/bootstrap.py"] == compact((site.folder / "bootstrap.py").read_bytes()).decode()


def status_finds_the_stacks_address(site):
    """No scheduler runs on these servers, so it gets as far as asking."""
    assert site.output("dashboard")["url"].rstrip("/") in refusal(site.cli("status"))


def deploy_takes_the_stack_over_and_keeps_its_servers(site):
    servers, secrets = site.server_ids(), secrets_of(site)
    said = output(site.deploy("--yes", play=True))
    assert f'The update of {site.name}:\n  max_workers: "7" -> ""\n  No server stops\n' in said
    assert "other code" not in said
    assert (site.stack().status, site.server_ids(), secrets_of(site)) == ("UPDATE_COMPLETE", servers, secrets)


@pytest.mark.timeout(1200)
def test_a_stack_from_horizon(story):
    story(
        the_stack_has_the_users_values,
        a_server_gets_the_bootstrap_program,
        status_finds_the_stacks_address,
        deploy_takes_the_stack_over_and_keeps_its_servers,
    )
