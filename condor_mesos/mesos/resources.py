"""Between Mesos's lists of resources and the planner's amounts."""

from collections.abc import Iterable, Sequence

from condor_mesos.mesos.subscription import Json
from condor_mesos.planner.resources import Resources

NAMES = ("cpus", "mem", "disk", "gpus")
GPU_IDS = "gpu_ids"


def plain(resources: Iterable[Json]) -> list[Json]:
    """Without what is reserved for a role, revocable or a separate disk: we use none of those."""
    special = {"reservations", "revocable", "disk"}
    return [one for one in resources if not special & one.keys() and one.get("role", "*") == "*"]


def amounts(resources: Iterable[Json]) -> Resources:
    usable = plain(resources)
    return Resources(*(sum(one["scalar"]["value"] for one in usable if one["name"] == name) for name in NAMES))


def named_gpus(resources: Iterable[Json]) -> list[str]:
    return [item for one in plain(resources) if one["name"] == GPU_IDS for item in one["set"].get("item", [])]


def request(reserved: Resources, gpu_ids: Sequence[str] = ()) -> list[Json]:
    scalars: list[Json] = [
        {"name": name, "type": "SCALAR", "scalar": {"value": value}}
        for name, value in zip(NAMES, reserved, strict=True)
        if value > 0
    ]
    return [*scalars, {"name": GPU_IDS, "type": "SET", "set": {"item": list(gpu_ids)}}] if gpu_ids else scalars
