"""The service `condor-mesos-updates`. It tells the leader how this node is, and does what the answer says."""

import contextlib
import time
from dataclasses import asdict, replace

import requests

from condor_mesos.node import ports
from condor_mesos.node.document import FILE, Document
from condor_mesos.planner.updates.records import NodeReport, Outcome
from condor_mesos.provision import host
from condor_mesos.provision.updates import health, jobs, orders

INTERVAL, INTERVAL_IN_TURN = 10, 3
RETRY_SECONDS = 30
REST = 4  # After a try, it waits so many times as long as that took, since a try may keep jobs from starting.


def ask(document: Document, report: NodeReport) -> tuple[bool, str]:
    """Whether it is this node's turn, and its order. Only the leader answers."""
    headers = {"Authorization": f"Bearer {document.secret('updates')}"}
    with requests.Session() as session:
        session.trust_env = False
        for master in document.network.masters:
            with contextlib.suppress(requests.RequestException):
                url = f"http://{master}:{ports.API}/updates/{host.name()}"
                if (answer := session.post(url, json=asdict(report), headers=headers, timeout=health.TIMEOUT)).ok:
                    return answer.json()["turn"], answer.json()["order"]
    return False, ""


def main() -> None:
    jobs.allow_starts()  # In case this program was killed while it kept them back.
    retry_at = 0.0
    while (document := Document.read(FILE)).automatic_updates:
        report = replace(orders.last(), fault=next(health.faults(document), ""))
        turn, order = ask(document, report)
        again = report.outcome in (Outcome.BUSY, Outcome.BLOCKED) and time.monotonic() >= retry_at
        if order and (order != report.order or again):
            print(f"The leader orders: {order}")
            began = time.monotonic()
            orders.carry_out(order, document)
            print(f"Its outcome: {(last := orders.last()).outcome} {last.detail}")
            retry_at = time.monotonic() + max(RETRY_SECONDS, REST * (time.monotonic() - began))
        else:
            time.sleep(INTERVAL_IN_TURN if turn else INTERVAL)


if __name__ == "__main__":
    main()
