"""Makes, proves, renews and deletes the elastic pools' images, one at a time.

It orders no VM itself. While it needs a builder, or a VM to try an image on, it adds a pool to the settings, and the
planner does the rest. Glance holds all that a new leader needs to go on.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

import structlog

from condor_mesos.cloud.provider import OwnImage, Provider, Recipe, RefusedError
from condor_mesos.condor.messages import ON_TRIAL
from condor_mesos.errors import CloudError
from condor_mesos.planner.profile import digest
from condor_mesos.planner.snapshot import Vm
from condor_mesos.scheduler.events import ImagesKept, VmsListed
from condor_mesos.scheduler.vms.reconciler import DesiredImages
from condor_mesos.scheduler.vms.trial import DEADLINE
from condor_mesos.settings import Pool
from condor_mesos.settings.units import format_duration

RENEW_AFTER = 30 * 86400
FIRST_RETRY, LONGEST_RETRY = 3600, 7 * 86400
CALM_SECONDS = 600  # The work goes on once it has not been held for this long.
ORDER_SECONDS = 600  # A builder that could not be ordered in this time makes way for the other pools'.
NO_JOB = "TARGET.ClusterId < 0"
FILLING = ("queued", "saving", "uploading", "importing")

log = structlog.get_logger()


class TrialJob(Protocol):
    def outcome(self) -> str | None: ...
    def stop(self) -> None: ...


class Failure(NamedTuple):
    error: str
    until: float
    pause: float


class BuildError(Exception):
    """The image will not come of this try."""


class ImageKeeper:
    def __init__(self, check_lock: Callable[[], None], start_trial: Callable[[str], TrialJob]) -> None:
        self._check_lock, self._start_trial = check_lock, start_trial
        self._images: Sequence[OwnImage] = ()  # As last listed.
        self._failures: dict[Recipe, Failure] = {}
        self._trials: dict[str, TrialJob] = {}  # By image.
        self._snapshotted: set[str] = set()  # Builders.
        self._spoiled: set[str] = set()  # Images that have failed, and may yet have to be deleted.
        self._asked_at: dict[str, float] = {}  # Since when each of the added pools has been there.
        self._kept, self._calm_at = ImagesKept(), 0.0

    def sync(
        self,
        provider: Provider,
        pools: Mapping[str, Pool],
        desired: DesiredImages,
        software: tuple[str, str],
        last: VmsListed | None,
        now: float,
    ) -> ImagesKept:
        """While Glance fails, all stays as it was, and VMs still come and go.

        `software` has digests of the programs that a builder installs and of our own code. `last` is the listing that
        ended the last round, if that round had no fault.
        """
        hardware = provider.hardware(pools) if desired.enabled else {}
        recipes = [Recipe(name, digest(one.revision, software[0]), software[1]) for name, one in hardware.items()]
        helpers, errors = self._kept.pools, []
        self._calm_at = now + CALM_SECONDS if desired.held else self._calm_at
        try:
            self._images = provider.own_images()
            helpers = self._advance(provider, pools, recipes, desired, last, now)
            if last:
                errors = self._delete(provider, self._unused(pools if desired.enabled else (), recipes, last.cloud.vms))
        except CloudError as failure:
            errors = [str(failure)] if recipes else []
        self._asked_at = {name: self._asked_at.get(name, now) for name in helpers}
        used = {recipe.pool: image for recipe in recipes if (image := self._usable(recipe))}
        provider.boot_from({pool: image.id for pool, image in used.items()})
        for over in self._trials.keys() - {pool.image for pool in helpers.values()}:
            self._trials.pop(over).stop()
        errors += [self._complaint(recipe) for recipe in recipes if recipe in self._failures]
        names = {pool: image.name for pool, image in used.items()}
        self._kept = ImagesKept(helpers, names, tuple(errors))
        return self._kept

    @property
    def is_waiting(self) -> bool:
        """For a job, whose end nothing announces."""
        return bool(self._trials)

    def _usable(self, recipe: Recipe) -> OwnImage | None:
        good = (one for one in reversed(self._images) if one.proven and one.status == "active")
        return next((one for one in good if (one.recipe.pool, one.recipe.inputs) == recipe[:2]), None)

    def _is_due(self, recipe: Recipe, now: float) -> bool:
        if (failure := self._failures.get(recipe)) and now < failure.until:
            return False
        image = self._usable(recipe)
        return not image or image.recipe != recipe or now > image.made_at + RENEW_AFTER

    def _candidate(self, recipe: Recipe) -> OwnImage | None:
        unproven = (one for one in reversed(self._images) if not one.proven and one.id not in self._spoiled)
        return next((one for one in unproven if one.recipe == recipe), None)

    def _advance(
        self,
        provider: Provider,
        pools: Mapping[str, Pool],
        recipes: Sequence[Recipe],
        desired: DesiredImages,
        last: VmsListed | None,
        now: float,
    ) -> Mapping[str, Pool]:
        """Takes the first image that is due a step further, and returns the pool that this needs."""
        for recipe in sorted(recipes, key=lambda recipe: (not self._candidate(recipe), recipe.pool)):
            if not (pools[recipe.pool].max and self._is_due(recipe, now)):
                continue
            try:
                if candidate := self._candidate(recipe):
                    return self._prove(provider, pools[recipe.pool], candidate, desired, now)
                return self._build(provider, pools[recipe.pool], recipe, desired, last, now)
            except BuildError as error:
                pause = min(2 * before.pause, LONGEST_RETRY) if (before := self._failures.get(recipe)) else FIRST_RETRY
                self._failures[recipe] = Failure(str(error), now + pause, pause)
                self._spoiled |= {candidate.id} if candidate else set()
                log.warning("An image has failed", pool=recipe.pool, because=str(error))
        return {}

    def _build(
        self, provider: Provider, pool: Pool, recipe: Recipe, desired: DesiredImages, last: VmsListed | None, now: float
    ) -> Mapping[str, Pool]:
        name = helper_name(recipe, "build")
        if reason := desired.lost.get(name):
            raise BuildError(f"its builder is given up, as {reason}")
        servers = {vm.name: last.server_ids.get(vm.name) for vm in last.cloud.vms if vm.pool == name} if last else {}
        for builder, server in servers.items():
            if not server or builder not in desired.built:
                continue
            if fault := desired.built[builder]:
                raise BuildError(fault)
            if builder in self._snapshotted:
                raise BuildError("Nova has dropped the snapshot")
            self._check_lock()
            try:
                provider.snapshot(server, recipe, now)
            except RefusedError as error:
                raise BuildError(str(error)) from None
            self._snapshotted = {builder}
            return {name: builder_of(pool)}
        if last and not servers and now > self._asked_at.get(name, now) + ORDER_SECONDS:
            raise BuildError("the quota or max_cores has no room for its builder")
        return {name: builder_of(pool)} if now >= self._calm_at else {}

    def _prove(
        self, provider: Provider, pool: Pool, image: OwnImage, desired: DesiredImages, now: float
    ) -> Mapping[str, Pool]:
        name = helper_name(image.recipe, "trial")
        if image.status in FILLING:
            if now > image.made_at + DEADLINE:
                raise BuildError(f"the snapshot is still {image.status} after {format_duration(DEADLINE)}")
            if reason := desired.lost.get(builder := helper_name(image.recipe, "build")):
                raise BuildError(f"its builder is given up before the snapshot is whole, as {reason}")
            return {builder: builder_of(pool)}
        if image.status != "active":
            raise BuildError(f"Glance says that the snapshot is {image.status}")
        if reason := desired.lost.get(name):
            raise BuildError(f"the VM that tries it is given up, as {reason}")
        if now < self._calm_at:
            return {}
        if now > self._asked_at.get(name, now) + DEADLINE:
            raise BuildError(f"no job has run on the snapshot in {format_duration(DEADLINE)}")
        if image.id not in self._trials:
            self._trials[image.id] = self._start_trial(image.id)
        if (outcome := self._trials[image.id].outcome()) is None:
            return {name: trial_of(pool, image)}
        if outcome:
            raise BuildError(outcome)
        self._check_lock()
        provider.approve(image)
        self._images = [one._replace(proven=True) if one is image else one for one in self._images]
        self._failures.pop(image.recipe, None)
        return {}

    def _unused(self, pools: Collection[str], recipes: Sequence[Recipe], vms: Sequence[Vm]) -> list[OwnImage]:
        """Each pool keeps its last good image even if its inputs have changed, since they may be changed back."""
        last_good = {one.recipe.pool: one for one in self._images if one.proven}
        kept = {*map(last_good.get, pools), *map(self._usable, recipes), *map(self._candidate, recipes)}
        return [image for image in self._images if image not in kept and all(vm.image != image.id for vm in vms)]

    def _delete(self, provider: Provider, images: Sequence[OwnImage]) -> list[str]:
        """Returns the cloud's words on each that it keeps."""
        errors = []
        for image in images:
            self._check_lock()
            try:
                provider.delete_image(image)
            except CloudError as error:
                errors.append(str(error))
        return errors

    def _complaint(self, recipe: Recipe) -> str:
        failure = self._failures[recipe]
        meanwhile = "keep its last one" if self._usable(recipe) else "install as they boot"
        return (
            f"The new image of pool {recipe.pool} has failed, so its VMs {meanwhile}: {failure.error.rstrip('.')}. "
            f"It is tried again after {format_duration(failure.pause)}, unless you set build_images to false"
        )


def helper_name(recipe: Recipe, duty: str) -> str:
    """It changes with the recipe, so that no image is made of a VM that has installed something else."""
    return f"{recipe.pool[:80]}.{digest(*recipe)[:4]}.{duty}"


def builder_of(pool: Pool) -> Pool:
    """It has no volume, which a snapshot would not hold, and no `bootstrap`, which may hold a secret."""
    return Pool(flavor=pool.flavor, image=pool.image, zones=pool.zones, tags=pool.tags, min=1, max=1, takes=NO_JOB)


def trial_of(pool: Pool, image: OwnImage) -> Pool:
    own = {"image": image.id, "min": 0, "max": 1, "takes": f'TARGET.{ON_TRIAL} =?= "{image.id}"'}
    attributes = {"worker_attributes": {**pool.worker_attributes, ON_TRIAL: image.id}}
    return pool.model_copy(update=own | attributes)
