"""Consul: the host's own, else conda-forge's through micromamba, else HashiCorp's release."""

import os
import shutil
import zipfile
from pathlib import Path

from condor_mesos.errors import InstallError

from . import progress
from .cache import Component, Program, scratch
from .download import download
from .sysroot import run

CONDA_URL = "https://conda.anaconda.org/conda-forge/linux-64/consul-1.7.3-h375a9b1_0.tar.bz2"
CONDA_SHA256 = "5c607f76479bf0f838ab7af294e2c8c8bc84cb7a0eb8f04ea86903642712a116"
RELEASE_URL = "https://releases.hashicorp.com/consul/1.7.3/consul_1.7.3_linux_amd64.zip"
RELEASE_SHA256 = "453814aa5d0c2bc1f8843b7985f2a101976433db3e6c0c81782a3c21dd3f9ac3"


def program() -> Program:
    if found := shutil.which("consul"):
        return Program(Path(found).absolute())
    component = Component("consul", [CONDA_SHA256, RELEASE_SHA256], _build)
    return Program(component.folder / "consul", [component])


def _build(folder: Path) -> None:
    if micromamba := shutil.which("micromamba"):
        try:
            return _from_conda_forge(micromamba, folder)
        except InstallError as error:
            progress.say(f"micromamba could not install Consul, so HashiCorp's release is next. {error}")
    try:
        return _from_hashicorp(folder)
    except InstallError as error:
        raise InstallError(f"{error} Or put `consul` or `micromamba` on PATH.") from error


def _from_conda_forge(micromamba: str, folder: Path) -> None:
    with scratch(folder) as work:
        packages = work / "packages.txt"
        packages.write_text(f"@EXPLICIT\n{CONDA_URL}#{CONDA_SHA256}\n")
        # micromamba keeps a package cache, and lists each environment in the home folder.
        private = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "MAMBA_ROOT_PREFIX", "CONDA_PKGS_DIRS"), str(work))
        run(micromamba, "create", "--yes", "--prefix", work / "env", "--file", packages, env=os.environ | private)
        shutil.copy(work / "env/bin/consul", folder / "consul")


def _from_hashicorp(folder: Path) -> None:
    with zipfile.ZipFile(download(RELEASE_URL, RELEASE_SHA256)) as release:
        Path(release.extract("consul", folder)).chmod(0o755)
