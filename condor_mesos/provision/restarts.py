"""Keeping the package system's hands off our services.

An unattended upgrade would otherwise restart them, and could end jobs. They take up a fix when they next start.
"""

from pathlib import Path

from condor_mesos.node.templating import render
from condor_mesos.provision import host

SERVICES = ("condor", "consul", "containerd", "docker", "haproxy", "keepalived", "mesos-*", "nftables", "squid")
FILE_SERVICES = ("nfs-blkmap", "nfs-server", "rbdmap", "rpcbind")
SOCKETS = ("docker", "rpcbind")
# These are never enabled by a package, but a package or needrestart may restart them.
OTHERS = ("autofs", "condor-mesos*", "nfs*", "proc-fs-nfsd", "rpc*", "zookeeper")
INSTALLING = "CONDOR_MESOS_INSTALLING"  # While this variable is set, packages start no service at all.
POLICY = Path("/usr/sbin/policy-rc.d")


def forbid() -> None:
    """The presets also keep a prebuilt image from starting them, with no login, on every node that is made from it."""
    units = [*(f"{name}.service" for name in SERVICES + FILE_SERVICES), *(f"{name}.socket" for name in SOCKETS)]
    host.write("/etc/systemd/system-preset/10-condor-mesos.preset", "".join(f"disable {unit}\n" for unit in units))
    names = [*SERVICES, *FILE_SERVICES, *OTHERS]
    if not POLICY.exists() or "condor-mesos" in POLICY.read_text():  # An image's own policy is kept.
        host.write(POLICY, render("policy-rc.d", names=names, installing=INSTALLING), 0o755)
    pattern = "|".join(names).replace("*", ".*")
    host.write(
        "/etc/needrestart/conf.d/condor-mesos.conf", f"$nrconf{{override_rc}}{{qr(^({pattern})\\.service$)}} = 0;\n"
    )
