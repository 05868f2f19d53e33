"""`why`, `events`, `logs`, completion and the accounts, on one real pool that the tests take turns on."""

import contextlib
import json
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml
from click.testing import CliRunner

from condor_mesos.cli.main import main
from condor_mesos.web import relay
from condor_mesos.web.client import Client
from tests.harness import CLI, wait_for

NASTY = "\x1b[2J\x1b]0;title\x07<b>no</b>"


def answer(pool, job, code):
    """The one answer about this job, once it has that code."""
    return wait_for(
        lambda: next((one for one in Client(pool.settings).why(str(job))["answers"] if one["code"] == code), None)
    )


@contextlib.contextmanager
def following(pool, *command):
    """Gives a function that returns what the command has printed so far."""
    path = pool.folder / f"{command[0]}.txt"
    arguments = ["env", "--default-signal=INT", *CLI, *command]  # A run in the background inherits an ignored Ctrl-C.
    with path.open("w") as output:
        process = subprocess.Popen(arguments, env=pool.pool.user_environment(), stdout=output)
    try:
        yield path.read_text
    finally:
        process.send_signal(signal.SIGINT)
        status = process.wait(30)
    assert status == 0


def test_a_pool_explains_itself(pool_of, monkeypatch, tmp_path):
    """One test, since several would each get a pool of their own under xdist."""
    pool = pool_of(agents=1, agent_cpus=2, schedulers=2, worker_attributes={"Site": "north"})
    with following(pool, "events", "--follow") as told, following(pool, "status", "--watch") as watched:
        worker, running = running_and_waiting_jobs(pool)
        hopeless_jobs(pool)
        held_jobs(pool)
        mistakes(pool)
        login_users(pool, running, monkeypatch, tmp_path)
        a_living_worker(pool, worker)
        a_frozen_schedd(pool, running)
        a_failover(pool, worker)
        ended_jobs_and_workers(pool, worker, running)
        wait_for(
            lambda: (
                f"{worker} has ended" in told() and "Leader: scheduler-2" in watched() and "scheduler-1" in watched()
            )
        )
        assert told().count(f"{worker} starts on") == 1
    a_failed_start(pool)


def running_and_waiting_jobs(pool):
    with pool.pool.condor_config.open("a") as config:
        config.write("LICENCE_LIMIT = 1\n")
    pool.process("negotiator").send_signal(signal.SIGHUP)
    wait_for(lambda: pool.attempt("condor_config_val", "-negotiator", "LICENCE_LIMIT").stdout.strip() == "1")
    limited = pool.submit("gate", jobs=40, concurrency_limits="licence")
    wait_for(pool.starts)
    (worker,) = pool.workers()
    assert answer(pool, f"{limited}.0", "running")["cause"] == f"Job {limited}.0 is running on {worker}."
    wait_for(lambda: answer(pool, limited, "limit")["jobs"] == 39)
    assert f"{limited}.20" not in str(pool.status()["waiting"])  # The schedd abbreviates.
    cause = f"Job {limited}.20 waits because the concurrency limit licence (1) is reached."
    assert answer(pool, f"{limited}.20", "limit")["cause"] == cause
    wide = pool.submit(request_cpus=2)
    assert "every agent that fits them is full" in answer(pool, wide, "full")["cause"]
    pool.run("condor_rm", "-constraint", "JobStatus == 1")
    assert "was removed: via condor_rm" in answer(pool, wide, "removed")["cause"]
    return worker, limited


def hopeless_jobs(pool):
    picky = pool.submit(jobs=2, requirements="Site == MY.Wish", **{"+Wish": '"south"'})
    odd = pool.submit(requirements="HasData =?= true")
    large = pool.submit(request_cpus=64)
    boxed = pool.submit(universe="docker", docker_image="debian")
    beside = pool.submit(universe="local", requirements="false")
    aging = pool.submit(jobs=2, requirements="QDate < 0")
    deep = pool.submit(requirements=" && ".join(f'Machine == "host-{number}"' for number in range(600)))
    assert answer(pool, aging, "no_match")["jobs"] == 2
    assert "cannot be evaluated" in answer(pool, deep, "no_match")["cause"]
    pool.run("condor_rm", deep)
    found = answer(pool, f"{picky}.1", "no_match")
    assert found["offers"] == {"default": {"Site": '"north"'}}
    assert 'no worker meets Site == MY.Wish (pool default has Site = "north")' in found["cause"]
    assert "HasData = undefined" in answer(pool, odd, "no_match")["cause"]
    found = answer(pool, large, "no_match")
    assert "ask for 64 cores" in found["cause"] and "largest that fits, which is 2 cores" in found["advice"]
    found = answer(pool, boxed, "no_match")
    assert "HasDocker" in found["clause"] and "container" in found["advice"]
    assert "needs no worker" in answer(pool, beside, "elsewhere")["cause"]
    unknown = pool.attempt("condor-mesos", "why", "999")
    assert unknown.returncode == 1 and "Job 999 is neither in the queue" in unknown.stderr


def held_jobs(pool):
    asked, broken, binary = (pool.submit(jobs=jobs, hold=True) for jobs in (30, 1, 1))
    pool.run("condor_qedit", broken, "HoldReason", f'"{NASTY}"', "HoldReasonCode", "13")
    pool.run("condor_qedit", binary, "HoldReason", r'"caf\351"')
    assert answer(pool, f"{asked}.7", "held")["advice"] == f"`condor_release {asked}.7` ends the hold."
    assert NASTY in answer(pool, broken, "held")["cause"] and "caf" in answer(pool, binary, "held")["cause"]
    wait_for(lambda: sum(one["jobs"] for one in Client(pool.settings).why()["answers"] if "<b>" in one["cause"]) == 1)
    said = pool.run("condor-mesos", "why")
    print(said)
    assert "<b>no</b>" in said and not {"\x1b", "\x07"} & set(said)
    assert "30 jobs (" in said and "64 cores" in said and 'Site = "north"' in said


def mistakes(pool):
    """Each is a node of one DAG, which shows them all and, once they are removed, names the node that failed."""
    home = pool.pool.home
    for name, text in {"plain": "true", "closed": "#!/bin/sh", "lost": "#!/no/sh", "good": "#!/bin/sh"}.items():
        (home / name).write_text(f"{text}\n")
        (home / name).chmod(0o644 if name == "closed" else 0o755)
    remedies = {
        "executable = plain": "a line such as #!/bin/sh",
        "executable = closed": "chmod +x",
        "executable = lost": "is not on the worker",
        "executable = good\noutput = leaves/out": "A link that leaves",
        "executable = /bin/true\ntransfer_output_files = typo": "made no file of a name in transfer_output_files",
    }
    (outside := pool.directory / "unshared").mkdir()
    (home / "leaves").symlink_to(outside)
    for number, commands in enumerate(nodes := [*remedies, "executable = /bin/false"]):
        (home / f"{number}.sub").write_text(f"{commands}\nqueue\n")
    (home / "bad.dag").write_text("".join(f"JOB n{number} {number}.sub\n" for number in range(len(nodes))))
    quick = {"_CONDOR_DAGMAN_USER_LOG_SCAN_INTERVAL": "1"}
    said = pool.run("sh", "-c", f"cd {home}; condor_submit_dag -import_env bad.dag", env=quick)
    dag = re.search(r"cluster (\d+)", said)[1]
    wait_for(lambda: all(part in pool.run(*CLI, "why", dag) for part in ("runs a DAG", *remedies.values())), 120, 1)
    wait_for(lambda: pool.history("-constraint", 'DAGNodeName == "n5"'))
    pool.run("condor_rm", "-constraint", f"DAGManJobId == {dag} && JobStatus == 5")
    wait_for(lambda: "with exit code 1, as the DAG's node n5" in pool.attempt(*CLI, "why", f"{dag}.0").stdout, 60, 1)

    (pool.folder / "saved.csv").write_text("alpha\r\nbeta\r\n", encoding="utf-8-sig")
    sweep = "executable = /bin/true\nhold = true\narguments = $(name)\nqueue name from saved.csv\n"
    assert "byte order mark" in pool.attempt("condor_submit", stdin=sweep).stderr


def login_users(pool, running, monkeypatch, tmp_path):
    """The listener does what systemd's socket unit does."""

    def serve(listener):
        with listener.accept()[0] as connection:
            command = [sys.executable, "-m", "condor_mesos.web.relay", pool.pool.settings_file]
            subprocess.run(command, stdin=connection, stdout=connection, check=True)

    monkeypatch.setattr(relay, "SOCKET", tmp_path / "why")
    with socket.create_server(str(relay.SOCKET), family=socket.AF_UNIX) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(30)
        served = threads.submit(serve, listener)
        result = CliRunner().invoke(main, ["why", f"{running}.0"], catch_exceptions=False)
        served.result()
    assert result.stdout.startswith(f"Job {running}.0 is running")


def a_living_worker(pool, worker):
    said = pool.run("condor-mesos", "logs", worker)
    assert said.startswith(f"{worker} is on ") and "==> StartLog <==" in said and "Changing activity" in said
    assert Path(pool.settings.worker_dir, worker, "token").read_text().strip() not in said
    words = {"_CONDOR_MESOS_COMPLETE": "bash_complete", "COMP_WORDS": "condor-mesos logs wn", "COMP_CWORD": "2"}
    assert pool.run("condor-mesos", env=words) == f"plain,{worker}\n"


def a_frozen_schedd(pool, running):
    client, schedd = Client(pool.settings), pool.process("schedd")
    schedd.suspend()
    try:
        began = time.monotonic()
        with ThreadPoolExecutor(12) as threads:  # More than the API has.
            asked = [threads.submit(client.why, str(running)) for _ in range(12)]
        codes = {one["code"] for future in asked if not future.exception() for one in future.result()["answers"]}
        assert codes == {"stale"}
        assert all("too many are asking" in str(future.exception()) for future in asked if future.exception())
        assert time.monotonic() - began < 10
    finally:
        schedd.resume()
    answer(pool, running, "running")


def a_failover(pool, worker):
    client = Client(pool.settings)
    before = wait_for(lambda: (usage := client.call("GET", "usage"))["users"] and usage)
    assert [one["name"] for one in before["users"]] == [pool.queue()[0]["Owner"]]
    told, samples = client.events()["events"], client.call("GET", "history")["samples"]
    assert {"running_jobs": 1, "cores": 2, "used_cores": 1}.items() <= samples[-1].items()
    pool.kill(pool.status()["leader"]["name"], signal.SIGTERM)
    after = wait_for(lambda: client.call("GET", "usage"))
    assert after["since"] == before["since"]
    assert after["users"][0]["used_core_hours"] >= before["users"][0]["used_core_hours"] > 0
    assert client.events()["events"][: len(told)] == told
    assert client.call("GET", "history")["samples"][: len(samples)] == samples
    wait_for(lambda: not pool.problems())
    assert wait_for(lambda: client.call("GET", f"logs/{worker}"))["files"]["StartLog"]


def ended_jobs_and_workers(pool, worker, running):
    pool.open_gate()
    assert answer(pool, f"{running}.0", "finished")["cause"] == f"Job {running}.0 has finished with exit code 0."
    assert answer(pool, running, "removed")["jobs"] == 39
    wait_for(lambda: not pool.workers())
    kept = json.loads(pool.run("condor-mesos", "logs", worker, "--json"))
    assert not kept["live"] and "EXITING WITH STATUS 0" in kept["files"]["MasterLog"]


def a_failed_start(pool):
    script = 'echo "no licence" >"$(condor_config_val LOG)/MasterLog"; echo "libfoo.so is missing" >&2; exit 1'
    (master := pool.shared / "condor_master").write_text(f"#!/bin/sh\n{script}\n")
    master.chmod(0o755)
    volumes = [*pool.settings.worker_volumes, f"{master}:/usr/local/sbin/condor_master:ro"]
    settings = yaml.safe_load(pool.pool.settings_file.read_text()) | {"worker_volumes": volumes}
    read_at = pool.status()["settings_read_at"]
    pool.pool.settings_file.write_text(yaml.safe_dump(settings))
    wait_for(lambda: pool.status()["settings_read_at"] > read_at)
    assert "libfoo.so is missing" in answer(pool, pool.submit(), "backoff")["cause"]
    failed = next(one["subject"] for one in Client(pool.settings).events()["events"] if one["kind"] == "failed")
    said = pool.run("condor-mesos", "logs", failed)
    assert "libfoo.so is missing" in said and "==> MasterLog <==\nno licence" in said
