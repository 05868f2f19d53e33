"""What the builder of an image is given: the programs to install, our code, and none of the cluster's secrets."""

import base64
import hashlib
import json
import lzma
import runpy
import sys
from pathlib import Path
from typing import Any

from condor_mesos.errors import UnavailableError
from condor_mesos.node import joining
from condor_mesos.node.document import Document

CHECKSUM = Path(sys.prefix, "wheel.sha256")  # bootstrap.py writes it for each release that it installs.
START = "systemd-run --property=After=cloud-final.service --property=StandardOutput=journal+console --setenv=HOME=/root"


def builder_document(master: Document) -> dict[str, Any]:
    known = master.model_dump(mode="json", include=joining.SHARED - {"code"})
    for mount in known["shares"]["shared_mounts"].values():
        del mount["secret"]
    return known | {"role": "agent", "secrets": {}, "automatic_updates": master.automatic_updates}


def digests(master: Document) -> tuple[str, str]:
    """Of what decides the programs in an image, and of our own code."""
    shares = master.shares.shared_homes, sorted({mount.type for mount in master.shares.shared_mounts.values()})
    software = master.software.model_dump(mode="json", exclude={"boot_timeout", "package_url"})
    software |= {"automatic_updates": True} if master.automatic_updates else {}  # With it off, older images stay good.
    programs = json.dumps([software, shares, bool(master.cvmfs.repositories), master.admin_user], sort_keys=True)
    return hashlib.sha256(programs.encode()).hexdigest()[:12], CHECKSUM.read_text()[:12] if CHECKSUM.exists() else ""


def package(master: Document) -> str:
    """The code that a new node would fetch. It is fetched here, since that takes a login."""
    bootstrap = runpy.run_path(str(joining.BOOTSTRAP))
    try:
        wheel = bootstrap["code"](master.model_dump(mode="json"), master.software.package_url)
    except bootstrap["StepError"] as error:
        raise UnavailableError(str(error)) from None
    return f"{wheel[0]}\n{base64.b64encode(lzma.compress(wheel[1], preset=0)).decode()}" if wheel else "#"


def script(master: Document, join_token: str) -> str:
    files = {
        "/opt/condor-mesos/bootstrap.py": joining.BOOTSTRAP.read_text(),
        "/etc/condor-mesos/package.txt": package(master),
        "/etc/condor-mesos/given.json": json.dumps(builder_document(master)),
        str(joining.TOKEN_FILE): join_token,
    }
    return joining.writing(files, f"{START} --no-block python3 -u /opt/condor-mesos/bootstrap.py --build")
