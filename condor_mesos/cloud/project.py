"""What a project has and may have: flavors, images, networks, servers, volumes, credentials and quota."""

import contextlib
import math
import re
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from condor_mesos.cloud.images import OWNER
from condor_mesos.cloud.login import MissingError, Session, asking
from condor_mesos.cloud.provider import RefusedError

CONSOLE_LINES = 60
NOT_GPU = re.compile(r"nvme|ssd|infiniband|mlx|connectx|nic|audio|fpga|^ib", re.IGNORECASE)
QUOTA_NAMES = ("instances", "cores", "MiB of memory", "ports", "volumes", "GB of volumes")  # In the planner's order.
NETWORK_QUOTAS = {
    "port": "ports",
    "network": "networks",
    "subnet": "subnets",
    "router": "routers",
    "floatingip": "floating IPs",
    "security_group": "security groups",
    "security_group_rule": "security group rules",
}


class Flavor(NamedTuple):
    id: str
    name: str
    cpus: int
    memory: int  # MiB
    disk: int  # GB
    gpus: int = 0
    ephemeral: int = 0  # GB


class Image(NamedTuple):
    id: str
    name: str
    min_disk: int  # GB


class Network(NamedTuple):
    id: str
    name: str
    own: bool
    external: bool
    filtered: bool  # Security groups work on it.
    subnets: list[str]


class Server(NamedTuple):
    id: str
    name: str
    status: str
    address: str
    marks: Mapping[str, str]


class Volume(NamedTuple):
    id: str
    name: str
    status: str
    marks: Mapping[str, str]
    servers: tuple[str, ...] = ()
    bootable: bool = False


class Allowance(NamedTuple):
    limit: float  # Infinite if there is none.
    used: int

    @classmethod
    def of(cls, limit: int, used: int) -> "Allowance":
        return cls(math.inf if limit < 0 else limit, used)


class Project:
    def __init__(self, session: Session) -> None:
        self._session, self._sdk = session, session.sdk

    @property
    def login_credential(self) -> str:
        """The id of the application credential with which the user has logged in, or else empty."""
        return self._session.credential[0]

    def flavors(self) -> list[Flavor]:
        with asking("list the flavors"):
            return [
                Flavor(
                    one.id, one.name, one.vcpus, one.ram, one.disk, gpus_in(one.extra_specs or {}), one.ephemeral or 0
                )
                for one in self._sdk.compute.flavors()
            ]

    def images(self) -> list[Image]:
        """Without those that a cluster has made for its own pools."""
        with asking("list the images"):
            listed = self._sdk.image.images(status="active")
            return [read_image(one) for one in listed if OWNER not in (one.properties or {})]

    def image(self, name_or_id: str) -> Image | None:
        """Hidden and community images too, which are not listed."""
        with asking(f"use the image {name_or_id}"):
            found = self._sdk.image.find_image(name_or_id)
        return read_image(found) if found and found.status == "active" else None

    def key_pairs(self) -> list[str]:
        with asking("list the key pairs"):
            return [one.name for one in self._sdk.compute.keypairs()]

    def public_key(self, key_pair: str) -> str:
        with asking(f"read the key pair {key_pair}"):
            return str(self._sdk.compute.get_keypair(key_pair).public_key)

    def zones(self) -> list[str]:
        with asking("list the availability zones"):
            return [one.name for one in self._sdk.compute.availability_zones()]

    def volume_zones(self) -> list[str]:
        with asking("list the volumes' availability zones"):
            return [one.name for one in self._sdk.block_storage.availability_zones()]

    def routed_networks(self) -> list[str]:
        """The project's own that have a router, or else those that the cloud shares, whose routers it cannot see."""
        usable = [one for one in self.networks() if one.filtered and not one.external]
        with asking("list the routers' ports"):
            routers = self._sdk.network.routers()
            routed = {port.network_id for one in routers for port in self._sdk.network.ports(device_id=one.id)}
        return [one.name for one in usable if one.own and one.id in routed] or [
            one.name for one in usable if not one.own
        ]

    def name_servers(self) -> list[str]:
        """Those of the first subnet that names any."""
        with asking("list the subnets"):
            return next(
                (one.dns_nameservers for one in self._sdk.network.subnets(ip_version=4) if one.dns_nameservers), []
            )

    def networks(self) -> list[Network]:
        with asking("list the networks"):
            return [
                Network(
                    one.id,
                    one.name,
                    one.project_id == self._session.project_id,
                    bool(one.is_router_external),
                    one.is_port_security_enabled is not False,
                    one.subnet_ids,
                )
                for one in self._sdk.network.networks()
            ]

    def servers(self, **query: str) -> list[Server]:
        with asking("list the servers"):
            return [
                Server(one.id, one.name, one.status, first_address(one), one.metadata or {})
                for one in self._sdk.compute.servers(**query)
            ]

    def console(self, server_id: str) -> str:
        with asking("read a server's console"):
            return str(self._sdk.compute.get_server_console_output(server_id, CONSOLE_LINES)["output"])

    def shut_down(self, server_id: str) -> None:
        with asking("shut a server down"):
            self._sdk.compute.stop_server(server := self._sdk.compute.get_server(server_id))
            self._sdk.compute.wait_for_server(server, "SHUTOFF", interval=1, wait=300)

    def delete_server(self, server_id: str) -> None:
        with asking("delete a server"):
            self._sdk.compute.delete_server(server := self._sdk.compute.get_server(server_id))
            self._sdk.compute.wait_for_delete(server, interval=1, wait=300)

    def start(self, server_id: str) -> None:
        with asking("start a server again"):
            self._sdk.compute.start_server(server_id)

    def volumes(self) -> list[Volume]:
        with asking("list the volumes"):
            return [
                Volume(
                    one.id,
                    one.name,
                    one.status,
                    one.metadata or {},
                    tuple(link["server_id"] for link in one.attachments or ()),
                    one.is_bootable,
                )
                for one in self._sdk.block_storage.volumes()
            ]

    def delete_volume(self, volume_id: str) -> None:
        with asking(f"delete the volume {volume_id}"):
            volume = self._sdk.block_storage.get_volume(volume_id)
            self._sdk.block_storage.delete_volume(volume)
            self._sdk.block_storage.wait_for_delete(volume, interval=1, wait=300)

    def delete_loose_ports(self, security_group: str) -> None:
        with asking("delete the ports that Heat has lost"):
            for port in self._sdk.network.ports(security_group_ids=[security_group]):
                if security_group in port.security_group_ids and not port.device_id:
                    self._sdk.network.delete_port(port)

    def quota(self) -> dict[str, Allowance]:
        with asking("read the quota"):
            nova = self._get(self._sdk.compute, "/limits")["limits"]["absolute"]
            cinder = self._get(self._sdk.block_storage, "/limits")["limits"]["absolute"]
            neutron = self._get(self._sdk.network, f"/quotas/{self._session.project_id}/details.json")["quota"]
        return {
            "instances": Allowance.of(nova["maxTotalInstances"], nova["totalInstancesUsed"]),
            "cores": Allowance.of(nova["maxTotalCores"], nova["totalCoresUsed"]),
            "MiB of memory": Allowance.of(nova["maxTotalRAMSize"], nova["totalRAMUsed"]),
            "server groups": Allowance.of(nova["maxServerGroups"], nova["totalServerGroupsUsed"]),
            "members in a server group": Allowance.of(nova["maxServerGroupMembers"], 0),
            "volumes": Allowance.of(cinder["maxTotalVolumes"], cinder["totalVolumesUsed"]),
            "GB of volumes": Allowance.of(cinder["maxTotalVolumeGigabytes"], cinder["totalGigabytesUsed"]),
        } | {
            name: Allowance.of(neutron[key]["limit"], neutron[key]["used"])
            for key, name in NETWORK_QUOTAS.items()
            if key in neutron
        }

    @staticmethod
    def _get(service: Any, path: str) -> Any:
        return service.get(path, raise_exc=True).json()

    def make_credential(self, stack: str) -> tuple[str, str]:
        """A restricted one: it cannot make stacks, trusts or other credentials. A login that is one gives itself."""
        try:
            with asking("make an application credential"):
                made = self._sdk.identity.create_application_credential(
                    self._session.user_id, f"condor-mesos-{stack}-{secrets.token_hex(3)}", description=self._mark(stack)
                )
        except RefusedError:
            if self._session.by_credential:
                return self._session.credential
            raise
        return made.id, made.secret

    def credential_lapse(self, credential: str) -> float | None:
        """When one of this user's credentials ends, if it has a date."""
        with asking("read the application credential"):
            date = self._sdk.identity.get_application_credential(self._session.user_id, credential).expires_at
        return datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp() if date else None

    def trust_refusal(self) -> str:
        """Keystone's words if this login cannot make a trust, as Heat must. A trial trust is deleted at once."""
        session, soon = self._session, datetime.now(UTC) + timedelta(hours=1)
        trust = {
            **dict.fromkeys(("trustor_user_id", "trustee_user_id"), session.user_id),
            "project_id": session.project_id,
            "impersonation": True,
            "roles": [{"name": name} for name in session.roles],
            "expires_at": f"{soon:%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        with asking("try whether the login can make a trust"):
            answer = self._sdk.identity.post("/OS-TRUST/trusts", json={"trust": trust})
            if answer.status_code in (403, 404):  # The second is for a role that Keystone has not stored for the user.
                return f"Keystone says: {answer.json()['error']['message']}"
            if answer.ok:  # Any other fault says nothing about the login, and is left for Heat to meet.
                self._sdk.identity.delete(f"/OS-TRUST/trusts/{answer.json()['trust']['id']}")
        return ""

    def remove_credentials(self, stack: str, keep: str = "") -> list[str]:
        """Those that this user had made for the stack. Returns their ids."""
        user = self._session.user_id
        with asking("remove the application credential"):
            found = self._sdk.identity.application_credentials(user)
            ours = [one.id for one in found if one.description == self._mark(stack) and one.id != keep]
        for credential in ours:
            with contextlib.suppress(MissingError), asking("remove the application credential"):
                self._sdk.identity.delete_application_credential(user, credential)
        return ours

    def _mark(self, stack: str) -> str:
        return (
            f"Made by condor-mesos for the stack {stack} of {self._session.project_id} {self._session.region}".strip()
        )


def gpus_in(specs: Mapping[str, str]) -> int:
    """A guess, since Nova does not say what a device that it passes through is. A pool's `gpus` overrides it."""
    aliases = re.findall(r"([^,:\s]+):(\d+)", specs.get("pci_passthrough:alias", ""))
    passed = sum(int(number) for alias, number in aliases if not NOT_GPU.search(alias))
    return passed + sum(int(value) for key, value in specs.items() if re.fullmatch(r"resources\w*:[VP]GPU", key))


def read_image(image: Any) -> Image:
    return Image(image.id, image.name or "", max(image.min_disk or 0, math.ceil((image.virtual_size or 0) / 2**30)))


def first_address(server: Any) -> str:
    ports = (port for network in (server.addresses or {}).values() for port in network)
    return next((port["addr"] for port in ports if port["version"] == 4), "")
