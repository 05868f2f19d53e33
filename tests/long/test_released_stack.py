"""A stack of the first release, with a user, queued jobs and a busy elastic VM, takes today's templates and code."""

import json

import pytest

from condor_mesos.local import install
from tests.cluster import accounts, image
from tests.cluster.rig.mirror import Mirror
from tests.cluster.rig.plane.layout import ADDRESS
from tests.cluster.site import BOOTED, SMALLEST, output
from tests.compat import release
from tests.harness import wait_for

SETTINGS = {"machine_idle_timeout": 5, "spare_cores": 0}
SOURCES = {"mesos_source": "apache", "condor_source": "debian", "consul_source": "legacy"}
IMAGE = "localhost/worker"


@pytest.fixture
def pools(cloud, archive):
    """The test cloud has no registry, so each VM imports the local pool's worker image."""
    with Mirror(archive.parent, ADDRESS).serving() as server:
        yield {
            "cpu": {
                "flavor": "m1.medium",
                "bootstrap": f"curl -fsS {server.url}/{archive.name} | docker import - {IMAGE}",
            }
        }


@pytest.fixture(scope="session")
def archive():
    return install.install_image()[1]


def of_pool(site):
    return {vm["name"] for vm in site.status().get("vms", []) if vm["pool"] == "cpu"}


@pytest.mark.timeout(2400)
def test_its_vm_is_taken_over_with_its_job_and_the_pool_then_shrinks_to_zero(site, cloud, pools, tmp_path_factory):
    released = release.extract(tmp_path_factory.mktemp("release") / "tree")
    release.python(released, "-m", "condor_mesos", "init", old := site.folder / "released", check=True)
    credential = site.sdk.identity.create_application_credential(site.sdk.current_user_id, site.name)
    site.set(**BOOTED | SMALLEST | SOURCES, pools=pools, settings=SETTINGS)
    site.set(application_credential_id=credential.id, application_credential_secret=credential.secret)
    site.set(worker_image=IMAGE)
    site.create(old / "cluster.yaml")
    output(site.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := site.folder / "ada"))
    add = ("user", "add", "ada", f"--key={key}.pub", f"--token-file={key}.token")
    release.python(released, "-m", "condor_mesos", *add, variables=site.environment, check=True)
    ada = {"user": "ada", "key": key}
    held = site.submit("held", "cat /home/ada/thesis", "hold = true", **ada)
    output(site.ssh("echo mine >thesis", **ada))
    job = site.submit("old", "until [ -e /tmp/open ]; do sleep 0.5; done; echo through", "request_cpus = 2")
    site.wait_until_running("old", 300)
    (vm,), before = of_pool(site), site.server_ids()

    def released_total():
        ask = "from condor_mesos.cli.operate import client; from pathlib import Path; import json; "
        ask += "print(json.dumps(client(Path('/etc/condor-mesos/settings.yaml')).call('GET', 'usage')['users']))"
        users = json.loads(output(site.node("schedd").run("/opt/condor-mesos/venv/bin/python", "-c", ask)))
        return 3600 * sum(user["used_core_hours"] for user in users)

    wait_for(lambda: released_total() > 140, 180, interval=5)
    with Mirror(cloud.prebuilt.resolve().with_name(image.MIRROR), ADDRESS).serving() as mirror:
        site.set(mirror=mirror.url)
        output(site.deploy())
        output(site.cli("upgrade"))
        site.submit("new", "echo ran", "request_cpus = 2")
        assert site.result("new", 600) == "ran"
        output(site.ssh(f"condor_release {held}", **ada))
        assert site.result("held", 600, **ada) == "mine"
        assert before.items() <= site.server_ids().items()
        output(site.node(vm).run("sh", "-ec", "docker exec $(docker ps --quiet) touch /tmp/open"))
        assert (site.result("old"), site.job(job, "NumJobStarts")) == ("through", "1")
        wait_for(lambda: [one for one in site.sdk.image.images() if one.tags], 600, interval=5)
        wait_for(lambda: set(site.servers()) == {"master-0", "schedd"}, 300, interval=2)
        # The job's time is the release's total until the upgrade, and the ledger's own from then on.
        assert accounts.used(site) == pytest.approx(accounts.in_history(site), abs=60)
