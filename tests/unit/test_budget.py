"""The budget: in the leader's loop on a fake cloud, in its words, and in `simulate`."""

import random
from dataclasses import replace
from datetime import date

import pytest

from condor_mesos.cloud.provider import StandingServer
from condor_mesos.errors import SettingsError, TraceError
from condor_mesos.ledger.database import Database
from condor_mesos.planner import plan
from condor_mesos.planner.budget import reserve
from condor_mesos.planner.snapshot import Spending
from condor_mesos.report import budget
from condor_mesos.scheduler import events
from condor_mesos.scheduler.accounting.rows import Receipt
from condor_mesos.settings import Settings
from condor_mesos.settings import file as settings_file
from condor_mesos.settings.units import DAY, start_of
from condor_mesos.simulate import trace
from condor_mesos.simulate.replay import replay
from condor_mesos.simulate.scenario import scenario
from tests.unit import builders
from tests.unit.builders import NOW
from tests.unit.fake_daemon import FakeDaemon
from tests.unit.fake_stack import ElasticPool, FakeHeat

POOLS = {"cpu": {"flavor": "m1.medium", "min": 1, "max": 3, "cost": 60}}  # One unit a minute.
TODAY = start_of(date(2027, 1, 1))


class Account:
    """A pool on a fake Heat with one standing core, whose leader delivers to a real ledger file."""

    def __init__(self, file, **settings):
        self.heat, self.database, self.reachable = FakeHeat(), Database(file), True
        self.values = {"pools": POOLS, "spare_cores": 0, "ledger_address": "ledger:1", "standing_cost": 6}
        self.values |= {"cluster_document": "/node.json"} | settings
        self.pool = ElasticPool(Settings(**self.values), self.heat, self.heat.running)
        self.pool.mesos.now = TODAY

    def run(self, minutes):
        for _ in range(round(6 * minutes)):
            self.heat.work()
            inbox, master = self.pool.leader.inbox, [StandingServer("master-0", 1, TODAY, False)]
            inbox[:] = [replace(one, standing=master) if isinstance(one, events.VmsListed) else one for one in inbox]
            self.pool.tick(10)
            if self.reachable and self.values["ledger_address"]:
                delivery = self.pool.leader.core.accounts.books.delivery(self.pool.settings)
                inbox.append(events.Delivered(delivery, Receipt(self.database.add_servers(delivery))))
        return self.pool.leader.status()

    def set(self, **settings):
        self.values |= settings
        self.pool.configure(Settings(**self.values))

    def recorded(self):
        with self.database.reading() as db:
            return db.execute("SELECT total(cost) FROM paid").fetchone()[0]


@pytest.fixture
def account(tmp_path):
    return lambda **settings: Account(tmp_path / "ledger.sqlite", **settings)


def test_vms_drain_in_time_to_keep_the_standing_servers_and_come_back_with_a_larger_budget(account):
    one = account(budget=24 * 6 + 10, budget_until="2027-01-01")
    one.pool.submit(cpus=2)
    assert [vm["state"] for vm in one.run(9)["vms"]] == ["joined"]
    one.run(3)
    one.pool.submit(cpus=2)
    status = one.run(1)
    assert [vm["state"] for vm in status["vms"]] == ["draining"] and one.pool.busy()
    assert [[each["code"] for each in status[key]] for key in ("waiting", "problems")] == [["budget"], ["budget"]]
    one.pool.finish_on(*one.pool.vms)
    assert one.run(3)["vms"] == [] and one.pool.idle == [2]
    told = [entry.message for entry in one.pool.leader.report.events if entry.kind == "budget"]
    assert len(told) == 4 and "Nothing is left for elastic VMs" in told[-1]
    one.set(budget=1000)
    assert one.run(2)["problems"] == [] and one.pool.busy()


@pytest.mark.parametrize("ledger", ["ledger:1", None])
def test_the_total_outlives_failovers_and_an_outage_of_the_ledger_and_counts_nothing_twice(account, ledger):
    one = account(budget=10_000, ledger_address=ledger)
    one.run(10)
    one.reachable = False
    one.pool.restart()
    one.run(10)
    one.set(pools={"cpu": POOLS["cpu"] | {"cost": 120}})
    one.run(10)
    one.set(pools={})
    one.run(5)
    one.pool.restart()
    before = one.run(5)["budget"]["spent"]
    assert before == pytest.approx(20 + 2 * 10 + 4, abs=2)
    one.reachable = True
    assert one.run(10)["budget"]["spent"] == pytest.approx(before + 1, abs=0.01)
    assert one.recorded() == pytest.approx(before + 1 if ledger else 0, abs=0.05)
    assert [rental.pool for rental in one.pool.zookeeper.state().rentals.values()] == ["(standing)"]


def test_a_new_stack_orders_nothing_until_the_old_volumes_ledger_has_said_what_is_spent(account):
    account(budget=100).run(10)
    new = account(budget=5)
    new.reachable = False
    new.pool.submit()
    status = new.run(1)
    assert "the ledger has not said" in status["waiting"][0]["reason"] and "budget" not in status
    new.reachable = True
    assert new.run(1)["budget"]["exhausted"] and not new.heat.template


def test_the_first_releases_totals_are_handed_to_the_ledger_once(account):
    one = account(ledger_address=None)
    one.run(30)
    one.pool.leader.core.finish()
    idle = one.pool.zookeeper.state().usage.idle["cpu"]
    one.set(ledger_address="ledger:1", pools={"cpu": {"flavor": "m1.medium", "min": 1}}, standing_cost=0)
    for _ in range(2):
        one.pool.restart()
        one.run(15)
    assert idle > 0.9 and one.recorded() == pytest.approx(idle + 1, abs=0.03)


def test_the_forecast_names_the_day_on_which_the_vms_stop():
    daemon = FakeDaemon(budget=10_000, budget_until="2027-01-31")
    snapshot = replace(daemon.report.snapshot, spending=Spending(2560, standing_rate=5, pace=20))
    figures = budget.describe(replace(daemon.report, snapshot=snapshot, at=TODAY))
    assert figures["summary"] == (
        "2,560 of the budget of 10,000 is spent. The standing servers need 3,720 more until 2027-01-31. "
        "At the recent pace it would run out on 2027-01-16, so elastic VMs stop on 2027-01-11."
    )
    thrifty = replace(snapshot, spending=Spending(2560, standing_rate=5, pace=6))
    figures = budget.describe(replace(daemon.report, snapshot=thrifty, at=TODAY))
    assert (figures["runs_out"], figures["vms_stop"]) == ("2027-02-21", None)


def test_a_budget_that_is_set_in_advance_reserves_only_for_its_own_days():
    settings = Settings(budget=1000, budget_from="2027-06-01", budget_until="2027-06-02")
    assert reserve(Spending(standing_rate=2), settings, TODAY) == 2 * 48


def test_only_the_jobs_of_a_user_past_their_budget_start_nothing():
    settings, agents = Settings(cpu_x_wn=1), [builders.agent()]
    names = [("ada", ""), ("ada", "new"), ("portal", "bob"), ("portal", "eve"), ("bob", "")]
    shapes = [
        replace(builders.shape(agents, settings, key=f"{owner}/{user}"), owner=owner, accounting_user=user)
        for owner, user in names
    ]
    decided = plan(
        builders.snapshot(agents, shapes, spending=Spending(users_over={"ada", "portal/bob"})), settings, NOW
    )
    assert {one.job_ids for one in decided.waiting if one.code == "user_budget"} == {
        "ada/.0",
        "ada/new.0",
        "portal/bob.0",
    }
    assert len(decided.launches) == 2


@pytest.mark.parametrize("text", ["250000", "'250,000'", "250 000", "250k", "2.5e5", "250000 core-hours"])
def test_a_budget_may_be_written_as_people_write_it(text):
    values = settings_file.parse(f"budget: {text}\nbudget_until: 2027/6/30", "file")
    settings = settings_file.validate(values)
    assert (settings.budget, settings.budget_end) == (250_000, start_of(date(2027, 6, 30)) + DAY)


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"budget": "1,5"}, "write a number"),
        ({"budget": "1", "budget_until": "01/02/2027"}, "year-month-day"),
        ({"budget": "1", "budget_until": "2027-02-30"}, "year-month-day"),
        ({"budget_until": "2027-01-01"}, "needs budget"),
        ({"budget": "1", "budget_from": "2027-02-01", "budget_until": "2027-01-01"}, "is before"),
    ],
)
def test_an_unclear_budget_is_refused(values, advice):
    with pytest.raises(SettingsError, match=advice):
        settings_file.validate(values)


def jobs_of(*users):
    rng = random.Random(1)
    return [
        trace.job(120 * number, rng.uniform(60, 7200), rng.choice([1, 2, 8]), 1024, user=rng.choice(users))
        for number in range(150)
    ]


@pytest.mark.parametrize("more", [{}, {"billing_period": "1h"}, {"spare_cores": 16}])
def test_half_the_budget_that_a_trace_needs_is_exceeded_only_by_the_jobs_that_were_running(more):
    jobs = jobs_of("")
    half = replay(jobs, scenario(Settings(**more))).cost / 2
    assert_ends_within(half, jobs, Settings(budget=half, **more))


def assert_ends_within(half, jobs, settings):
    """After the moment at which the budget is spent, no VM comes, no job starts, and the VMs go with their last job."""
    log = replay(jobs, scenario(settings))
    spent, spent_at, cores = 0, None, 0
    for sample, following in zip(log.samples, log.samples[1:], strict=False):
        spent += sample.paid_cores * (following.at - sample.at) / 3600
        if spent_at is None and (spent >= half - 1e-6 or following is log.samples[-1]):
            spent_at, cores = following.at, sample.paid_cores
    last_end = max(job.submit + wait + job.run for job, wait in log.started)
    assert (
        0.8 * half
        < log.cost
        <= half + cores * (max(0, last_end - spent_at) + (settings.billing_period or 0)) / 3600 + 1
    )
    assert max(job.submit + wait for job, wait in log.started) <= spent_at
    assert all(one.paid_cores == 0 for one in log.samples if one.at > last_end + 1)
    assert all(one.busy_cores <= one.paid_cores for one in log.samples), "a VM went with a job on it"
    assert log.over_budget == len(jobs) - len(log.started) > 0
    return log


def test_simulate_keeps_one_users_further_jobs_out():
    jobs = jobs_of("ada", "bob")
    log = replay(jobs, scenario(Settings(user_budgets={"ada": 20})))
    ran = {name: [(job, job.submit + wait) for job, wait in log.started if job.user == name] for name in ("ada", "bob")}
    assert len(ran["bob"]) == sum(job.user == "bob" for job in jobs) and log.over_budget == len(jobs) - len(log.started)
    last = max(start for _, start in ran["ada"])
    had = sum(job.request.cpus * min(job.run, last - start) for job, start in ran["ada"]) / 3600
    assert had < 20 <= sum(job.request.cpus * job.run for job, _ in ran["ada"]) / 3600
    with pytest.raises(TraceError, match="names users"):
        replay(jobs_of(""), scenario(Settings(user_budget=1)))
