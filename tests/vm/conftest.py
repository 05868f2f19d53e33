import os

import pytest

from tests.cluster.rig.cloud import Cloud
from tests.vm import image

pytest.register_assert_rewrite("tests.vm.storage")


@pytest.fixture(scope="session")
def cloud(tmp_path_factory):
    """Its image `prebuilt` boots VMs. Every test talks from its hub."""
    assert os.geteuid() == 0, "Only root can run the test cloud."
    cloud = Cloud.start(tmp_path_factory.mktemp("cloud"), image.write(tmp_path_factory.mktemp("image")))
    with cloud.enter():
        yield cloud
    cloud.stop()
