"""The folder that `init --terraform` writes."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from condor_mesos.deploy import folder, package
from condor_mesos.errors import DeployError

MODULE, VALUES, MAIN = package.ROOT / "terraform", "terraform.tfvars", "main.tf"
IGNORED = "# These hold the cluster's secrets.\n*.tfstate*\n*.tfvars\nmaster-state-*\n.terraform/\n"
# A comment or a blank line, or else a parameter with the lines that are indented below it.
ENTRY = re.compile(r"^ {0,2}(#.*|)$|^  (\w+):.*?(  # .*)?$(?:\n {3,}.*)*", re.MULTILINE)


def is_module(directory: Path) -> bool:
    return (directory / MAIN).exists() and (directory / folder.PACKAGE).exists()


def write(directory: Path, environment: str, name: str) -> bool:
    """With the values of an environment file's text."""
    return write_with(directory, "\n".join([f"name = {literal(name)}\n", *variables(environment)]))


def write_with(directory: Path, values: str) -> bool:
    """Renews the module, and keeps values that are there. Says whether it wrote these."""
    files = {folder.PACKAGE: package.text(), "bootstrap.py": (folder.TEMPLATES / "bootstrap.py").read_text()}
    files |= {file.name: file.read_text() for file in MODULE.glob("*.tf")}
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if not is_module(directory) and (strangers := [name for name in files if (directory / name).exists()]):
            raise DeployError(
                f"{directory} has a {strangers[0]} that `init --terraform` did not write. Choose another folder."
            )
        for file, text in files.items():
            (directory / file).write_text(text)
        if not (directory / ".gitignore").exists():
            (directory / ".gitignore").write_text(IGNORED)
        if fresh := not (directory / VALUES).exists():
            (directory / VALUES).touch(0o600)
            (directory / VALUES).write_text(values, "utf-8")
        directory.chmod(0o700)  # Terraform leaves its state readable by all.
    except OSError as error:
        raise DeployError(f"Cannot write in {directory}: {error.strerror}. Choose another folder.") from None
    return fresh


def variables(environment: str) -> Iterator[str]:
    """The lines of an example's environment file as those of a .tfvars file, with their comments."""
    schema = folder.installed()["parameters"]
    for entry in ENTRY.finditer(environment):
        if not (name := entry[2]):
            yield entry[1]
            continue
        value = yaml.safe_load(entry[0])[name]
        if schema[name]["type"] == "comma_delimited_list" and not isinstance(value, list):
            value = value.split(",") if value else []
        yield f"{name} = {literal('' if value is None else value)}{entry[3] or ''}"


def literal(value: Any, indent: str = "") -> str:
    """A map of maps has a line for each."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{")
    pairs = [f"{key if key.isidentifier() else literal(key)} = {literal(item, '  ')}" for key, item in value.items()]
    return f"{{ {', '.join(pairs)} }}" if indent else "\n".join(["{", *(f"  {pair}" for pair in pairs), "}"])
