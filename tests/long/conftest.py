from tests.cluster.conftest import cloud, site, started_cloud  # noqa: F401
