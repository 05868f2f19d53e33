"""Installs the local pool's software into a cache folder. Needs no root, and changes nothing else on the host."""

from dataclasses import dataclass
from pathlib import Path

from condor_mesos.software import apptainer, condor, consul, docker, image, mesos, zookeeper
from condor_mesos.software.cache import cache_dir, ensure

__all__ = ["Software", "cache_dir", "install", "install_docker", "install_image"]


@dataclass(frozen=True)
class Software:
    mesos: Path
    """Holds mesos-master, mesos-agent and mesos-containerizer."""
    mesos_env: dict[str, str]
    condor: Path
    """HTCondor's RELEASE_DIR. Its bin/ holds only condor_* tools."""
    zookeeper: list[str]
    """Starts a server that logs to stderr, once the path of a zoo.cfg is appended."""
    zookeeper_env: dict[str, str]
    consul: Path


def install() -> Software:
    """Everything that a pool needs, apart from Docker and the worker image."""
    programs = [mesos.component(), condor.component(), zookeeper.component()]
    java, consul_agent = zookeeper.java(), consul.program()
    ensure(*programs, *java.needs, *consul_agent.needs)
    mesos_folder, condor_folder, jars = (program.folder for program in programs)
    return Software(
        mesos=mesos_folder / "bin",
        mesos_env=mesos.environment(mesos_folder),
        condor=condor_folder / "usr",
        zookeeper=zookeeper.command(java.path, jars),
        zookeeper_env={},
        consul=consul_agent.path,
    )


def install_image(container_jobs: bool = False) -> tuple[str, Path]:
    """The worker image's tag, and its root file system as a tar file for `docker import`."""
    ensure(component := image.component())
    if container_jobs:
        ensure(component := apptainer.component())
    return f"condor-mesos-worker:{component.key}", component.folder / image.FILE_NAME


def install_docker() -> Path:
    """A folder for PATH, with a Docker engine and its client."""
    component = docker.component()
    ensure(component)
    return component.folder / "bin"
