"""Which worker the real negotiator picks for a job that several would hold."""

import time

from tests.harness import wait_for


def test_a_job_takes_the_worker_with_less_free_memory_and_of_equal_ones_that_with_the_latest_job(pool_of):
    pool = pool_of(agents=2, agent_cpus=4, agent_memory=2048)

    def start(free_cores, **request):
        """Starts a job that stays, waits until the workers show this many free cores, and returns its machine."""
        job = pool.submit("gate", **request)
        wait_for(lambda: sorted(slot["Cpus"] for slot in pool.slots()) == free_cores and f"{job}.0" in pool.starts())
        return pool.queue(job)[0]["MachineAttrMachine0"]

    first = start([3], request_memory=1536)
    second = start([2, 3], request_cpus=2, request_memory=640)
    assert start([2, 2], request_memory=128) == first
    assert start([1, 2], request_memory=1280) == second
    wait_for(lambda: time.time() > max(at for _, at in pool.start_times()) + 1)  # HTCondor counts whole seconds.
    assert start([1, 1], request_memory=256) == first  # Now each has one core and 128 MiB free.
    assert start([0, 1], request_memory=128) == first
    pool.open_gate()
