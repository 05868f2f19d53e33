"""`condor-mesos-executor`, which a Mesos agent starts for each launch of workers."""

import logging
import os
import signal
import sys


def main() -> None:
    if "MESOS_AGENT_ENDPOINT" not in os.environ:
        sys.exit("Only a Mesos agent starts this program. To start the framework, use `condor-mesos run`.")
    sys.modules["ssl"] = None  # type: ignore[assignment]  # http.client then skips OpenSSL, a tenth of our start.
    from condor_mesos.executor.executor import WorkerExecutor
    from condor_mesos.mesos.executor_driver import ExecutorDriver

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    executor = WorkerExecutor()
    driver = ExecutorDriver(executor)
    signal.signal(signal.SIGTERM, lambda *_: executor.shutdown(driver))
    driver.run()


if __name__ == "__main__":
    main()
