"""One group's members in a full pool, and the limits that its operator may set."""

from tests.harness import CLI, HELD, wait_for


def reasons(pool):
    return {one["code"]: one["reason"] for one in pool.status()["waiting"]}


def test_the_next_room_that_frees_goes_to_the_user_who_has_used_less(pool_of):
    """The local pool has one account, so its two users are accounting users."""
    pool = pool_of(agents=1, agent_cpus=2)
    many = pool.submit("gate $JOB", 1000, accounting_group_user="many")
    wait_for(lambda: len(pool.starts()) == 2)
    few = pool.submit("gate few", 5, accounting_group_user="few")
    wait_for(lambda: reasons(pool).get("fair_share"))
    cause, advice = pool.run(*CLI, "why", many).splitlines()[-2:]
    assert "goes first to few" in cause and "`condor_userprio`" in advice
    wait_for(lambda: not pool.slots()[0]["CondorMesosReusesClaims"])
    pool.let_passes_go_by(2)  # A claim as young as this is reused.
    pool.open_gate(f"{many}.0")
    wait_for(lambda: len(pool.starts()) == 3)
    assert set(pool.starts()) == {f"{many}.0", f"{many}.1", f"{few}.0"}
    pool.open_gate("few")

    def few_have_left():
        """A job whose claim ends as it starts seems to run for 10 s, and the other user gets the slot then."""
        for job in pool.starts().keys() - {f"{many}.1"}:
            pool.open_gate(job)
        return not pool.queue(few)

    wait_for(few_have_left, interval=1)
    pool.finished(few, 5)
    assert len(pool.queue(many)) > 980


def test_one_machine_drains_for_a_whole_machine_job_that_small_ones_starve(pool_of):
    pool = pool_of(agents=2, agent_cpus=2, starvation_timeout=2)
    small = pool.submit("gate $JOB", 40)
    wait_for(lambda: len(pool.starts()) == 4)
    large = pool.submit(request_cpus=2)
    wait_for(lambda: reasons(pool).get("making_room"))
    assert len(pool.workers("retiring")) == 1

    def end_the_oldest_small_job():
        running = [job for job, _ in pool.start_times() if not (pool.shared / job).exists()]
        if f"{large}.0" in pool.starts():
            return True
        pool.open_gate(running[0])
        return False

    wait_for(end_the_oldest_small_job, interval=3)
    pool.finished(large)
    assert set(pool.starts().values()) == {1} and len(pool.queue(small)) > 10


def test_the_operators_limits_and_configuration(pool_of):
    extra = {
        "extra_worker_config": "STARTER_JOB_ENVIRONMENT = SITE=ours",
        "extra_schedd_config": "MAX_JOBS_PER_OWNER=9",
    }
    pool = pool_of(agents=2, agent_cpus=2, max_cores_per_user=2, **extra)
    assert "MAX_JOBS_PER_OWNER" in pool.attempt("condor_submit", stdin=pool.description(jobs=10)).stderr
    assert "Lower request_cpus" in pool.attempt("condor_submit", stdin=pool.description(request_cpus=3)).stderr
    container = pool.submit(container_image="/images/any.sif")
    assert "have the operator set container_jobs" in wait_for(lambda: reasons(pool).get("no_match"))
    assert not pool.launched()
    pool.run("condor_rm", container)

    capped = pool.submit("gate; echo $SITE", 4)
    wait_for(lambda: len(pool.starts()) == 2 and "max_cores_per_user (2)" in reasons(pool).get("user_limit", ""))
    pool.let_passes_go_by(3)
    assert (len(pool.starts()), len(pool.launched())) == (2, 1)
    pool.open_gate()
    pool.finished(capped, 4)
    assert pool.output(capped) == "ours\n"

    pool.up(max_job_runtime=2)
    endless = pool.submit("gate never")
    (job,) = wait_for(lambda: [job for job in pool.queue(endless) if job["JobStatus"] == HELD])
    assert "limit of 2s (max_job_runtime)" in job["HoldReason"]
