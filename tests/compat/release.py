"""The released commit, taken from git's history, and the folders in which its code and today's code run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

COMMIT = "4d0858f"
ROOT = Path(__file__).resolve().parents[2]
PRODUCT = ("condor_mesos", "cli", "heat")


class MissingReleaseError(Exception):
    pass


def extract(tree):
    """Writes the released commit into a new folder, from which `tests.compat` can be imported too."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", f"{COMMIT}^{{commit}}"], capture_output=True)
    if archive.returncode:
        raise MissingReleaseError(
            f"`make compat` needs the released commit {COMMIT}, and git cannot find it here "
            f"({archive.stderr.decode().strip()}). In a shallow clone, run `git fetch --unshallow`."
        )
    tree.mkdir()
    subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)
    (tree / "tests/compat").symlink_to(ROOT / "tests/compat")
    return tree


def with_todays_product(tree):
    """Leaves the release's tests, fakes and tools in the folder, and puts the working tree's product under them."""
    for name in PRODUCT:
        shutil.rmtree(tree / name)
        (tree / name).symlink_to(ROOT / name)
    (tree.parent / "shared").symlink_to(ROOT.parent / "shared")  # One test looks for a trace beside its clone.
    return tree


def python(tree, *arguments, variables=None, **options):
    """Runs Python on that folder's product, with none of the caller's settings, cloud logins or pytest options."""
    foreign = ("CONDOR_MESOS_", "OS_", "PYTEST_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    environment |= {"PYTHONPATH": str(tree)} | (variables or {})
    return subprocess.run([sys.executable, *arguments], cwd=tree, env=environment, text=True, **options)
