"""How much of a project's quota a stack takes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from condor_mesos.cloud.project import Flavor
from condor_mesos.deploy import folder
from condor_mesos.deploy.parameters import Values
from condor_mesos.settings import Pool

MAX_RESOURCES = 1000  # Heat's default limit for a stack, with those of its nested stacks.
RESOURCES = folder.installed()["resources"].values()
# With five masters, and the one resource that each group of elastic VMs has beside its members.
OWN_RESOURCES = len(RESOURCES) + sum(one["type"] == "OS::Heat::AutoScalingGroup" for one in RESOURCES)
RULES = [one["properties"].get("rules", []) for one in RESOURCES if one["type"] == "OS::Neutron::SecurityGroup"]
GROUPS = len(RULES)
FIXED_RULES = (
    sum(len(rules) for rules in RULES if isinstance(rules, list))
    + sum(one["type"] == "OS::Neutron::SecurityGroupRule" for one in RESOURCES)
    + 2 * GROUPS  # Neutron gives each group two rules for outgoing traffic.
)
# Each of these has a rule for each of `allowed_cidrs`.
ENTRY_PORTS = sum(len(rules["repeat"]["for_each"]["<port>"]) for rules in RULES if isinstance(rules, dict))


class Machines(NamedTuple):
    parameter: str  # The one that names their flavor.
    flavor: str
    number: int
    volumes: tuple[int, ...]  # Each one's root and scratch volumes, in GB, or 0.
    agents: bool = False


def fixed(values: Values) -> Iterator[Machines]:
    root, schedd = values["root_volume_size"], "schedd_flavor" if values["schedd_flavor"] else "slave_flavor"
    for parameter, number, agents in (
        ("master_flavor", 0 if values.get("compact") else values["number_of_masters"], False),
        ("loadbalancer_flavor", values["number_of_loadbalancers"], False),
        ("slave_flavor", values["number_of_slaves"], True),
        (schedd, 1, False),
    ):
        if number:
            scratch = values["scratch_volume_size"] if agents else 0
            yield Machines(parameter, values[parameter], number, (root, scratch), agents)


def elastic(pools: Mapping[str, Pool]) -> Iterator[Machines]:
    for name, pool in pools.items():
        volumes = ((pool.root_volume_size or 0) // 1024, (pool.scratch_volume_size or 0) // 1024)
        yield Machines(f"pools.{name}.flavor", pool.flavor or "", pool.max, volumes, agents=True)


def of_machines(machines: list[Machines], flavors: Mapping[str, Flavor]) -> Counter[str]:
    total = Counter[str]()
    for kind in machines:
        each = {"instances": 1, "ports": 1, "volumes": sum(map(bool, kind.volumes)), "GB of volumes": sum(kind.volumes)}
        if flavor := flavors.get(kind.flavor):
            each |= {"cores": flavor.cpus, "MiB of memory": flavor.memory}
        total.update({name: amount * kind.number for name, amount in each.items()})
    return total


def of_stack(values: Values, flavors: Mapping[str, Flavor]) -> Counter[str]:
    """With no elastic VM."""
    new_network, new_volume = not values["network"], not values["data_volume_id"]
    apart = [number for number in (values["number_of_masters"], values["number_of_loadbalancers"]) if number > 1]
    return of_machines([*fixed(values)], flavors) + Counter(
        {
            **dict.fromkeys(("networks", "subnets", "routers"), int(new_network)),
            "ports": bool(values["number_of_loadbalancers"]) + new_network,
            "floating IPs": int(values["floating_ip"]),
            "security groups": GROUPS,
            "security group rules": FIXED_RULES + ENTRY_PORTS * len(values["allowed_cidrs"]),
            "server groups": len(apart),
            "members in a server group": max(apart, default=0),
            "volumes": int(new_volume),
            "GB of volumes": values["data_volume_size"] * new_volume,
        }
    )


def standing_core_hours(values: Values, flavors: Mapping[str, Flavor]) -> int:
    """In a year, for the servers that stay up on an empty queue."""
    return of_machines([*fixed(values)], flavors)["cores"] * 24 * 365


def resources(values: Values, pools: Mapping[str, Pool]) -> int:
    """Heat's, nested ones included."""
    agents: int = values["number_of_slaves"] * (3 if values["scratch_volume_size"] else 1)
    vms = (
        pool.max * (1 + bool(pool.scratch_volume_size) + bool(pool.vnic_type != "normal" or values["subnet"]))
        for pool in pools.values()
    )
    return OWN_RESOURCES + agents + sum(vms)
