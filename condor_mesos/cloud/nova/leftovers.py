"""Deleting all that the Nova provider has made for a cluster, with no leader's help."""

import contextlib
import time

from condor_mesos.cloud import marks
from condor_mesos.cloud.login import Session, asking
from condor_mesos.cloud.nova.parts import PORT
from condor_mesos.cloud.provider import RefusedError
from condor_mesos.errors import CloudError

PAUSE, PATIENCE = 2, 900


def delete_all(session: Session, cluster_id: str) -> None:
    """The masters must have stopped. A create of theirs that is still on its way fails, since its port goes."""
    deadline = time.monotonic() + PATIENCE
    while left := sweep(session, cluster_id):
        if time.monotonic() > deadline:
            raise CloudError(f"The cloud does not delete {', '.join(left)}. Free them, and destroy again.")
        time.sleep(PAUSE)


def sweep(session: Session, cluster_id: str) -> list[str]:
    """Deletes the servers, or once those have gone the ports and scratch volumes. Returns what was still there."""
    nova, neutron, cinder = session.sdk.compute, session.sdk.network, session.sdk.block_storage
    description = f"{marks.MARK} {cluster_id}"
    with asking("list what the masters have made"):
        ports = [one for one in neutron.ports(description=description) if one.description == description]
        servers = [one for one in nova.servers() if marks.read(one.metadata or {}, cluster_id)]
        volumes = [one for one in cinder.volumes() if (one.metadata or {}).get(marks.MARK) == cluster_id]
    volumes = [one for one in volumes if PORT in one.metadata]
    calls = [(nova.delete_server, one) for one in servers if one.task_state != "deleting"]
    if not servers:
        calls = [*((neutron.delete_port, one) for one in ports), *((cinder.delete_volume, one) for one in volumes)]
    for delete, one in calls:
        with contextlib.suppress(RefusedError), asking(f"delete {one.name}"):  # It is busy, and gets another try.
            delete(one)
    return [f"the {type(one).__name__.lower()} {one.id}" for one in (*servers, *ports, *volumes)]
