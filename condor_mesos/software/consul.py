"""Consul: the host's own, else conda-forge's through micromamba, else HashiCorp's release."""

import shutil
import zipfile
from pathlib import Path

from condor_mesos.errors import InstallError

from . import conda, progress
from .cache import Component, Program
from .download import download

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
    if shutil.which("micromamba"):
        try:
            return _from_conda_forge(folder)
        except InstallError as error:
            progress.say(f"micromamba could not install Consul, so HashiCorp's release is next. {error}")
    try:
        return _from_hashicorp(folder)
    except InstallError as error:
        raise InstallError(f"{error} Or put `consul` or `micromamba` on PATH.") from error


def _from_conda_forge(folder: Path) -> None:
    conda.create(files := folder / "files", [f"{CONDA_URL}#{CONDA_SHA256}"])
    shutil.copy(files / "bin/consul", folder / "consul")
    shutil.rmtree(files)


def _from_hashicorp(folder: Path) -> None:
    with zipfile.ZipFile(download(RELEASE_URL, RELEASE_SHA256)) as release:
        Path(release.extract("consul", folder)).chmod(0o755)
