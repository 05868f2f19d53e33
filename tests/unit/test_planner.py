"""What the planner decides, by example."""

from dataclasses import replace

import pytest

from condor_mesos.planner import plan
from condor_mesos.planner.resources import Resources, pack
from condor_mesos.planner.snapshot import Allowance, Backoff, Levers, Offer, Slot, TaskState
from condor_mesos.settings import Settings
from tests.unit.builders import NOW, agent, carried_out, offer, shape, slot, snapshot, worker

A, B = agent("a"), agent("b")
FILL = Settings()
ONE = Settings(cpu_x_wn=1)
TWO = Settings(cpu_x_wn=2, ram_x_wn=2000)
LONG_AGO = NOW - 3600
UNKNOWN = {"refusal": "not shown yet", "unknown": True}


def decide(settings, *parts, **fields):
    return plan(snapshot(*parts, **fields), settings, fields.get("now", NOW))


def launched(settings, on=A, **jobs):
    return decide(settings, [on], [shape([on], settings, **jobs)]).launches


def codes(decided):
    return [(waiting.code, waiting.jobs) for waiting in decided.waiting]


def crew(count, on, settings, jobs=0, since=NOW, **fields):
    workers = [worker(f"{on.id}{number}", on, settings, **fields) for number in range(count)]
    return {"workers": workers, "slots": {one.name: slot(one, jobs, since) for one in workers}}


class TestSizing:
    def test_workers_have_exactly_the_configured_cores_and_memory(self):
        launches = launched(TWO, idle=3, memory=500, disk=100)
        assert [launch.size for launch in launches] == [Resources(2, 2000, 20_000)] * 2

    def test_an_unsized_worker_fills_what_its_agent_has_left(self):
        assert [launch.size for launch in launched(FILL)] == [A.total]
        assert launched(FILL, agent(foreign=Resources(2.5, 384)))[0].size == Resources(5, 16_000, 80_000)

    def test_memory_alone_sets_the_share_of_the_rest(self):
        assert launched(Settings(ram_x_wn=4096))[0].size == Resources(2, 4096, 20_000)

    @pytest.mark.parametrize(("job", "size"), [({"cpus": 6}, (6, 2000)), ({"memory": 5000}, (2, 5120))])
    def test_a_job_too_large_for_the_size_gets_as_much_as_it_needs(self, job, size):
        assert [launch.size[:2] for launch in launched(TWO, **job)] == [size]

    def test_mesos_reserves_the_docker_sizes(self):
        settings = Settings(cpu_x_wn=2, ram_x_wn=2000, docker_cpu_x_wn=1.98, docker_ram_x_wn=1900.5)
        launches = launched(settings, agent(cpus=7.92), idle=100)
        assert [(one.size[:2], one.reserved[:2]) for one in launches] == [((2, 2000), (1.98, 1900.5))] * 4

    def test_a_reservation_rounded_to_thousandths_still_holds_its_job(self):
        settings, small = Settings(cpu_x_wn=3, docker_cpu_x_wn=1), agent(cpus=1.333)
        assert codes(decide(settings, [small], [shape([small], settings, cpus=4)], offers={})) == [("offers", 1)]

    def test_a_pool_has_its_own_size(self):
        settings = Settings(cpu_x_wn=2, pools={"wide": {"cpu_x_wn": 4}})
        assert launched(settings, agent(pool="wide"))[0].size.cpus == 4


class TestPacking:
    @pytest.mark.parametrize(
        ("job", "workers"), [({"cpus": 3}, 4), ({"memory": 5000}, 3), ({"disk": 20_000}, 2), ({"gpus": 1}, 4), ({}, 1)]
    )
    def test_each_dimension_limits_the_jobs_in_a_worker(self, job, workers):
        agents = [agent(name, gpus=2) for name in "abcdef"]
        assert len(decide(FILL, agents, [shape(agents, FILL, idle=8, **job)]).launches) == workers

    @pytest.mark.parametrize(("memory", "fit"), [(129, 4), (128, 8), (100, 8)])
    def test_memory_is_rounded_up_for_all_but_the_last_job(self, memory, fit):
        assert pack(Resources(99, 1024, 99), Resources(1, memory, 1), 99)[0] == fit
        assert pack(Resources(99, 256 + memory, 99), Resources(1, memory, 1), 99)[0] == (3 if memory <= 128 else 2)

    @pytest.mark.parametrize("offers", [None, {}])
    def test_small_jobs_share_the_worker_of_a_large_one(self, offers):
        shapes = [shape([A], FILL, idle=2, key="1"), shape([A], FILL, cpus=6, key="2")]
        code = "starting" if offers is None else "offers"
        assert codes(decide(FILL, [A], shapes, offers=offers)) == [(code, 1), (code, 2)]

    def test_a_gap_too_small_for_one_shape_is_found_by_the_next(self):
        shapes = [shape([A], FILL, idle=2, memory=10_240), shape([A], FILL, memory=6144, key="2")]
        assert codes(decide(FILL, [A], shapes)) == [("starting", 1), ("full", 1), ("starting", 1)]

    def test_free_slots_are_used_before_a_worker_starts(self):
        decided = decide(TWO, [A], [shape([A], TWO, idle=3)], **crew(1, A, TWO, jobs=1))
        assert (codes(decided), len(decided.launches)) == ([("matching", 1), ("starting", 2)], 1)

    def test_the_busiest_agent_fills_first(self):
        decided = decide(TWO, [A, B], [shape([A], TWO)], **crew(1, B, TWO, jobs=2))
        assert [launch.agent for launch in decided.launches] == [B]

    def test_gpu_workers_get_distinct_devices(self):
        on = agent(gpus=4)
        decided = decide(TWO, [on], [shape([on], TWO, idle=9, gpus=1)], [worker("w", on, TWO, gpu_ids=("GPU-1",))])
        assert [launch.gpu_ids for launch in decided.launches] == [("GPU-0",), ("GPU-2",), ("GPU-3",)]

    def test_a_pinned_job_gets_a_worker_on_its_host(self):
        decided = decide(TWO, [A, B], [shape([A], TWO, hosts=frozenset({B.hostname}))])
        assert [launch.agent for launch in decided.launches] == [B]

    def test_offers_are_wanted_only_while_there_is_demand(self):
        assert {name for name, _ in decide(TWO, [A], [shape([A], TWO)], offers={}).wanted} == {"a"}
        assert not decide(TWO, [A], offers={}).wanted


class TestLimits:
    def test_standing_workers_start_on_an_empty_queue_and_stay(self):
        settings = Settings(cpu_x_wn=1, number_of_wn_instances=2)
        assert [launch.standing for launch in decide(settings, [A]).launches] == [True, True]
        decided = decide(settings, [A], **crew(3, A, settings, since=LONG_AGO, standing=True))
        assert (decided.launches, len(decided.retirements)) == ([], 1)

    def test_workers_for_jobs_count_towards_the_standing_ones(self):
        launches = launched(Settings(cpu_x_wn=1, number_of_wn_instances=2), idle=3)
        assert [launch.standing for launch in launches] == [True, True, False]

    @pytest.mark.parametrize(("state", "launches"), [(TaskState.ORPHANED, 1), (TaskState.UNREACHABLE, 0)])
    def test_a_standing_worker_is_replaced_unless_it_may_return(self, state, launches):
        settings = Settings(cpu_x_wn=1, number_of_wn_instances=1)
        lost = worker("w", A, settings, state=state, standing=True)
        assert len(decide(settings, [A], [], [lost]).launches) == launches

    def test_max_workers_counts_retiring_workers_and_is_the_reason(self):
        settings = Settings(cpu_x_wn=1, max_workers=3)
        decided = decide(settings, [A], [shape([A], settings, idle=5)], **crew(1, A, settings, jobs=1, retiring=True))
        assert codes(decided) == [("starting", 2), ("max_workers", 3)]

    def test_jobs_behind_a_concurrency_limit_do_not_fill_the_cluster(self):
        decided = decide(ONE, [A, B], [replace(shape([A], ONE, idle=500, demand=2), held_back="limit reached")])
        assert (codes(decided), len(decided.launches)) == ([("starting", 2), ("limit", 498)], 2)

    @pytest.mark.parametrize(
        ("busy", "waiting"), [(0, [("starting", 1), ("limit", 1)]), (6, [("full", 1), ("starting", 1)])]
    )
    def test_a_concurrency_limit_goes_to_the_first_jobs_that_find_room(self, busy, waiting):
        licence = (Allowance("licence", each=1, left=1, reached="it is taken"),)
        shapes = [replace(shape([A], ONE, cpus=cpus, key=str(cpus)), allowances=licence) for cpus in (4, 1)]
        decided = decide(ONE, [A], shapes, **crew(busy, A, ONE, jobs=1))
        assert (codes(decided), len(decided.launches)) == (waiting, 1)

    def test_jobs_that_a_factory_has_yet_to_make_get_workers(self):
        assert len(launched(ONE, idle=2, demand=6)) == 6

    def test_an_agent_that_backs_off_gets_nothing_and_then_one_worker_at_a_time(self):
        before = snapshot([A], [shape([A], ONE, idle=5)], backoffs={"a": Backoff(1, NOW + 5, "the image exited")})
        waiting = plan(before, ONE, NOW)
        assert codes(waiting) == [("backoff", 5)]
        assert "the image exited" in waiting.waiting[0].reason
        trial = plan(before, ONE, NOW + 5)
        assert len(trial.launches) == 1
        assert not plan(carried_out(before, trial), ONE, NOW + 6).launches

    def test_an_agent_that_could_not_run_the_job_is_not_its_reason(self):
        other = agent("b", pool="other")
        backoffs = {"b": Backoff(1, NOW + 5, "failed")}
        assert codes(decide(ONE, [A, other], [shape([A], ONE, idle=9)], backoffs=backoffs))[1] == ("full", 1)

    def test_an_inactive_agent_gets_nothing(self):
        assert codes(decide(ONE, [agent(active=False)], [shape([A], ONE)])) == [("inactive", 1)]


class TestRetirement:
    @pytest.mark.parametrize(("idle_for", "retired"), [(119, []), (120, ["a0"])])
    def test_an_idle_worker_retires_at_the_time_out(self, idle_for, retired):
        assert list(decide(TWO, [A], **crew(1, A, TWO, since=NOW - idle_for)).retirements) == retired

    def test_an_idle_worker_that_a_new_job_fits_stays(self):
        assert len(decide(TWO, [A], [shape([A], TWO)], **crew(3, A, TWO, since=LONG_AGO)).retirements) == 2

    def test_a_worker_stays_through_a_long_job_and_then_goes(self):
        for hours in range(1, 49):
            assert not decide(FILL, [A], now=NOW + hours * 3600, **crew(1, A, FILL, jobs=1)).retirements
        ended = NOW + 49 * 3600
        assert list(decide(FILL, [A], now=ended + 120, **crew(1, A, FILL, since=ended)).retirements) == ["a0"]

    @pytest.mark.parametrize(("cause", "code"), [({"stale": True}, "stale"), ({"levers": Levers(True)}, "paused")])
    def test_a_stale_view_or_a_pause_stops_scaling(self, cause, code):
        decided = decide(TWO, [A], [shape([A], TWO, cpus=4)], **crew(1, A, TWO, since=LONG_AGO), **cause)
        assert (decided.launches, decided.retirements, codes(decided)) == ([], {}, [(code, 1)])

    def test_a_collector_that_comes_back_empty_removes_nothing(self):
        old = crew(4, A, TWO, at=NOW - 10**7)["workers"]
        assert not decide(ONE, [A], [], old, missing={one.name: NOW - 30 for one in old}).retirements

    def test_a_drained_agent_loses_its_workers_and_gets_none(self):
        levers = Levers(drained=frozenset({A.hostname}))
        decided = decide(TWO, [A], [shape([A], TWO)], levers=levers, **crew(1, A, TWO, jobs=1))
        assert (list(decided.retirements), codes(decided)) == (["a0"], [("drained", 1)])

    def test_room_in_retiring_workers_is_not_supply(self):
        settings, agents = Settings(cpu_x_wn=6), [agent(cpus=48)]
        retiring = crew(4, agents[0], settings, jobs=1, retiring=True)
        assert len(decide(settings, agents, [shape(agents, settings, idle=10)], **retiring).launches) == 2

    @pytest.mark.parametrize(("budget", "allowed"), [("3", 3), ("25%", 2), ("1%", 1)])
    def test_new_settings_replace_busy_workers_within_the_budget(self, budget, allowed):
        settings = Settings(cpu_x_wn=1, worker_image="new", disruption_budget=budget)
        before = snapshot([A], **crew(8, A, ONE, jobs=1))
        first = plan(before, settings, NOW)
        assert len(first.retirements) == allowed
        after = carried_out(before, first)
        assert not plan(after, settings, NOW).retirements
        assert len(plan(replace(after, workers=after.workers[1:]), settings, NOW).retirements) == 1

    def test_new_settings_replace_idle_workers_at_once(self):
        assert len(decide(Settings(cpu_x_wn=1, worker_image="new"), [A], **crew(8, A, ONE)).retirements) == 8

    def test_a_worker_past_its_age_retires_but_not_before_it_has_joined(self):
        settings = Settings(cpu_x_wn=1, max_worker_age="5m")
        assert decide(settings, [A], **crew(1, A, ONE, 1, at=NOW - 301)).retirements == {"a0": "it is older than 5m"}
        assert not decide(settings, [A], **crew(1, A, ONE, 1, at=NOW - 299)).retirements
        assert not decide(settings, [A], [], [worker("w", A, ONE, at=NOW - 301, state=TaskState.STARTING)]).retirements


class TestMakingWay:
    def test_idle_small_workers_make_way_for_a_large_job(self):
        shapes = [shape([A], ONE, cpus=8), shape([A], ONE, idle=8, key="2")]
        before = snapshot([A], shapes, **crew(8, A, ONE))
        first = plan(before, ONE, NOW)
        assert (len(first.retirements), first.launches) == (8, [])
        retiring = carried_out(before, first).workers
        for left in range(7, 0, -1):
            assert not decide(ONE, [A], shapes, retiring[:left]).launches
        assert [launch.size.cpus for launch in decide(ONE, [A], shapes).launches] == [8]

    def test_no_more_make_way_than_needed(self):
        assert len(decide(ONE, [A], [shape([A], ONE, cpus=3)], **crew(7, A, ONE)).retirements) == 2

    def test_none_makes_way_if_the_job_would_still_not_fit(self):
        full = crew(8, A, ONE)
        full["slots"]["a0"] = slot(full["workers"][0], jobs=1)
        assert not decide(ONE, [A], [shape([A], ONE, cpus=8)], **full).retirements

    def test_none_makes_way_while_another_agent_has_room(self):
        assert not decide(ONE, [A, B], [shape([A], ONE, cpus=8)], offers={}, **crew(8, A, ONE)).retirements

    def test_an_idle_worker_gives_up_its_place_under_max_workers(self):
        settings = Settings(cpu_x_wn=1, max_workers=2)
        assert len(decide(settings, [A], [shape([A], settings, cpus=4)], **crew(2, A, settings)).retirements) == 1

    def test_small_jobs_use_the_workers_that_did_not_make_way(self):
        shapes = [shape([A], ONE, cpus=4), shape([A], ONE, idle=4, key="2")]
        assert codes(decide(ONE, [A], shapes, **crew(8, A, ONE))) == [("offers", 1), ("matching", 4)]


class TestOrphans:
    def test_an_orphan_is_swept_and_no_worker_gets_its_cores(self):
        orphan = worker("w", A, TWO, state=TaskState.ORPHANED)
        decided = decide(TWO, [A], [shape([A], TWO, idle=99)], [orphan])
        assert [(sweep.worker, sweep.reserved) for sweep in decided.sweeps] == [(orphan, orphan.reserved)]
        assert len(decided.launches) == 3

    def test_a_sweep_takes_what_is_offered_or_asks_for_an_offer(self):
        orphans, little = [worker("w", A, TWO, state=TaskState.ORPHANED)], Resources(1, 500, 10)
        assert decide(TWO, [A], [], orphans, offers={"a": Offer(little)}).sweeps[0].reserved == little
        assert decide(TWO, [A], [], orphans, offers={}).wanted == {("a", orphans[0].reserved)}

    def test_a_swept_container_keeps_its_room_until_it_ends(self):
        swept = worker("w", A, FILL, retiring=True, sweeps=1)
        assert codes(decide(FILL, [A], [shape([A], FILL)], [swept], offers={"a": offer(A)})) == [("full", 1)]


class TestStarting:
    def after(self, seconds, state=TaskState.STARTING):
        starting = worker("w", A, ONE, state=state)
        return decide(ONE, [A], [shape([A], ONE)], [starting], now=NOW + seconds, missing={"w": NOW})

    def test_a_long_image_pull_gets_no_second_launch(self):
        for seconds in range(0, 8 * 60 + 1, 20):
            decided = self.after(seconds)
            assert (decided.launches, decided.retirements, codes(decided)) == ([], {}, [("starting", 1)])

    def test_a_task_that_never_starts_retires_at_the_deadline_and_is_replaced(self):
        assert not self.after(900).retirements
        assert (list(self.after(901).retirements), len(self.after(901).launches)) == (["w"], 1)

    def test_a_running_worker_that_the_collector_never_lists_soon_stops_counting(self):
        assert [len(self.after(seconds, TaskState.RUNNING).launches) for seconds in (59, 61)] == [0, 1]


class TestStalls:
    def stalls(self):
        decided = decide(ONE, [A], [shape([A], ONE, idle=5, at=LONG_AGO)], **crew(1, A, ONE, since=LONG_AGO))
        assert (decided.launches, list(decided.retirements), codes(decided)) == ([], ["a0"], [("unclaimed", 5)])
        return decided.stalls

    @pytest.mark.parametrize(("idle", "later", "launches"), [(5, 599, 0), (5, 601, 1), (4, 1, 4)])
    def test_jobs_that_leave_a_slot_unclaimed_wait_for_a_change_or_a_retry(self, idle, later, launches):
        decided = decide(ONE, [A], [shape([A], ONE, idle, at=LONG_AGO)], stalls=self.stalls(), now=NOW + later)
        assert len(decided.launches) == launches

    def test_a_slot_that_does_not_fit_stalls_nothing(self):
        slots = {"w": Slot(Resources(1, 100, 100), 1, LONG_AGO)}
        assert decide(TWO, [A], [shape([A], TWO, at=LONG_AGO)], [worker("w", A, TWO)], slots).launches

    def test_a_stale_view_keeps_the_stalls(self):
        assert decide(ONE, [A], stalls=self.stalls(), stale=True).stalls == self.stalls()


class TestJobsThatMayNotRun:
    def test_refused_jobs_start_nothing_and_do_not_block_the_next(self):
        shapes = [
            shape([A], ONE, cpus=64, key="1", refusal="too large", clause="TARGET.Cpus >= RequestCpus"),
            shape([A], ONE, key="2", clause='OpSysAndVer == "CentOS7"', **UNKNOWN),
            shape([A], ONE, key="3"),
        ]
        decided = decide(ONE, [A], shapes)
        assert [launch.reason for launch in decided.launches] == ["job 3.0 is waiting"]
        assert {one.job_ids: (one.code, one.clause) for one in decided.waiting} == {
            "1.0": ("no_match", "TARGET.Cpus >= RequestCpus"),
            "2.0": ("learning", 'OpSysAndVer == "CentOS7"'),
            "3.0": ("starting", ""),
        }

    def test_one_worker_starts_once_to_show_unknown_attributes(self):
        before = snapshot([A, B], [shape([A], ONE, idle=50, key=key, **UNKNOWN) for key in "123"])
        first = plan(before, ONE, NOW)
        assert len(first.launches) == 1
        assert not plan(carried_out(before, first), ONE, NOW + 5).launches

    def test_room_is_asked_for_one_learner_only(self):
        shapes = [shape([A], FILL, key=key, **UNKNOWN) for key in "12"]
        assert len(decide(FILL, [A, B], shapes, offers={}).wanted) == 1

    def test_a_learner_is_as_large_as_its_job_only_if_there_is_room(self):
        assert launched(ONE, cpus=8, **UNKNOWN)[0].size.cpus == 8
        assert launched(ONE, agent(foreign=Resources(1)), cpus=8, **UNKNOWN)[0].size.cpus == 1

    def test_a_worker_without_gpus_cannot_show_a_gpus_attributes(self):
        on = agent(gpus=1)
        decided = decide(ONE, [on], [shape([on], ONE, gpus=1, **UNKNOWN)], **crew(1, on, ONE))
        assert [launch.gpu_ids for launch in decided.launches] == [("GPU-0",)]

    def test_a_pool_with_no_agent_says_so(self):
        assert codes(decide(ONE, [], [shape([], ONE)])) == [("no_agents", 1)]
