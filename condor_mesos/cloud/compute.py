"""What both providers ask of Nova and Glance: the pools' hardware, the quota, single servers, and our own images."""

import contextlib
import math
import re
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from condor_mesos.cloud.images import Images
from condor_mesos.cloud.login import AmbiguousError, MissingError, Session, asking
from condor_mesos.cloud.project import QUOTA_NAMES, Flavor, Image, Project
from condor_mesos.cloud.provider import Instance, OwnImage, Recipe, StandingServer
from condor_mesos.cloud.servers import ServerList
from condor_mesos.errors import CloudError
from condor_mesos.node.document import Document
from condor_mesos.planner.resources import Quota, Resources
from condor_mesos.planner.snapshot import Hardware, Vm
from condor_mesos.settings import Pool

CATALOG_LIFETIME = 60


class ServerSpec(NamedTuple):
    pool: Pool
    flavor: Flavor
    image: Image
    volume_zones: Collection[str] = ()  # Cinder's. They are read only for a pool with zones and a scratch volume.

    def volume_zone(self, vm: Vm, usual: str) -> str:
        """Some clouds attach a volume only in its own zone, and on others Cinder's zones are not Nova's."""
        return vm.zone if vm.zone in self.volume_zones else usual


class Compute:
    def __init__(self, session: Session, document: Document) -> None:
        assert document.stack
        self._session, self._project, self._servers = session, Project(session), ServerList(session)
        self._document, self._stack = document, document.stack
        self._specs: dict[str, ServerSpec] = {}  # By pool.
        self._flavors: dict[str, Flavor | None] = {}  # By the name or id that a pool gives, as are the images.
        self._images: dict[str, Image | None] = {}
        self._resolved_at, self._volume_zones = -math.inf, list[str]()
        self._own, self._boots = Images(session), dict[str, str]()

    def hardware(self, pools: Mapping[str, Pool]) -> dict[str, Hardware]:
        named = {name: (pool.flavor or "", pool.image or self._stack.image) for name, pool in pools.items()}
        flavors, images = {flavor for flavor, _ in named.values()}, {image for _, image in named.values()}
        old = time.monotonic() > self._resolved_at + CATALOG_LIFETIME
        if pools and (old or flavors - self._flavors.keys() or images - self._images.keys()):
            known = {key: flavor for flavor in self._project.flavors() for key in (flavor.name, flavor.id)}
            self._flavors, self._images = (
                {key: known.get(key) for key in flavors},
                {key: self._image(key) for key in images},
            )
            self._resolved_at = time.monotonic()
        if not self._volume_zones and any(pool.zones and pool.scratch_volume_size for pool in pools.values()):
            self._volume_zones = self._project.volume_zones()
        found = {
            name: (flavor, image)
            for name, keys in named.items()
            if (flavor := self._flavors[keys[0]]) and (image := self._images[keys[1]])
        }
        self._specs = {
            name: ServerSpec(
                pools[name], flavor, image._replace(id=self._boots.get(name, image.id)), self._volume_zones
            )
            for name, (flavor, image) in found.items()
        }
        return {
            name: Hardware(
                Resources(flavor.cpus, flavor.memory, flavor.disk * 1024, flavor.gpus),
                flavor.id + image.id,
                flavor.ephemeral * 1024,
            )
            for name, (flavor, image) in found.items()
        }

    def _with_image(self, vm: Vm) -> Vm:
        return replace(vm, image=self._specs[vm.pool].image.id)

    def _image(self, name: str) -> Image | None:
        with contextlib.suppress(AmbiguousError):
            return self._project.image(name)
        return None

    def quota(self) -> Quota:
        free = {name: limit - used for name, (limit, used) in self._project.quota().items()}
        return Quota(*(free[name] for name in QUOTA_NAMES))

    def standing(self) -> list[StandingServer]:
        """Those that have a host, as of the last listing. The template and the module give them these names."""
        names = re.compile(rf"{re.escape(self._stack.name)}-(schedd|(master|balancer|agent)-\d{{1,4}})")
        return [
            StandingServer(found[1], one.cores, one.made_at, found[2] == "agent", one.launched_at)
            for one in self._servers.last_read()
            if (found := names.fullmatch(one.name)) and one.status not in ("ERROR", "SHELVED_OFFLOADED")
        ]

    def console(self, instance: Instance) -> str:
        try:
            return self._project.console(instance.id)
        except CloudError as error:
            return str(error)

    def delete(self, instance: Instance) -> None:
        with contextlib.suppress(MissingError), asking(f"delete the server of {instance.vm.name}"):
            self._session.sdk.compute.delete_server(instance.id)

    def own_images(self) -> Sequence[OwnImage]:
        return self._own.of_stacks().get((self._stack.id, self._stack.name), [])

    def boot_from(self, images: Mapping[str, str]) -> None:
        self._boots = dict(images)

    def snapshot(self, server_id: str, recipe: Recipe, now: float) -> None:
        self._own.snapshot(server_id, (self._stack.id, self._stack.name), recipe, now)

    def approve(self, image: OwnImage) -> None:
        self._own.approve(image)

    def delete_image(self, image: OwnImage) -> None:
        self._own.delete(image)
