"""Letting a new VM in, and telling it of changes."""

import hmac
from typing import Any

from condor_mesos.errors import UnknownNameError
from condor_mesos.node import joining
from condor_mesos.planner.snapshot import Note
from condor_mesos.scheduler import outside
from condor_mesos.scheduler.status import Report
from condor_mesos.settings import Settings


def admit(report: Report, name: str, token: str) -> str:
    """The script that sets the VM up. Its token is good from its order until it has joined or is given up."""
    snapshot, settings = report.snapshot, report.settings
    vm = next((vm for vm in snapshot.cloud.vms if vm.name == name), None) if snapshot.cloud else None
    note = snapshot.memory.notes.get(name, Note())
    if vm and not (note.agent_id or note.removed) and report.at < vm.ordered_at + settings.machine_join_timeout:
        document, ca = outside.read_document(settings), outside.cloud_ca(settings)
        if hmac.compare_digest(token.encode(), joining.token(document, name).encode()):
            pool = settings.pools.get(vm.pool)
            return joining.script(document, vm.pool, pool.bootstrap if pool else "", ca.read_text() if ca else "")
    raise UnknownNameError("no VM of that name and token is expected")


def document_for_agents(settings: Settings, token: str) -> dict[str, Any]:
    """Every master has the stack's document, so this needs no leader."""
    if settings.cluster_document:
        document = outside.read_document(settings)
        if hmac.compare_digest(token.encode(), joining.document_token(document).encode()):
            return joining.common_document(document)
    raise UnknownNameError("no agent has that token")
