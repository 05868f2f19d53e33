"""`condor-mesos notebook` on a pool that starts with no worker, with a real ssh, sshd, JupyterLab and Chromium."""

import contextlib
import json
import shutil
import signal
import subprocess
import threading

import psutil
import pytest

from condor_mesos.local.pool import as_user
from tests import browser, notebooks
from tests.harness import CLI, wait_for
from tests.integration.conftest import require
from tests.listeners import free_port

IDLE = 10
OPEN_TO_ALL = "c.PasswordIdentityProvider.token = ''\n"
SSHD = """grep -q ^sshd: /etc/passwd || echo sshd:x:99:65534::/run/sshd:/bin/false >>/etc/passwd
echo 'ada:*:4242:65534::/:/bin/sh' >>/etc/passwd; mkdir -p /run/sshd; echo "$1" >/etc/ada.pub
ssh-keygen -q -t ed25519 -N '' -f /etc/host_key
exec /usr/sbin/sshd -De -f /dev/null -h /etc/host_key -oListenAddress=127.0.0.1:$0 -oAuthorizedKeysFile=/etc/ada.pub"""
# It prints nothing, and meanwhile the kernel finishes another request, after which Jupyter calls it idle.
SILENT_CELL = (
    "import time; k = get_ipython().kernel; "
    "k._publish_status('idle', 'shell', {'header': {'msg_id': 'widget', 'msg_type': 'comm_msg'}}); "
    "Path('begun').touch(); all(time.sleep(0.1) is None for _ in iter(Path('gate').exists, True))"
)
SILENT_COMMAND = "sh -c 'touch ~/notebook/typed; until [ -e ~/notebook/enough ]; do sleep 0.2; done'\r"
TYPE = """([name, text]) => {
    const terminal = new WebSocket(`ws://${location.host}/terminals/websocket/${name}`);
    terminal.onopen = () => terminal.send(JSON.stringify(["stdin", text]));
}"""


@pytest.fixture
def pool(pool_of):
    require(shutil.which("micromamba") and shutil.which("ssh") and browser.program(), "needs micromamba, ssh, Chromium")
    pool = pool_of(agents=1, agent_gpus=1)
    pool.run("cp", "-r", notebooks.EXAMPLE, pool.pool.home)
    with notebooks.mirror(notebooks.channel()) as condarc:
        (pool.pool.home / ".condarc").write_text(condarc)
        yield pool


@pytest.fixture
def login(pool):
    """ssh's options for an sshd on loopback, and the variables of a session there. The worker's image has the sshd."""
    key, port = pool.folder / "key", free_port()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    run = ("run", "--detach", "--network=host", "--entrypoint=sh", pool.settings.worker_image)
    container = pool.docker(*run, "-ec", SSHD, port, key.with_suffix(".pub").read_text()).strip()
    options = ["-F/dev/null", f"-i{key}", "-oBatchMode=yes", "-oIdentitiesOnly=yes"]
    options += ["-oStrictHostKeyChecking=accept-new", f"-oUserKnownHostsFile={pool.folder}/known_hosts"]
    session = ["ssh", *options, f"-p{port}", "ada@127.0.0.1", "echo $SSH_CONNECTION"]
    try:
        connection = wait_for(lambda: subprocess.run(session, capture_output=True, text=True).stdout)
        yield options, {"SSH_CONNECTION": connection, "LOGNAME": "ada"}
    finally:
        pool.docker("rm", "--force", container)


def notebook(pool, *flags, **variables):
    return pool.run(*CLI, "notebook", *flags, env={"SSH_CONNECTION": ""} | variables)


def refusal(pool, *flags):
    result = pool.attempt(*CLI, "notebook", *flags)
    assert (result.returncode, result.stdout) == (1, "") and "Traceback" not in result.stderr, result.stderr
    return result.stderr


def waiting(pool, *flags):
    """A command whose job is in the queue of a paused pool."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = subprocess.Popen(as_user([*CLI, "notebook", *flags]), env=pool.pool.user_environment(), **streams)
    assert any("scaling is paused" in line for line in command.stderr)
    return command


def is_gone(pool):
    return wait_for(lambda: not pool.queue())


@contextlib.contextmanager
def saving(url):
    """A user who edits a file. However long the browser takes, the notebook is not idle meanwhile."""

    def save():
        while not done.is_set():
            notebooks.call(url, "api/contents/a.txt", "PUT", json={"type": "file", "format": "text", "content": "a"})
            done.wait(1)

    done = threading.Event()
    (thread := threading.Thread(target=save)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def the_wait_has_its_reason_and_ctrl_c_a_hold_or_a_stop_leaves_no_job(pool):
    pool.run(*CLI, "pause")
    try:
        with waiting(pool) as command:
            command.send_signal(signal.SIGINT)
            assert "Removed job 1.0" in command.stderr.read() and command.wait() == 1
        with waiting(pool) as command:
            pool.run("condor_hold", "-reason", "Not today", "2")
            assert "was held: Not today" in command.stderr.read() and command.wait() == 1
        with waiting(pool) as command:
            assert notebook(pool, "--stop") == "Stopped job 3.0.\n"
            assert "was removed" in command.stderr.read() and command.wait() == 1
    finally:
        pool.run(*CLI, "resume")
    assert is_gone(pool) and not pool.launched()


def one_that_cannot_run_says_why_and_leaves_no_job(pool):
    assert "3 GPUs, and an agent holds 1 GPU" in refusal(pool, "--gpus", 3)
    assert f"Workers do not share {pool.folder}" in refusal(pool, "--folder", pool.folder)
    assert is_gone(pool) and not pool.launched()


def chromium_runs_a_cell_through_the_tunnel_and_only_idleness_ends_it(pool, login):
    options, session = login
    flags = ("--cores", 2, "--memory", 1, "GB", "--idle", f"{IDLE}s", "--port", free_port())
    ssh, url = notebooks.lines(notebook(pool, *flags, **session))
    folder, (job,) = pool.pool.home / "notebook", pool.queue()
    with notebooks.tunnel([*ssh, *options], url), contextlib.ExitStack() as later:
        with saving(url):
            tab, printed = notebooks.run_example(later.enter_context(browser.chromium()), url)
            assert printed == f'This cell ran on the worker "{pool.launched()[0]}", with 1024 MiB. Cores: 2.'
            assert not tab.get_by_text("Jupyter news").count()
            nobody_else_gets_in(pool, url, job)
            tab.locator(".jp-CodeCell .cm-content").last.fill(SILENT_CELL)
            tab.keyboard.press("Shift+Enter")
            wait_for((folder / "begun").exists)
        pool.let_passes_go_by(IDLE + 3)
        assert [kernel["execution_state"] for kernel in notebooks.call(url, "api/kernels").json()] == ["idle"]

        tab.evaluate(TYPE, [notebooks.call(url, "api/terminals", "POST").json()["name"], SILENT_COMMAND])
        wait_for((folder / "typed").exists)
        (folder / "gate").touch()
        pool.let_passes_go_by(IDLE + 3)
        assert notebooks.call(url, "api/terminals").ok
        (folder / "enough").touch()
        # A tab asks this every 10 s by itself, which is too seldom to matter to so short a limit.
        tab.evaluate("setInterval(() => fetch('/api/sessions'), 1000)")
        assert is_gone(pool)
    assert wait_for(lambda: pool.history(job["ClusterId"]))[0]["ExitCode"] == 0
    assert f"idle for {IDLE} s" in (pool.pool.home / ".condor-mesos/notebooks/notebook/log").read_text()


def nobody_else_gets_in(pool, url, job):
    token, files = url.rpartition("=")[2], pool.pool.home / ".condor-mesos/notebooks/notebook"
    assert [notebooks.call(url, "api/contents", token=one).status_code for one in ("", "0" * 48, token)] == [
        403,
        403,
        200,
    ]
    assert notebooks.call(url, f"missing/{token}").status_code == 404
    wait_for(lambda: "missing/[token]" in (files / "log").read_text())
    assert files.stat().st_mode & 0o077 == (files / "address.json").stat().st_mode & 0o077 == 0

    ours = [
        one for one in psutil.process_iter(["cmdline"]) if str(pool.pool.home) in " ".join(one.info["cmdline"] or ())
    ]
    (kernel,) = (one for one in ours if "ipykernel_launcher" in one.info["cmdline"])
    assert token not in str([job, pool.queue(), *((one.cmdline(), one.environ()) for one in (kernel, kernel.parent()))])
    logs = [files / "log", *pool.directory.glob("log/*"), *pool.directory.glob("state/workers/*/log/*")]
    assert [log for log in logs if log.is_file() and token.encode() in log.read_bytes()] == []
    connection = json.loads(pool.docker("exec", *pool.workers(), "cat", kernel.cmdline()[-1]))
    assert connection["transport"] == "ipc"


def a_second_command_finds_the_same_one_even_after_a_restart(pool):
    odd, own = pool.pool.home / """my "$(HOME)" $$(it's)""", pool.pool.home / "envs/it's $mine"
    pool.run("mkdir", "-p", odd / "inside", own.parent)
    pool.run(pool.pool.home / ".condor-mesos/jupyterlab/bin/python", "-m", "venv", "--without-pip", own)
    assert "has no JupyterLab" in refusal(pool, "--env", own)
    (settings := own / "pyvenv.cfg").write_text(settings.read_text().replace("packages = false", "packages = true"))
    first = json.loads(notebook(pool, "--json", "--gpus", 1, "--folder", odd, "--env", own))
    assert (first["started"], first["ssh"], pool.queue()[0]["RequestGPUs"]) == (True, None, 1)
    assert [one["name"] for one in notebooks.call(first["url"], "api/contents").json()["content"]] == ["inside"]
    assert json.loads(notebook(pool, "--json", "--gpus", 1)) == first | {"started": False}
    assert "differs in --cores" in refusal(pool, "--cores", 3)

    pool.run("condor_vacate_job", "-fast", first["job"])
    wait_for(lambda: pool.queue()[0]["NumShadowStarts"] == 2)
    second = json.loads(notebook(pool, "--json"))
    assert second["job"] == first["job"] and notebooks.call(second["url"], "api/contents").ok
    assert notebooks.call(second["url"], "api/contents", token=first["url"].rpartition("=")[2]).status_code == 403
    assert "no notebook named 'other'" in notebook(pool, "--stop", "--name", "other")
    pool.run("condor_hold", "-reason", "Too long", first["job"])


def a_held_one_is_replaced_but_not_by_one_that_is_open_to_all(pool):
    pool.run("sh", "-c", """mkdir -p ~/.jupyter; cd ~/.jupyter; cat >jupyter_server_config.py""", stdin=OPEN_TO_ALL)
    said = refusal(pool)
    assert "takes its place: Too long" in said and "sets a token of its own, or none" in said and is_gone(pool)


def without_shared_homes_it_is_refused(pool):
    pool.up(shared_homes=False)
    assert "does not share the homes" in refusal(pool) and not pool.queue()


@pytest.mark.timeout(600)
@pytest.mark.long
def test_a_users_notebooks(story):
    story(
        the_wait_has_its_reason_and_ctrl_c_a_hold_or_a_stop_leaves_no_job,
        one_that_cannot_run_says_why_and_leaves_no_job,
        chromium_runs_a_cell_through_the_tunnel_and_only_idleness_ends_it,
        a_second_command_finds_the_same_one_even_after_a_restart,
        a_held_one_is_replaced_but_not_by_one_that_is_open_to_all,
        without_shared_homes_it_is_refused,
    )
