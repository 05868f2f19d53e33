"""The slow calls to the cloud: it logs in, runs the reconciler, and says when to do so again."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from condor_mesos.cloud.provider import LoginError, Provider
from condor_mesos.cloud.retries import RetryPolicy
from condor_mesos.errors import Advice, CloudError, CondorMesosError, DeposedError
from condor_mesos.node import building
from condor_mesos.node.document import TRUSTED, Document
from condor_mesos.planner.resources import Quota
from condor_mesos.planner.snapshot import Cloud
from condor_mesos.scheduler import events
from condor_mesos.scheduler.vms.images import ImageKeeper
from condor_mesos.scheduler.vms.reconciler import DesiredVms, Reconciler
from condor_mesos.scheduler.vms.repeater import RETRY_PAUSE
from condor_mesos.scheduler.vms.trial import Trial
from condor_mesos.settings import Settings

if TYPE_CHECKING:
    from condor_mesos.cloud.login import Session

BUSY_PAUSE, QUIET_PAUSE, LONGEST_PAUSE = 2, 15, 180
LONGEST_BACK_OFF = 60
SLOW_FACTOR = 2  # A cloud that is slow to answer is asked less often.
NO_STACK = "Elastic pools need a cluster that our templates made, and this one has no cluster_document."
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
        self._settings, self._post, self._check_lock = settings, post, check_lock
        self._reconciler, self._retries = Reconciler(check_lock), RetryPolicy()
        self._images = ImageKeeper(check_lock, self._start_trial)
        self._listed: events.VmsListed | None = None  # Unless the last round failed.
        self._open: tuple[Document, Provider] | None = None
        self._retry_at, self._back_off = 0.0, 0.0
        self._lapse: float | None = None
        self._last: tuple[Cloud, float] = Cloud(), 0  # What the last round found, and the pause after it.

    def __call__(self, desired: DesiredVms) -> float:
        if (began := time.time()) < self._retry_at:  # A new order must not hurry a cloud that is failing.
            return self._retry_at - began
        try:
            listed = self._sync(desired, began)
        except DeposedError:
            raise
        except CondorMesosError as error:
            return self._fail(error) if desired.pools or not isinstance(error, NotElasticError) else RETRY_PAUSE
        pause = max(self._pause(listed, desired), SLOW_FACTOR * (time.time() - began))
        self._back_off, self._retry_at = 0, time.time() + self._retries.pause
        cloud = replace(listed.cloud, fresh_until=listed.cloud.fresh_until + pause, credential_lapse=self._lapse)
        self._post(replace(listed, cloud=cloud))
        return pause

    def _sync(self, desired: DesiredVms, now: float) -> events.VmsListed:
        (document, provider), last = self._provider(), self._listed
        self._listed = None
        images = self._images.sync(provider, desired.pools, desired.images, building.digests(document), last, now)
        listed = self._reconciler.sync(provider, replace(desired, pools={**desired.pools, **images.pools}), now)
        self._listed = replace(listed, images=images, standing=provider.standing())
        return self._listed

    def _start_trial(self, image: str) -> Trial:
        return Trial(self._settings, read_document(self._settings).admin_user, image)

    def _pause(self, listed: events.VmsListed, desired: DesiredVms) -> float:
        """It doubles while nothing changes. Any change to `desired` cuts it short."""
        found, (before, pause) = replace(listed.cloud, fresh_until=0, quota=Quota()), self._last
        if listed.busy or desired.orders or desired.removals or self._images.is_waiting:
            pause = BUSY_PAUSE
        else:
            pause = (
                QUIET_PAUSE
                if desired.watchful or listed.images.pools or found != before
                else min(max(QUIET_PAUSE, 2 * pause), LONGEST_PAUSE)
            )
        self._last = found, pause
        return pause

    def _fail(self, error: CondorMesosError) -> float:
        self._back_off = min(max(RETRY_PAUSE, 2 * self._back_off), LONGEST_BACK_OFF)
        pause = max(self._back_off, self._retries.pause)
        self._retry_at, self._last = time.time() + pause, (Cloud(), 0)
        if isinstance(error, LoginError):
            self._open = None
        self._post(events.VmsUnknown(str(error)))
        return pause

    def _provider(self) -> tuple[Document, Provider]:
        """The document is read each time, since a new credential arrives in it."""
        document = read_document(self._settings)
        if not self._open or self._open[0] != document:
            if not document.credential.get("id"):
                self._post(events.NoCredential())
                raise NotElasticError(NO_CREDENTIAL)
            self._open = document, self._connect(document)
        return self._open

    def _connect(self, document: Document) -> Provider:
        """OpenStack's clients take 40 MB, which a pool with no cloud does without."""
        from condor_mesos.cloud.heat.provider import HeatProvider
        from condor_mesos.cloud.nova.provider import NovaProvider
        from condor_mesos.cloud.project import Project

        session = log_in(self._settings, document, self._retries)
        self._lapse = None
        with contextlib.suppress(CloudError):  # A cloud that will not say can still make VMs.
            self._lapse = Project(session).credential_lapse(session.credential[0])
        if self._settings.vm_provider == "nova":
            return NovaProvider(session, document, self._check_lock)
        return HeatProvider(session, document)


def log_in(settings: Settings, document: Document, retries: RetryPolicy | None = None) -> "Session":
    from condor_mesos.cloud import login

    trusted = Path(settings.cluster_document or "").with_name(TRUSTED.name)
    return login.as_master(document, trusted if trusted.exists() else cloud_ca(settings), retries or RetryPolicy())


def cloud_ca(settings: Settings) -> Path | None:
    file = Path(settings.cluster_document or "").with_name("cloud-ca.pem")
    return file if file.exists() and file.read_text().strip() else None
