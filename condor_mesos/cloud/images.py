"""The images that a cluster has made of its own servers.

A snapshot inherits the properties of the image that its server booted from. So a property alone would also mark a
user's snapshot of one of our VMs, and an image counts as ours only if the mark repeats its name.
"""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from condor_mesos.cloud.login import MissingError, Session, asking
from condor_mesos.cloud.provider import OwnImage, Recipe

PROPERTY, PROVEN = "condor_mesos", "condor-mesos-proven"  # The second is a tag, which no snapshot inherits.
OWNER = "condor_mesos_stack"  # The stack's id and name.


class Images:
    def __init__(self, session: Session) -> None:
        self._session, self._sdk = session, session.sdk

    def of_stacks(self) -> dict[tuple[str, str], list[OwnImage]]:
        """By the stack's id and name, the oldest first."""
        found: dict[tuple[str, str], list[OwnImage]] = {}
        for stack, image in sorted(self._listing(), key=lambda pair: pair[1].made_at):
            found.setdefault(stack, []).append(image)
        return found

    def _listing(self) -> Iterator[tuple[tuple[str, str], OwnImage]]:
        with asking("list the images"):
            images = list(self._sdk.image.images(owner=self._session.project_id))
        for image in images:
            with contextlib.suppress(KeyError, TypeError, ValueError):
                stack_id, _, stack_name = image.properties[OWNER].partition(" ")
                if own := read_image(image):
                    yield (stack_id, stack_name), own

    def snapshot(self, server_id: str, stack: tuple[str, str], recipe: Recipe, now: float) -> None:
        """Glance lists the image at once, and Nova fills it in its own time."""
        name = f"condor-mesos-{recipe.pool[:40]}-{server_id[:8]}"
        marks = {PROPERTY: json.dumps([name, *recipe, round(now)]), OWNER: " ".join(stack)}
        with asking("make a snapshot"):
            server = self._sdk.compute.get_server(server_id)
            server.create_image(self._sdk.compute, name, marks)

    def approve(self, image: OwnImage) -> None:
        with asking(f"tag the image {image.name}"):
            self._sdk.image.add_tag(image.id, PROVEN)

    def delete(self, image: OwnImage) -> None:
        with contextlib.suppress(MissingError), asking(f"delete the image {image.name}"):
            self._sdk.image.delete_image(image.id)


def read_image(image: Any) -> OwnImage | None:
    name, pool, inputs, code, made_at = json.loads(image.properties[PROPERTY])[:5]
    own = OwnImage(image.id, name, Recipe(pool, inputs, code), float(made_at), image.status, PROVEN in image.tags)
    return own if image.name == name else None
