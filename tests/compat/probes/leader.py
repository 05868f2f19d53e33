"""A leader for the probes to ask, with workers, VMs, problems and logs to show, and the keys and types of an answer."""

from condor_mesos.scheduler import why
from tests.unit import fake_daemon, test_logs, test_why

LOGIN = fake_daemon.LOGIN


def daemon():
    """The release's fake of a pool in trouble, with the answers that it lacks taken from the real core."""
    made = fake_daemon.failing()
    busy = fake_daemon.busy()
    working = test_why.run(test_why.submitted(test_why.fixed()), 10)
    unjoined = test_why.submitted(test_why.elastic(machine_join_timeout=100))
    unjoined.never_join = {"cpu"}
    (vm,) = test_why.run(unjoined, 5).vms
    test_why.run(unjoined, 15, seconds=10)
    logs = {"worker": test_logs.logs(working, *working.containers), "vm": test_logs.logs(unjoined, vm)}
    status, failed = made.status(), unjoined.leader.status()["failed_vms"]
    made.status = lambda: status | {"failed_vms": failed, "waiting": busy.status()["waiting"]}
    made.why = lambda job="": why.explain(busy.report, "", None)
    made.logs = logs.__getitem__
    return made


def shape(value):
    """A list has the keys of all its items. A null promises nothing."""
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return {"[]": merged(map(shape, value))}
    return {} if value is None else {{bool: "(boolean)", str: "(text)"}.get(type(value), "(number)"): {}}


def merged(shapes):
    whole = {}
    for one in shapes:
        for key, part in one.items():
            whole[key] = merged([whole.get(key, {}), part])
    return whole
