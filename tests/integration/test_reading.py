"""Whatever one job, one user or the schedd does, the next job is read and gets its worker."""

import contextlib
import signal
import threading
import time
from pathlib import Path

import pytest

from condor_mesos.condor.tokens import Signer
from condor_mesos.errors import UnavailableError
from condor_mesos.local.install import install
from condor_mesos.web.client import Client
from tests.harness import LocalPool, wait_for
from tests.integration.conftest import QUICK

# The faults that these guard against cost half a minute. `make bench ONLY=crowded_queue` measures the real delay.
AT_ONCE = 12


@pytest.fixture(scope="module")
def shared_pool(docker, tmp_path_factory):
    pool = LocalPool(tmp_path_factory.mktemp("local"))
    try:
        yield pool.up(**QUICK, worker_runtime="docker", agents=2, agent_cpus=2)
    finally:
        pool.down()


@pytest.fixture
def pool(shared_pool):
    yield shared_pool
    shared_pool.attempt("condor_rm", "-all")
    wait_for(lambda: not shared_pool.status()["jobs"]["idle"])
    shared_pool.wait_until_empty()


def seconds_to_a_worker(pool):
    before, cluster = len(pool.launched()), pool.submit()
    began = time.monotonic()
    wait_for(lambda: len(pool.launched()) > before)
    seconds = time.monotonic() - began
    pool.finished(cluster)
    return seconds


def test_a_job_that_avoids_its_last_worker_starts_one_before_and_after_the_pools_ad_is_known(pool):
    for _ in range(2):
        pool.finished(pool.submit(requirements="TARGET.Name =!= LastMatchName1", match_list_length=2))
        pool.wait_until_empty()


def test_a_factory_whose_limit_is_an_expression_hides_no_other_job(pool):
    factory = pool.submit(jobs=100, max_materialize=2, request_cpus=64)
    pool.run("condor_qedit", factory, "JobMaterializeLimit", "2*10")
    pool.finished(pool.submit())
    assert "stale" not in pool.problems()


def test_a_schedd_that_has_stalled_is_read_again_at_once(pool):
    (schedd := pool.process("schedd")).send_signal(signal.SIGSTOP)
    try:
        pool.let_passes_go_by(3.5)
    finally:
        schedd.send_signal(signal.SIGCONT)
    assert seconds_to_a_worker(pool) < AT_ONCE


def test_thousands_of_requests_that_fit_nothing_and_a_flood_of_questions_hold_up_no_job(pool):
    hopeless = pool.submit(jobs=3000, request_memory="1000000 + $(Process)")
    wait_for(lambda: len(pool.status()["waiting"]) == 3000)
    done, answers = threading.Event(), []

    def ask(job):
        while not done.wait(0.2):
            with contextlib.suppress(UnavailableError):
                answers.append(len(Client(pool.settings).why(job)["answers"]))

    askers = [threading.Thread(target=ask, args=(f"{hopeless}.{n}" if n % 2 else "",)) for n in range(20)]
    for asker in askers:
        asker.start()
    try:
        assert seconds_to_a_worker(pool) < AT_ONCE
    finally:
        done.set()
        for asker in askers:
            asker.join()
    assert max(answers) == 101
    # A request waits under another code until its turn has come to be compared with the workers.
    wait_for(lambda: [group["code"] for group in pool.status()["waiting"]] == ["no_match"] * 3000)
    shown = pool.run("condor-mesos", "status")
    assert len(shown.splitlines()) <= 24 and "2,996 more groups" in shown


def test_an_ad_that_only_a_workers_master_has_left_is_removed(pool):
    pool.let_passes_go_by(2)
    ad = 'MyType = "DaemonMaster"\nName = "wn-gone@pool"\nMyAddress = "<127.0.0.1:9>"\nCondorMesosWorker = "wn-gone"\n'
    ad += f'CondorMesosCluster = "{pool.settings.cluster_name}"\n'
    signer = Signer(Path(pool.settings.condor_signing_key_file), pool.settings.condor_trust_domain)
    token = pool.pool.hand_over(pool.pool.write("worker-tokens/token", signer.for_worker("wn-gone") + "\n"))
    token.chmod(0o600)
    as_worker = {
        "_CONDOR_SEC_TOKEN_DIRECTORY": str(token.parent),
        "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
    }
    (scheduler := pool.process("scheduler-1")).children()[0].suspend()
    try:
        pool.run(install().condor / "sbin/condor_advertise", "UPDATE_MASTER_AD", "-", stdin=ad, env=as_worker)
        wait_for(lambda: pool.leftovers() == {"collector": 1})
    finally:
        scheduler.children()[0].resume()
    pool.wait_until_empty()


def test_the_ad_of_an_image_that_comes_back_is_learned_again_at_once(pool_of):
    pool = pool_of(agents=2, agent_cpus=2, cpu_x_wn=1, ram_x_wn=256)
    first, second = pool.settings.worker_image, "condor-mesos-worker:other"
    pool.docker("tag", first, second)
    for image in (first, second):
        pool.up(worker_image=image).finished(pool.submit())
        pool.wait_until_empty()
    pool.up(worker_image=first).submit("gate", jobs=32, requirements="isString(TARGET.OpSysAndVer)")
    wait_for(lambda: len(pool.workers("running")) == 4)


def test_a_sweep_whose_last_jobs_lack_their_input_sets_no_agent_aside(pool_of):
    pool = pool_of(agents=3, agent_cpus=1, cpu_x_wn=1, ram_x_wn=256)
    cluster = pool.submit('number=${JOB#*.}; [ "$number" -lt 3 ] || exit 1; gate "$number"', jobs=12)
    wait_for(lambda: len(pool.starts()) == 3)
    pool.let_passes_go_by(12)
    pool.open_gate("0")
    wait_for(lambda: len(pool.history(cluster)) == 10, interval=1)
    pool.let_passes_go_by(3)
    assert pool.problems() == {}
