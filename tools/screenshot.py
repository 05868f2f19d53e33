"""Takes the manual's picture of the dashboard, from a local pool that runs real jobs. It takes several minutes.

Run it from the repository's root: `.venv/bin/python -m tools.screenshot`.
"""

import tempfile
import time
from pathlib import Path

from tests import browser
from tests.harness import LocalPool, wait_for

PICTURE = Path(__file__).parent.parent / "docs/images/dashboard.png"


def submit_jobs(pool: LocalPool) -> None:
    """A first wave comes and goes. The second is more than the pool can run, and has two mistakes in it."""

    def submit(user: str, script: str, jobs: int, **commands: object) -> int:
        return pool.submit(script, jobs, accounting_group="physics", accounting_group_user=user, **commands)

    time.sleep(15)
    first = submit("ada", "sleep $((20 + ${JOB#*.} * 2))", 18, request_memory=1024)
    wait_for(lambda: not pool.queue(first), timeout=300, interval=2)
    wait_for(lambda: not pool.workers(), interval=2)
    time.sleep(10)
    submit("grace", "sleep 600", 2, request_cpus=2, request_memory=4096)
    time.sleep(25)
    submit("emmy", "true", 3, request_memory="64 GB")
    submit("emmy", "true", 1, transfer_output_files="result.csv")
    time.sleep(20)
    submit("ada", "sleep $((35 + ${JOB#*.} * 5))", 24, request_memory=1024)
    time.sleep(75)


def photograph(pool: LocalPool) -> None:
    login = pool.settings.marathon_username, pool.settings.marathon_password.get_secret_value()
    with (
        browser.chromium() as chromium,
        browser.logged_in(chromium, login, viewport={"width": 1200, "height": 800}, locale="en-GB") as page,
    ):
        page.goto(pool.settings.api_urls[0])
        page.wait_for_selector(".workers tbody tr")
        page.select_option("#span", "900")
        page.wait_for_timeout(3000)
        page.screenshot(path=PICTURE, full_page=True)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="condor-mesos-") as folder:
        pool = LocalPool(folder)
        try:
            pool.up(agents=3, agent_cpus=4, worker_idle_timeout=10)
            submit_jobs(pool)
            photograph(pool)
        finally:
            pool.down()


if __name__ == "__main__":
    main()
