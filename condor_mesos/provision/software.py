"""Installing each program, unless the machine has it."""

import json
import os
import platform
import shlex
import shutil
import sys
from pathlib import Path

from condor_mesos.errors import DownloadError, SetupError
from condor_mesos.node.sources import Software
from condor_mesos.provision import apt, gpu, host
from condor_mesos.software import apptainer, cache, conda, condor, consul, mesos
from condor_mesos.software.download import mirrored

PROGRAMS, UNPACKED = Path("/usr/local/bin"), Path("/opt/condor-mesos/software")
ZOOKEEPER_JARS = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar"
MICROMAMBA = conda.MICROMAMBA
JOB_TOOLS = (
    *("build-essential", "gfortran", "pkg-config", "python3-dev", "python3-venv"),
    *("ca-certificates", "curl", "git", "openssh-client", "rsync", "wget"),
    *("bzip2", "unzip", "xz-utils", "zip", "zstd", "bc", "file", "less", "procps", "time", "tzdata"),
)
NODE_SERVICES = ("docker.io", "apparmor", "dnsmasq-base", "nftables", "haproxy", "nfs-kernel-server", "squid")


def unpack(*components: cache.Component) -> None:
    """As for the local pool, but where every account can run it."""
    os.environ["CONDOR_MESOS_CACHE"] = str(UNPACKED)
    if not all(component.is_installed() for component in components):
        apt.install("gpgv", "debian-archive-keyring")  # To check the successor of a package that Debian has withdrawn.
    cache.ensure(*components)
    shutil.rmtree(UNPACKED / "downloads", ignore_errors=True)


def link(program: Path) -> None:
    (PROGRAMS / program.name).unlink(missing_ok=True)
    (PROGRAMS / program.name).symlink_to(program)


def program(name: str) -> Path:
    return Path(shutil.which(name) or name)


def install_own(_: Software) -> None:
    link(Path(sys.executable).with_name("condor-mesos"))


def install_mesos(software: Software) -> None:
    if shutil.which("mesos-master"):
        return
    if software.mesos_source == "clusterd":
        # The package does not declare these two, which it needs.
        curl = "libcurl4" if apt.system()[1] == "bookworm" else "libcurl4t64"
        apt.install_from("clusterd", software, ["aventer-mesos"], "libsasl2-modules", curl)
        return
    unpack(component := mesos.component())
    variables = shlex.join(f"{name}={value}" for name, value in mesos.environment(component.folder).items())
    for name in ("mesos-agent", "mesos-master"):
        host.write(PROGRAMS / name, f'#!/bin/sh\nexec env {variables} {component.folder}/bin/{name} "$@"\n', 0o755)


def install_condor(software: Software) -> None:
    if shutil.which("condor_master"):
        return
    if software.condor_source == "htcondor":
        apt.install_from("htcondor", software, ["condor"])
        return
    unpack(component := condor.component())
    for tool in sorted(component.folder.glob("usr/*bin/condor_*"), key=lambda tool: tool.name == "condor_master"):
        link(tool)


def install_consul(software: Software) -> None:
    if shutil.which("consul"):
        return
    if software.consul_source == "hashicorp":
        apt.install_from("hashicorp", software, ["consul"])
        return
    unpack(component := conda.program("consul", consul.CONDA_URL, consul.CONDA_SHA256))
    link(component.folder / "bin/consul")


def install_job_tools(_: Software) -> None:
    """The schedd node and the agents get the same, and the worker image is a copy of an agent."""
    apt.install(*JOB_TOOLS)


def install_packages(software: Software) -> None:
    """apt would remove what they conflict with. The schedd node checks for the agents too, as `deploy` waits for it."""
    apt.install(*software.packages, beside=(*JOB_TOOLS, *NODE_SERVICES))


def install_micromamba(software: Software) -> None:
    if not shutil.which("micromamba"):
        unpack(component := conda.program("micromamba", *MICROMAMBA))
        link(component.folder / "bin/micromamba")
    settings: dict[str, object] = {"channels": ["conda-forge"]}
    if software.mirror:
        settings["channel_alias"] = mirrored("https://conda.anaconda.org")
    if software.proxy:
        settings["proxy_servers"] = dict.fromkeys(("http", "https"), software.proxy)
    host.write("/etc/conda/condarc.d/condor-mesos.yaml", json.dumps(settings))


def install_apptainer(_: Software) -> None:
    if not shutil.which("apptainer"):
        unpack(component := apptainer.programs())
        for name in reversed(apptainer.PROGRAMS):  # Apptainer's own link is last, since it marks the step as done.
            link(component.folder / "env/bin" / name)


def install_cvmfs(software: Software) -> None:
    if not shutil.which("cvmfs_config"):
        apt.install_from("cvmfs", software, ["cvmfs"])


def install_docker(_: Software) -> None:
    if not shutil.which("dockerd"):
        apt.install("docker.io", "apparmor")
    if not shutil.which("docker"):  # Newer releases package the client apart.
        apt.install("docker-cli")


def install_gpu_support(software: Software) -> None:
    """An image's own driver is left alone, since a vGPU works only with the one that its cloud supplies."""
    if gpu.INSTALLING.exists() or not gpu.has_driver():
        host.write(gpu.INSTALLING, "")
        install_kernel_headers()
        if apt.system()[0] == "ubuntu":
            apt.install("nvidia-headless-580-server", "nvidia-utils-580-server")
        else:
            apt.install_from("cuda", software, ["nvidia-driver-cuda", "nvidia-kernel-open-dkms"])
        gpu.INSTALLING.unlink()
    if not shutil.which("nvidia-container-runtime-hook"):
        toolkit = ["nvidia-container-toolkit", "nvidia-container-toolkit-base"]
        apt.install_from("nvidia", software, [*toolkit, "libnvidia-container-tools", "libnvidia-container1"])


def install_kernel_headers() -> None:
    try:
        apt.install(f"linux-headers-{platform.release()}")
    except DownloadError:
        raise
    except SetupError as error:
        raise SetupError(
            f"{error}\nNVIDIA's driver is built against this kernel's headers, which a distribution withdraws in time. "
            "Set server_image to a newer image, or to one that has the driver"
        ) from None


def install_network_tools(_: Software) -> None:
    apt.install("dnsmasq-base", "nftables", "e2fsprogs")


def install_zookeeper(_: Software) -> None:
    apt.install("default-jre-headless", "libzookeeper-java", "libslf4j-java")


def install_haproxy(_: Software) -> None:
    apt.install("haproxy")


def install_keepalived(_: Software) -> None:
    apt.install("keepalived", "curl")


def install_nfs_client(_: Software) -> None:
    apt.install("nfs-common")


def install_nfs_server(_: Software) -> None:
    apt.install("nfs-kernel-server")


def install_storage_tools(_: Software) -> None:
    apt.install("acl", "quota")


def install_ceph_client(_: Software) -> None:
    apt.install("ceph-common")


def install_squid(_: Software) -> None:
    apt.install("squid")
