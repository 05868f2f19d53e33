"""Packages of conda-forge."""

import os
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path

from condor_mesos.errors import InstallError

from . import archive
from .cache import Component, ensure, scratch
from .download import download
from .parallel import in_parallel
from .sysroot import run

MICROMAMBA = (
    "https://conda.anaconda.org/conda-forge/linux-64/micromamba-2.9.0-0.tar.bz2",
    "8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd",
)


def pins(lock: Path) -> list[str]:
    """Each package's URL and checksum, as `micromamba list --explicit --sha256` prints them."""
    return [line for line in lock.read_text().splitlines() if line.startswith("https://")]


def program(name: str, url: str, sha256: str) -> Component:
    """A package that holds one self-contained program, as bin/NAME, and so needs no micromamba."""

    def build(folder: Path) -> None:
        with tarfile.open(download(url, sha256), "r|bz2") as tar:
            archive.extract(tar, folder, lambda member: member == f"bin/{name}")

    return Component(name, [sha256], build)


def fetched(packages: Sequence[str], folder: Path) -> list[str]:
    """The same pins for copies in this folder. They come as every download does, through the mirror if there is one."""

    def fetch(pin: str) -> str:
        url, _, sha256 = pin.partition("#")
        (file := folder / url.rpartition("/")[2]).hardlink_to(download(url, sha256))
        return f"{file.as_uri()}#{sha256}"

    return [*in_parallel(fetch, packages)]


def packages(name: str, pinned: Sequence[str]) -> Component:
    """They are in env. A machine with no micromamba gets one for this."""

    def build(folder: Path) -> None:
        ensure(own := program("micromamba", *MICROMAMBA))
        (copies := folder / "packages").mkdir()
        options = ("--offline", "--always-copy")
        create(folder / "env", fetched(pinned, copies), *options, micromamba=str(own.folder / "bin/micromamba"))
        shutil.rmtree(copies)

    return Component(name, pinned, build)


def create(prefix: Path, packages: Sequence[str], *options: str, micromamba: str | None = None) -> None:
    if not (micromamba := micromamba or shutil.which("micromamba")):
        raise InstallError(f"{prefix.parent.name} comes from conda-forge. Put `micromamba` on PATH.")
    with scratch(prefix.parent) as work:
        (listing := work / "packages.txt").write_text("\n".join(["@EXPLICIT", *packages, ""]))
        # micromamba keeps a package cache, and lists each environment in the home folder.
        private = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "MAMBA_ROOT_PREFIX", "CONDA_PKGS_DIRS"), str(work))
        run(micromamba, "create", "--yes", "--prefix", prefix, "--file", listing, *options, env=os.environ | private)
