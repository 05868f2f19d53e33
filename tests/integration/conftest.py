import os

import pytest

from tests.harness import LocalPool, docker_is_possible

QUICK = {"worker_idle_timeout": 2, "zookeeper_session_timeout": 4}


def require(possible, reason):
    """CI never skips."""
    if not possible and "CI" not in os.environ:
        pytest.skip(reason)
    assert possible, reason


@pytest.fixture(scope="session")
def docker():
    require(docker_is_possible(), "needs a Docker engine, or root to start one")


@pytest.fixture
def root():
    require(os.geteuid() == 0, "needs root, for a Docker engine of the pool's own")


@pytest.fixture
def new_pool(tmp_path_factory):
    """Starts pools, and stops them after the test, whose report then holds the schedulers' logs."""
    pools = []

    def make(**options):
        pools.append(pool := LocalPool(tmp_path_factory.mktemp("local")))
        return pool.up(**QUICK | options)

    yield make
    for pool in pools:
        for log in pool.directory.glob("log/scheduler-*.log"):
            print(log, log.read_text()[-3000:], sep="\n")
        pool.down()


@pytest.fixture
def pool_of(docker, new_pool):
    """Pools whose workers run in Docker."""
    return lambda **options: new_pool(worker_runtime="docker", **options)
