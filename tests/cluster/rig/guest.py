"""What the hypervisor puts on a node's disk, in the place of a metadata service, DHCP and devices."""

import base64
import ipaddress
import json
from pathlib import Path

SOCKETS = "/run/hypervisor"
REQUESTS = "requests.sock"
POOL, SCRATCH = Path("/srv/pool"), Path("/var/lib/condor-mesos/scratch")
ASK = f"curl --silent --show-error --fail-with-body --unix-socket {SOCKETS}/{REQUESTS} http://hypervisor"
UNITS = "etc/systemd/system"
DISKS_UNIT = f"""[Unit]
Description=Volumes from the hypervisor
DefaultDependencies=no
Before=local-fs.target sysinit.target cloud-init-local.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={ASK}/disks
"""
DOCKER_UNIT = f"""[Unit]
Description=Docker engine from the hypervisor

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=mkdir -p /var/lib/condor-mesos /srv /cvmfs
ExecStart={ASK}/docker
ExecStart=ln -sf {SOCKETS}/docker.sock /run/docker.sock
ExecStop=rm -f /run/docker.sock

[Install]
WantedBy=multi-user.target
"""
# There is no NFS in the kernel. The server only takes connections, and the hypervisor binds the exported folder.
NFS_UNIT = """[Service]
ExecStartPre=exportfs -r
ExecStart=systemd-socket-activate --listen=0.0.0.0:2049 --accept true
ExecReload=exportfs -r

[Install]
WantedBy=multi-user.target
"""
MOUNT_NFS = f"""#!/bin/bash
: <>"/dev/tcp/${{1%%:*}}/2049" && exec {ASK}/nfs --get --data-urlencode "source=$1" --data-urlencode "target=$2"
"""
# An RSA key takes seconds to make, and a node has no device to grow.
CLOUD_CONFIG = "ssh_genkeytypes: [ed25519]\nresize_rootfs: false\ngrowpart: {mode: 'off'}\n"
MASKED = ("docker.socket", "containerd.service", "console-getty.service")
# They stand in for the metadata service and DHCP, so a snapshot leaves them out.
NOT_ON_A_REAL_DISK = ("var/lib/cloud/seed/nocloud/*-data", "etc/systemd/network/10-host[0-9]*.network")


def first_boot_files(server, hostname, user_data, public_key, ports):
    meta_data = {"instance-id": server, "local-hostname": hostname, "public-keys": [public_key] if public_key else []}
    return {
        "var/lib/cloud/seed/nocloud/meta-data": json.dumps(meta_data),
        "var/lib/cloud/seed/nocloud/user-data": base64.b64decode(user_data),
        "etc/cloud/cloud.cfg.d/99-node.cfg": CLOUD_CONFIG,
        "etc/machine-id": server.replace("-", "") + "\n",
        "etc/resolv.conf": "".join(f"nameserver {port['gateway']}\n" for port in ports[:1] if port["gateway"]),
        f"{UNITS}/hypervisor-disks.service": DISKS_UNIT,
        f"{UNITS}/sysinit.target.wants/hypervisor-disks.service": Path("../hypervisor-disks.service"),
        f"{UNITS}/docker.service": DOCKER_UNIT,
        f"{UNITS}/nfs-server.service": NFS_UNIT,
        "usr/sbin/mount.nfs": MOUNT_NFS,
        "etc/dpkg/dpkg.cfg.d/hypervisor": "path-exclude=*/sbin/mount.nfs\nforce-unsafe-io\n",
        **{f"{UNITS}/{unit}": Path("/dev/null") for unit in MASKED},
    }


def interface(index):
    return f"host{index}"


def network_files(ports):
    files = {}
    for index, port in enumerate(ports):
        lines = [
            *("[Match]", f"Name={interface(index)}", "[Link]", f"MACAddress={port['mac']}"),
            *("[Network]", "LinkLocalAddressing=no", "IPv6AcceptRA=no"),
            f"Address={port['address']}/{ipaddress.ip_network(port['cidr']).prefixlen}",
            *([f"Gateway={port['gateway']}"] if port["gateway"] and index == 0 else []),
        ]
        files[f"etc/systemd/network/10-{interface(index)}.network"] = "\n".join(lines) + "\n"
    return files
