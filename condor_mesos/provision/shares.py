"""The homes' NFS export, and the mounts of all shared folders."""

from pathlib import Path

from condor_mesos.errors import SetupError
from condor_mesos.node.document import Document
from condor_mesos.node.shares import HOMES, ON_AGENTS, Mount
from condor_mesos.provision import host, network, systemd, users
from condor_mesos.provision.systemd import Service

SERVICE = "condor-mesos-shares"
EXPORTS = Path("/etc/exports.d/condor-mesos.exports")
# NFS 4 needs one port. With the list of clients on the volume, they get their locks back from a replaced node.
SERVER = f"[nfsd]\nvers3=n\nthreads=32\n[nfsdcld]\nstoragedir={users.VOLUME}/nfsdcld\n"


def export_homes(document: Document) -> None:
    """`secure` admits only root's connections. A fixed fsid keeps open files valid on a replaced schedd node."""
    if not document.shares.shared_homes:
        return  # Running workers may still use an earlier export.
    options = f"rw,sync,secure,root_squash,no_subtree_check,fsid=1,mountpoint={users.VOLUME}"
    exports = host.write(EXPORTS, f"{users.HOMES} {document.network.cidr}({options})\n")
    host.write("/etc/nfs.conf.d/condor-mesos.conf", SERVER)
    host.write(
        systemd.UNITS / "nfsdcld.service.d/condor-mesos.conf", systemd.ini(Unit={"RequiresMountsFor": users.VOLUME})
    )
    unit = {**network.BEHIND_FIREWALL, "RequiresMountsFor": users.VOLUME}
    systemd.start(Service("nfs-server", files=[exports], reloads=True, restarts_itself=True, unit=unit))
    host.attempt("exportfs", "-f")  # The server would go by a user's earlier groups for half an hour.


def mount(document: Document) -> None:
    """One service holds them all, and goes on trying after a boot at which a server was away."""
    below = ON_AGENTS if document.role == "agent" else ""
    units = [define(Path(below + place), one) for place, one in document.shares.shared_mounts.items()]
    if below and document.shares.shared_homes:
        homes = define(
            Path(below + HOMES), Mount(source=f"{document.network.schedd}:{users.HOMES}", options="vers=4.2")
        )
        host.wait(lambda: host.succeeds("systemctl", "start", homes), "the schedd node does not share the homes")
        units.append(homes)
    for unit in units:
        try:
            systemd.control("start", unit)
        except SetupError as error:
            raise SetupError(f"{error}\nCheck shared_mounts, and that its server admits this node") from None
    once = {"Type": "oneshot", "RemainAfterExit": "yes", "Restart": "on-failure"}
    systemd.start(Service(SERVICE, ["systemctl", "start", *units] if units else ["true"], service=once))


def define(where: Path, what: Mount) -> str:
    options = ["_netdev", "nosuid", "nodev", *filter(None, [what.options])]
    if what.secret:
        options.append(f"secretfile={host.write_secret(host.ETC / 'keys' / where.relative_to('/'), what.secret)}")
    file = systemd.UNITS / systemd.unit_of(where, "mount")
    wanted = {"Type": what.type, "Options": ",".join(options)}
    if file.exists() and systemd.ini(Mount={"What": what.source, "Where": where, **wanted}) not in file.read_text():
        detach(where)
    return systemd.define_mount(what.source, where, **wanted)


def detach(where: Path) -> None:
    """Programs that have files open there keep them, and running workers keep their own mount."""
    host.attempt("umount", "--lazy", "--no-canonicalize", where)
    host.attempt("systemctl", "stop", systemd.unit_of(where, "mount"))
