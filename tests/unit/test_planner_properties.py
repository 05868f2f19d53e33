"""What holds for every plan, on clusters made at random."""

from collections import Counter
from dataclasses import replace

import hypothesis
from hypothesis import strategies as st

from condor_mesos.planner import plan
from condor_mesos.planner.profile import profile_of
from condor_mesos.planner.resources import NOTHING, Resources, total
from condor_mesos.planner.snapshot import Backoff, Levers, Stall, TaskState, Verdict
from condor_mesos.settings import Settings
from tests.unit.builders import NOW, agent, carried_out, offer, shape, slot, snapshot, taken, worker

SIZINGS = [
    {},
    {"cpu_x_wn": 1},
    {"cpu_x_wn": 1, "ram_x_wn": 1000},
    {"cpu_x_wn": 2, "ram_x_wn": 2000, "disk_x_wn": 5000},
    {"cpu_x_wn": 2, "gpu_x_wn": 1},
    {"ram_x_wn": 3000},
    {"cpu_x_wn": 3, "ram_x_wn": 3000, "docker_cpu_x_wn": 1, "docker_ram_x_wn": 1000},
    {"cpu_x_wn": 1, "ram_x_wn": 1000, "docker_cpu_x_wn": 1.1, "docker_ram_x_wn": 1100.5},
]
FLAVORS = [(4, 8192, 20_000, 0), (8, 16384, 80_000, 0), (8, 6900, 80_000, 2), (7.5, 30_000, 9000, 4)]


def make_settings(rng):
    limit = rng.choice([2, 5, 9, 100, 100])
    return Settings(
        **rng.choice(SIZINGS),
        max_workers=limit,
        number_of_wn_instances=min(limit, rng.choice([0, 0, 1, 4])),
        disruption_budget=rng.choice(["1", "2", "30%"]),
    )


def make_workers(rng, on, settings):
    free, gpus, bustle = on.total.minus(on.foreign), list(offer(on).gpu_ids), rng.choice([0, 0.3, 0.9])
    for number in range(rng.choice([0, 0, 0, 1, 3, 8, 8, 8])):
        state = rng.choices(list(TaskState), [2, 12, 1, 1])[0]
        one = worker(
            f"{on.id}-{number}", on, settings, at=NOW - rng.choices([5, 1000, 10**6], [5, 5, 1])[0], state=state
        )
        if not free.covers(one.reserved):
            return
        free, held = free.minus(one.reserved), tuple(gpus.pop(0) for _ in range(int(one.size.gpus)))
        one = replace(one, gpu_ids=held, retiring=rng.random() < 0.1, standing=rng.random() < 0.2)
        if rng.random() < 0.1:
            one = replace(one, profile="old", kind="old")
        jobs = rng.randint(1, int(one.size.cpus)) if rng.random() < bustle else 0
        listed = one.joined and rng.random() < 0.9
        yield one, slot(one, jobs, NOW - rng.choice([0, 0, 60, 500])) if listed else None


def make_shape(rng, key, agents, settings):
    request = Resources(
        rng.choice([1, 1, 2, 4, 7]),
        rng.choice([100, 1000, 2000, 6000]),
        rng.choice([1, 1, 3000, 8000]),
        rng.choice([0, 0, 1, 1, 2]),
    )
    verdicts, odds = {}, rng.choice([[1, 0, 0], [1, 0, 0], [2, 1, 1], [0, 1, 3]])
    for one in agents:
        answer = rng.choices(["fits", "refused", "unknown"], odds)[0] if one.total.covers(request) else "refused"
        hosts = frozenset({rng.choice(agents).hostname}) if rng.random() < 0.15 else None
        verdict = Verdict(request, "" if answer == "fits" else answer, unknown=answer == "unknown", hosts=hosts)
        verdicts[profile_of(one.pool, one.total, settings).key] = verdict
    idle = rng.choice([1, 1, 2, 5, 30])
    made = shape([], settings, idle, key=key, demand=rng.choice([idle] * 5 + [0, 40]), at=NOW - rng.choice([0, 0, 99]))
    return replace(made, verdicts=verdicts)


def make_cluster(rng):
    settings = make_settings(rng)
    agents = [
        agent(
            name,
            *rng.choice(FLAVORS),
            pool=rng.choice(["default", "default", "other"]),
            foreign=rng.choice([NOTHING] * 4 + [Resources(1.5, 1000, 100)]),
            active=rng.random() < 0.95,
        )
        for name in "abcd"[: rng.randint(1, 4)]
    ]
    made = [pair for one in agents for pair in make_workers(rng, one, settings)]
    workers = [one for one, _ in made]
    offers = {}
    for one in agents:
        whole = offer(one, workers)
        part = replace(whole, resources=whole.resources.at_most(Resources(2.5, 4000, 6000, 1)))
        # The last offers room that our workers still hold, as a master does that has just lost track of them.
        if chosen := rng.choice([whole, whole, whole, part, None, offer(one)]):
            offers[one.id] = chosen
    shapes = [make_shape(rng, str(number), agents, settings) for number in range(rng.randint(0, 5))]
    return settings, snapshot(
        agents,
        shapes,
        workers,
        {one.name: listed for one, listed in made if listed},
        offers,
        stale=rng.random() < 0.05,
        missing={one.name: one.launched_at for one, listed in made if not listed},
        stalls={one.key: Stall(one.demand, NOW - rng.choice([9, 999])) for one in shapes if rng.random() < 0.1},
        backoffs={one.id: Backoff(1, NOW + rng.choice([-5, 5]), "failed") for one in agents if rng.random() < 0.1},
        levers=Levers(rng.random() < 0.05, frozenset(one.hostname for one in agents if rng.random() < 0.05)),
    )


def for_every_cluster(check):
    @hypothesis.settings(max_examples=350, derandomize=True, deadline=None, database=None)
    @hypothesis.given(st.randoms(use_true_random=True))
    def test(rng):
        settings, before = make_cluster(rng)
        hypothesis.note(f"{settings!r}\n{before}")
        check(settings, before, plan(before, settings, NOW))

    return test


def busy(before):
    return {name for name, listed in before.condor.slots.items() if listed.jobs}


def test_the_clusters_call_for_every_kind_of_action():
    seen = Counter()

    @for_every_cluster
    def tally(settings, before, decided):
        reasons = [*decided.retirements.values(), *(launch.reason for launch in decided.launches)]
        seen.update({word for reason in reasons for word in reason.split()})
        seen.update({waiting.code for waiting in decided.waiting})
        seen.update(sweep=bool(decided.sweeps), gpu=any(launch.gpu_ids for launch in decided.launches))

    tally()
    launches = ["waiting", "attributes", "number_of_wn_instances", "gpu", "sweep"]
    retirements = ["idle", "way", "changed", "older", "joined", "drained"]
    assert [word for word in [*launches, *retirements, "max_workers", "unclaimed", "offers"] if seen[word] < 3] == []


@for_every_cluster
def test_no_offer_or_agent_is_over_committed(settings, before, decided):
    workers = carried_out(before, decided).workers
    for one in before.agents:
        if tasks := [reserved for agent_id, reserved in taken(decided) if agent_id == one.id]:
            assert before.offers[one.id].resources.covers(total(tasks))
        here = [held for held in workers if held.agent_id == one.id]
        assert one.total.covers(total([one.foreign, *(held.reserved for held in here)]))
        gpus = [gpu for held in here for gpu in held.gpu_ids]
        assert len(set(gpus)) == len(gpus) == sum(held.size.gpus for held in here)


@for_every_cluster
def test_max_workers_is_never_exceeded(settings, before, decided):
    assert len(decided.launches) <= max(0, settings.max_workers - len(before.workers))


@for_every_cluster
def test_busy_workers_are_replaced_within_the_budget(settings, before, decided):
    budget = {"1": 1, "2": 2, "30%": max(1, len(before.condor.slots) * 3 // 10)}[settings.disruption_budget]
    reasons = [reason for name, reason in decided.retirements.items() if name in busy(before)]
    if any("changed" in reason or "older" in reason for reason in reasons):
        assert sum(one.retiring and one.name in busy(before) for one in carried_out(before, decided).workers) <= budget


@for_every_cluster
def test_only_workers_seen_idle_retire_for_idleness_or_to_make_way(settings, before, decided):
    for name, reason in decided.retirements.items():
        if "idle" in reason or "makes way" in reason:
            assert name in before.condor.slots.keys() - busy(before)
            assert before.condor.fresh_until >= NOW


@for_every_cluster
def test_a_worker_starts_only_for_jobs_that_could_run_on_it_or_once_to_learn(settings, before, decided):
    shapes = {one.job_ids: one for one in before.condor.shapes}
    shown = set()
    for launch in decided.launches:
        if launch.reason != "number_of_wn_instances":
            jobs = shapes[launch.reason.split()[1]]
            verdict = jobs.verdicts[launch.profile.key]
            assert jobs.demand
            if verdict.unknown:
                assert (launch.profile.kind, bool(verdict.request.gpus)) not in shown
            else:
                assert not verdict.refusal
                assert launch.size.covers(verdict.request)
                assert verdict.hosts is None or launch.agent.hostname in verdict.hosts
        shown |= {(launch.profile.kind, False), (launch.profile.kind, bool(launch.gpu_ids))}


@for_every_cluster
def test_every_waiting_job_has_a_reason(settings, before, decided):
    for one in before.condor.shapes:
        explained = sum(waiting.jobs for waiting in decided.waiting if waiting.job_ids == one.job_ids)
        assert min(one.idle, one.demand) <= explained <= one.idle


@for_every_cluster
def test_a_plan_carried_out_asks_for_nothing_more(settings, before, decided):
    again = plan(carried_out(before, decided), settings, NOW)
    assert (again.launches, again.retirements, again.sweeps) == ([], {}, [])
