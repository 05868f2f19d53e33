"""What `init` offers for an environment file's blanks, from a look at the project."""

from condor_mesos.cloud.project import Project
from condor_mesos.deploy import folder

NETWORK_PARTS = ("networks", "subnets", "routers")


def of_project(project: Project) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The choices for each blank, and remarks on blanks that may stay so."""
    choices, routed = folder.choices_in(project), project.routed_networks()
    remarks = {}
    if any(limit <= used for name, (limit, used) in project.quota().items() if name in NETWORK_PARTS):
        choices["network"] = routed
    elif routed:
        remarks["network"] = f"Or the project has {', '.join(map(ascii, routed))}"
    if servers := project.name_servers():
        choices["dns_nameservers"] = [",".join(servers)]
    if zones := bound_zones(project):
        choices["availability_zone"] = zones[:1]
        remarks["availability_zone"] = f"One of {', '.join(map(ascii, zones))}, which the data volume will share"
    return choices, remarks


def bound_zones(project: Project) -> list[str]:
    """Where Nova and Cinder have several zones by the same names, a volume may attach only in its own."""
    common = sorted(set(project.zones()) & set(project.volume_zones()))
    return common if common[1:] else []
