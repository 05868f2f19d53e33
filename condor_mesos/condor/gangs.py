"""Parallel jobs. HTCondor runs all the jobs of such a cluster together, each on `machine_count` slots.

The schedd passes over a job whose CurrentHosts is not below its MaxHosts. So a parallel job enters the queue with
CurrentHosts = MaxHosts, and admitting it sets that to 0. Run as a process, this module makes such changes.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable

import htcondor2
from classad2 import ClassAd

from condor_mesos.condor.ads import source, value, whole
from condor_mesos.planner.snapshot import Gang

PARALLEL_UNIVERSE = 11
PARALLEL = f"JobUniverse == {PARALLEL_UNIVERSE}"
QUEUED = f"{PARALLEL} && member(JobStatus, {{1, 2, 5, 6, 7}})"
ATTRIBUTES = ["ClusterId", "JobStatus", "MaxHosts", "CurrentHosts", "NumShadowStarts", "MemberFailed"]
IDLE, HELD = 1, 5


def is_parallel(job: ClassAd) -> bool:
    return whole(job, "JobUniverse") == PARALLEL_UNIVERSE


def slots_of(job: ClassAd) -> int:
    return max(1, whole(job, "MaxHosts")) if is_parallel(job) else 1


def is_running(job: ClassAd) -> bool:
    return job["JobStatus"] not in (IDLE, HELD)


def is_stopped(job: ClassAd) -> bool:
    """The schedd is about to hold a job of which a member has failed."""
    return job["JobStatus"] == HELD or value(job, "MemberFailed") is True


def gangs_of(jobs: Iterable[ClassAd]) -> dict[str, Gang]:
    """`jobs` are those that are QUEUED, with the ATTRIBUTES. One held job keeps its whole cluster from starting."""
    clusters = defaultdict(list)
    for job in jobs:
        clusters[str(job["ClusterId"])].append(job)
    return {
        cluster: Gang(
            sum(max(1, whole(job, "MaxHosts")) for job in own),
            any(map(is_running, own)),
            max(whole(job, "NumShadowStarts") for job in own),
            any(source(job, "CurrentHosts") != "MaxHosts" for job in own),
        )
        for cluster, own in clusters.items()
        if any(map(is_running, own)) or not any(map(is_stopped, own))
    }


def main() -> None:
    """A job that is being started is still idle, but has its number of slots in CurrentHosts."""
    orders = json.load(sys.stdin)
    schedd = htcondor2.Schedd(htcondor2.Collector(orders["collector"]).locateAll(htcondor2.DaemonType.Schedd)[0])
    for admitted, clusters in ((False, orders["close"]), (True, orders["admit"])):
        old, new = ("MaxHosts", "0") if admitted else ("0", "MaxHosts")
        theirs = f"member(ClusterId, {{{', '.join(clusters)}}}) && {PARALLEL} && JobStatus == 1"
        if clusters:
            schedd.edit(f'{theirs} && unparse(CurrentHosts) == "{old}"', "CurrentHosts", new)


if __name__ == "__main__":
    main()
