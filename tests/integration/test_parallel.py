"""Parallel jobs, on a pool of four cores that starts with no worker."""

import contextlib
import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from condor_mesos.local import install
from tests import mpi, programs
from tests.harness import HELD, RUNNING, LocalPool, wait_for
from tests.integration.conftest import QUICK, require

NEW_NETWORK = 0x40000000
LAUNCH = "exec condor-mesos-launch"


@contextlib.contextmanager
def own_network():
    """Open MPI listens on every interface, and its daemons need one besides loopback."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as before:
        assert libc.unshare(NEW_NETWORK) == 0
        try:
            links = (
                "link set lo up\nlink add v0 type veth peer name v1\naddr add 198.51.100.1/24 dev v0\nlink set v0 up\n"
            )
            subprocess.run(["ip", "-batch", "-"], input=links + "link set v1 up\n", text=True, check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), NEW_NETWORK) == 0


@pytest.fixture
def stopped(docker, tmp_path_factory):
    require(os.geteuid() == 0, "needs root, for a network of its own")
    require(all(map(shutil.which, ("micromamba", "gcc", "ip"))), "needs micromamba, gcc and ip, for Open MPI")
    install.install(), install.install_image(), install.install_docker()
    return LocalPool(tmp_path_factory.mktemp("local"))


@pytest.fixture
def open_mpi(stopped):
    return mpi.install(stopped.shared / "mpi", stopped.folder / "mamba")


@pytest.fixture
def pool(stopped, open_mpi):
    """Its network has no route out, so everything is installed before."""
    pool = stopped
    with own_network():
        try:
            yield pool.up(**QUICK, agents=2, agent_cpus=2, schedulers=3, default_memory=200)
            assert "Caught signal" not in (pool.directory / "log/SchedLog").read_text()
        finally:
            pool.down()


def gang(pool, body, members, **commands):
    streams = {"output": "$(Cluster).$(Node).out", "error": "$(Cluster).$(Node).err"}
    return pool.submit(body, universe="parallel", machine_count=members, **streams | commands)


def ended(pool, cluster):
    job = wait_for(lambda: pool.history(f"{cluster}.0"), 90, interval=0.5)[0]
    return job["ExitCode"], job["NumShadowStarts"]


def held(pool, cluster, starts):
    """The reason, once the job is held after that many starts."""
    reasons = f"ClusterId == {cluster} && JobStatus == {HELD} && NumShadowStarts == {starts}"
    return wait_for(lambda: pool.run("condor_q", "-constraint", reasons, "-af", "HoldReason"), interval=0.5)


def why(pool, cluster):
    return json.loads(pool.run("condor-mesos", "why", cluster, "--json"))["answers"][0]


def kill_the_leader(pool):
    pool.kill(pool.status()["leader"]["name"], signal.SIGKILL)


def a_gang_that_can_never_fit_starts_nothing(pool):
    """It stays in the queue, where it must keep no later one waiting."""
    large = gang(pool, "true", 5)
    answer = wait_for(lambda: (found := why(pool, large))["code"] == "no_match" and found)
    assert "machine_count is 5, and the pool can run no more than 4" in answer["cause"]
    assert not pool.launched()


def the_example_runs_once_through_two_failovers_and_a_restart_of_the_schedd(pool, open_mpi):
    folder = mpi.build(open_mpi, pool.pool.home / "mpi")
    script = (folder / "run.sh").read_text()
    (folder / "run.sh").write_text(
        script.replace("exec ", pool.script("gate").read_text().partition("\n")[2] + "exec ")
    )
    shutil.chown(folder, pool.pool.home.owner())
    pool.run("sh", "-ec", f"cd {folder}; PATH={open_mpi}/bin:$PATH condor_submit job.sub")
    workers = wait_for(lambda: pool.stored_workers(), interval=0.05)
    kill_the_leader(pool)
    assert len(workers) == 3 and not pool.start_times()
    wait_for(lambda: len(pool.start_times()) == 3 and len(pool.workers("running")) == 3)
    kill_the_leader(pool)
    schedd = pool.process("schedd")
    pool.kill("schedd", signal.SIGQUIT)
    wait_for(lambda: pool.process("schedd").pid != schedd.pid and pool.queue(2)[0]["JobStatus"] == RUNNING)
    wait_for(lambda: not pool.problems())
    pool.open_gate()
    assert ended(pool, 2)[0] == 0 and len(pool.start_times()) == 3
    assert sorted((folder / "mpi.0.out").read_text().splitlines()) == mpi.sums(3)
    assert set(pool.launched()) == workers
    pool.wait_until_empty()

    (job,) = pool.history(2)
    seconds = job["CompletionDate"] - job["JobCurrentStartDate"]
    usage = lambda: json.loads(pool.run("condor-mesos", "usage", "--json"))["total"]["core_hours"]  # noqa: E731
    wait_for(lambda: 3600 * usage() == pytest.approx(3 * seconds, abs=6))


def gangs_that_do_not_fit_together_take_turns_and_those_that_do_start_together(pool, open_mpi):
    program = pool.pool.home / "mpi/allreduce"
    in_sandboxes = gang(
        pool, f"{LAUNCH} {open_mpi}/bin/mpirun ./allreduce", 2, request_cpus=2, transfer_input_files=program
    )
    meet = programs.python("""import os, socket, time
rank, count, place = os.environ["PET_NODE_RANK"], int(os.environ["PET_NNODES"]), os.environ["PET_MASTER_ADDR"]
place = place, int(os.environ["PET_MASTER_PORT"])
if rank == "0":
    server = socket.create_server(place)
    print(sorted(server.accept()[0].recv(9).decode() for _ in range(count - 1)))
else:
    while (own := socket.socket()).connect_ex(place):
        time.sleep(0.1)
    own.send(rank.encode())""")
    script = shutil.copy(pool.script(meet), pool.shared)
    pairs = [gang(pool, f"{LAUNCH} {script}", 2) for _ in range(2)]
    assert [ended(pool, job) for job in (in_sandboxes, *pairs)] == [(0, 1)] * 3
    assert sorted(pool.output(in_sandboxes).splitlines()) == mpi.sums(4)
    assert [pool.output(job) for job in pairs] == ["['1']\n"] * 2


def a_members_failure_ends_the_job_and_a_second_run_gets_new_workers(pool):
    body = f"""{LAUNCH} sh -c '[ $NODE_RANK = 1 ] && exit 7; exec sleep 600'"""
    job = gang(pool, body, 2, on_exit_remove="NumShadowStarts > 1")
    assert ended(pool, job) == (7, 2)
    assert "member 1 ended with status 7" in (pool.folder / f"{job}.0.err").read_text()


def files_of_other_members_come_back_whole_and_one_that_ends_early_fails_the_job(pool):
    files = {"should_transfer_files": "YES"}
    late = gang(pool, f"{LAUNCH} true | cat\n[ $_CONDOR_PROCNO = 0 ] || head -c 50M /dev/zero >part", 2, **files)
    early = [gang(pool, f"[ $_CONDOR_PROCNO = {rank} ] && exit 3\n{LAUNCH} true", 2, **files) for rank in (0, 1)]
    assert [ended(pool, job) for job in (late, *early)] == [(0, 1), (3, 1), (1, 1)]
    assert (pool.folder / "part").stat().st_size == 50 * 2**20
    assert "member 1 ended with 3 before" in (pool.folder / f"{early[1]}.0.err").read_text()


def members_of_two_sizes_start_together_and_one_past_its_memory_holds_the_job(pool):
    body = f"[ $_CONDOR_PROCNO = 0 ] && exec sleep 600\nsleep 3\n{programs.holds(300)}"
    first = pool.description(body, universe="parallel", machine_count=1)
    job = re.search(r"cluster (\d+)", pool.run("condor_submit", stdin=first + "request_memory = 200\nqueue\n"))[1]
    assert "memory limit of 200" in held(pool, job, 1)
    pool.wait_until_empty()


def a_program_that_cannot_start_holds_the_job_after_each_release(pool):
    nobody = pool.description(universe="parallel", machine_count=0)
    assert "Set machine_count to 1 or more" in pool.attempt("condor_submit", stdin=nobody).stderr
    job = gang(pool, "true", 2, executable="/nowhere", transfer_executable=False)
    assert "/nowhere" in held(pool, job, 1)
    pool.run("condor_release", job)
    assert "/nowhere" in held(pool, job, 2)


def a_job_with_no_request_outgrows_its_memory_and_runs_again_with_more(pool):
    body = f"[ $_CONDOR_PROCNO = 1 ] && exec sleep 600\nsleep 3\n{programs.holds(300)}"
    commands = {"request_memory": "", "+ParallelShutdownPolicy": '"WAIT_FOR_NODE0"'}
    assert ended(pool, gang(pool, body, 2, **commands)) == (0, 2)
    pool.wait_until_empty()


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("pool")
def test_parallel_jobs(story):
    story(
        a_gang_that_can_never_fit_starts_nothing,
        the_example_runs_once_through_two_failovers_and_a_restart_of_the_schedd,
        gangs_that_do_not_fit_together_take_turns_and_those_that_do_start_together,
        a_members_failure_ends_the_job_and_a_second_run_gets_new_workers,
        files_of_other_members_come_back_whole_and_one_that_ends_early_fails_the_job,
        members_of_two_sizes_start_together_and_one_past_its_memory_holds_the_job,
        a_program_that_cannot_start_holds_the_job_after_each_release,
        a_job_with_no_request_outgrows_its_memory_and_runs_again_with_more,
    )
