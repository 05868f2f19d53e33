"""conda-forge's Open MPI, and the example's program built with it."""

import os
import shutil
import subprocess
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples/mpi"


def install(prefix, cache, *options):
    create = ["micromamba", "create", "--yes", "--prefix", prefix, "-c", "conda-forge", "openmpi=5.0.8", *options]
    own = os.environ | dict.fromkeys(("HOME", "MAMBA_ROOT_PREFIX"), str(cache))
    subprocess.run(create, env=own, check=True, capture_output=True)
    return prefix


def build(prefix, folder, *options):
    """Copies the example to `folder`, and compiles it there."""
    shutil.copytree(EXAMPLE, folder)
    command = [prefix / "bin/mpicc", "-o", "allreduce", "allreduce.c", *options]
    subprocess.run(command, cwd=folder, env=os.environ | {"OMPI_CC": "gcc"}, check=True)
    return folder


def sums(ranks):
    """What the example's program prints, in sorted lines."""
    return [f"rank {rank} of {ranks} has the sum {ranks * (ranks + 1) // 2}" for rank in range(ranks)]
