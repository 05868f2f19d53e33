"""HTCondor's configuration, for the head node and for a worker."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from condor_mesos.node.templating import render
from condor_mesos.planner.gangs.serving import gathering_time
from condor_mesos.planner.snapshot import Worker
from condor_mesos.settings import USER_LIMIT, Settings
from condor_mesos.settings.units import format_duration

HARMLESS = r"A-Za-z0-9 _.,:/+=@-"
FOREVER = 2_000_000_000
ON_WORKER = "(JobUniverse == 5 || JobUniverse == 11)"  # The vanilla and the parallel universe.
ACCOUNTS = ".accounts"  # In the folder of the homes.
# In the ledger's folder: those into which HTCondor writes, its `sendmail`, and the rule for users past their budget.
LEDGER_FOLDERS, SENDMAIL, USER_LIMITS = ("runs", "jobs", "mail"), "sendmail", "user-limits.conf"
EVERYWHERE = "/bin|/sbin|/usr|/dev(?!/shm/)|/cvmfs"  # A job that names a file there means the worker's own.
# Job attributes that do nothing without file transfer. Each comes from the submit command of a like name.
TRANSFER_ONLY = (
    *("TransferOutput", "TransferOutputRemaps", "OutputDestination", "OutputDirectory"),
    *("TransferCheckpoint", "CheckpointDestination", "ManifestDir", "JobStarterLog"),
    *("PublicInputFiles", "CommonInputFiles", "EncryptInputFiles", "EncryptOutputFiles"),
)
ASKS_FOR_TRANSFER = (
    *(f'(isString({name}) && {name} != "")' for name in TRANSFER_ONLY),
    "ManifestDesired =?= true",
    'WhenToTransferOutput =?= "ON_SUCCESS"',
)


def head_config(
    settings: Settings, address: str, hostname: str, users: Sequence[str], ledger: Path | None = None
) -> str:
    """The collector, negotiator and schedd. `users` may submit, and `ledger` is the ledger's folder."""
    shared = "|".join(map(re.escape, settings.shared_paths))
    return render(
        "condor_head.conf",
        settings=settings,
        address=address,
        hostname=hostname,
        users=users,
        ledger=ledger,
        shared=literal(f"^({shared})(/|$)"),
        shared_program=literal(f"^({shared})/(.*/)?bin/[^/]+$"),
        unshared=literal(f"(^|,) *((?!({shared}|{EVERYWHERE})(/|,|$))/|[a-z0-9+]+://)"),
        asks_for_transfer=" || ".join(ASKS_FOR_TRANSFER),
        on_worker=ON_WORKER,
        user_limit=USER_LIMIT,
        runtime=format_duration(settings.max_job_runtime or 0),
    )


def worker_config(settings: Settings, worker: Worker, address: str, more: Mapping[str, object] | None = None) -> str:
    """`more` are further attributes for it to advertise."""
    attributes = {
        **settings.shape_of(worker.pool).worker_attributes,
        **(more or {}),
        "CondorMesosCluster": settings.cluster_name,
        "CondorMesosWorker": worker.name,
        "CondorMesosKind": worker.kind,
        "CondorMesosPool": worker.pool,
        "MesosTaskId": worker.name,
    }
    patience = settings.orphan_timeout
    if worker.gang:
        attributes["CondorMesosOwnMemory"] = int(worker.size.memory)
        patience += gathering_time(settings, worker.pool)
    return render(
        "condor_worker.conf",
        settings=settings,
        worker=worker,
        address=word(address),
        hostname=word(worker.hostname),
        gpu_ids=[word(gpu) for gpu in worker.gpu_ids],
        attributes={name: literal(value) for name, value in attributes.items()},
        orphan_timeout=0 if worker.standing else math.ceil(patience),
        takes=settings.job_rule(worker.pool, worker.size.gpus),
        forever=FOREVER,
    )


def word(text: str) -> str:
    """A name that an agent chose, made safe for a configuration line."""
    return re.sub(r"[^A-Za-z0-9_.-]", "-", text)


def literal(value: object) -> str:
    """A ClassAd value that a configuration file leaves as it is.

    Such a file expands `$(...)` and has no escapes, so other characters travel as octal inside `eval`.
    """
    if not isinstance(value, str):
        return str(value).lower()
    escaped = re.sub(f"[^{HARMLESS}]", lambda found: "".join(f"\\{byte:03o}" for byte in found[0].encode()), value)
    return f'"{value}"' if escaped == value else f'eval("\\"{escaped}\\"")'
