"""The ledger on a real SQLite file, with HTCondor's files as it writes them: what it counts, and whom it answers."""

import json
import os
import sqlite3
import time
from dataclasses import replace
from datetime import date

import pytest
from click.testing import CliRunner

from condor_mesos.cli import accounts
from condor_mesos.cli.main import main
from condor_mesos.condor.tokens import scramble
from condor_mesos.errors import StateError
from condor_mesos.ledger import database, server, usage
from condor_mesos.ledger.service import Ledger
from condor_mesos.report.records import Usage
from condor_mesos.scheduler.accounting.rows import Carried, Delivery, Rental, Terms
from condor_mesos.settings import Settings
from condor_mesos.settings.units import DAY, start_of
from condor_mesos.web import api
from tests.unit.fake_daemon import FakeDaemon

HOUR = 3600
MONDAY = start_of(date(2026, 6, 1))


class Books:
    """A ledger, with what HTCondor, the leader and the schedd node's users do to it."""

    def __init__(self, folder):
        self.folder, self.homes = folder, folder / "home"
        for name in ("runs", "jobs", "mail", "home"):
            (folder / name).mkdir()
        (folder / "key").write_bytes(scramble(b"key"))
        (self.homes / ".accounts").write_text("".join(f"{name}:x:1:1::/home/{name}:sh\n" for name in ("ada", "bob")))
        self.open()

    def open(self):
        settings = Settings(condor_signing_key_file=str(self.folder / "key"), api_public_url="https://pool.example")
        self.ledger = Ledger(lambda: settings, self.folder, self.homes)
        self.http = server.create_app(self.ledger).test_client()
        self.http.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {self.ledger.signer.secret_for('ledger')}"

    def ad(self, cluster, started, **more):
        ad = {"ClusterId": cluster, "ProcId": 0, "QDate": MONDAY - DAY, "JobUniverse": 5, "Owner": '"ada"'}
        ad |= {"JobCurrentStartDate": started, "CpusProvisioned": 2, "MachineAttrCondorMesosPool0": '"cpu"'} | more
        return "".join(f"{name} = {value}\n" for name, value in ad.items()).encode(errors="surrogateescape")

    def run(self, cluster, started, seconds, **more):
        with (self.folder / f"runs/job.runs.{cluster}.{more.get('ProcId', 0)}.ads").open("ab") as file:
            file.write(b"TransferSuccess = true\n*** INPUT ClusterId=1\n")
            file.write(self.ad(cluster, started, EpochWriteDate=started + seconds, **more) + b"*** EPOCH ClusterId=1\n")

    def leave(self, cluster, started, total, **more):
        (self.folder / f"jobs/history.{cluster}.0").write_bytes(
            self.ad(cluster, started, RemoteWallClockTime=total, **more)
        )

    def ask(self, topic, **question):
        self.ledger.take_records()
        return self.http.post(f"/{topic}", json=question)

    def hours(self, key="core_hours", **question):
        return {row["name"]: row[key] for row in self.ask("usage", **question).json["rows"]}

    def deliver(self, *rentals, at=MONDAY, carried=None, **terms):
        return self.ledger.receive(Delivery(rentals, at, Terms(**terms), carried))


@pytest.fixture
def books(tmp_path):
    return Books(tmp_path)


def test_each_run_counts_once_on_its_own_days_however_often_it_is_read(books):
    for _ in range(2):  # As if it had been killed before it deleted the files.
        books.run(1, MONDAY - HOUR, 2 * HOUR)
        assert books.hours(by="day")["2026-05-31"] == 2
        books.run(1, MONDAY + DAY, HOUR)
        books.leave(1, MONDAY + DAY, 3 * HOUR)
        assert books.hours(by="day") == {"2026-05-31": 2, "2026-06-01": 2, "2026-06-02": 2}
        assert books.hours("runs") == {"ada": 2} and not any(books.folder.glob("[jr]*/*"))
        books.open()
    assert books.hours(since="2026-06-01", until="2026/6/1") == {"ada": 2}


def test_a_run_that_left_no_record_is_made_up_from_the_history_and_a_new_queue_may_reuse_an_id(books):
    books.run(1, MONDAY, HOUR)
    books.leave(1, MONDAY + 5 * HOUR, 3 * HOUR)
    assert books.hours() == {"ada": 6}
    books.leave(1, MONDAY + DAY, HOUR, QDate=MONDAY + DAY, AcctGroupUser='"bob"')
    assert books.hours() == {"ada": 6, "bob": 2}


@pytest.mark.parametrize(
    ("odd", "hours"),
    [
        ({"RemoteWallClockTime": 0}, 2),
        ({"AcctGroupUser": 7, "MemoryUsage": 'real("INF")', "Cmd": '"\udcff"', "RequestDisk": "{1, [a"}, 2),
        ({"JobUniverse": 7}, None),
        ({"JobCurrentStartDate": 1}, None),
    ],
)
def test_an_odd_ad_lowers_nothing_and_stops_nothing(books, odd, hours):
    books.run(1, MONDAY, HOUR, **odd)
    (books.folder / "jobs/history.1.0").write_bytes(books.ad(1, MONDAY, **{"RemoteWallClockTime": HOUR} | odd))
    (books.folder / "jobs/history.2.0").write_bytes(b"\0\xff = = ")
    books.leave(3, MONDAY, HOUR, Owner='"bob"')
    assert books.hours() == {"bob": 2} | ({"ada": hours} if hours else {})


def test_a_draft_that_a_killed_schedd_left_is_deleted_and_one_that_it_is_writing_is_not(books):
    old, new = (books.folder / f"jobs/.history.{cluster}.0.tmp" for cluster in (1, 2))
    old.touch(), new.touch(), os.utime(old, (0, 0))
    assert (books.hours(), old.exists(), new.exists()) == ({}, False, True)


def test_a_late_or_repeated_delivery_changes_nothing_and_the_receipt_leaves_out_what_still_runs(books):
    vm, master = Rental("cpu-1", "cpu", 4, 10, MONDAY, True), Rental("master", "(standing)", 2, 2, MONDAY - DAY)
    ended = replace(vm, ended=MONDAY + 2 * HOUR)
    books.run(1, MONDAY, HOUR)
    for rentals, hour in (([vm], 1), ([ended], 3), ([ended], 3), ([vm], 1)):
        books.deliver(master, *rentals, at=MONDAY + hour * HOUR)
    assert books.hours("paid_core_hours", by="pool") == {"(standing)": 54, "cpu": 8}
    total = {"name": "total", "core_hours": 2, "runs": 1, "paid_core_hours": 62, "idle_core_hours": 60, "cost": 74}
    assert books.ask("usage").json["total"] == total
    assert [books.deliver(master).settled, books.deliver().settled, books.deliver(since=MONDAY).settled] == [20, 74, 26]


def test_a_billing_period_is_paid_whole(books):
    books.deliver(Rental("cpu-1", "cpu", 4, 4, MONDAY, True, HOUR, MONDAY + HOUR + 1))
    assert books.hours("cost", by="pool") == {"cpu": 8}


def test_the_first_releases_totals_carry_over_once_and_a_run_in_their_span_is_not_added_to_them(books):
    carried = Carried(Usage(MONDAY - DAY, {"cpu": {"ada": 48}}, {"cpu": 24}), MONDAY + DAY)
    books.run(1, MONDAY, HOUR)
    books.hours()
    for _ in range(2):
        assert books.deliver(carried=carried).settled == 72
    books.open()
    books.run(2, MONDAY + DAY - HOUR, 2 * HOUR)
    assert books.hours(by="day") == {"2026-05-31": 24, "2026-06-01": 24, "2026-06-02": 2}


def test_nobody_can_spend_anothers_budget_or_leave_their_own_behind(books):
    books.run(1, MONDAY, 5 * HOUR, AcctGroupUser='"bob"')
    books.run(2, MONDAY - HOUR, 2 * HOUR, Owner='"eve"')
    books.hours()
    assert books.deliver(user_budget=4).users_over == {"ada/bob", "eve"}
    assert books.deliver(user_budget=4, since=MONDAY, user_budgets={"bob": 11}).users_over == set()
    assert books.deliver(user_budgets={"bob": 0}).users_over == {"ada/bob", "bob"}


def test_a_running_job_counts_until_now_and_no_longer_once_its_end_is_known(books):
    run = database.Run(1, 0, MONDAY - DAY, MONDAY, HOUR, "ada", "ada", "cpu", "", 2, *[0] * 5)

    def total():
        return usage.table(books.ledger.database, [run], "user", None, None)["total"]["core_hours"]

    assert total() == 2
    books.run(1, MONDAY, HOUR // 2)
    books.hours()
    assert total() == 1


def test_the_report_gives_the_requests_that_would_have_sufficed(books):
    asked = {"CpusProvisioned": 8, "MemoryProvisioned": 16384, "RequestDisk": "10 * 1024 * 1024", "Cmd": '"/x/fit"'}
    asked |= {"ScratchDirFileCount": 3}
    for process, (busy, memory) in enumerate([(1.0, 900), (2.05, 1500)]):
        books.run(
            7, MONDAY, HOUR, ProcId=process, RemoteUserCpu=busy * HOUR, MemoryUsage=memory, DiskUsage=2048, **asked
        )
    books.run(8, MONDAY, 1, Owner='"bob"')
    (submit,) = books.ask("report", user="ada", month="2026-06").json["submits"]
    assert submit["requests"] == ["request_cpus = 2", "request_memory = 1920 MB", "request_disk = 128 MB"]
    assert (submit["program"], submit["jobs"], submit["wasted_core_hours"]) == ("fit", 2, 12.95)
    assert books.ask("report", job="7.0").json["submits"][0]["memory"] == {"asked": 16384, "used": 900}
    assert books.ask("report", job="8").json["submits"][0]["requests"] == []
    assert books.ask("report", month="2026-05").json["submits"] == []


@pytest.mark.parametrize(
    ("more", "requests"),
    [
        ({}, ["cpus = 1", "memory = 256 MB"]),
        ({"VacateReasonCode": 34, "LastVacateTime": MONDAY - 1}, ["cpus = 1", "memory = 256 MB"]),
        ({"VacateReasonCode": 34}, ["cpus = 1", "memory = 512 MB"]),
        ({"VacateReasonCode": 21, "VacateReasonSubCode": 104}, ["cpus = 1", "memory = 256 MB", "disk = 512 MB"]),
        ({"SuccessCheckpointExitCode": 85}, ["memory = 256 MB"]),
    ],
)
def test_the_report_advises_nothing_that_was_not_measured_or_that_has_just_failed(books, more, requests):
    more = {"LastVacateTime": MONDAY + HOUR} | more
    books.run(1, MONDAY, HOUR, MemoryProvisioned=256, MemoryUsage=120, RequestDisk=102400, DiskUsage=1, **more)
    assert books.ask("report", job="1").json["submits"][0]["requests"] == [f"request_{line}" for line in requests]


def test_the_report_trusts_no_sample_that_may_have_missed_the_peak(books):
    books.run(1, MONDAY, 3, MemoryProvisioned=512, MemoryUsage=22)
    hold = {"VacateReasonCode": 34, "LastVacateTime": MONDAY + 1}
    books.run(2, MONDAY, 1, MemoryProvisioned=128, MemoryUsage=22, QDate=MONDAY, **hold)
    books.run(2, MONDAY + 60, 3, MemoryProvisioned=512, MemoryUsage=22, QDate=MONDAY)
    short, held = (books.ask("report", job=job).json["submits"][0] for job in "12")
    assert (short["memory"]["used"], short["requests"]) == (None, [])
    assert (held["runs"], held["memory"]["used"], held["requests"]) == (2, 128, ["request_memory = 512 MB"])


def test_a_dags_jobs_are_reported_together_by_their_program(books):
    for cluster, program in ((2, '"fit"'), (3, '"fit"'), (4, '"plot"')):
        books.run(cluster, MONDAY, HOUR, DAGManJobId=1, Cmd=program, JobBatchName='"all.dag+1"')
    found = [(one["name"], one["program"], one["jobs"]) for one in books.ask("report", job="1").json["submits"]]
    assert found == [("DAG 1", "fit", 2), ("DAG 1", "plot", 1)]
    assert books.ask("report", job="3").json["submits"][0]["name"] == "Cluster 3"


@pytest.mark.parametrize(
    ("topic", "question", "status", "advice"),
    [
        ("usage", {"since": "01/02/2026"}, 400, "year-month-day"),
        ("usage", {"since": "2026-06-02", "until": "2026-06-01"}, 400, "Swap"),
        ("usage", {"by": "owner FROM used; --"}, 400, "user, pool or day"),
        ("report", {"job": "1 OR 1"}, 400, "no job id"),
        ("report", {"job": "12"}, 404, "condor_q 12"),
        ("report", {"month": "June"}, 400, "2027-06"),
        ("link", {"user": "eve"}, 404, "no user named 'eve'"),
        ("link", {"user": "ada", "valid_for": "91d"}, 400, "90 days"),
        ("visitor", {"token": "x.y"}, 401, "condor-mesos link"),
    ],
)
def test_a_bad_question_gets_its_cause(books, topic, question, status, advice):
    answer = books.ask(topic, **question)
    assert answer.status_code == status and advice in answer.json["error"]


def test_the_ledger_answers_nobody_without_the_pools_key(books):
    assert books.http.post("/link", json={"user": "ada"}, headers={"Authorization": "Bearer x"}).status_code == 403


def token_of(books, user, **options):
    return books.ask("link", user=user, **options).json["url"].removeprefix("https://pool.example/me#")


def test_a_link_ends_in_time_and_with_its_user_even_if_they_come_back(books, monkeypatch):
    short, ada, bob = token_of(books, "ada", valid_for="1h"), token_of(books, "ada"), token_of(books, "bob")
    now = time.time()
    (books.folder / "users.json").write_text(json.dumps({"users": {"bob": {"revoked_at": int(now)}}}))
    monkeypatch.setattr(time, "time", lambda: now + HOUR + 1)
    tokens = short, ada, bob, token_of(books, "bob")
    assert [books.ask("visitor", token=token).status_code for token in tokens] == [401, 200, 401, 200]


def test_a_link_opens_two_routes_and_shows_only_its_users_runs(books):
    for cluster, owner in ((1, '"ada"'), (2, '"bob"')):
        books.run(cluster, int(time.time()) - HOUR, 60, Owner=owner, AcctGroupUser='"ada"', Cmd=owner)
    daemon = FakeDaemon()
    daemon.ledger, daemon.budget = lambda topic, question: books.ask(topic, **question).json, lambda: None
    daemon.why_own = lambda owner: []
    http = api.create_app(daemon).test_client()
    http.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {token_of(books, 'ada')}"
    opened = {
        path
        for path, methods in api.document()["paths"].items()
        for method in methods
        if path.startswith(("/api", "/metrics")) and http.open(path, method=method).status_code != 401
    }
    assert opened == {"/api/v1/me/jobs", "/api/v1/me/usage"} and not daemon.requests
    own = http.get("/api/v1/me/usage")
    assert own.json["usage"]["total"]["runs"] == 1 and "bob" not in own.text


def test_a_name_stays_text_in_csv_and_on_a_terminal(books, monkeypatch):
    books.run(1, MONDAY, HOUR, AcctGroupUser='"=cmd|x,[red]\x1b[2J"')
    monkeypatch.setattr(accounts, "ask", lambda topic, **question: books.ask(topic, by=question["by"]).json)
    assert CliRunner().invoke(main, ["usage", "--csv"]).output.splitlines()[1] == '"\'=cmd|x,[red]",2.000000,1'
    assert "=cmd|x,[red]  2.000" in CliRunner().invoke(main, ["usage"]).output


@pytest.mark.parametrize("damage", ["newer", "garbage"])
def test_a_file_that_cannot_be_used_is_refused_and_left_as_it_is(tmp_path, damage):
    file = tmp_path / "ledger.sqlite"
    if damage == "newer":
        sqlite3.connect(file).execute(f"PRAGMA user_version = {database.FORMAT + 1}").connection.close()
    else:
        file.write_bytes(b"x" * 4096)
    before = file.read_bytes()
    with pytest.raises(StateError, match=r"Upgrade it|Restore it"):
        database.Database(file)
    assert file.read_bytes() == before
