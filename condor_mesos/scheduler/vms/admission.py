"""Letting a new VM in, and telling it of changes."""

import hmac
from typing import Any

from condor_mesos.errors import UnknownNameError
from condor_mesos.node import joining
from condor_mesos.planner.snapshot import VmNote
from condor_mesos.report.records import Report
from condor_mesos.scheduler.vms import cloud_work
from condor_mesos.settings import Settings


def admit(report: Report, name: str, token: str) -> str:
    """The script that sets the VM up. Its token is good from its order until it has joined or is given up."""
    snapshot, settings = report.snapshot, report.settings
    vm = next((vm for vm in snapshot.cloud.vms if vm.name == name), None) if snapshot.cloud else None
    note = snapshot.memory.notes.get(name, VmNote())
    if vm and not (note.agent_id or note.removed) and report.at < vm.ordered_at + settings.machine_join_timeout:
        document, ca = cloud_work.read_document(settings), cloud_work.cloud_ca(settings)
        if hmac.compare_digest(token.encode(), joining.token(document, name).encode()):
            pool = settings.pools.get(vm.pool)
            return joining.script(document, vm.pool, pool.bootstrap if pool else "", ca.read_text() if ca else "")
    raise UnknownNameError("no VM of that name and token is expected")


def document_for_agents(settings: Settings, token: str) -> dict[str, Any]:
    """Every master has the stack's document, so this needs no leader."""
    if settings.cluster_document:
        document = cloud_work.read_document(settings)
        if hmac.compare_digest(token.encode(), joining.document_token(document).encode()):
            return joining.common_document(document)
    raise UnknownNameError("no agent has that token")
