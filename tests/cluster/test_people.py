"""A small cluster in its group's hands: homes, sessions, a notebook, a member who leaves, and a release taken back."""

import json
import re
import subprocess
import time

import pytest
import requests

from tests import browser, notebooks
from tests.cluster import accounts, releases
from tests.cluster.rig.plane.layout import ADDRESS
from tests.cluster.site import BOOTED, SMALLEST, output, refusal
from tests.harness import wait_for
from tests.listeners import free_port

NODES = ("agent-0", "schedd", "master-0")


@pytest.fixture(scope="module")
def channel():
    """The test names it, so it is fetched before the test enters the cloud, which has no route out."""
    browser.program()
    return notebooks.channel()


@pytest.fixture(scope="module")
def site(module_site):
    module_site.set(
        **BOOTED | SMALLEST | {"number_of_slaves": 1},
        number_of_wn_instances=1,
        cvmfs_repositories=[],
        max_cores_per_user=1000,
        extra_schedd_config="MAX_JOBS_PER_SUBMISSION = 7",
    )
    module_site.create()
    wait_for(lambda: module_site.ssh("condor_status -af Name").stdout, interval=1)
    return module_site


@pytest.fixture(scope="module")
def people(site):
    """They are added after the worker has started."""
    return {name: site.add_user(name) for name in ("ada", "bob")}


@pytest.fixture(scope="module")
def silent(site, people):
    """A login and an interactive job, and when they fell silent."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    login = site.login(**people["ada"])
    sessions = [subprocess.Popen([*login, command], **pipes) for command in ("bash", "condor_submit -i")]
    assert [where(session) for session in sessions] == ["schedd", "agent-0"]
    yield sessions, time.monotonic()
    for session in sessions:
        session.kill()
        session.communicate()


def where(session):
    print("echo I am on $(cat /proc/sys/kernel/hostname)", file=session.stdin, flush=True)
    return next((line.split()[-1] for line in session.stdout if line.startswith("I am on")), None)


def two_users_jobs_on_one_worker_have_their_own_homes_and_not_each_others(site, people):
    for name, other in (("ada", "bob"), ("bob", "ada")):
        script = f"""echo secret >~/mine; touch /tmp/{name}; until [ -e /tmp/{other} ]; do sleep 0.2; done
            id -u; id -un; echo ~{name}; pwd; cat /home/{other}/mine 2>&1; true"""
        site.submit("home", script, **people[name])
    for uid, name, other in ((20000, "ada", "bob"), (20001, "bob", "ada")):
        home, denied = f"/home/{name}", f"cat: /home/{other}/mine: Permission denied"
        assert site.result("home", **people[name]).splitlines() == [str(uid), name, home, home, denied]
        assert output(site.ssh("stat -c %U mine; cat mine", **people[name])).split() == [name, "secret"]
    assert len(site.status()["workers"]) == 1


def two_users_jobs_edit_one_file_in_the_project_folder(site, people):
    for name, login in people.items():
        site.submit("sign", f"umask 077; echo {name} >>/project/names; cat /project/names", **login)
        signed = site.result("sign", **login)
    assert signed.split() == output(site.ssh("cat /project/names")).split() == ["ada", "bob"]
    spooled = "echo queue | condor_submit -spool executable=/bin/true log=/project/all.log batch_name=spooled 2>&1"
    remove = "condor_rm -constraint 'JobBatchName == \"spooled\"'"
    assert "erase what other jobs have written" in output(site.ssh(f"{spooled}; {remove}"))


def a_user_asks_why_with_no_set_up(site, people, silent):
    job = site.submit("large", "true", "request_cpus = 999", **people["bob"])
    wait_for(lambda: "999" in site.ssh(f"condor-mesos why {job}", **people["bob"]).stdout, interval=1)


def visit(link, part="jobs"):
    """As the page of that link asks."""
    base, token = link.split("/me#")
    with requests.Session() as http:
        http.trust_env, http.verify = False, False
        return http.get(f"{base}/api/v1/me/{part}", headers={"Authorization": f"Bearer {token}"})


def a_user_sees_the_groups_usage_and_through_their_link_only_their_own_jobs(site, people):
    assert {row["name"] for row in accounts.usage(site, **people["bob"])["rows"]} == {"ada", "bob"}
    assert "of bob, home.sh" in (said := output(site.ssh("condor-mesos report", **people["bob"]))) and "ada" not in said
    assert "A link is personal" in refusal(site.ssh("condor-mesos link --user ada", **people["bob"]))
    site.submit("secret", "true", "hold = true", **people["ada"])
    links = {name: output(site.ssh("condor-mesos link", **login)) for name, login in people.items()}
    wait_for(lambda: [one["state"] for one in visit(links["ada"]).json()["waiting"]] == ["held"])
    his, hers = (visit(links[name]).json() for name in ("bob", "ada"))
    assert ([one["code"] for one in his["waiting"]], his["running"], len(hers["running"])) == (["no_match"], [], 1)
    assert {one["user"] for one in visit(links["bob"], "usage").json()["report"]["submits"]} == {"bob"}


def a_user_can_neither_choose_their_jobs_account_nor_lift_their_cap(site, people):
    job = site.submit("posing", "true", '+OsUser = "manager"', "hold = true", **people["ada"])
    site.ssh(f"""condor_qedit {job} OsUser '"manager"' """, **people["ada"])
    site.ssh(f"""condor_qedit {job} ConcurrencyLimits '""' """, **people["ada"])
    assert site.job(job, "OsUser ConcurrencyLimits") == "undefined user_cores.ada:1"


def the_operators_own_configuration_is_in_force(site):
    assert "MAX_JOBS_PER_SUBMISSION" in site.ssh("condor_submit /dev/null executable=/bin/true -queue 8").stderr


def chromium_runs_a_cell_in_a_users_notebook_and_another_user_is_refused(site, people, channel):
    ada, bob = people["ada"], people["bob"]
    example = (notebooks.EXAMPLE / "where.ipynb").read_text()
    output(site.run(*site.login(**ada), "mkdir notebook; cat >notebook/where.ipynb", input=example))
    with notebooks.mirror(channel, ADDRESS) as condarc:
        start = f"echo '{condarc}' >.condarc; condor-mesos notebook --memory 1 GB --port {free_port()}"
        ssh, url = notebooks.lines(output(site.ssh(start, **ada)))
    keys = [word for word in site.login(**ada) if word.startswith(("-F", "-o", "-i"))]
    with notebooks.tunnel([*ssh, *keys], url), browser.chromium() as chromium:
        (worker,) = site.status()["workers"]
        printed = notebooks.run_example(chromium, url)[1]
        assert printed == f'This cell ran on the worker "{worker["name"]}", with 1024 MiB. Cores: 1.'

        place = ssh[ssh.index("-L") + 1].split(":", 2)[2]
        status = f"curl -s -o /dev/null -w '%{{http_code}}' -H 'Host: localhost' http://{place}/api/contents"
        assert output(site.ssh(status, **bob)) == "403"
        assert "Permission denied" in site.ssh("cat ~ada/.condor-mesos/notebooks/notebook/address.json", **bob).stderr
        seen = output(
            site.ssh("condor_q -allusers -long; condor_status -long; ps axeww; cat /var/log/condor/*Log", **bob)
        )
        assert "CondorMesosNotebook" in seen and url.rpartition("=")[2] not in seen
        assert "no notebook" in output(site.ssh("condor-mesos notebook --stop", **bob))
        assert notebooks.call(url, "api/contents").ok
    assert "Stopped job" in output(site.ssh("condor-mesos notebook --stop", **ada))


def a_removed_users_login_and_token_stop_at_once_and_their_files_stay(site, people):
    def token_works(file):
        variables = "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS _CONDOR_SEC_TOKEN_DIRECTORY=$PWD/tokens"
        place = f"umask 077; mkdir -p tokens; echo {(site.folder / file).read_text().strip()} >tokens/one"
        return "bob@pool" in site.ssh(f"{place}; {variables} condor_ping -type schedd READ").stdout

    bob = people["bob"]
    output(site.ssh(f"mkdir -p .ssh; echo '{bob['key'].with_suffix('.pub').read_text()}' >.ssh/authorized_keys", **bob))
    script = "until [ -e /tmp/gone ]; do sleep 0.2; done; echo finished"
    running = site.submit("last", script, "max_materialize = 1", "queue 3", **bob)
    wait_for(lambda: site.job(running, "JobStatus") == "2", interval=1)
    (site.folder / "bob.token").rename(site.folder / "old.token")
    link = output(site.ssh("condor-mesos link", **bob))
    assert token_works("old.token") and visit(link).ok
    with subprocess.Popen(
        [*site.login(**bob), "echo in; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as session:
        assert session.stdout.readline() == b"in\n"
        assert "Removed bob" in output(site.cli("user", "remove", "bob"))
        assert session.wait(10)
    assert site.ssh("true", **bob).returncode and not token_works("old.token") and visit(link).status_code == 401
    assert "removed from the pool" in output(site.ssh("condor_q bob -hold -af HoldReason"))
    listed = json.loads(output(site.cli("user", "list", "--json")))["users"]
    assert {one["name"]: one["state"] for one in listed} == {"manager": "operator", "ada": "active", "bob": "removed"}
    assert "no user named 'eve'" in refusal(site.cli("user", "remove", "eve"))

    output(site.node("agent-0").run("sh", "-c", "docker exec $(docker ps -q) touch /tmp/gone"))
    wait_for(lambda: site.job(running, "JobStatus") == "4", interval=1)
    assert output(site.ssh("condor_q bob -factory -af JobMaterializeNextProcId JobMaterializePaused")) == "1 1"
    output(site.cli("user", "add", "bob", "--key", "bob.pub"))
    assert output(site.ssh("cat mine last.out", **bob)).split() == ["secret", "finished"]
    assert token_works("bob.token") and not token_works("old.token") and visit(link).status_code == 401


def a_release_that_fails_is_undone_and_one_that_works_can_be_taken_back(site):
    first = releases.scheduler_program(site, "master-0")
    releases.put_in(site, "provision/agent.py", "start_docker = lambda _: host.run('false')")
    assert "`condor-mesos upgrade` puts it" in output(site.deploy())
    said = refusal(site.cli("upgrade"))
    assert "step 'start Docker' failed" in said and "went back" in said and "stopped at agent-0" in said
    assert releases.scheduler_program(site, "master-0") == first

    releases.put_in_next(site)
    output(site.deploy())
    output(site.cli("upgrade"))
    assert all(releases.runs_next(site, name) for name in NODES)

    output(site.cli("init", "."))
    site.set(shared_mounts={"/data/": f"{site.node('schedd').address}:/srv/pool/home"})
    output(site.deploy())
    output(site.cli("upgrade"))
    assert not any(releases.runs_next(site, name) for name in NODES)
    assert releases.scheduler_program(site, "master-0") == first


def a_silent_login_and_interactive_job_outlast_the_proxys_time_outs(site, silent):
    """Those of these two routes are 24 days, which sshd's keep-alives renew."""
    config = output(site.node("schedd").run("cat", "/etc/haproxy/haproxy.cfg"))
    limits = [int(number) * {"s": 1, "m": 60}[unit] for number, unit in re.findall(r"timeout \S+ (\d+)([sm])", config)]
    sessions, since = silent
    wait_for(lambda: time.monotonic() - since > max(limits) + 10, 2 * max(limits))
    assert [where(session) for session in sessions] == ["schedd", "agent-0"]
    for session in sessions:
        session.communicate("exit\n", timeout=60)


def another_shared_folder_has_one_path_on_the_schedd_node_and_in_workers(site, people):
    site.submit("data", "cat /data/ada/mine", **people["ada"])
    assert site.result("data", **people["ada"]) == output(site.ssh("cat /data/ada/mine", **people["ada"])) == "secret"
    for name in ("agent-0", "schedd"):
        units = "cd /etc/systemd/system; systemd-analyze verify --man=no *.mount condor-mesos-shares.service 2>&1"
        assert output(site.node(name).run("sh", "-c", units)) == ""
    exported = output(site.node("schedd").run("exportfs", "-s"))
    assert {"rw", "root_squash", "fsid=1", "mountpoint=/srv/pool"} <= {*re.split("[(,)]", exported)}
    assert "insecure" not in exported


def a_shared_folder_gets_another_source_on_the_schedd_node_and_for_new_jobs(site, people):
    before = {worker["name"] for worker in site.status()["workers"]}
    site.set(shared_mounts={"/data": f"{site.node('schedd').address}:/srv/pool/home/ada"})
    output(site.deploy())
    wait_for(lambda: not before & {worker["name"] for worker in site.status()["workers"]}, interval=1)
    site.submit("moved", "cat /data/mine", **people["ada"])
    assert site.result("moved", **people["ada"]) == output(site.ssh("cat /data/mine", **people["ada"])) == "secret"


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
@pytest.mark.timeout(1500)
def test_a_group_uses_a_small_cluster(channel, story):
    story(
        two_users_jobs_on_one_worker_have_their_own_homes_and_not_each_others,
        two_users_jobs_edit_one_file_in_the_project_folder,
        a_user_asks_why_with_no_set_up,
        a_user_sees_the_groups_usage_and_through_their_link_only_their_own_jobs,
        a_user_can_neither_choose_their_jobs_account_nor_lift_their_cap,
        the_operators_own_configuration_is_in_force,
        chromium_runs_a_cell_in_a_users_notebook_and_another_user_is_refused,
        a_removed_users_login_and_token_stop_at_once_and_their_files_stay,
        a_release_that_fails_is_undone_and_one_that_works_can_be_taken_back,
        a_silent_login_and_interactive_job_outlast_the_proxys_time_outs,
        another_shared_folder_has_one_path_on_the_schedd_node_and_in_workers,
        a_shared_folder_gets_another_source_on_the_schedd_node_and_for_new_jobs,
    )
