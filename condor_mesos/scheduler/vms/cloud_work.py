"""The slow calls to the cloud: it logs in, runs the reconciler, and says when to do so again."""

import time
from collections.abc import Callable
from pathlib import Path

from condor_mesos.cloud.provider import Provider
from condor_mesos.errors import Advice, CloudError, CondorMesosError, DeposedError
from condor_mesos.node.document import Document
from condor_mesos.scheduler import events
from condor_mesos.scheduler.vms.reconciler import DesiredVms, Reconciler
from condor_mesos.scheduler.vms.repeater import IDLE_PAUSE, RETRY_PAUSE
from condor_mesos.settings import Settings

BUSY_PAUSE, QUIET_PAUSE = 2, 15
SLOW_FACTOR = 2  # A cloud that is slow to answer is asked less often.
NO_STACK = "Elastic pools need a cluster that our Heat templates made, and this one has no cluster_document."
NO_CREDENTIAL = Advice("The stack has no application credential", "`condor-mesos credential rotate` gives it one")

Post = Callable[[events.Event], None]


class NotElasticError(CloudError):
    """This cluster cannot have elastic VMs, which is a fault only if a pool asks for some."""


def read_document(settings: Settings) -> Document:
    if not settings.cluster_document:
        raise NotElasticError(NO_STACK)
    return Document.read(Path(settings.cluster_document))


class CloudWork:
    def __init__(self, settings: Settings, post: Post, check_lock: Callable[[], None]) -> None:
        self._settings, self._post, self._reconciler = settings, post, Reconciler(check_lock)
        self._open: tuple[Document, Provider] | None = None
        self._retry_at = 0.0

    def __call__(self, desired: DesiredVms) -> float:
        if (began := time.time()) < self._retry_at:  # A new order must not hurry the next login.
            return self._retry_at - began
        try:
            listed = self._reconciler.sync(self._group(), desired, began)
        except DeposedError:
            raise
        except CondorMesosError as error:
            if desired.pools or not isinstance(error, NotElasticError):
                self._open, self._retry_at = None, time.time() + RETRY_PAUSE
                self._post(events.VmsUnknown(str(error)))
            return RETRY_PAUSE
        self._post(listed)
        pause = BUSY_PAUSE if listed.busy or desired.orders or desired.removals else QUIET_PAUSE
        return max(pause, SLOW_FACTOR * (time.time() - began)) if desired.pools or listed.cloud.vms else IDLE_PAUSE

    def _group(self) -> Provider:
        """The document is read each time, since a new credential arrives in it."""
        document = read_document(self._settings)
        if not self._open or self._open[0] != document:
            if not document.credential.get("id"):
                raise NotElasticError(NO_CREDENTIAL)
            from condor_mesos.cloud import login
            from condor_mesos.cloud.heat import group  # 40 MB, which a pool with no stack does without.

            self._open = document, group.HeatGroup(login.as_master(document, cloud_ca(self._settings)), document)
        return self._open[1]


def cloud_ca(settings: Settings) -> Path | None:
    file = Path(settings.cluster_document or "").with_name("cloud-ca.pem")
    return file if file.exists() and file.read_text().strip() else None
