"""A worker's size, settings and life, on the real parts."""

import json

from tests.harness import wait_for

MIB = 1024**2


def test_a_worker_shows_in_all_four_places_and_then_in_none(pool_of):
    pool = pool_of(cpu_x_wn=2, ram_x_wn=2000)
    assert pool.leftovers() == {}
    cluster = pool.submit("gate; df -m --output=size /dev/shm | tail -1")
    wait_for(pool.starts)

    (name,) = pool.workers()
    (slot,) = pool.slots()
    assert (slot["Name"], slot["TotalSlotCpus"], slot["TotalSlotMemory"]) == (f"slot1@{name}@pool", 2, 2000)
    (container,) = json.loads(pool.docker("inspect", name))
    limits = container["HostConfig"]
    assert (limits["NanoCpus"], limits["Memory"], limits["MemorySwap"]) == (2 * 10**9, 2320 * MIB, 2320 * MIB)
    assert (limits["Privileged"], limits["CapDrop"]) == (False, ["ALL"])
    task = pool.tasks()[name]
    reserved = {one["name"]: one["scalar"]["value"] for one in task["resources"]}
    assert (task["state"], reserved["cpus"], reserved["mem"]) == ("TASK_RUNNING", 2, 2000)
    assert wait_for(lambda: pool.services(passing=True)) == {name}
    status = json.loads(pool.run("condor-mesos", "status", "--json"))
    assert status["leader"]["name"] == "scheduler-1"
    assert [(one["state"], one["cpus"], one["memory"]) for one in status["workers"]] == [("running", 2, 2000)]
    assert (len(status["machines"]), len(status["pools"]), status["problems"]) == (2, 1, [])
    assert set(pool.leftovers()) == {"status", "docker", "mesos", "zookeeper", "consul", "collector", "folders"}

    pool.open_gate()
    pool.finished(cluster)
    assert pool.output(cluster).split() == ["2000"]
    pool.wait_until_empty()
    assert pool.launched() == [name]


def test_standing_workers_stay_and_are_replaced_and_max_workers_holds(pool_of):
    pool = pool_of(cpu_x_wn=1, ram_x_wn=500, docker_cpu_x_wn=0.5, number_of_wn_instances=2, max_workers=3)
    standing = set(wait_for(lambda: len(running := pool.workers("running")) == 2 and running))
    reserved = [
        one["scalar"]["value"] for task in pool.tasks().values() for one in task["resources"] if one["name"] == "cpus"
    ]
    assert reserved == [0.5, 0.5]

    cluster = pool.submit("gate", jobs=5)
    wait_for(lambda: len(pool.starts()) == 3)
    wait_for(lambda: [(one["code"], one["jobs"]) for one in pool.status()["waiting"]] == [("max_workers", 2)])
    pool.open_gate()
    pool.finished(cluster, 5)
    wait_for(lambda: set(pool.workers()) == standing)
    assert len(pool.launched()) == 3

    pool.run("condor-mesos", "drain", victim := min(standing))
    wait_for(lambda: len(running := pool.workers("running")) == 2 and victim not in running)


def test_gpu_workers_get_distinct_devices(pool_of):
    pool = pool_of(agents=1, agent_gpus=3, cpu_x_wn=1, ram_x_wn=500, gpu_x_wn=1)
    show = 'echo "$CUDA_VISIBLE_DEVICES"; gate'
    one = pool.submit(show, request_gpus=1)
    wait_for(pool.starts)
    two = pool.submit(show, request_gpus=2)
    wait_for(lambda: len(pool.starts()) == 2)
    pool.open_gate()
    pool.finished(one), pool.finished(two)
    devices = [pool.output(cluster).strip().split(",") for cluster in (one, two)]
    assert [len(found) for found in devices] == [1, 2]
    assert len({*devices[0], *devices[1]}) == 3


def test_a_program_that_cannot_start_is_held_with_the_reason(pool_of):
    pool = pool_of()
    (script := pool.folder / "foreign").write_text("#!/usr/bin/no-such-interpreter\n")
    cluster = pool.submit(executable=script)
    (job,) = wait_for(lambda: [job for job in pool.queue(cluster) if "HoldReason" in job])
    assert "interpreter" in job["HoldReason"]


def test_workers_run_as_processes_and_outlive_their_executor(new_pool):
    pool = new_pool(worker_runtime="process", worker_environment={"SITE": "north"})
    cluster = pool.submit('gate; echo "$SITE"')
    wait_for(pool.starts)
    (name,) = pool.workers()
    pool.executor(name).kill()
    wait_for(lambda: f"{name}.sweep1" in pool.tasks())
    pool.let_passes_go_by(2)
    assert set(pool.workers("retiring")) == {name}

    pool.open_gate()
    pool.finished(cluster)
    assert pool.output(cluster) == "north\n"
    pool.wait_until_empty()
