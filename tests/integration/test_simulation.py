"""The simulator beside a real pool, and on a real trace."""

import json
import statistics
import subprocess
import time

import pytest

from bench import traces
from condor_mesos.simulate import trace
from tests.harness import CLI, wait_for

# Seconds after the start, jobs, and seconds that each runs. The last four jobs outnumber the free cores.
BATCHES = [(0, 2, 24), (8, 1, 30), (14, 4, 10)]
SETTINGS = {"cpu_x_wn": 1, "ram_x_wn": 256, "worker_idle_timeout": 5}
SAME_AGENTS = {"flavor": "local", "cpus": 2, "memory": 1024, "min": 2, "max": 2}


@pytest.mark.long
def test_a_replay_of_the_pools_own_history_gives_its_workers_and_its_wait(pool_of):
    pool = pool_of(agents=2, agent_cpus=2, agent_memory=1024, **SETTINGS)
    began, submitted, most = time.time(), {}, 0

    def watching(condition):
        nonlocal most
        most = max(most, len(pool.workers()))
        return condition()

    for offset, jobs, seconds in BATCHES:
        wait_for(lambda offset=offset: watching(lambda: time.time() >= began + offset))
        submitted[pool.submit(f"sleep {seconds}", jobs)] = time.time()
    total = sum(jobs for _, jobs, _ in BATCHES)
    wait_for(lambda: watching(lambda: len(pool.history()) == total), timeout=150, interval=1)
    waits = {job: at - submitted[int(job.partition(".")[0])] for job, at in pool.start_times()}

    (config := pool.folder / "simulated.yaml").write_text(json.dumps(SETTINGS | {"pools": {"local": SAME_AGENTS}}))
    # How long a worker takes to start is this machine's, and an input: the first jobs waited for nothing else.
    worker_start = statistics.fmean(sorted(waits.values())[:3])
    results = []
    for form in ("-long", "-json"):
        (history := pool.folder / "history").write_text(pool.run("condor_history", form))
        command = [*CLI, "simulate", history, "--json", f"--config={config}", f"--worker-start-time={worker_start:.1f}"]
        results.append(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))
    simulated, real = results[0], statistics.fmean(waits.values())
    print(f"Real: {most} workers, {real:.1f} s of wait, {worker_start:.1f} s to start. Simulated: {simulated}")
    assert results[1] == simulated
    assert simulated["jobs"] == total
    assert simulated["peak_workers"] == pytest.approx(most, abs=1)
    assert simulated["mean_wait_seconds"] == pytest.approx(real, rel=0.2, abs=2)


@pytest.mark.skipif(not traces.FILES["LPC"].exists(), reason="needs the LPC trace in a shared folder")
def test_the_defaults_wait_and_waste_less_than_both_peers_on_a_real_trace():
    loaded = trace.read(traces.FILES["LPC"])
    wait, waste = traces.wait_and_waste(loaded)
    for rules, reference in traces.REFERENCE["LPC"].items():
        assert traces.wait_and_waste(loaded, rules) == pytest.approx(reference, rel=0.1)
        assert wait < reference[0] and waste < reference[1]
