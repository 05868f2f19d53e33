import os
from pathlib import Path

import pytest

from tests.cluster import image, terraform
from tests.cluster.rig import horizon
from tests.cluster.rig.cloud import Cloud
from tests.cluster.site import Site
from tests.integration.conftest import require


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.timeout(900))


@pytest.fixture(scope="session")
def started_cloud(request, tmp_path_factory):
    """TEST_CLOUD names the folder of one that `tests.cluster.rig up` has started."""
    require(os.geteuid() == 0, "needs root, for the namespaces of a cloud and its nodes")
    if any(item.path.name == "test_horizon.py" for item in request.session.items):
        horizon.prepare()
    terraform.tools()
    running = os.environ.get("TEST_CLOUD")
    cloud = Cloud.attach(running) if running else Cloud.start(tmp_path_factory.mktemp("cloud"), image.prebuilt())
    yield cloud
    if not running:
        cloud.stop()


@pytest.fixture(scope="module")
def cloud(started_cloud):
    """The module's tests talk from its hub, which has no route out. A later module may need the machine's network."""
    with started_cloud.enter():
        yield started_cloud


@pytest.fixture(scope="module")
def module_site(cloud, tmp_path_factory):
    """One stack for a whole file: for one story, or for tests that each leave it as they found it."""
    yield (site := Site(cloud, tmp_path_factory.mktemp("site")))
    site.clear()


@pytest.fixture
def site(cloud, tmp_path):
    yield (site := Site(cloud, tmp_path))
    site.clear()
