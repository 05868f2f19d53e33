"""A thread that lists Mesos's agents. Offers cannot: they are suppressed while nothing is wanted."""

import threading
import time
from collections.abc import Callable

from condor_mesos.errors import UnavailableError
from condor_mesos.mesos.operator import Operator
from condor_mesos.scheduler import events
from condor_mesos.settings import Settings

INTERVAL = 2
IDLE_FACTOR = 50  # A long list is read less often.
RETRY_SECONDS = 0.5


def watch_agents(settings: Settings, post: Callable[[events.Event], None], stopped: threading.Event) -> None:
    operator = Operator(settings.mesos_masters, settings.mesos_login)
    while not stopped.is_set():
        began = time.thread_time()
        try:
            post(events.AgentsListed(agents := operator.agents(settings.mesos_role)))
        except Exception as error:  # If this thread ended, an old list would pass for the present one.
            post(events.AgentsUnknown(str(error) if isinstance(error, UnavailableError) else repr(error)))
            agents = []
        stopped.wait(max(INTERVAL, IDLE_FACTOR * (time.thread_time() - began)) if agents else RETRY_SECONDS)
