"""The Mesos scheduler, with pymesos's callbacks. They run on the driver's thread, so they only pass events on."""

from collections.abc import Callable, Sequence

from condor_mesos.executor import tails
from condor_mesos.mesos.drivers import SchedulerCalls
from condor_mesos.mesos.subscription import Json
from condor_mesos.scheduler import events
from condor_mesos.settings import Settings

CAPABILITIES = ("PARTITION_AWARE", "TASK_KILLING_STATE", "MULTI_ROLE", "GPU_RESOURCES")


def framework_info(settings: Settings, framework_id: str) -> Json:
    return {
        "id": {"value": framework_id},
        "name": settings.cluster_name,
        "hostname": settings.scheduler_name,
        "user": settings.mesos_user,
        "principal": settings.mesos_principal,
        "roles": [settings.mesos_role],
        "checkpoint": True,
        "failover_timeout": settings.mesos_failover_timeout,
        "capabilities": [{"type": capability} for capability in CAPABILITIES],
    }


class CondorScheduler:
    """Its driver must not acknowledge updates by itself: the loop does, once it has stored their effect."""

    def __init__(self, post: Callable[[events.Event], None]) -> None:
        self._post = post

    def registered(self, driver: SchedulerCalls, framework_id: Json, master_info: Json) -> None:
        self._post(events.Subscribed(driver))

    def reregistered(self, driver: SchedulerCalls, master_info: Json) -> None:
        self._post(events.Subscribed(driver))

    def disconnected(self, driver: SchedulerCalls) -> None:
        self._post(events.Disconnected())

    def error(self, driver: SchedulerCalls, message: str) -> None:
        self._post(events.Refused(message))

    def resourceOffers(self, driver: SchedulerCalls, offers: Sequence[Json]) -> None:
        self._post(events.Offered(offers))

    def offerRescinded(self, driver: SchedulerCalls, offer_id: Json) -> None:
        self._post(events.Rescinded(offer_id["value"]))

    def statusUpdate(self, driver: SchedulerCalls, status: Json) -> None:
        self._post(events.Updated(status))

    def frameworkMessage(self, driver: SchedulerCalls, executor_id: Json, agent_id: Json, message: str) -> None:
        self._post(events.LogsSent(tails.owner(message), message))

    def slaveLost(self, driver: SchedulerCalls, agent_id: Json) -> None:
        """Each of its tasks gets an update of its own."""

    def executorLost(self, driver: SchedulerCalls, executor_id: Json, agent_id: Json, status: int) -> None:
        """Its task gets an update of its own."""

    def inverseOffers(self, driver: SchedulerCalls, offers: Sequence[Json]) -> None:
        """Mesos's maintenance windows end no task. Operators use `drain`."""

    def inverseOfferRescinded(self, driver: SchedulerCalls, offer_id: Json) -> None:
        """See `inverseOffers`."""

    def processHeartBeat(self, driver: SchedulerCalls) -> None:
        """The driver watches the heartbeats."""
