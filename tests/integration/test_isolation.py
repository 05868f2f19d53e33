"""What jobs, strangers and users' text cannot do."""

import base64
import json
import subprocess
from pathlib import Path

import consul
import psutil
import pytest
import requests
from kazoo.exceptions import NoAuthError

from condor_mesos.executor.docker import INPUT, first_process
from condor_mesos.local import processes
from tests.harness import HELD, wait_for

NASTY = "a \"b\" 'c' $(echo d) $(HOSTNAME) $ENV(HOME) `e` \\n \\\nSTART = false\n@end é\\"


def test_a_job_reads_neither_the_token_nor_a_neighbours_files(root, pool_of):
    pool = pool_of(agents=1, agent_cpus=2, shared_homes=False)
    owner = pool.submit(
        f"for f in $PWD/mine /tmp/mine /dev/shm/mine; do echo secret >$f; echo $f; done >{pool.shared}/list.new\n"
        f"chmod 644 {pool.shared}/list.new; mv {pool.shared}/list.new {pool.shared}/list; gate"
    )
    wait_for((pool.shared / "list").exists)
    (name,) = pool.workers()
    files = [
        *(pool.shared / "list").read_text().split(),
        "/run/condor-mesos/token",
        "/var/lib/condor-mesos/tokens.d/token",
    ]
    assert all(pool.docker("exec", name, "cat", file).strip() for file in files)  # They are there, for root.

    reader = pool.submit(f"id -u; for f in {' '.join(files)}; do cat $f 2>&1; done; true")
    pool.finished(reader)
    uid, *answers = pool.output(reader).splitlines()
    assert int(uid) > 60000
    assert answers == [f"cat: {file}: Permission denied" for file in files]

    pool.open_gate()
    pool.finished(owner)
    heirs = pool.submit(
        "find /tmp /dev/shm -name mine -readable; [ $(id -u) -gt 60000 ] && gate heirs", jobs=2
    )  # One gets the first job's uid.
    wait_for(lambda: len(pool.starts()) == 4)
    pool.open_gate("heirs")
    pool.finished(heirs, 2)
    assert (pool.output(heirs, 0), pool.output(heirs, 1), pool.launched()) == ("", "", [name])


@pytest.mark.parametrize("hogs", [1, 16])
def test_a_memory_hog_is_held_and_spares_its_neighbour(root, pool_of, hogs):
    pool = pool_of(agents=1, cpu_x_wn=2, ram_x_wn=1024)
    keep = f'import os; kept = b"x" * 700 * 2**20; open("{pool.shared}/full", "w"); os.read(0, 1)'
    neighbour = pool.submit(f"gate | python3 -c '{keep}'", request_memory=768)
    wait_for((pool.shared / "full").exists)

    grow = 'kept = [b"x" * 2**24 for _ in range(1000)]'
    hog = pool.submit(f"for _ in $(seq {hogs}); do python3 -c '{grow}' & done; wait")
    (job,) = wait_for(lambda: [job for job in pool.queue(hog) if job["JobStatus"] == HELD])
    assert job["HoldReasonCode"] == 34 and "limit of 128 megabytes" in job["HoldReason"]
    assert len(pool.launched()) == 1
    pool.open_gate()
    pool.finished(neighbour)
    pool.wait_until_empty()


def test_every_service_refuses_a_change_without_a_credential(pool_of):
    pool = pool_of(agents=1)
    cluster = pool.submit("gate")
    (name,) = wait_for(lambda: pool.starts() and pool.services())
    (framework,) = pool.framework_ids()

    def post(service, path, body=None, auth=None):
        return requests.post(f"http://{pool.pool.address(service)}{path}", json=body, auth=auth, timeout=10).status_code

    subscribe = {"type": "SUBSCRIBE", "subscribe": {"framework_info": {"user": "root", "name": "stranger"}}}
    assert (
        post("mesos-master", "/api/v1", {"type": "TEARDOWN", "teardown": {"framework_id": {"value": framework}}}) == 401
    )
    assert post("mesos-master", "/api/v1/scheduler", subscribe) == 401
    assert (
        post(
            "agent-1",
            "/api/v1",
            {"type": "SET_LOGGING_LEVEL", "set_logging_level": {"level": 1, "duration": {"nanoseconds": 1}}},
        )
        == 401
    )
    assert post("scheduler-1", "/api/v1/pause") == post("scheduler-1", "/api/v1/pause", auth=("admin", "guess")) == 401

    root = f"/condor-mesos/{pool.settings.cluster_name}"
    with pool.zookeeper(login=False) as client:
        for change in (
            lambda: client.set(f"{root}/levers", b""),
            lambda: client.delete(f"{root}/workers/{name}"),
            lambda: client.create(f"{root}/lock/contender-0"),
            lambda: client.create("/stranger"),
            lambda: client.create("/mesos/json.info_0"),
        ):
            with pytest.raises(NoAuthError):
                change()

    with pytest.raises(consul.ACLPermissionDenied):
        consul.Consul("127.0.0.1", pool.pool.port("consul")).agent.service.deregister(name)

    (empty := pool.folder / "no-tokens").mkdir()
    nobody = {
        "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS, CLAIMTOBE, ANONYMOUS",
        "_CONDOR_SEC_TOKEN_DIRECTORY": str(empty),
        "_CONDOR_SEC_TOKEN_POOL_SIGNING_KEY_FILE": str(empty / "POOL"),
    }
    for command in (["condor_rm", cluster], ["condor_submit"]):
        result = pool.attempt(*command, stdin=pool.description(), env=nobody)
        assert result.returncode
        assert "AUTHENTICATE" in result.stderr

    assert (pool.status()["paused"], pool.services(), len(pool.queue())) == (False, {name}, 1)
    pool.open_gate()
    pool.finished(cluster)


def test_no_secret_shows_and_users_text_stays_text(pool_of):
    pool = pool_of(
        agents=1,
        log_level="debug",
        log_format="json",
        registry_username="robot",
        registry_password="registry-secret",
        worker_attributes={"Note": NASTY, "Start2": "true", "LOG": "text"},
        worker_environment={"NOTE": NASTY},
    )
    quoted = json.dumps('x" || true || "$(DOLLAR)(echo y)\\')[:-3] + '"'
    refused = pool.submit(requirements="TARGET.Note =?= MY.Wish", **{"+Wish": quoted})
    cluster = pool.submit(
        'printf %s "$NOTE"; env >&2; gate', requirements='size(TARGET.Note) > 0 && TARGET.Start2 =?= "true"'
    )
    (name,) = wait_for(lambda: pool.starts() and pool.services())
    assert pool.run("condor_status", "-constraint", "PartitionableSlot", "-af", "Note", "LOG") == f"{NASTY} text\n"

    token = Path(pool.settings.worker_dir, name, "token").read_text().strip()
    state = {
        service: requests.get(
            f"http://{pool.pool.address(service)}/state", auth=pool.settings.mesos_login, timeout=10
        ).text
        for service in ("mesos-master", "agent-1")
    }
    assert all(name in text for text in state.values())
    places = state | {
        "GET_STATE": json.dumps(pool.mesos("GET_STATE")),
        "status": json.dumps(pool.status()),
        "config check": pool.run("condor-mesos", "config", "check", pool.pool.settings_file),
        "docker inspect": pool.docker("inspect", name),
        "ps": " ".join(" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])),
        "environments": str(
            [
                process.info["environ"]
                for process in psutil.process_iter(["environ"])
                if processes.mark_of(process) == pool.pool.id
            ]
        ),
    }
    pool.open_gate()
    pool.finished(cluster)
    pool.wait_until_empty()
    assert pool.output(cluster) == NASTY
    assert [one["job_ids"] for one in pool.status()["waiting"]] == [f"{refused}.0"]
    assert all("event" in json.loads(line) for line in pool.log().splitlines())

    logs = [
        *pool.directory.glob("log/*"),
        *pool.directory.glob("state/agent-1/slaves/**/runs/latest/**/*"),
        pool.folder / f"{cluster}.0.err",
    ]
    assert any(log.name == "StartLog" for log in logs)
    places |= {str(log): log.read_text(errors="replace") for log in logs if log.is_file()}
    secrets = [*pool.pool.passwords.values(), "registry-secret", token.rpartition(".")[2]]
    secrets.append(base64.b64encode(f'{{"name": "{name}"'.encode()).decode()[:-4])  # The start of the task's data.
    assert [(place, secret) for place, text in places.items() for secret in secrets if secret in text] == []


@pytest.mark.parametrize("user", ["root", "daemon"])
def test_only_a_process_of_root_passes_for_a_workers_container(root, tmp_path, user):
    script = f"mount -t tmpfs none /run && ln -s {tmp_path} {INPUT} && echo ready && exec cat"
    command = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "sh", "-c", script]
    with subprocess.Popen(command, user=user, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as outer:
        assert outer.stdout.readline() == b"ready\n"
        if user == "root":
            assert first_process(tmp_path) == psutil.Process(outer.pid).children()[0].pid
        else:
            with pytest.raises(OSError, match="another machine"):
                first_process(tmp_path)
