"""What would make a stack fail, found before anything is created."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from condor_mesos.cloud.backups import Backups
from condor_mesos.cloud.heat.stack import Stack
from condor_mesos.cloud.project import Flavor, Image
from condor_mesos.deploy import access, backups, logins, needs, parameters
from condor_mesos.deploy.choices import NETWORK_PARTS, bound_zones
from condor_mesos.deploy.request import Request
from condor_mesos.deploy.terraform.cluster import Cluster
from condor_mesos.errors import CloudError, SettingsError
from condor_mesos.node.storage import Storage
from condor_mesos.settings import Settings
from condor_mesos.settings.file import PREFIX
from condor_mesos.settings.units import format_duration

SMALLEST_MASTER = 2000  # MiB
SMALLEST_COMPACT = 3800
SHOWN_CHOICES = 12
HOUR = 3600


class Findings(NamedTuple):
    problems: list[str]
    warnings: list[str]


def check(request: Request) -> Findings:
    checks = Checks(request)
    found: list[str] = []
    problems = [*parameters.faults(request.values, request.provider)]
    warnings = [] if problems else checks.warnings()  # Faulty values would give false ones.
    problems += request.refusals()
    for one in (checks.login, checks.machines, checks.network, checks.data_volume, checks.quota, checks.constraints):
        try:
            if one != checks.constraints or not problems:  # Heat would repeat one of them, less clearly.
                problems += one()
        except CloudError as error:
            problems.append(str(error))
    with contextlib.suppress(CloudError):  # It is among the problems.
        found += warnings
    return Findings([*dict.fromkeys(problems)], found)


def standing_core_hours(request: Request) -> int:
    flavors = {key: flavor for flavor in request.project.flavors() for key in (flavor.name, flavor.id)}
    return needs.standing_core_hours(request.values, flavors)


def missing(parameter: str, value: str, choices: Iterable[str]) -> str:
    known = sorted(set(choices))
    advice = f"Choose one of: {', '.join(known[:SHOWN_CHOICES])}{', ...' * (len(known) > SHOWN_CHOICES)}."
    return f"{parameter} is {value!r}, which the project does not have. {advice if known else 'Create one first.'}"


class Checks:
    def __init__(self, request: Request) -> None:
        self._request, self._project, self._values = request, request.project, request.values
        self._flavors = {key: flavor for flavor in self._project.flavors() for key in (flavor.name, flavor.id)}
        self._settings = Settings()
        with contextlib.suppress(SettingsError):  # It is among the faults.
            self._settings = parameters.settings_of(self._values, request.provider)

    def login(self) -> Iterator[str]:
        request = self._request
        if request.provider == "heat" and not request.stack:
            if refusal := logins.heat_refusal(request.session):
                horizon = " Or give horizon.yaml to Horizon, under Orchestration." * request.session.has_heat
                yield f"{refusal} {logins.WAY_ON}{horizon}"
            if Cluster.find(request.session, request.name):
                yield f"Terraform has made a cluster named {request.name}. Use its folder, or give another --stack."

    def machines(self) -> Iterator[str]:
        values, pools = self._values, self._settings.elastic_pools
        if values["ssh_key_name"] not in (keys := self._project.key_pairs()):
            yield missing("ssh_key_name", values["ssh_key_name"], keys)
        names = {"server_image": values["server_image"]}
        names |= {f"pools.{name}.image": pool.image for name, pool in pools.items() if pool.image}
        images = {parameter: self._project.image(name) for parameter, name in names.items()}
        for parameter in (parameter for parameter, image in images.items() if not image):
            yield missing(parameter, names[parameter], (image.name for image in self._project.images()))
        for kind in (*needs.fixed(values), *needs.elastic(pools)):
            if flavor := self._flavors.get(kind.flavor):
                image = images.get(kind.parameter.replace(".flavor", ".image") if "." in kind.parameter else "")
                yield from fit(kind, flavor, image or images["server_image"])
            else:
                yield missing(kind.parameter, kind.flavor, (flavor.name for flavor in self._flavors.values()))
        wanted = {
            "availability_zone": [values["availability_zone"]],
            "availability_zones": values["availability_zones"],
        }
        wanted |= {f"pools.{name}.zones": [*pool.zones] for name, pool in pools.items()}
        known = self._project.zones()
        for parameter, zones in wanted.items():
            yield from (missing(parameter, zone, known) for zone in zones if zone and zone not in known)
        if (zone := values.get("volume_zone")) and zone not in (known := self._project.volume_zones()):
            yield missing("volume_zone", zone, known)

    def network(self) -> Iterator[str]:
        values, networks = self._values, self._project.networks()
        public = [one for one in networks if one.external]
        if name := values["external_network"]:
            if not any(name in (one.id, one.name) for one in public):
                yield missing("external_network", name, (one.name for one in public))
        elif not values["network"] or values["floating_ip"]:
            purpose = "floating_ip" if values["network"] else "With network blank, the new network's router"
            yield f"{purpose} needs external_network. Set it to one of: {', '.join(one.name for one in public)}."
        if not (name := values["network"]):
            return
        match [one for one in networks if name in (one.id, one.name)]:
            case []:
                yield missing("network", name, (one.name for one in networks))
            case [network]:
                if values["number_of_loadbalancers"] and not network.own:
                    yield (
                        f"The network {name} is not the project's, so it allows no virtual IP. "
                        "Leave network blank to have one made, or set number_of_loadbalancers to 0."
                    )
                if not network.filtered:
                    yield f"The network {name} has no port security, so no security groups. Choose another network."
                if len(network.subnets) != 1 and not values["subnet"]:
                    yield f"The network {name} has {len(network.subnets)} subnets. Set subnet to an IPv4 one."
            case several:
                yield f"Several networks are named {name}. Give an id: {', '.join(one.id for one in several)}."

    def data_volume(self) -> Iterator[str]:
        if (wanted := self._values["data_volume_id"]) and not self._request.before:
            volumes = {volume.id: volume for volume in self._project.volumes()}
            if any(wanted in (one.id, one.name) for one in Backups(self._request.session).snapshots()):
                yield f"data_volume_id names a back-up. `condor-mesos restore {wanted}` makes a volume of it."
            elif wanted not in volumes:
                yield missing("data_volume_id", wanted, (f"{one.id} ({one.name})" for one in volumes.values()))
            elif (status := volumes[wanted].status) != "available":
                yield f"The volume {wanted} is {status}. Destroy the stack that has it first, keeping its data."

    def quota(self) -> Iterator[str]:
        parts = needs.resources(self._values, self._settings.elastic_pools)
        if self._request.provider == "heat" and parts > needs.MAX_RESOURCES:
            yield (
                f"With its pools at their max, the stack has {parts:,} resources, and Heat allows "
                f"{needs.MAX_RESOURCES:,}. Lower max: a scratch volume and a vnic_type each add one to every VM."
            )
        for name, total, left in self._shortages(with_pools=False):
            advice = "Ask for more, free some, or make the cluster smaller, as the example `compact` is."
            if name in NETWORK_PARTS and (routed := self._project.routed_networks()):
                advice = f"Set network to one that is there already: {', '.join(routed)}."
            yield f"The cluster needs {total:,} {name}, and {left}. {advice}"

    def _shortages(self, with_pools: bool) -> Iterator[tuple[str, int, str]]:
        """Each quota that is too small for the standing servers, or else only for them and the pools at their max."""
        fixed = needs.of_stack(self._values, self._flavors)
        whole = fixed + needs.of_machines([*needs.elastic(self._settings.elastic_pools)], self._flavors)
        held = self._request.held(self._flavors)
        for name, (limit, used) in self._project.quota().items():
            free = max(limit - max(used - held[name], 0), 0)
            room = max(free, held[name])
            if fixed[name] <= room < whole[name] if with_pools else room < fixed[name]:
                yield name, (whole if with_pools else fixed)[name], f"the quota leaves {free:,.0f} of {limit:,.0f}"

    def constraints(self) -> list[str]:
        if self._request.provider == "heat":  # Terraform has checked its variables already.
            Stack.validate(self._request.session, self._request.order())
        return []

    def warnings(self) -> Iterator[str]:
        values, settings = self._values, self._settings
        if "0.0.0.0/0" in values["allowed_cidrs"]:
            yield "allowed_cidrs lets every address reach ssh, remote submit and the dashboard."
        if not values["number_of_slaves"] and not settings.elastic_pools:
            yield "No job can run: number_of_slaves is 0, and no pool has a flavor."
        quota, volume = Storage.model_validate(values).home_quota or 0, values["data_volume_size"]
        if quota >= volume * 1024 and not values["data_volume_id"]:
            yield f"home_quota is no less than the whole data volume of {volume} GB, so one user can still fill that."
        if settings.backup_every and settings.backup_every < HOUR:
            every = format_duration(settings.backup_every)
            yield f"backup_every is only {every}. A number with no unit is seconds, and a day is written 1d."
        parameter, least, node = "master_flavor", SMALLEST_MASTER, "master"
        if values.get("compact"):
            parameter, least, node = [*needs.fixed(values)][-1].parameter, SMALLEST_COMPACT, "compact node"
        if (flavor := self._flavors.get(values[parameter])) and flavor.memory < least:
            yield f"{parameter} has {flavor.memory} MiB of memory, and a {node} should have {least}."
        flavor = self._flavors.get(values["slave_flavor"]) if values["number_of_slaves"] else None
        if flavor and ((settings.cpu_x_wn or 0) > flavor.cpus or (settings.ram_x_wn or 0) >= flavor.memory):
            yield f"A worker of cpu_x_wn and ram_x_wn does not fit on slave_flavor, {flavor.name}."
        for kind in (*needs.fixed(values), *needs.elastic(settings.elastic_pools)):
            if kind.agents and (flavor := self._flavors.get(kind.flavor)):
                yield from small_scratch(kind, flavor)
        if settings.elastic_pools:
            yield from logins.lapses(self._request.session, self._request.masters_credential())
        for name, total, left in self._shortages(with_pools=True):
            yield (
                f"With its pools at their max, the cluster needs {total:,} {name}, and {left}. "
                "They will grow only as far as it allows."
            )
        if not self._request.before:
            yield from self._volume_warnings()
        if self._request.provider == "nova":
            yield from self._ssh_warnings()

    def _volume_warnings(self) -> Iterator[str]:
        if not self._values["availability_zone"] and (zones := bound_zones(self._project)):
            yield (
                "Cinder has Nova's zones, so a volume may attach only in its own. "
                f"Set availability_zone to one of: {', '.join(zones)}."
            )
        if self._values["data_volume_id"]:
            return
        backed_up = {one.volume for one in backups.of_cluster(self._request.session, self._request.name)}
        for volume in (one for one in self._project.volumes() if one.status == "available"):
            if volume.name == f"{self._request.name}-data" or volume.id in backed_up:
                yield f"An earlier stack left the volume {volume.id}. To keep its files, set data_volume_id."
            elif volume.name.endswith(backups.RESTORED):
                yield f"No cluster has the restored volume {volume.id}. To use its files, set data_volume_id."

    def _ssh_warnings(self) -> Iterator[str]:
        """Terraform's nodes get their descriptions from this machine."""
        if not self._values["floating_ip"]:
            yield "This machine must reach the cluster through ssh. Unless it is on that network, set floating_ip."
        name, identity = self._values["ssh_key_name"], os.environ.get(f"{PREFIX}IDENTITY")
        if not access.has_key(self._project.public_key(name), Path(identity) if identity else None):
            yield f"ssh does not seem to have the key of {name}, which `apply` needs. {access.KEY_ADVICE}"


def fit(kind: needs.Machines, flavor: Flavor, image: Image | None) -> Iterator[str]:
    disk, least = kind.volumes[0] or flavor.disk, max(image.min_disk if image else 0, 1)
    if disk < least:
        key = kind.parameter.replace(".flavor", ".root_volume_size") if "." in kind.parameter else "root_volume_size"
        yield (
            f"{kind.parameter} is {flavor.name}, whose machines would have a root disk of {disk} GB. "
            f"Set {key} to {max(least, 20)} GB or more."
        )


def small_scratch(kind: needs.Machines, flavor: Flavor) -> Iterator[str]:
    root, scratch = kind.volumes
    if not scratch and 0 < flavor.ephemeral < (root := root or flavor.disk):
        yield (
            f"{kind.parameter} is {flavor.name}, so jobs get its ephemeral disk of {flavor.ephemeral} GB, and not the "
            f"root disk of {root} GB. Set scratch_volume_size if they need more."
        )
