"""The logs of a worker, the console of a VM that never joined, or what a VM says of its failing set-up."""

import difflib
from collections.abc import Callable

from condor_mesos.condor.messages import JOB_ID
from condor_mesos.errors import UnavailableError, UnknownNameError
from condor_mesos.executor import tails
from condor_mesos.report.models import Logs
from condor_mesos.report.records import Report


def describe(report: Report, name: str, fetch: Callable[[str], str]) -> Logs:
    """`fetch` asks a living worker's executor, and may time out."""
    blank = Logs(name=name, kind="worker", live=False, machine=name, reason="", console="", files={})
    for worker in [one for one in report.snapshot.workers if one.name == name]:
        try:
            return {**blank, "live": True, "machine": worker.hostname, "files": tails.unpack(fetch(name))}
        except TimeoutError:
            raise UnavailableError(
                f"The executor of {name} does not answer: it is cut off, lost, or of an older release. "
                f"On {worker.hostname}, the logs are in {report.settings.worker_dir}/{name}/log."
            ) from None
    for ending in [one for one in report.endings if one.name == name]:
        return {**blank, "machine": ending.machine, "reason": ending.reason, "files": tails.unpack(ending.logs)}
    for failure in [one for one in report.failures if one.name == name]:
        return {**blank, "kind": "vm", "reason": failure.reason, "console": failure.console}
    if report.snapshot.cloud and (fault := report.snapshot.cloud.faults.get(name)):
        return {**blank, "kind": "vm", "live": True, "console": fault.text}
    raise UnknownNameError(f"No log of {name[:100]!r} is kept. {alternatives(report, name)}")


def alternatives(report: Report, name: str) -> str:
    if JOB_ID.fullmatch(name):
        return f"That is a job: see its own output and error files, and `condor-mesos why {name}`."
    snapshot = report.snapshot
    hosts = {one.name: one.machine for one in report.endings} | {one.name: one.hostname for one in snapshot.workers}
    if own := [worker for worker, host in hosts.items() if host == name]:
        return f"That is a machine: give one of its workers, such as {', '.join(own[-3:])}."
    if any(agent.hostname == name for agent in snapshot.agents):
        return "That machine has joined, and has had no worker lately."
    if snapshot.cloud and any(vm.name == name for vm in snapshot.cloud.vms):
        return "That VM has reported no fault. If it is given up, the end of its console is kept."
    if nearest := difflib.get_close_matches(name[:100], [*hosts, *(one.name for one in report.failures)], 1, 0.85):
        return f"Did you mean {nearest[0]}?"
    return (
        "`condor-mesos status` and `condor-mesos events` name the workers and VMs. "
        "The logs of a worker that ended long ago are in its Mesos sandbox."
    )
