"""Each role's document and an elastic VM's given.json, with the settings and the secrets that follow from them."""

import base64
import json
import re

from condor_mesos import settings_file
from condor_mesos.node import certificate, joining, scheduler
from condor_mesos.node.document import Document
from tests.compat.probes import stack


def given_json(master):
    script = joining.script(Document.parse(master), "cpu", "echo é", "")
    return base64.b64decode(re.search(r"echo '(\S+)' \| base64 -d >/etc/condor-mesos/given.json", script)[1]).decode()


def write(folder):
    for name, given in (("least", stack.LEAST), ("most", stack.MOST)):
        for role in stack.ROLES:
            (folder / f"{name}-{role}.json").write_text(json.dumps(stack.document(role, given)))
        (folder / f"{name}-given.json").write_text(given_json(stack.document("master", given)))


def chosen(values):
    """A later release may have other defaults, so only what the document sets is compared."""
    settings = settings_file.validate(values)
    return {name: getattr(settings, name) for name in values}


def derived(document):
    """During an upgrade, nodes of both releases must arrive at the same tokens and the same certificate."""
    match document.role:
        case "master":
            settings = chosen(scheduler.master_values(document, "10.42.0.1"))
            return {"settings": settings, "join token": joining.token(document, "cpu-1")}
        case "schedd":
            return {"settings": chosen(scheduler.schedd_values(document))}
        case "balancer":
            return {"certificate": certificate.self_signed(document.secret("tls_seed"), document.network.public)}
    return {"repositories": document.cvmfs.repositories}


def read(folder):
    documents = {file.stem: Document.read(file) for file in sorted(folder.iterdir())}
    return {name: {"document": one, **derived(one)} for name, one in documents.items()}
