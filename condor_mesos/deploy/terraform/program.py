"""Running OpenTofu or Terraform."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from condor_mesos.errors import DeployError, SettingsError
from condor_mesos.software import cache, conda

OPENTOFU = (
    "https://conda.anaconda.org/conda-forge/linux-64/opentofu-1.11.5-ha770c72_0.conda"
    "#e960bb0f76a530a78c50a36f9e4cbfc69c64dcf2162382a1d250afa7f8dca27b"
)


def path(directory: Path) -> str:
    """The user's own, or else a copy of OpenTofu in our cache. A folder that Terraform has used stays with it."""
    terraforms = (directory / ".terraform/providers/registry.terraform.io").exists()
    if own := (terraforms and shutil.which("terraform")) or shutil.which("tofu") or shutil.which("terraform"):
        return own
    cache.ensure(component := conda.packages("opentofu", [OPENTOFU]))
    return str(component.folder / "env/bin/tofu")


def call(
    directory: Path, *arguments: str, cloud: str | None = None, **options: object
) -> "subprocess.CompletedProcess[str]":
    """The module's steps run `condor-mesos`, and get this very one."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment |= {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "CHECKPOINT_DISABLE": "1"} | (
        {"OS_CLOUD": cloud} if cloud else {}
    )
    return subprocess.run([path(directory), *arguments], cwd=directory, env=environment, text=True, **options)  # type: ignore[call-overload,no-any-return]


def run(directory: Path, cloud: str | None, *arguments: str) -> None:
    if call(directory, *arguments, cloud=cloud).returncode:
        raise DeployError(
            f"`{Path(path(directory)).name} {arguments[0]}` failed; the cause is above. Mend it and try again."
        )


def initialise(directory: Path) -> None:
    if (result := call(directory, "init", "-no-color", capture_output=True)).returncode:
        raise DeployError(f"Cannot get the Terraform providers.\n{result.stderr.strip()}")


def holds(directory: Path, cluster_id: str) -> bool:
    """Whether the folder's state is that cluster's."""
    return cluster_id in call(directory, "state", "pull", capture_output=True).stdout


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
        result = call(Path(copy), "console", "-no-color", input=every, capture_output=True)
    answer = result.stdout.strip().rpartition("\n")[2]
    if result.returncode or "Error: " in result.stderr or not answer.startswith('"'):
        said = result.stderr.strip() or "A variable that is required has no value."
        raise SettingsError(f"The variables in {directory} are not valid.\n{said}")
    return base64.b64decode(json.loads(answer))
