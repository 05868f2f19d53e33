"""Today's code finds in the release's inputs and stored records all that the release itself finds there."""

import json
import logging
import shutil
import socket
import subprocess

import pytest
from kazoo.client import KazooClient

from condor_mesos.node.zookeeper import server_config
from condor_mesos.software import cache, zookeeper
from tests.compat import compare, exceptions, probes, release


@pytest.fixture(scope="module")
def zookeeper_address(tmp_path_factory):
    jars, java, home = zookeeper.component(), zookeeper.java(), tmp_path_factory.mktemp("zookeeper")
    cache.ensure(jars, *java.needs)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        host, port = free.getsockname()
    (config := home / "zoo.cfg").write_text(server_config(home, host, port))
    with (home / "log").open("w") as log:
        server = subprocess.Popen([*zookeeper.command(java.path, jars.folder), config], stdout=log, stderr=log)
    try:
        logging.getLogger("kazoo").setLevel(logging.ERROR)  # It warns at every try until the server listens.
        client = KazooClient(f"{host}:{port}", connection_retry={"max_tries": -1, "max_delay": 0.5})
        client.start(timeout=90)
        client.stop()
        client.close()
        yield f"{host}:{port}"
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="module")
def findings(released, today, zookeeper_address, tmp_path_factory):
    """What each probe reads under the release, and under today's code."""
    scratch = tmp_path_factory.mktemp("probes")
    samples, untouched, answers = scratch / "samples", scratch / "untouched", scratch / "answers.json"

    def run(tree, step):
        variables = {probes.ZOOKEEPER_VARIABLE: zookeeper_address}
        arguments = ("-m", probes.__name__, step, samples, answers)
        release.python(tree, *arguments, variables=variables, stdout=subprocess.DEVNULL, check=True)
        return json.loads(answers.read_text())

    def read(tree):
        """Records hold their own paths, and reading may change them, so each reader gets a new copy in one place."""
        shutil.copytree(untouched, samples, symlinks=True)
        found = run(tree, "read")
        shutil.rmtree(samples)
        return found

    written = run(released, "write")
    samples.rename(untouched)
    return written, read(released), read(today)


@pytest.mark.parametrize("probe", probes.NAMES)
def test_nothing_is_lost(probe, findings):
    steps = ("The release cannot write the sample", "The release cannot read it", "Today's code cannot read it")
    for step, answers in zip(steps, findings, strict=True):
        if "error" in answers[probe]:
            pytest.fail(f"{step}:\n{answers[probe]['error']}", pytrace=False)
    _, old, new = (answers[probe]["value"] for answers in findings)
    assert old, "The probe found nothing to compare"
    compare.require_none(probe, compare.losses(old, new))


def test_every_excused_difference_names_a_check():
    checks = tuple(f"{name}: " for name in ("python", "template", *probes.NAMES))
    assert [entry for entry in exceptions.DIFFERENCES if not entry.startswith(checks)] == []
