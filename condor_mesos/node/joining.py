"""How an elastic VM joins: its user data holds only a token, for which the leader gives it an agent's document.

From then on it asks the masters for that document every minute, and with its token tells the leader if its set-up
fails.
"""

import base64
import hmac
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import condor_mesos
from condor_mesos.node import ports
from condor_mesos.node.document import Document

BOOTSTRAP = Path(condor_mesos.__file__).parent / "heat/templates/bootstrap.py"
TOKEN_FILE = Path("/etc/condor-mesos/join-token")
SCRATCH = "<scratch>"  # Heat puts the volume's id in its place.
SHARED = {"format", "code", "admin_user", "network", "software", "cvmfs", "shares"}


def token(document: Document, name: str) -> str:
    """Every leader can check it. None gives a document for it once that VM has joined, or its time has passed."""
    return hmac.new(document.secret("signing").encode(), f"join {name}".encode(), "sha256").hexdigest()[:32]


def user_data(document: Document, name: str, scratch: bool) -> str:
    """Short, since one template holds every VM's. Only the leader answers."""
    header = f'header="Authorization: Bearer {token(document, name)}"'
    ask = f"echo '{header}'|curl -fsm60 -K- http://$m:{ports.API}/join/{name} -o /root/join"
    masters = " ".join(map(str, document.network.masters))
    script = f"until for m in {masters};do {ask}&&break;done;do sleep 1;done;sh /root/join {SCRATCH * scratch}"
    return "#cloud-config\n" + json.dumps({"hostname": name, "user": {"name": document.admin_user}, "runcmd": [script]})


def document_token(document: Document) -> str:
    """Every agent can work it out, as bootstrap.py does."""
    return hmac.new(document.secret("agent").encode(), b"document", "sha256").hexdigest()


def common_document(master: Document) -> dict[str, Any]:
    """The part that is the same for every elastic agent, and that changes with the stack."""
    secrets = {name: master.secret(name) for name in ("agent", "consul_member")}
    return master.model_dump(mode="json", include=SHARED) | {"role": "agent", "secrets": secrets}


def secrets_of_agents(master: Document) -> list[str]:
    """Those that an elastic agent has, and so could print."""
    keys = (mount.secret for mount in master.shares.shared_mounts.values())
    return [
        *common_document(master)["secrets"].values(),
        document_token(master),
        master.code.get("password", ""),
        *keys,
    ]


def agent_document(master: Document, pool: str, bootstrap: str) -> dict[str, Any]:
    return common_document(master) | {"pool": pool, "bootstrap": bootstrap}


def script(master: Document, pool: str, bootstrap: str, cloud_ca: str, join_token: str = "") -> str:
    """It leaves the VM as user data leaves a fixed agent, but with its document in hand."""
    files = {
        "/opt/condor-mesos/bootstrap.py": BOOTSTRAP.read_text(),
        "/etc/condor-mesos/cloud-ca.pem": cloud_ca,
        "/etc/condor-mesos/given.json": json.dumps(agent_document(master, pool, bootstrap)),
        **({str(TOKEN_FILE): join_token} if join_token else {}),
    }
    start = ['echo "$1" >/etc/condor-mesos/scratch-volume', "python3 /opt/condor-mesos/bootstrap.py --start"]
    return writing(files, *start)


def writing(files: Mapping[str, str], *then: str) -> str:
    """A script that deletes itself, writes files that only root can read, and then runs these lines."""
    lines = (
        f"(umask 077; echo '{base64.b64encode(text.encode()).decode()}' | base64 -d >{path})"
        for path, text in files.items()
    )
    return "\n".join(["set -e; rm /root/join; mkdir -p /opt/condor-mesos /etc/condor-mesos", *lines, *then, ""])
