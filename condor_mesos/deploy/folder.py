"""The folder that `init` writes, and that `openstack stack create` and `deploy` read."""

import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from condor_mesos.cloud.project import Project
from condor_mesos.deploy import horizon, images, package, parameters
from condor_mesos.deploy.parameters import Values
from condor_mesos.errors import DeployError, SettingsError

TEMPLATES, ENVIRONMENTS = package.ROOT / "heat/templates", package.ROOT / "heat/environments"
ROOT_TEMPLATE, ENVIRONMENT, ONE_FILE = "cluster.yaml", "environment.yaml", "horizon.yaml"
PACKAGE, INCLUDED = "package.txt", ("bootstrap.py", "scratch_agent.yaml")
SUPPORTED_IMAGE = re.compile("|".join(system.pattern for system in images.SYSTEMS), re.IGNORECASE)
SHOWN_CHOICES = 8
BOOTSTRAP_PARAMETER = "bootstrap_program"
ONE_FILE_HEADING = f"""\
# `condor-mesos init` wrote this from {ROOT_TEMPLATE} and {ENVIRONMENT}. Edit {ENVIRONMENT}, and run `init` again.
# It holds every value of {ENVIRONMENT}, secrets too.
"""


@functools.cache
def installed() -> dict[str, Any]:
    """This release's template."""
    return dict(yaml.load((TEMPLATES / ROOT_TEMPLATE).read_bytes(), yaml.CSafeLoader))


def example_text(example: str, choices: Mapping[str, Sequence[str]], remarks: Mapping[str, str] | None = None) -> str:
    text = filled((ENVIRONMENTS / f"{example}.yaml").read_text(), choices)
    for name, remark in (remarks or {}).items():
        text = "".join(
            f"{line[:-1]}  # {remark}\n" if line.startswith(f"  {name}:") else line for line in text.splitlines(True)
        )
    return text


def write(
    directory: Path,
    example: str,
    choices: Mapping[str, Sequence[str]],
    warn: Callable[[str], None] = lambda _: None,
    remarks: Mapping[str, str] | None = None,
) -> bool:
    return write_with(directory, example_text(example, choices, remarks), warn)


def write_with(directory: Path, environment: str, warn: Callable[[str], None]) -> bool:
    """Renews the templates, and keeps an environment file that is there. Says whether it wrote this one."""
    files = {name: (TEMPLATES / name).read_text() for name in (ROOT_TEMPLATE, *INCLUDED)} | {PACKAGE: package.text()}
    try:
        directory.mkdir(parents=True, exist_ok=True)
        strangers = [name for name in (*files, ONE_FILE) if (directory / name).exists()]
        if strangers and not (directory / PACKAGE).exists():
            raise DeployError(f"{directory} has a {strangers[0]} that `init` did not write. Choose another folder.")
        for name, text in sorted(files.items(), key=lambda file: file[0] != PACKAGE):
            (directory / name).write_text(text)
        if fresh := not (directory / ENVIRONMENT).exists():
            (directory / ENVIRONMENT).touch(0o600)
            (directory / ENVIRONMENT).write_text(environment, "utf-8")
        write_one_file(directory, files, warn)
    except OSError as error:
        raise DeployError(f"Cannot write in {directory}: {error.strerror}. Choose another folder.") from None
    return fresh


def write_one_file(directory: Path, files: Mapping[str, str], warn: Callable[[str], None]) -> None:
    """If the environment file cannot be used, no template is left that would launch a stack with other values."""
    (path := directory / ONE_FILE).unlink(missing_ok=True)
    # The form asks for a required parameter that is still blank.
    schema = {
        name: {"default": None} | declared
        for name, declared in yaml.load(files[ROOT_TEMPLATE], yaml.CSafeLoader)["parameters"].items()
    }
    try:
        given = parameters.read([directory / ENVIRONMENT], schema)
        text = one_file(files, given)
    except SettingsError as error:
        warn(f"{error}\nSo there is no {ONE_FILE}. If you need it for Horizon, mend that and run `init` again.")
        return
    path.touch(0o600)
    path.write_text(text)
    if hidden := [name for name, value in given.items() if value and schema[name].get("hidden")]:
        warn(
            f"{path} holds your {', '.join(hidden)}, so keep it as private as {ENVIRONMENT}. "
            "Horizon shows a stack's template to the project's members."
        )


def choices_in(project: Project) -> dict[str, list[str]]:
    return {
        "ssh_key_name": project.key_pairs(),
        "server_image": images.preferred(image.name for image in project.images()),
        "external_network": [network.name for network in project.networks() if network.external],
    }


def filled(environment: str, choices: Mapping[str, Sequence[str]]) -> str:
    """A blank with one choice gets it, and one with several gets them as a comment."""
    for name, found in choices.items():
        listed = ", ".join(json.dumps(choice) for choice in found[:SHOWN_CHOICES])
        value = f" {listed}" if len(found) == 1 else f"  # One of {listed}" if found else ""
        environment = environment.replace(f"  {name}:\n", f"  {name}:{value}\n")
    return environment


def one_file(files: Mapping[str, str], given: Values | None = None) -> str:
    """The template with its files and the given values inside. Fixed agents' scratch volumes need a second template."""
    template = yaml.load(files[ROOT_TEMPLATE], yaml.CSafeLoader)
    group = template["resources"]["fixed_agents"]["properties"]
    group["resource_def"] = group["resource_def"]["if"][1]
    horizon.fit_to_form(template, given or {})
    # Heat measures a template with its anchors expanded, so each server's copy of the program would count.
    program = package.compact(files["bootstrap.py"].encode()).decode()
    template["parameters"][BOOTSTRAP_PARAMETER] = {"type": "string", "hidden": True, "default": program}
    inline(template, {**files, "bootstrap.py": {"get_param": BOOTSTRAP_PARAMETER}})
    return ONE_FILE_HEADING + yaml.dump(template, Dumper=yaml.CSafeDumper, sort_keys=False, width=120)


def inline(node: Any, files: Mapping[str, Any]) -> None:
    """In place, so that what the template shares through anchors is still written once."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(child, dict) and "get_file" in child:
            node[key] = files[child["get_file"]]
        elif isinstance(child, dict | list):
            inline(child, files)


def read(directory: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The template, and the files that it names."""
    try:
        files = {name: (directory / name).read_text("utf-8-sig") for name in (ROOT_TEMPLATE, PACKAGE, *INCLUDED)}
        template = yaml.safe_load(files.pop(ROOT_TEMPLATE))
        template["heat_template_version"] = str(template["heat_template_version"])
    except OSError as error:
        raise DeployError(
            f"Cannot read {error.filename}: {error.strerror}. Name the folder that `condor-mesos init DIR` wrote. "
            "If that is lost, `condor-mesos export DIR` writes it anew."
        ) from None
    except (yaml.YAMLError, ValueError, TypeError, KeyError):
        raise DeployError(f"The templates in {directory} are damaged. `condor-mesos init` writes them anew.") from None
    return template, files
