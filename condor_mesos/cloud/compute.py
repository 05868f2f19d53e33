"""What both providers ask of Nova and Glance: the pools' hardware, the quota, and single servers."""

import contextlib
import math
import time
from collections.abc import Mapping
from typing import NamedTuple

from condor_mesos.cloud.login import AmbiguousError, MissingError, Session, asking
from condor_mesos.cloud.project import QUOTA_NAMES, Flavor, Image, Project
from condor_mesos.cloud.provider import Instance
from condor_mesos.cloud.servers import ServerList
from condor_mesos.errors import CloudError
from condor_mesos.node.document import Document
from condor_mesos.planner.resources import Quota, Resources
from condor_mesos.planner.snapshot import Hardware
from condor_mesos.settings import Pool

CATALOG_LIFETIME = 60


class ServerSpec(NamedTuple):
    pool: Pool
    flavor: Flavor
    image: Image


class Compute:
    def __init__(self, session: Session, document: Document) -> None:
        assert document.stack
        self._session, self._project, self._servers = session, Project(session), ServerList(session)
        self._document, self._stack = document, document.stack
        self._specs: dict[str, ServerSpec] = {}  # By pool.
        self._resolved: tuple[float, Mapping[str, Pool]] = -math.inf, {}

    def hardware(self, pools: Mapping[str, Pool]) -> dict[str, Hardware]:
        if pools != self._resolved[1] or time.monotonic() > self._resolved[0] + CATALOG_LIFETIME:
            self._specs, self._resolved = self._resolve(pools) if pools else {}, (time.monotonic(), pools)
        return {
            name: Hardware(Resources(flavor.cpus, flavor.memory, flavor.disk * 1024, flavor.gpus), flavor.id + image.id)
            for name, (_, flavor, image) in self._specs.items()
        }

    def _resolve(self, pools: Mapping[str, Pool]) -> dict[str, ServerSpec]:
        flavors = {key: flavor for flavor in self._project.flavors() for key in (flavor.name, flavor.id)}
        images = {name: self._image(name) for name in {pool.image or self._stack.image for pool in pools.values()}}
        return {
            name: ServerSpec(pool, flavor, image)
            for name, pool in pools.items()
            if (flavor := flavors.get(pool.flavor or "")) and (image := images[pool.image or self._stack.image])
        }

    def _image(self, name: str) -> Image | None:
        with contextlib.suppress(AmbiguousError):
            return self._project.image(name)
        return None

    def quota(self) -> Quota:
        free = {name: limit - used for name, (limit, used) in self._project.quota().items()}
        return Quota(*(free[name] for name in QUOTA_NAMES))

    def console(self, instance: Instance) -> str:
        try:
            return self._project.console(instance.id)
        except CloudError as error:
            return str(error)

    def delete(self, instance: Instance) -> None:
        with contextlib.suppress(MissingError), asking(f"delete the server of {instance.vm.name}"):
            self._session.sdk.compute.delete_server(instance.id)
