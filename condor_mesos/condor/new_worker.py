"""What differs from one worker's ad to the next, and what a worker that has only just started would advertise."""

import time

NEW_WORKER = "wn-new"
# Each worker has its own. A job may ask for another worker than its last, which a new one always is.
NAMES = {
    "Name": f"slot1@{NEW_WORKER}@pool",
    "AuthenticatedIdentity": f"worker-{NEW_WORKER}@pool",
    "MesosTaskId": NEW_WORKER,
    "CondorMesosWorker": NEW_WORKER,
}
ADDRESSES = dict.fromkeys(("MyAddress", "AddressV1", "StartdIpAddr"), f"<0.0.0.0:0?sock={NEW_WORKER}>")
# The worker whose ad was learned may have been busy.
UNUSED = {
    "State": "Unclaimed",
    "Activity": "Idle",
    "CpuIsBusy": False,
    "CondorMesosOpen": True,
    "CondorMesosDiskFull": False,
    **dict.fromkeys(("LoadAvg", "TotalLoadAvg", "CondorLoadAvg", "TotalCondorLoadAvg"), 0.0),
    **dict.fromkeys(("NumDynamicSlots", "JobStarts", "RecentJobStarts", "CpuBusyTime"), 0),
}
BEGINNINGS = ("DaemonStartTime", "EnteredCurrentState", "EnteredCurrentActivity")
MOMENTS = ("MyCurrentTime", "LastHeardFrom", *BEGINNINGS)
AGES = (10, 100, 1000, 100_000)  # Seconds. A job that asks for an older worker is tried at these.
# The fixed agents of one pool need not be alike, so these are learned for each.
HARDWARE = (
    *(
        f"has_{feature}"
        for feature in ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f", "avx512dq", "avx512_vnni")
    ),
    *("Microarch", "CpuFamily", "CpuModelNumber", "CpuCacheSize", "DetectedCpus", "DetectedMemory"),
    *("KernelVersion", "UtsnameRelease", "UtsnameVersion"),
)


def clock(age: int = 0) -> dict[str, int]:
    """Workers keep UTC, and HTCondor's week begins on Sunday."""
    now = time.gmtime(seconds := int(time.time()))
    return {
        "ClockMin": 60 * now.tm_hour + now.tm_min,
        "ClockDay": (now.tm_wday + 1) % 7,
        **dict.fromkeys(MOMENTS, seconds),
        **dict.fromkeys(BEGINNINGS, seconds - age),
    }
