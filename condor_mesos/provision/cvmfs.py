"""The CVMFS client, and the squid that it may use."""

import shutil

from condor_mesos.errors import SetupError
from condor_mesos.node import cvmfs, ports
from condor_mesos.node.document import Document
from condor_mesos.node.templating import render
from condor_mesos.provision import host, systemd
from condor_mesos.provision.systemd import Service

MAX_CACHE, CACHE_SHARE = 20_000, 4  # In MB, and at most that part of the disk.


def start_client(document: Document) -> None:
    wanted = document.cvmfs
    if url := wanted.ams_repo_public_key_url:
        try:
            host.with_downloads(
                document.software, lambda: host.write(wanted.key_path, cvmfs.public_key(host.download(url).decode()))
            )
        except ValueError:
            raise SetupError(f"{url} holds no public key. Correct ams_repo_public_key_url") from None
    elif wanted.ams_repo_public_key:
        host.write(wanted.key_path, wanted.ams_repo_public_key)
    for path, text in wanted.files(str(document.network.schedd)).items():
        host.write(path, text)
    host.run("cvmfs_config", "setup")
    host.run("cvmfs_config", "reload")


def run_squid(document: Document) -> None:
    if not document.cvmfs.ams_use_local_squid:
        systemd.stop("squid")
        return
    size = min(MAX_CACHE, shutil.disk_usage("/var/spool").total // 2**20 // CACHE_SHARE)
    config = render("squid.conf", network=document.network, port=ports.SQUID, cache_size=size)
    systemd.start(Service("squid", files=[host.write("/etc/squid/squid.conf", config)]))
