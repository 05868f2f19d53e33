import shlex
import signal
import sys
from pathlib import Path

PROGRAM = Path(__file__).with_name("under_pymesos.py")


def test_a_job_runs_with_both_classes_under_pymesoss_own_drivers(pool_of):
    pool = pool_of(agents=1, executor_command=shlex.join([sys.executable, str(PROGRAM)]))
    pool.kill("scheduler-1", signal.SIGTERM)
    with pool.scheduler(PROGRAM):
        cluster = pool.submit("echo hello")
        pool.finished(cluster)
        pool.wait_until_empty()
    assert pool.output(cluster) == "hello\n"
    assert "The scheduler's driver is pymesos's" in pool.log()
    (sandbox,) = pool.directory.glob("state/agent-1/slaves/*/frameworks/*/executors/*/runs/latest")
    assert (sandbox / "stdout").read_text().endswith("The executor's driver is pymesos's\n")
    assert [task["state"] for task in pool.mesos("GET_TASKS")["completed_tasks"]] == ["TASK_KILLED"]
