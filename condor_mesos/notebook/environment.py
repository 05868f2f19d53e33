"""The Python environment that has JupyterLab: the user's own, or one that is made in their home at first use."""

import fcntl
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from condor_mesos.errors import NotebookError
from condor_mesos.software import cache, conda

# A conda environment brings its own Python, so it runs in every worker image. micromamba knows the stack's mirror.
PACKAGES = ("python=3.13", "jupyterlab=4", "pip")
HAS_JUPYTERLAB = "from importlib.metadata import version; assert int(version('jupyterlab').split('.')[0]) >= 4"


def default() -> Path:
    return Path.home() / ".condor-mesos/jupyterlab"


def python(prefix: Path) -> Path:
    return prefix / "bin/python"


def provide(prefix: Path, say: Callable[[str], None]) -> None:
    if prefix == default():
        install(prefix, say)
    try:
        result = subprocess.run([python(prefix), "-I", "-c", HAS_JUPYTERLAB], capture_output=True)
    except OSError as error:
        raise NotebookError(
            f"Cannot run {python(prefix)}: {error.strerror}. Give --env the folder of a conda environment or a venv."
        ) from None
    if result.returncode:
        raise NotebookError(
            f"{prefix} has no JupyterLab 4 or later. Install it with `{python(prefix)} -m pip install -U jupyterlab`."
        )


def install(prefix: Path, say: Callable[[str], None]) -> None:
    """Only a finished installation has the receipt, so one that was interrupted is made again."""
    receipt = prefix / ".installed"
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if receipt.exists():
            return
        say(f"Installing JupyterLab from conda-forge into {prefix}. This happens once.")
        shutil.rmtree(prefix, ignore_errors=True)
        options = ("--yes", "--no-pyc", "--override-channels", "--channel=conda-forge")
        command = [micromamba(), "create", *options, f"--prefix={prefix}", *PACKAGES]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if result.returncode:
            shutil.rmtree(prefix, ignore_errors=True)
            raise NotebookError(
                f"micromamba could not install JupyterLab:\n{(result.stderr or result.stdout).strip()[-1500:]}\n"
                "Check that your home has 1 GB free and that conda-forge or its mirror answers, "
                "or give --env an environment that has JupyterLab."
            )
        receipt.touch()


def micromamba() -> str:
    """A local pool's machine may have none."""
    if found := shutil.which("micromamba"):
        return found
    cache.ensure(own := conda.program("micromamba", *conda.MICROMAMBA))
    return str(own.folder / "bin/micromamba")
