from pathlib import Path

import pytest

from tests.cluster.conftest import cloud, site, started_cloud  # noqa: F401


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.long)
