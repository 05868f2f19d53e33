"""One planner pass at 100,000 idle jobs in 200 shapes, 1,000 agents and 5,000 workers, and at a tenth of each."""

import gc
import random
import statistics
import time

from condor_mesos.planner import plan
from condor_mesos.planner.profile import Profile, profiles_of
from condor_mesos.planner.resources import Resources, total
from condor_mesos.planner.snapshot import Agent, CondorView, Offer, Shape, Slot, Snapshot, TaskState, Verdict, Worker
from condor_mesos.settings import Settings

NOW = 1_000_000.0
SETTINGS = Settings.model_validate({"cpu_x_wn": 4, "max_workers": 20_000, "number_of_wn_instances": 10})
FLAVORS = {
    "standard": Resources(32, 131_072, 800_000),
    "bigmem": Resources(32, 262_144, 800_000),
    "gpu": Resources(32, 131_072, 800_000, 8),
}
POOLS = ["standard"] * 7 + ["bigmem"] * 2 + ["gpu"]
WORKERS_ON_AGENT = (2, 4, 5, 6, 8)
ACTIVITIES = {"busy": 60, "partly free": 20, "idle": 10, "starting": 10}
JOB_CORES = (1, 1, 1, 1, 2, 2, 4, 4, 8, 16)


def workers_on(agent: Agent, profile: Profile, count: int, rng: random.Random) -> list[tuple[Worker, Slot | None]]:
    size, made = profile.sizes()[1], []
    for number, activity in enumerate(rng.choices(list(ACTIVITIES), list(ACTIVITIES.values()), k=count)):
        starting = activity == "starting"
        worker = Worker(
            *(f"{agent.id}-{number}", agent.id, agent.hostname, agent.pool, profile.key, profile.kind, size, size),
            launched_at=NOW - (5 if starting else 3600),
            changed_at=NOW - 5,
            state=TaskState.STARTING if starting else TaskState.RUNNING,
            gpu_ids=(f"GPU-{number}",) if size.gpus else (),
            joined=not starting,
        )
        jobs = {"busy": 4, "partly free": rng.randint(1, 3)}.get(activity, 0)
        free = size.minus(Resources(jobs, jobs * 128 * rng.randint(4, 32), jobs * 1000))
        made.append((worker, None if starting else Slot(free, jobs, NOW - rng.uniform(0, 15))))
    return made


def shape(number: int, profiles: list[Profile], rng: random.Random) -> Shape:
    """Of every twenty shapes, one needs a GPU, one needs a certain pool and one runs nowhere."""
    cores = JOB_CORES[number % len(JOB_CORES)]
    request = Resources(cores, cores * rng.randint(500, 6000), rng.randint(1, 20_000), int(number % 20 == 0))
    verdicts = {}
    for profile in profiles:
        refused = number % 20 == 1 or (number % 20 == 2 and profile.pool != "bigmem")
        verdicts[profile.key] = Verdict(request, "refused" if refused or not profile.total.covers(request) else "")
    return Shape(str(number), f"{number}.0-499", 500, 500, NOW - rng.uniform(0, 60), verdicts)


def cluster(agent_count: int) -> Snapshot:
    """For every agent, 5 workers and 100 idle jobs. Four agents in five have made an offer."""
    rng = random.Random(1)
    pools = rng.sample(POOLS * (agent_count // len(POOLS)), agent_count)
    agents = [Agent(f"agent-{number}", f"host-{number}", pool, FLAVORS[pool]) for number, pool in enumerate(pools)]
    profiles = profiles_of(agents, SETTINGS)
    slots: dict[str, Slot] = {}
    workers, offers = [], {}
    for number, agent in enumerate(agents):
        made = workers_on(agent, profiles[agent.id], WORKERS_ON_AGENT[number % len(WORKERS_ON_AGENT)], rng)
        workers += [worker for worker, _ in made]
        slots |= {worker.name: slot for worker, slot in made if slot}
        if rng.random() < 0.8:
            free = agent.total.minus(total([worker.reserved for worker, _ in made]))
            offers[agent.id] = Offer(free, tuple(f"GPU-{gpu}" for gpu in range(int(agent.total.gpus))))
    distinct = list({profile.key: profile for profile in profiles.values()}.values())
    shapes = [shape(number, distinct, rng) for number in range(agent_count // 5)]
    missing = {worker.name: worker.launched_at for worker in workers if worker.name not in slots}
    return Snapshot(agents, offers, workers, CondorView(NOW, NOW + 10, shapes, slots, missing))


def measure(tries: int) -> dict[str, list[float]]:
    """CPU seconds of each pass, which does no I/O. The two sizes take turns, so that noise hits both alike."""
    snapshots = {"full": cluster(1000), "tenth": cluster(100)}
    seconds: dict[str, list[float]] = {name: [] for name in snapshots}
    for _ in range(tries):
        for name, snapshot in snapshots.items():
            gc.collect()
            began = time.thread_time()
            decided = plan(snapshot, SETTINGS, NOW)
            seconds[name].append(time.thread_time() - began)
            if not decided.launches:
                raise RuntimeError("The pass launched nothing, so it is not the load that this benchmark is for.")
    return seconds


def main() -> None:
    medians = {name: statistics.median(seconds) for name, seconds in measure(15).items()}
    for name, median in medians.items():
        print(f"{name}: {median * 1000:.1f} ms")
    print(f"ratio: {medians['full'] / medians['tenth']:.1f}")


if __name__ == "__main__":
    main()
