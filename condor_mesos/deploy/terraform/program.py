"""Running OpenTofu or Terraform."""

import base64
import difflib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from condor_mesos.errors import DeployError, SettingsError
from condor_mesos.software import cache, conda

OPENTOFU = (
    "https://conda.anaconda.org/conda-forge/linux-64/opentofu-1.11.5-ha770c72_0.conda"
    "#e960bb0f76a530a78c50a36f9e4cbfc69c64dcf2162382a1d250afa7f8dca27b"
)
MISSPELT = re.compile(r"number\s+is\s+required|Missing (attribute separator|newline)|Variables not allowed")
SPELLING = (
    "\nIn terraform.tfvars, a variable that is a number takes no unit, as in `data_volume_size = 10`. "
    'Text needs quotes, as in `"10m"`.'
)


def path(directory: Path) -> str:
    """The user's own, or else a copy of OpenTofu in our cache. A folder that Terraform has used stays with it."""
    terraforms = (directory / ".terraform/providers/registry.terraform.io").exists()
    if own := (terraforms and shutil.which("terraform")) or shutil.which("tofu") or shutil.which("terraform"):
        return own
    cache.ensure(component := conda.packages("opentofu", [OPENTOFU]))
    return str(component.folder / "env/bin/tofu")


def environment(cloud: str | None = None) -> dict[str, str]:
    """The module's steps run `condor-mesos`, and get this very one."""
    own = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    own |= {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "CHECKPOINT_DISABLE": "1"}
    return os.environ | own | ({"OS_CLOUD": cloud} if cloud else {})


def ask(directory: Path, *arguments: str, given: str = "") -> "subprocess.CompletedProcess[str]":
    """For a command that changes no state."""
    command = [path(directory), *arguments]
    return subprocess.run(command, cwd=directory, env=environment(), input=given, capture_output=True, errors="replace")


def run(directory: Path, cloud: str | None, *arguments: str) -> None:
    """Ctrl-C reaches Terraform too. It must then be left to write its state, or it forgets all that it has made."""
    command, interrupted = [path(directory), *arguments], list[int]()
    before = signal.signal(signal.SIGINT, lambda number, _: interrupted.append(number))
    try:
        process = subprocess.run(command, cwd=directory, env=environment(cloud))
    finally:
        signal.signal(signal.SIGINT, before)
    if interrupted:
        raise DeployError("Interrupted. The state has what was done so far, so the same command goes on from there.")
    if process.returncode:
        raise DeployError(
            f"`{Path(path(directory)).name} {arguments[0]}` failed; the cause is above. Mend it and try again."
        )


def initialise(directory: Path) -> None:
    if (result := ask(directory, "init", "-no-color")).returncode:
        raise DeployError(f"Cannot get the Terraform providers.\n{result.stderr.strip()}")


def holds(directory: Path, text: str) -> bool:
    """Whether the folder's state has that id, or a resource of that type."""
    return text in ask(directory, "state", "pull").stdout


def last_applied(directory: Path) -> dict[str, Any]:
    """The variables with which the folder was last applied, secrets and all. Empty if its state does not have them."""
    outputs = json.loads(ask(directory, "output", "-json").stdout or "{}")
    return dict(outputs.get("parameters", {}).get("value", {}))


def values(directory: Path) -> bytes:
    """Every variable as `apply` would have it, as JSON. A copy of the variables alone needs no provider."""
    if not (directory / "variables.tf").exists():
        raise DeployError(f"The module in {directory} is damaged. `condor-mesos init` writes it anew.")
    with tempfile.TemporaryDirectory() as copy:
        for pattern in ("variables.tf", "terraform.tfvars*", "*.auto.tfvars*"):
            for file in directory.glob(pattern):
                shutil.copy(file, copy)
        names = re.findall(r'^variable "(\w+)"', Path(copy, "variables.tf").read_text("utf-8"), re.MULTILINE)
        every = f"nonsensitive(base64encode(jsonencode({{{', '.join(f'{name} = var.{name}' for name in names)}}})))"
        result = ask(Path(copy), "console", "-no-color", given=every)
    answer = result.stdout.strip().rpartition("\n")[2]
    faults = [*unknown_variables(result.stdout + result.stderr, names), *errors_in(result.stderr)]
    if faults or result.returncode or not answer.startswith('"'):
        said = "\n".join(faults) or "Both ssh_key_name and server_image need a value."
        hint = SPELLING if MISSPELT.search(said) else ""
        raise SettingsError(f"The variables in {directory} are not valid.\n{said}{hint}")
    return base64.b64decode(json.loads(answer))


def unknown_variables(said: str, names: list[str]) -> Iterator[str]:
    """Terraform only warns of them, and a misspelt one would leave its default in force."""
    for name in re.findall(r'does\s+not\s+declare\s+a\s+variable\s+named\s+"([^"]+)"', said):
        nearest = difflib.get_close_matches(name, names, n=1)
        advice = f"Did you mean {nearest[0]}?" if nearest else "Put a setting in `settings`; variables.tf has the rest."
        yield f"There is no variable {name}. {advice}"


def errors_in(said: str) -> Iterator[str]:
    """Without those that our own question to the console has as their consequence."""
    for error in re.findall(r"^Error: .*?(?=^Error: |^Warning: |\Z)", said, re.MULTILINE | re.DOTALL):
        if "<console-input>" not in error and "please report" not in " ".join(error.split()):
            yield error.strip()
