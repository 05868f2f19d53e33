"""The ledger, the users' budgets and the messages, on real pools."""

import csv
import json
import signal
import socket
import time
from collections import Counter

import pytest

from tests import listeners
from tests.harness import CLI, HELD, IDLE, seconds_in_history, wait_for


def ask(pool, *arguments):
    return json.loads(pool.run(*CLI, *arguments, "--json"))


def used(pool):
    """Core-seconds by user."""
    return {row["name"]: round(row["core_hours"] * 3600) for row in pool.leader().ask_ledger("usage", {})["rows"]}


def is_taken_in(pool):
    return not pool.queue() and not any(pool.directory.glob("state/ledger/[jr]*/*"))


def test_usage_agrees_with_the_history_through_every_outage_and_a_budget_stops_one_user(new_pool):
    pool = new_pool(agents=1, schedulers=2, worker_runtime="process", worker_idle_timeout=600)
    warning = pool.attempt("condor_submit", stdin=pool.description(notification="complete", hold=True))
    assert "This pool sends no mail" in warning.stderr + warning.stdout
    pool.run("condor_rm", "-all")

    # Runs that span a failover, a restart of the schedd and an outage of the ledger, and one job that runs twice.
    wide = pool.submit("gate", request_cpus=2, request_memory=1024, accounting_group_user="ada")
    twice = pool.submit("gate")
    wait_for(lambda: len(pool.starts()) == 2)
    wait_for(lambda: used(pool).get("ada", 0) >= 10)
    pool.run("condor_vacate_job", "-fast", twice)
    wait_for(lambda: pool.starts()[f"{twice}.0"] == 2)
    pool.kill(pool.status()["leader"]["name"])
    pool.kill("ledger")
    wait_for(lambda: time.time() > max(job["JobCurrentStartDate"] for job in pool.queue()) + 3)
    pool.kill("schedd")
    wait_for(lambda: [job["ShadowBday"] > job["JobCurrentStartDate"] for job in pool.queue()] == [True, True])
    pool.open_gate()
    short = pool.submit(jobs=6, accounting_group_user="bob")
    pool.finished(wide), pool.finished(short, 6)
    history = wait_for(lambda: len(jobs := pool.history("-constraint", "NumShadowStarts > 0")) == 8 and jobs)
    for file in pool.directory.glob("state/condor/spool/history*"):  # As its rotation would.
        file.unlink()
    pool.up()
    wait_for(lambda: is_taken_in(pool))
    expected = Counter()
    for job in history:
        expected[job.get("AcctGroupUser", job["Owner"])] += seconds_in_history(job) * job["RequestCpus"]
    before = used(pool)
    assert before == pytest.approx(expected, abs=2)  # The shadow and the schedd each read whole seconds.
    owner = history[0]["Owner"]
    rows = csv.DictReader(pool.run(*CLI, "usage", "--csv").splitlines())
    assert {row["name"]: row["runs"] for row in rows} == {"ada": "1", "bob": "6", owner: "2"}
    (row,) = wait_for(lambda: [row for row in ask(pool, "usage", "--by", "pool")["rows"] if row["idle_core_hours"]])
    assert (row["name"], round(3600 * row["core_hours"])) == ("default", sum(before.values()))

    (submit,) = ask(pool, "report", wide)["submits"]
    assert (submit["cores"]["asked"], submit["memory"]["asked"]) == (2, 1024)
    assert submit["requests"][0] == "request_cpus = 1" and submit["wasted_core_hours"] > 0.8 * submit["core_hours"]
    assert f"Cluster {wide} of ada" in pool.run(*CLI, "report", "--user", "ada")

    # ada is past her budget and bob is not. Her job waits although a worker has room, and a claim in her name.
    pool.up(user_budget=(before["ada"] - 1) / 3600, user_budgets={"bob": 1})
    wait_for(lambda: "ada" in pool.attempt("condor_config_val", "-schedd", "START_VANILLA_UNIVERSE").stdout)
    waiting = pool.submit(accounting_group_user="ada")
    pool.finished(pool.submit(jobs=2, accounting_group_user="bob"), 2)
    pool.finished(pool.submit(request_cpus=4, **{"+AccountingGroup": '"ada"'}))
    (answer,) = wait_for(lambda: [one for one in pool.leader().why()["answers"] if one["code"] == "user_budget"])
    assert (answer["user"], [job["JobStatus"] for job in pool.queue()]) == ("ada", [IDLE])
    pool.up(user_budgets={"ada": 1, "bob": 1})
    pool.finished(waiting)

    # Stopping the pool loses neither the accounts nor the levers, and the time in which it is down costs nothing.
    wait_for(lambda: is_taken_in(pool))
    pool.run(*CLI, "drain", "agent-1"), pool.run(*CLI, "pause")
    before, events = used(pool), pool.leader().events()["events"]
    pool.down()
    status = pool.up().status()
    assert (status["paused"], status["machines"][0]["state"], status["workers"]) == (True, "drained", [])
    assert used(pool) == before and pool.leader().events(limit=1000)["events"][: len(events)] == events


@pytest.mark.long
def test_mail_and_a_chat_hear_of_holds_the_budget_and_a_lost_leader_and_a_dead_server_delays_nothing(new_pool):
    mail = listeners.MailServer()
    with listeners.webhook() as (hook, chat):
        # At first the mail server takes connections and never answers.
        with socket.create_server(("127.0.0.1", mail.port)) as mute:
            pool = new_pool(agents=1, worker_runtime="process", notify=f"{mail.url} {hook}", notify_after=4, budget=0)
            (pool.pool.home / ".forward").write_text("\ufeffowner@example.org\r\n")
            done = pool.submit(notification="complete", notify_user="ada@example.org")
            pool.finished(done)
            wait_for(lambda: any("the budget is used up" in text for text in chat))
            mute.accept()[0].close()
            pool.let_passes_go_by(1)
        with mail:
            hold = {"periodic_hold": True, "periodic_hold_reason": '"<!channel> no input"', "requirements": False}
            held = pool.submit(jobs=1000, notification="always", **hold)
            wait_for(lambda: pool.status()["jobs"]["held"] == 1000)
            ((to, text),) = wait_for(lambda: mail.about("are held"))
            assert to == ["owner@example.org"] and f"Cluster {held} has 1,000 held jobs" in text
            assert [to for to, _ in wait_for(lambda: mail.about(f"Condor Job {done}.0"))] == [["ada@example.org"]]
            assert [to for to, _ in wait_for(lambda: mail.about("budget is used up"))] == [[listeners.OPERATOR]]

            pool.kill("agent-1")
            wait_for(lambda: mail.about("has a problem"))
            pool.kill("scheduler-1", signal.SIGKILL)
            ((to, text),) = wait_for(lambda: mail.about("has no leader"))
            assert to == [listeners.OPERATOR] and "go on costing" in text
        assert {job["JobStatus"] for job in pool.ads("condor_q", "-attributes", "JobStatus")} == {HELD}
        (told,) = [text for text in chat if "are held" in text]
        assert "no input" in told and "<!channel>" not in told
        assert (len(mail.about("held")), len(mail.about("hold")), sum("budget is" in text for text in chat)) == (
            1,
            0,
            1,
        )
        assert not any("Condor Job" in text for text in chat)
