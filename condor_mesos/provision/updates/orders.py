"""Carrying out the leader's orders, and remembering what came of the last one."""

import contextlib
import json
import time
from dataclasses import asdict
from pathlib import Path

from condor_mesos.errors import CondorMesosError, DownloadError
from condor_mesos.executor.spec import NODE_IMAGE
from condor_mesos.node.document import Document
from condor_mesos.planner.updates.records import NodeReport, Outcome, Step
from condor_mesos.provision import host, roles, worker_image
from condor_mesos.provision.updates import jobs, packages

LAST = host.STATE / "last-update.json"
REBOOTING = Path("/run/condor-mesos-rebooting")  # While it exists, the reboot that was ordered has yet to happen.
SHUTDOWN_SECONDS = 600
MAX_DETAIL = 600


def last() -> NodeReport:
    try:
        stored = json.loads(LAST.read_text())
        report = NodeReport("", stored["order"], Outcome(stored["outcome"]), stored["detail"])
    except (OSError, ValueError, KeyError):
        return NodeReport()
    if REBOOTING.exists() and report.order == REBOOTING.read_text():
        return NodeReport("", report.order, Outcome.FAILED, "it was shutting down, and has not gone down")
    return report


def remember(order: str, outcome: Outcome, detail: str = "") -> None:
    host.write(LAST, json.dumps(asdict(NodeReport("", order, outcome, " ".join(detail.split())[-MAX_DETAIL:]))))


def carry_out(order: str, document: Document) -> None:
    """No set-up runs meanwhile, so none restarts this program in the middle of an install."""
    step = order.partition(" ")[0]
    try:
        with host.variables({}), roles.alone():  # The lock lengthens PATH each time.
            if step == Step.DOWNLOAD:
                remember(order, Outcome.MORE if packages.download() or packages.needs_reboot() else Outcome.DONE)
            elif step == Step.INSTALL:
                install(order, document)
            elif step == Step.REBOOT:
                reboot(order, document)
            else:
                remember(order, Outcome.FAILED, "its release lacks this step. Run `condor-mesos upgrade`")
    except (CondorMesosError, OSError) as error:
        harmless = step != Step.INSTALL or isinstance(error, DownloadError)
        remember(order, Outcome.BLOCKED if harmless else Outcome.FAILED, str(error))


def install(order: str, document: Document) -> None:
    packages.install()
    if document.role == "agent" and document.software.worker_image == NODE_IMAGE:
        worker_image.make()  # The agent has no worker now, so every job there gets the updates.
    remember(order, Outcome.MORE if packages.needs_reboot() else Outcome.DONE)


def reboot(order: str, document: Document) -> None:
    with contextlib.ExitStack() as held:
        if "schedd" in document.roles:
            obstacle = held.enter_context(jobs.settled_schedd())
        else:
            obstacle = jobs.on_agent() if document.role == "agent" else ""
        if obstacle:
            remember(order, Outcome.BUSY, obstacle)
            return
        host.write(REBOOTING, order)
        remember(order, Outcome.DONE)
        host.attempt("systemctl", "reboot")  # The shutdown may end this command before it has succeeded.
        time.sleep(SHUTDOWN_SECONDS)
