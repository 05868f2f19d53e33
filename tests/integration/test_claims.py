"""A slot that the schedd has claimed, and that runs no job."""

import pytest

from tests.harness import wait_for


@pytest.mark.long
def test_a_claim_that_a_killed_schedd_has_forgotten_keeps_no_worker_up(pool_of):
    pool = pool_of(agents=1, agent_cpus=2)

    def activities():
        return sorted(slot["Activity"] for slot in pool.ads("condor_status", "-constraint", "DynamicSlot"))

    running = pool.submit("gate", next_job_start_delay=600)
    wait_for(lambda: activities() == ["Busy"] and pool.slots()[0].get("CondorMesosReusesClaims"))
    waiting = pool.submit()
    wait_for(lambda: activities() == ["Busy", "Idle"])
    pool.run("condor_qedit", running, "NextJobStartDelay", 0)  # Or the next schedd would wait too.
    pool.kill("schedd")
    pool.up()
    pool.finished(waiting)
    pool.open_gate()
    pool.finished(running)
    pool.wait_until_empty(timeout=120)
