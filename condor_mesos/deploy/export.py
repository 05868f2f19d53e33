"""Writing the folder of a running cluster anew."""

import re
from pathlib import Path

import yaml

from condor_mesos.cloud.heat.stack import Stack
from condor_mesos.deploy import access, folder, hidden, package, request
from condor_mesos.deploy.hidden import CREDENTIAL
from condor_mesos.deploy.parameters import Values
from condor_mesos.deploy.progress import Say
from condor_mesos.deploy.terraform import folder as module
from condor_mesos.deploy.terraform import state
from condor_mesos.errors import DeployError

HEADING = """\
# `condor-mesos export` wrote these values of {name}. docs/parameters.md lists the others, which have their defaults.
# The cluster's secrets are not here. `condor-mesos deploy` keeps them, and a plain update or apply does not.
"""
PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:[^/\s@]+@")


def write(cluster: access.Deployed, directory: Path, say: Say) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise DeployError(f"{directory} exists already, and nothing in it is overwritten. Name a new folder.")
    heading, schema = HEADING.format(name=cluster.name), folder.installed()["parameters"]
    if isinstance(cluster, Stack):
        present = request.StackValues(cluster, schema)
        # `deploy` keeps the credential by itself, and its id would go out of date at the next rotation.
        values = chosen(present.visible | present.hidden | {CREDENTIAL[0]: ""}, schema)
        other_code = not values.get("package_url") and present.look_up("code.package") != package.text()
        folder.write_with(directory, heading + yaml.safe_dump({"parameters": values}, sort_keys=False), say)
    else:
        record = cluster.require_record()
        values, other_code = chosen(record.parameters, schema), record.code != state.digest(package.text())
        lines = (f"{name} = {module.literal(value)}\n" for name, value in ({"name": cluster.name} | values).items())
        module.write_with(directory, heading + "".join(lines))
        state.expect(directory, cluster)
    if other_code:
        say("The folder has this installation's code, which is not the cluster's. Deploying it begins an upgrade.")
    if names := [name for name, value in values.items() if PASSWORD_IN_URL.search(str(value))]:
        say(f"An address in {', '.join(names)} has a password, which the cluster does not hide. It is in the folder.")


def chosen(values: Values, schema: Values) -> Values:
    """Those that are no secret and no default."""
    public = hidden.without_secrets({name: value for name, value in values.items() if value is not None})
    return {name: public[name] for name in schema if name in public and public[name] != schema[name].get("default")}
