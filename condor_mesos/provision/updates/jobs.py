"""Whether a reboot of this node could cost a job. The node has the last word on that, since it sees the jobs itself."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from condor_mesos.executor.docker import CLUSTER_LABEL
from condor_mesos.provision import host

NO_STARTS = Path("/run/condor-mesos-no-starts.conf")  # The schedd's configuration includes it. A reboot deletes it.
# The first rule must be undefined with no job, or the schedd ignores it when it reuses a claim.
RULES = "START_VANILLA_UNIVERSE = JOB.ProcId < 0\nSTART_LOCAL_UNIVERSE = false\nSTART_SCHEDULER_UNIVERSE = false\n"
# A lease is renewed when a third of it has passed, so this one leaves ten minutes for the reboot.
SHORTEST_LEASE = 900
SETTLE_WITHIN, POLL_SECONDS = 180, 5
RUNNING = "member(JobStatus, {2, 6, 7}) && JobUniverse != 9"  # A job of the grid universe runs in another pool.
# Only an ordinary batch job with a lease is found again by the next schedd.
FRAGILE = f"JobUniverse != 5 || InteractiveJob =?= true || (JobLeaseDuration ?: 0) < {SHORTEST_LEASE}"
# A job that starts or ends just as the schedd stops may run twice, and a young job is the likeliest to end.
UNSETTLED = (
    "JobStatus == 6 || TransferringInput =?= true || TransferringOutput =?= true"
    " || (time() - JobCurrentStartDate >= 60) =!= true"
)


def on_agent() -> str:
    """What is in the way. Mesos does not know of a container whose executor has died."""
    running = host.run("docker", "ps", "--quiet", f"--filter=label={CLUSTER_LABEL}")
    return "a worker's container still runs there" if running.strip() else ""


def fragile() -> str:
    return matching(FRAGILE, "would not outlive the schedd")


def matching(constraint: str, because: str) -> str:
    jobs = host.run("condor_q", "-allusers", "-constraint", f"{RUNNING} && ({constraint})", "-af:j", "Owner")
    ids = [line.split()[0] for line in jobs.splitlines() if line.strip()]
    return f"these jobs {because}: {', '.join(ids[:5])}{' and more' * bool(ids[5:])}" if ids else ""


@contextlib.contextmanager
def settled_schedd() -> Iterator[str]:
    """Yields what is in the way. If nothing is, no job starts until the block ends."""
    if obstacle := fragile():
        yield obstacle
        return
    try:
        host.write(NO_STARTS, RULES)
        host.run("condor_reconfig", "-schedd")
        for _ in range(SETTLE_WITHIN // POLL_SECONDS):
            time.sleep(POLL_SECONDS)  # The schedd reads its configuration only after it has answered.
            if not (obstacle := matching(UNSETTLED, "are starting or moving their files")):
                break
        yield obstacle or fragile()
    finally:
        allow_starts()


def allow_starts() -> None:
    if NO_STARTS.exists():
        NO_STARTS.unlink()
        host.attempt("condor_reconfig", "-schedd")
