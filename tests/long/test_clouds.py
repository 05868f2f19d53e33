"""The guide's steps on clouds that restrict a project, and what `check` says of each way that cannot work there."""

import contextlib
import json
import re

import pytest

from tests.cluster import compact, terraform, traits
from tests.cluster.rig.plane.layout import ADDRESS, PORTS
from tests.cluster.site import output, refusal

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def trait(site):
    """Enters one, which ends before the site is cleared but after its cluster has been destroyed."""
    with contextlib.ExitStack() as stack:
        yield lambda make, **options: stack.enter_context(make(site.cloud, **options))
        site.cli("destroy", "--force", "--yes", "--delete-data")


def follow_the_guide(site, example, image):
    """`init` and the one edit that this cloud leaves to the user. Returns the file of values."""
    said = site.cli("init", "pool", f"--example={example}")
    output(said)
    (file,) = (path for name in ("environment.yaml", "*.tfvars") for path in site.folder.glob(f"pool/{name}"))
    text = file.read_text().replace("server_image:", f"server_image: {image}")
    file.write_text(text.replace('server_image = ""', f'server_image = "{image}"'))
    assert (file.suffix == ".tfvars") == ("made with Terraform" in said.stderr)
    return file


def findings(site, folder):
    found = json.loads(site.cli("check", folder, "--json").stdout)
    return " ".join(found["problems"]), " ".join(found["warnings"])


def test_no_router_is_allowed(site, trait):
    trait(traits.no_router)
    site.set(ssh_key_name="test", server_image="blank", external_network="ext-net")
    assert "Set network to one that is there already: private." in findings(site, ".")[0]
    assert 'network: "private"' in follow_the_guide(site, "elastic", "blank").read_text()
    output(site.deploy("pool", play=True))


def test_8_cores_and_8_instances(site, trait):
    trait(traits.compute_quota, cores=8, instances=8)
    site.set(ssh_key_name="test", server_image="blank", network="private", number_of_masters=3)
    assert re.search("needs 13 cores, and the quota leaves 8 of 8.*`compact`", findings(site, ".")[0])
    follow_the_guide(site, "elastic", "blank")
    assert "needs 44 cores, and the quota leaves 8 of 8" in output(site.deploy("pool", play=True))


def test_volumes_are_bound_to_zones(site, trait):
    trait(traits.zones)
    site.set(ssh_key_name="test", server_image="blank", network="private")
    assert "Set availability_zone to one of: north, south." in findings(site, ".")[1]
    file = follow_the_guide(site, "minimal", "blank")
    file.write_text(file.read_text() + "  scratch_volume_size: 1\n")
    output(site.deploy("pool", play=True))
    assert [(one.availability_zone, one.status) for one in site.sdk.block_storage.volumes()] == [
        ("north", "in-use")
    ] * 2


def grows(site):
    script = "executable = /bin/uname\ntransfer_executable = false\narguments = -n\noutput = out\nlog = log\nqueue"
    run = f"rm -f out; echo '{script}' | condor_submit >&2; condor_wait -wait 600 log >&2; cat out"
    return output(site.cli("ssh", "schedd", input=run)).splitlines()[-1].startswith("cpu-")


def plain_requests(site):
    """From the nodes to the cloud, without TLS."""
    flows = site.cloud.connections()
    return {flow for flow in flows if flow.destination == ADDRESS != flow.source and flow.port in PORTS.values()}


def test_a_credential_that_cannot_make_a_trust_behind_tls_and_with_zones(site, trait):
    """The nodes' image is prebuilt, and the leader makes the pool's own from it."""
    site.environment = terraform.offline(site.folder, site.by_credential()) | trait(traits.tls)
    trait(traits.zones)
    site.cloud.forget_connections()
    site.set(ssh_key_name="test", server_image="blank", network="private")
    assert re.search("cannot make the trust that Heat needs.*init --terraform", findings(site, ".")[0])
    assert "init --terraform" in refusal(site.cli("deploy", "--no-check"))
    before, file = site.inventory(), follow_the_guide(site, "compact", "prebuilt")
    file.write_text(file.read_text().replace("max = 10", 'max = 10, zones = ["south"], scratch_volume_size = "1 GB"'))
    output(site.cli("deploy", "pool"))
    assert grows(site)
    assert {one.availability_zone for one in site.sdk.block_storage.volumes()} == {"north", "south"}
    assert not plain_requests(site)
    output(site.cli("destroy", "--force", "--yes", "--delete-data"))
    assert (site.inventory(), [*site.sdk.block_storage.volumes()]) == (before, [])


def test_no_heat_and_a_new_cluster_on_the_old_volume(site, trait):
    trait(traits.no_heat)
    site.environment = terraform.offline(site.folder, site.environment)
    site.set(ssh_key_name="test", server_image="blank", network="private")
    assert re.match("The cloud has no Heat.*init --terraform", findings(site, ".")[0])
    file = follow_the_guide(site, "compact", "prebuilt")
    file.write_text(file.read_text() + "settings = { build_images = false }\n")
    assert "Made the application credential" in output(site.cli("deploy", "pool"))
    output(site.cli("ssh", "schedd", "--", "echo kept >file"))
    volume = output(site.cli("destroy", "--yes")).split()[-1]
    assert site.credentials() == []
    file.write_text(file.read_text() + f'data_volume_id = "{volume}"\n')
    output(site.cli("deploy", "pool"))
    assert output(site.cli("ssh", "schedd", "--", "cat file")) == "kept"


def test_a_compact_stack_behind_tls_with_a_private_authority(site, trait):
    site.environment |= trait(traits.tls)
    site.cloud.forget_connections()
    file = follow_the_guide(site, "compact", "prebuilt")
    file.write_text(file.read_text() + "  settings: {build_images: false}\n")
    output(site.deploy("pool"))
    assert set(site.servers()) == {"schedd"}
    assert grows(site)
    compact.users_and_jobs_reach_neither_the_control_ports_nor_the_credential(site)
    assert not plain_requests(site)
    before = site.server_ids()["schedd"]
    output(site.deploy("pool", "--replace=schedd"))
    assert site.server_ids()["schedd"] != before and grows(site)
