"""The scheduler's callbacks and core, against fakes and a clock that the tests move."""

import itertools
import json
from dataclasses import replace

import pytest

from condor_mesos.errors import DeposedError, UnknownNameError
from condor_mesos.executor.spec import Spec
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import TaskState
from condor_mesos.scheduler import events
from condor_mesos.settings import Settings
from tests.unit.builders import agent
from tests.unit.fakes import CrashError, FakePool, Leader


def pool_of(agents=1, cpus=2, **settings):
    made = [agent(name, cpus) for name in "abcd"[:agents]]
    return run(FakePool(Settings(**{"cpu_x_wn": 1, "worker_idle_timeout": 10} | settings), made), 3)


def busy_pool(jobs=1, **options):
    pool = pool_of(**options)
    pool.submit(jobs)
    return run(until(pool, lambda: not pool.idle), 3)


def run(pool, ticks, seconds=1):
    for _ in range(ticks):
        pool.tick(seconds)
    return pool


def until(pool, condition, seconds=1):
    for _ in range(200):
        if condition():
            return pool
        pool.tick(seconds)
    raise AssertionError("it never happened")


def stored(pool):
    return pool.zookeeper.state().workers


def only(things):
    (one,) = things.values()
    return one


def launched(pool):
    return [info["task_id"]["value"] for _, infos, _ in pool.mesos.made("accept") for info in infos]


def times_of(pool, wanted):
    times = []
    pool.mesos.on_call = lambda _, kind, *__: kind == wanted and times.append(pool.mesos.now)
    return times


def gaps(times):
    return [later - earlier for earlier, later in itertools.pairwise(times)]


def problems(pool):
    return {one["code"]: one["message"] for one in pool.leader.status()["problems"]}


def pull(leader, lever, name=""):
    leader.inbox.append(request := events.Request(lever, name))
    leader.step()
    return request.answer.result(0)


def test_a_worker_is_stored_before_its_launch_and_a_crash_in_between_heals():
    pool = pool_of()
    pool.leader.store.crash_after_write = True
    pool.submit()
    with pytest.raises(CrashError):
        run(pool, 5)
    (name,) = stored(pool)
    assert not launched(pool)
    pool.leader = Leader(pool)
    until(pool, lambda: not pool.idle and name not in stored(pool))


def test_an_update_is_acknowledged_only_once_it_is_stored():
    pool = busy_pool()
    task = only(pool.mesos.tasks)
    pool.crash_executor(task)
    pool.leader.store.crash_after_write = True
    with pytest.raises(CrashError):
        pool.leader.step()
    assert task.unacknowledged and only(stored(pool)).state is TaskState.ORPHANED
    pool.leader = Leader(pool)
    until(pool, lambda: not task.unacknowledged)


def test_no_offer_outlasts_a_pass_and_none_comes_while_nothing_is_wanted():
    pool = pool_of(agents=3)
    assert pool.mesos.suppressed and not pool.mesos.offers
    pool.submit()
    assert not run(pool, 1).mesos.suppressed
    assert len(launched(run(pool, 1))) == 1
    assert pool.mesos.suppressed and not pool.mesos.offers
    run(pool, 8)
    assert (len(pool.mesos.made("revive")), len(pool.mesos.made("suppress"))) == (1, 2)


def test_several_offers_of_one_agent_are_accepted_in_one_call_without_the_rescinded_one():
    pool = pool_of(cpus=3)
    pool.submit(cpus=2)
    *kept, rescinded = [pool.mesos.offer("a", Resources(1, 4096, 20_000)) for _ in range(3)]
    pool.mesos.rescind(rescinded)
    ((offer_ids, infos, _),) = run(pool, 1).mesos.made("accept")
    assert ([one["value"] for one in offer_ids], len(infos)) == (kept, 1)


def test_an_offer_that_outlived_its_subscription_starts_nothing():
    pool = pool_of()
    pool.submit()
    pool.leader.inbox.append(events.Disconnected())
    pool.mesos.offer("a", pool.mesos.agents["a"].total)
    assert not stored(run(pool, 1))


@pytest.mark.parametrize("change", ["launch", "retirement", "repeated kill", "lever"])
def test_a_deposed_leader_changes_nothing(change):
    pool = busy_pool()
    pool.mesos.dropped = {"kill"}
    if change == "launch":
        pool.submit()
    elif change == "retirement":
        pool.finish(only(pool.containers))
    elif change == "repeated kill":
        pull(pool.leader, "drain", only(stored(pool)).name)
    else:
        pool.leader.inbox.append(events.Request("resume"))  # Its successor may have paused since.
    records, pool.mesos.calls = pool.zookeeper.records, []
    Leader(pool)
    with pytest.raises(DeposedError):
        run(pool, 20)
    assert not pool.mesos.made("accept") and not pool.mesos.made("kill") and pool.zookeeper.records == records


def test_reconciliation_names_agents_backs_off_and_takes_silence_for_nothing():
    pool = busy_pool()
    worker, times = only(stored(pool)), times_of(pool, "reconcile")
    pool.mesos.dropped, pool.mesos.calls, pool.leader = {"reconcile"}, [], Leader(pool)
    run(pool, 200)
    question = {"task_id": {"value": worker.name}, "agent_id": {"value": "a"}}
    assert pool.mesos.made("reconcile")[:3] == [([],), ([question],), ([question],)]
    assert gaps(times[1:]) == [2, 4, 8, 16, 32, 60, 60]
    assert only(stored(pool)) == worker and not launched(pool)
    pool.mesos.dropped = set()
    run(pool, 2, 60)
    times.clear()
    run(pool, 3, 60)
    assert not times


def test_a_kill_is_repeated_until_the_task_is_killing():
    pool = busy_pool()
    pool.mesos.dropped, times = {"kill"}, times_of(pool, "kill")
    pull(pool.leader, "drain", only(stored(pool)).name)
    run(pool, 10)
    pool.mesos.dropped = set()
    run(pool, 100)
    assert gaps(times) == [2, 4, 8]
    assert only(pool.containers).retiring and only(pool.containers).jobs


def test_a_task_with_no_record_retires_even_if_a_kill_is_lost():
    pool = busy_pool()
    del pool.zookeeper.records[f"workers/{only(stored(pool)).name}"]
    pool.mesos.dropped, pool.leader = {"kill"}, Leader(pool)
    until(pool, lambda: pool.mesos.made("kill"))
    pool.mesos.dropped = set()
    assert only(run(pool, 100).containers).retiring and only(pool.containers).jobs
    assert len(pool.mesos.made("kill")) == 2


def test_an_orphan_is_swept_and_its_cores_wait_for_its_job():
    pool = busy_pool(cpus=1)
    name = only(stored(pool)).name
    pool.submit()
    pool.crash_executor(pool.mesos.tasks[name])
    assert launched(run(pool, 60)) == [name, f"{name}.sweep1"]
    pool.finish(pool.containers[name])
    until(pool, lambda: not pool.idle)
    assert name not in pool.containers and name not in stored(pool)


def test_an_orphan_that_cannot_be_swept_is_given_up_but_not_when_the_collector_restarts():
    pool = busy_pool()
    pool.mesos.dropped = {"accept"}
    pool.crash_executor(only(pool.mesos.tasks))
    until(pool, lambda: only(stored(pool)).sweeps > 3)
    pool.collector_empty = True
    assert stored(run(pool, 10))
    until(pool, lambda: not stored(pool))


@pytest.mark.parametrize("condor", ["answers", "is silent", "still lists it"])
def test_an_unreachable_worker_is_kept_for_the_job_lease(condor):
    pool = busy_pool(job_lease=100)
    pool.mesos.cut_off("a")
    pool.unlisted, pool.silent = set() if condor == "still lists it" else {"a.example"}, condor == "is silent"
    assert only(stored(run(pool, 10, 10))).state is TaskState.UNREACHABLE
    assert "a.example" in problems(pool)["unreachable"]
    assert bool(stored(run(pool, 3, 10))) == (condor != "answers")


def test_a_worker_whose_agent_returns_serves_again():
    pool = busy_pool()
    pool.mesos.cut_off("a")
    run(pool, 5).mesos.reconnect("a")
    worker = only(stored(run(pool, 5)))
    assert (worker.state, worker.retiring, launched(pool)) == (TaskState.RUNNING, False, [worker.name])


def test_a_launch_that_its_returning_agent_never_saw_does_not_block_it():
    pool = pool_of(cpus=1)
    pool.mesos.dropped = {"accept"}
    pool.submit()
    until(pool, lambda: stored(pool)).mesos.cut_off("a")
    until(pool, lambda: only(stored(pool)).state is TaskState.UNREACHABLE).mesos.reconnect("a")
    pool.mesos.dropped = set()
    until(pool, lambda: not pool.idle)


@pytest.mark.parametrize("news", ["TASK_LOST", "TASK_UNREACHABLE", None])
@pytest.mark.parametrize("silent", [False, True])
def test_an_agent_that_returns_under_a_new_id_keeps_its_orphans_cores(news, silent):
    pool = busy_pool(cpus=1, number_of_wn_instances=1)
    name = only(stored(pool)).name
    pool.mesos.agents, pool.mesos.tasks = {"new": replace(pool.mesos.agents["a"], id="new")}, {}
    pool.containers[name].retiring, pool.silent = True, silent
    if news:
        pool.mesos.tell(name, news)
    assert launched(run(pool, 20)) == [name, f"{name}.sweep1"]
    assert only(pool.mesos.tasks).agent_id == "new"


def test_launches_back_off_and_a_healthy_worker_ends_that():
    pool = pool_of()
    pool.start_error, times = "libfoo.so is missing", times_of(pool, "accept")
    pool.submit(500)
    until(pool, lambda: len(times) == 6)
    assert [gap - gaps(times)[0] for gap in gaps(times)] == [0, 2, 6, 14, 30]
    assert len(launched(pool)) == 2 + 5
    assert "libfoo.so is missing (5 failures in a row" in problems(pool)["backoff"]
    until(pool, lambda: len(times) == 11, seconds=10)
    assert 120 < gaps(times)[-1] == gaps(times)[-2] < 180
    pool.start_error = ""
    until(pool, lambda: len(pool.idle) == 498 and not problems(pool))


def test_a_removed_framework_id_is_replaced():
    pool = pool_of()
    pool.mesos.removed.add(removed := pool.mesos.framework_id)
    pool.mesos.disconnect()
    assert "has been removed" in problems(run(pool, 2))["mesos"]
    assert pool.zookeeper.state().framework_id == run(pool, 1).mesos.framework_id != removed
    assert not problems(pool)


def test_two_schedulers_that_start_with_no_id_end_with_the_same_one():
    pool = FakePool(Settings(), [])
    first, pool.leader = pool.leader, Leader(pool)
    with pytest.raises(DeposedError):
        first.step()
    assert not pool.mesos.driver
    chosen, pool.leader = run(pool, 2).mesos.framework_id, Leader(pool)
    assert run(pool, 2).mesos.framework_id == chosen and pool.leader.report.subscribed


def test_a_start_of_eight_minutes_gets_no_second_launch():
    pool = pool_of()
    pool.pulling = True
    pool.submit()
    run(pool, 48, 10).pulling = False
    until(pool, lambda: not pool.idle)
    assert len(launched(pool)) == 1 and not pool.mesos.made("kill")


def test_a_task_that_never_starts_is_killed_at_the_deadline_and_is_no_supply():
    pool = pool_of(agents=2, worker_start_timeout=100)
    pool.pulling, pool.mesos.dropped = True, {"kill"}
    pool.submit()
    assert not run(pool, 10, 10).mesos.made("kill")
    until(pool, lambda: len(launched(pool)) == 2)
    assert set(pool.mesos.made("kill")) == {(launched(pool)[0],)}
    assert "has not joined" in problems(pool)["backoff"]


def test_a_stale_view_removes_nothing_and_shows_in_the_status():
    pool = busy_pool()
    pool.finish(only(pool.containers))
    run(pool, 1).silent = True
    assert not run(pool, 30, 60).mesos.made("kill")
    assert pool.leader.status()["jobs"]["stale"] and "HTCondor does not answer" in problems(pool)["stale"]
    pool.silent = False
    until(pool, lambda: not stored(pool))


def test_agents_that_are_not_yet_listed_are_not_reported_as_none():
    pool = FakePool(Settings(), [])
    pool.leader.step()
    assert "agents" in problems(pool) and "no_agents" not in problems(pool)
    assert list(problems(run(pool, 1))) == ["no_agents"]


@pytest.mark.parametrize(("lever", "starts"), [("pause", False), ("pause-scale-down", True)])
def test_a_pause_survives_a_failover(lever, starts):
    pool = busy_pool(cpus=4)
    pull(pool.leader, lever)
    pool.finish(only(pool.containers))
    pool.submit(cpus=2)
    pool.leader = Leader(pool)
    assert not run(pool, 30).mesos.made("kill") and (not pool.idle) == starts
    pull(pool.leader, "resume")
    until(pool, lambda: pool.mesos.made("kill") and not pool.idle)


def test_a_drained_agent_finishes_its_jobs_and_takes_more_once_undrained():
    pool = busy_pool()
    pull(pool.leader, "drain", "a.example")
    pool.leader = Leader(pool)
    run(pool, 5).submit()
    assert only(run(pool, 20).containers).retiring and only(pool.containers).jobs
    assert [one["code"] for one in pool.leader.status()["waiting"]] == ["drained"]
    with pytest.raises(UnknownNameError, match=r"Did you mean a\.example\?"):
        pull(pool.leader, "undrain", "a.exampel")
    with pytest.raises(UnknownNameError, match="is a worker"):
        pull(pool.leader, "undrain", only(stored(pool)).name)
    pull(pool.leader, "undrain", "a.example")
    until(pool, lambda: not pool.idle)


def set_aside(pool, names):
    pool.leader.inbox.append(replace(pool.reading(), black_holes=frozenset(f"{name}.example" for name in names)))
    return [one["name"][0] for one in run(pool, 1).leader.status()["machines"] if one["state"] == "set aside"]


def test_at_most_half_of_the_present_agents_are_set_aside():
    pool = pool_of(agents=4)
    assert set_aside(pool, "abcd") == ["a", "b"]
    del pool.mesos.agents["a"], pool.mesos.agents["b"]
    assert set_aside(run(pool, 1), "cd") == ["c"]


def test_the_status_has_its_fixed_keys():
    pool = busy_pool(scheduler_name="first", cpu_x_wn=2, ram_x_wn=2000)
    pool.submit(cpus=64)
    status = json.loads(json.dumps(run(pool, 1).leader.status()))
    assert status["leader"]["name"] == "first" and status["problems"] == []
    expected = {"name": only(stored(pool)).name, "state": "running", "cpus": 2, "memory": 2000}
    assert status["workers"][0].items() >= expected.items()
    assert status["machines"][0].items() >= {"name": "a.example", "state": "ready", "workers": 1}.items()
    assert status["pools"] == [{"name": "default", "machines": 1, "workers": 1}]
    assert [(one["jobs"], one["reason"]) for one in status["waiting"]] == [(1, "no agent has that many cores")]


def test_secrets_travel_only_in_a_tasks_data():
    keys = "registry_password", "consul_token", "mesos_secret", "zookeeper_password", "marathon_password"
    pool = busy_pool(registry_username="robot", **{key: f"secret-{key}" for key in keys})
    ((_, (info,), _),) = pool.mesos.made("accept")
    spec = Spec.decode(info.pop("data"))
    carried = spec.token, spec.consul_token, spec.registry_login[1]
    assert carried == (f"secret-token-of-{spec.name}", "secret-consul_token", "secret-registry_password")
    assert repr(spec).count("secret-") == len(carried)
    assert "secret-" not in repr((info, pool.leader.status(), pool.zookeeper.records))
