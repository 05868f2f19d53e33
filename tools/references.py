"""Writes the manual's references. `make docs` runs it, and a test fails if a page is out of date."""

from collections.abc import Iterator
from pathlib import Path

import click
import yaml

from condor_mesos.cli.main import main
from condor_mesos.settings import file as settings_file

ROOT = Path(__file__).parent.parent
INTRODUCTION = """# Parameters

`make docs` generates this page from `heat/templates/cluster.yaml`. A parameter left blank in an environment file takes
its default, except for those that [an existing stack keeps](upgrade.md#a-new-release).
One marked *fixed* must not change once the stack exists: `deploy` refuses, and a plain
`openstack stack update` would break the cluster. [Deploying](deploy.md#change-the-cluster) says
which changes stop a server.
"""


def default(declared: dict) -> str:
    if "default" not in declared:
        return "required"
    value = declared["default"]
    if value in ("", [], {}):
        return ""
    return f"`{', '.join(value) if isinstance(value, list) else str(value).lower()}`"


def meaning(declared: dict) -> str:
    notes = []
    for constraint in declared.get("constraints", []):
        if values := constraint.get("allowed_values"):
            notes.append(f"One of {', '.join(f'`{value}`' for value in values)}.")
    return " ".join([declared["description"], *notes, *(["*Fixed.*"] if "fixed" in declared.get("tags", ()) else [])])


def parameters() -> str:
    template = yaml.safe_load((ROOT / "heat/templates/cluster.yaml").read_text())
    lines = [INTRODUCTION]
    for group in template["parameter_groups"]:
        lines += [f"## {group['label']}\n", "| Parameter | Default | Meaning |", "| --- | --- | --- |"]
        for name in group["parameters"]:
            lines.append(
                f"| `{name}` | {default(template['parameters'][name])} | {meaning(template['parameters'][name])} |"
            )
        lines.append("")
    lines += ["## Outputs\n", "| Output | Holds |", "| --- | --- |"]
    lines += [f"| `{name}` | {output['description']} |" for name, output in template["outputs"].items()]
    return "\n".join(lines) + "\n"


def helps(command: click.Command, name: str, parent: click.Context | None = None) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=116, **command.context_settings)
    if isinstance(command, click.Group):
        for own, child in command.commands.items():
            yield from () if child.hidden else helps(child, own, context)
    elif name != "run":
        yield f"## {context.command_path.removeprefix('condor-mesos ')}\n\n```\n{command.get_help(context)}\n```\n"


def commands() -> str:
    introduction = "# Commands\n\n`make docs` generates this page from each command's `--help`. "
    introduction += "The flags of `run` are the [settings](all-settings.md).\n"
    return "\n".join([introduction, *helps(main, "condor-mesos")])


def settings() -> str:
    introduction = "# All settings\n\n`make docs` generates this page from `condor-mesos config sample`. "
    introduction += "[Settings](settings.md) says how to write and change them.\n"
    return f"{introduction}\n```yaml\n{settings_file.sample()}```\n"


PAGES = {
    ROOT / "docs/parameters.md": parameters,
    ROOT / "docs/commands.md": commands,
    ROOT / "docs/all-settings.md": settings,
}

if __name__ == "__main__":
    for page, text in PAGES.items():
        page.write_text(text())
