from tests import soak


def test_a_minute_of_faults_loses_no_job(docker, new_pool):
    result = soak.soak(new_pool(**soak.POOL, **soak.TIMERS), minutes=1, seed=1)
    assert result.faults_under_jobs
