"""`condor-mesos`, with an offer callback that fails the first time that a job needs it."""

import itertools

from condor_mesos.cli.main import main
from condor_mesos.scheduler.workers.framework import CondorScheduler

calls, healthy = itertools.count(), CondorScheduler.resourceOffers


def faulty(self, driver, offers):
    if next(calls) < 2:
        raise RuntimeError("a fault in the offer callback")
    healthy(self, driver, offers)


CondorScheduler.resourceOffers = faulty
main()
