"""What the stack says about the data volume's use: the group's folder, and the quota of each home."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from condor_mesos.node.shares import HOMES, ON_AGENTS
from condor_mesos.settings import types as t

PROJECT = "/project"
# It lies among the homes, so every agent that mounts those has it, whichever release that agent runs.
PROJECT_IN_HOMES = ".project"
PROJECT_IN_WORKERS = f"{ON_AGENTS}{HOMES}/{PROJECT_IN_HOMES}:{PROJECT}"


def none_if_blank(value: object) -> object:
    return None if str(value).strip() in ("", "0") else value


class Storage(BaseModel):
    project_folder: bool = False
    home_quota: Annotated[t.Size | None, BeforeValidator(none_if_blank)] = None


def takes_project(places: Iterable[str]) -> bool:
    """Whether a mount at one of these paths would collide with the group's folder."""
    return any(PurePosixPath(place).is_relative_to(PROJECT) for place in places)


def volumes_take_project(worker_volumes: Iterable[str]) -> bool:
    return takes_project(volume.split(":")[1] for volume in worker_volumes)
