"""Letting a new VM in, telling it of changes, and hearing of its faults."""

import hmac
from pathlib import Path
from typing import Any

from condor_mesos.errors import UnknownNameError
from condor_mesos.node import building, joining
from condor_mesos.planner.snapshot import VmNote
from condor_mesos.report import redaction
from condor_mesos.report.records import Report
from condor_mesos.scheduler import events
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
            if vm.is_builder:
                return building.script(document, token)
            pool = settings.pools.get(vm.pool)
            bootstrap = pool.bootstrap if pool else ""
            return joining.script(document, vm.pool, bootstrap, ca.read_text() if ca else "", token)
    raise UnknownNameError("no VM of that name and token is expected")


def hear(report: Report, name: str, token: str, text: str) -> events.SetupReported:
    """What a VM says of its set-up, made fit for every user to read. For this, its token is good for its whole life."""
    snapshot, settings = report.snapshot, report.settings
    if vm := next((vm for vm in snapshot.cloud.vms if vm.name == name), None) if snapshot.cloud else None:
        document = cloud_work.read_document(settings)
        if hmac.compare_digest(token.encode(), joining.token(document, name).encode()):
            pool = settings.pools.get(vm.pool)
            secrets = [
                token,
                *joining.secrets_of_agents(document),
                *redaction.secrets_in(pool.bootstrap if pool else ""),
            ]
            return events.SetupReported(name, redaction.redact(text, secrets))
    raise UnknownNameError("no VM has that name and token")


def document_for_agents(settings: Settings, token: str) -> dict[str, Any]:
    """Every master has the stack's document, so this needs no leader."""
    if settings.cluster_document:
        document = cloud_work.read_document(settings)
        if hmac.compare_digest(token.encode(), joining.document_token(document).encode()):
            return joining.common_document(document)
    raise UnknownNameError("no agent has that token")


def package_for_agents(settings: Settings, token: str) -> str:
    """Our code, which in a cluster with no Heat has no other way to an elastic VM."""
    document_for_agents(settings, token)
    if not (file := Path(settings.cluster_document or "").with_name("package.txt")).exists():
        raise UnknownNameError("the stack has the code")
    return file.read_text()
