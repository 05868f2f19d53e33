"""Submit commands in a shared home, and what users can do to their jobs' ads."""

import json
import sys

import pytest

from condor_mesos.condor import demand, inquiry, outcomes
from tests.harness import LocalPool, wait_for
from tests.integration.conftest import QUICK

ODD = ["2*10", '"text"', r'"caf\351"', "{1}", "error", "1e300", "-1", "9223372036854775807"]
# It makes each edit that the schedd allows, as condor_qedit would, in one process.
EDIT = """
import contextlib, json, sys, htcondor2
schedd = htcondor2.Schedd()
for job, name, value in json.load(sys.stdin):
    with contextlib.suppress(htcondor2.HTCondorException):
        schedd.edit([job], name, value)
"""


@pytest.fixture(scope="module")
def pool(docker, tmp_path_factory):
    pool = LocalPool(tmp_path_factory.mktemp("local"))
    try:
        yield pool.up(**QUICK, worker_runtime="docker", agents=1)
    finally:
        pool.down()


def run_in_home(pool, name, script, jobs=1, **commands):
    """Nothing but `commands` calls for file transfer. Returns the folder, once the jobs have ended."""
    pool.run("mkdir", "-p", (folder := pool.pool.home / name) / "results")
    plain = {"executable": "/bin/sh", "transfer_executable": False, "arguments": f"\"-c '{script}'\""}
    cluster = pool.submit(jobs=jobs, initialdir=folder, **plain, **commands)
    wait_for(lambda: len(pool.history(cluster)) == jobs)
    return folder


@pytest.mark.parametrize("factory", [{}, {"max_idle": 2}], ids=["at once", "factory"])
def test_each_remapped_result_arrives(pool, factory):
    remaps = {"transfer_output_remaps": '"res.txt=results/res_$(Process).txt"'}
    folder = run_in_home(pool, f"remaps{len(factory)}", "echo $(Process) >res.txt", jobs=5, **remaps, **factory)
    found = {file.name: file.read_text() for file in folder.glob("results/*")}
    assert found == {f"res_{number}.txt": f"{number}\n" for number in range(5)}


def test_a_program_of_a_shared_environment_runs_in_place_when_its_job_gets_transfer(pool):
    pool.run("mkdir", "-p", (program := pool.pool.home / "env/bin/where").parent)
    pool.run("sh", "-c", f"cat >{program}; chmod +x {program}", stdin='#!/bin/sh\necho "$0" >res.txt\n')
    remaps = {"transfer_output_remaps": '"res.txt=where.txt"'}
    cluster = pool.submit(initialdir=pool.pool.home, executable=program, arguments="", **remaps)
    wait_for(lambda: pool.history(cluster))
    assert (pool.pool.home / "where.txt").read_text() == f"{program}\n"


def test_results_reach_their_output_destination(pool):
    run_in_home(pool, "destination", "echo 42 >res.txt", output_destination=f"file://{pool.shared}/")
    assert (pool.shared / "res.txt").read_text() == "42\n"


def test_a_manifest_comes_back(pool):
    assert (run_in_home(pool, "manifest", "true", manifest_dir="kept") / "kept/environment").exists()


@pytest.mark.parametrize(
    ("commands", "transfers"),
    [
        ({}, False),
        ({"transfer_output_files": '""'}, False),
        ({"checkpoint_exit_code": 85}, False),
        ({"checkpoint_exit_code": 85, "transfer_checkpoint_files": "state"}, True),
        ({"checkpoint_exit_code": 85, "checkpoint_destination": "file:///checkpoints"}, True),
        ({"when_to_transfer_output": "ON_SUCCESS"}, True),
        ({"encrypt_output_files": "res.txt"}, True),
        ({"manifest": True}, True),
        ({"output": "/dev/null"}, False),
        ({"output": "/dev/shm/out"}, True),
        ({"starter_log": "starter.log"}, True),
    ],
    ids=str,
)
def test_a_job_leaves_the_home_only_for_a_command_that_needs_transfer(pool, commands, transfers):
    plain = {"executable": "/bin/true", "transfer_executable": False, "initialdir": pool.pool.home, "hold": True}
    (job,) = pool.queue(cluster := pool.submit(**plain, **commands))
    pool.run("condor_rm", cluster)
    assert job["FileSystemDomain"].startswith("unshared.") == transfers


@pytest.mark.parametrize(
    ("commands", "accepted", "words"),
    [
        ({}, True, "submitted to cluster"),
        ({"output_destination": "file:///results"}, False, "works only with file transfer"),
        ({"manifest": True, "max_idle": 1}, False, "works only with file transfer"),
        ({"initialdir": "/var/tmp"}, False, "Workers do not share /var/tmp."),
        ({"output": "/var/tmp/out"}, True, "stays on the worker"),
    ],
    ids=str,
)
def test_a_job_that_forbids_transfer_is_told_what_needs_it(pool, commands, accepted, words):
    plain = {"executable": "/bin/true", "initialdir": pool.pool.home, "should_transfer_files": "NO", "hold": True}
    result = pool.attempt("condor_submit", stdin=pool.description(**plain | commands))
    pool.attempt("condor_rm", "-all")
    assert (result.returncode == 0, words in result.stdout + result.stderr) == (accepted, True), result.stderr
    assert ("WARNING" in result.stderr) == ("output" in commands)


@pytest.mark.parametrize(("commands", "warned"), [({}, True), ({"transfer_executable": False}, False)], ids=str)
def test_a_job_that_would_copy_a_program_out_of_its_environment_is_warned(pool, commands, warned):
    program = pool.pool.home / "copied/bin/true"
    pool.run("install", "-D", "/bin/true", program)
    plain = {"executable": program, "initialdir": pool.pool.home, "should_transfer_files": "YES", "hold": True}
    result = pool.attempt("condor_submit", stdin=pool.description(**plain | commands))
    pool.attempt("condor_rm", "-all")
    assert (result.returncode, "add transfer_executable = false" in result.stderr) == (0, warned), result.stderr


def test_no_edit_of_a_job_or_a_factory_keeps_other_jobs_from_getting_workers(pool):
    too_large = {"request_cpus": 64}
    factory = pool.submit(jobs=100, max_materialize=2, **too_large)
    pool.run("condor_qedit", factory, "JobMaterializeLimit", "2*10")
    edits = []
    for value in ODD:
        cluster = pool.submit(jobs=10, max_materialize=1, **too_large)
        edits += [(str(cluster), name, value) for name in (*demand.FACTORY_COUNTS, *demand.JOB_STATES)]
    for names, hold in ((demand.SHAPE, False), ([*inquiry.FATE, *outcomes.JOB], True)):
        # The schedd acts on a job's status and universe itself.
        pairs = [(name, value) for name in names if name not in ("JobStatus", "JobUniverse") for value in ODD]
        cluster = pool.submit(jobs=len(pairs), hold=hold, requirements="TARGET.Cpus > 63", **too_large)
        edits += [(f"{cluster}.{number}", *pair) for number, pair in enumerate(pairs)]
    pool.run(sys.executable, "-c", EDIT, stdin=json.dumps(edits))
    assert pool.queue(f"{cluster}.0")[0]["HoldReason"] != "submitted on hold at user's request"

    pool.wait_until_empty()
    pool.finished(pool.submit())
    assert "submitted on hold" in pool.run("condor-mesos", "why")
    assert "64 cores" in pool.run("condor-mesos", "why", factory)
    assert "Traceback" not in pool.log()
    pool.run("condor_rm", "-all")
