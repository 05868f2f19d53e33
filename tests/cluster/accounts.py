"""A cluster's ledger, held against HTCondor's history and Nova's own record of the servers."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.cluster.site import output
from tests.harness import seconds_in_history, wait_for

SERVERS = "import sqlite3, json; print(json.dumps([*sqlite3.connect('{}').execute('SELECT * FROM servers')]))"


def usage(site, by="user", **login):
    """As a login user gets it."""
    return json.loads(output(site.ssh(f"condor-mesos usage --by {by} --json", **login)))


def used(site):
    return {row["name"]: round(3600 * row["core_hours"]) for row in usage(site)["rows"]}


def in_history(site):
    seconds = Counter()
    for job in json.loads(
        output(site.ssh("condor_history -json -constraint 'NumShadowStarts > 0 && JobUniverse == 5'"))
    ):
        seconds[job.get("AcctGroupUser", job["Owner"])] += seconds_in_history(job) * job["RequestCpus"]
    return seconds


def in_nova(site):
    """Each server's cores and seconds, deleted ones too."""
    now = datetime.now(UTC)
    span = {"start": f"{now - timedelta(days=1):%FT%T}", "end": f"{now:%FT%T}"}
    record = site.sdk.compute.get(f"/os-simple-tenant-usage/{site.sdk.current_project_id}", params=span).json()
    servers = (one for one in record["tenant_usage"]["server_usages"] if one["name"].startswith(site.name))
    return {one["name"].removeprefix(f"{site.name}-"): (one["vcpus"], 3600 * one["hours"]) for one in servers}


def agrees_with_the_history(site):
    print(f"The ledger has {(ours := used(site))}, and the history has {(theirs := in_history(site))}")
    return ours == pytest.approx(theirs, rel=0.01)


def agrees_with_the_history_and_with_nova(site):
    wait_for(lambda: agrees_with_the_history(site), 30, interval=1)
    nova, paid = in_nova(site), usage(site, "pool")["total"]["paid_core_hours"]
    rows = output(site.node("schedd").run("python3", "-c", SERVERS.format("/srv/pool/ledger/ledger.sqlite")))
    ours = {name.partition(".")[0]: (cores, until - start) for _, name, _, cores, _, start, until in json.loads(rows)}
    print(f"The ledger has {ours}, and Nova has {nova}")
    assert ours == {name: (cores, pytest.approx(seconds, abs=60)) for name, (cores, seconds) in nova.items()}
    assert 3600 * paid == pytest.approx(sum(cores * seconds for cores, seconds in ours.values()), abs=100)
