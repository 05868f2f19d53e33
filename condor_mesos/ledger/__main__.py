"""`python -m condor_mesos.ledger SETTINGS FOLDER HOMES [VOLUME HOME_QUOTA_MIB]`, as the schedd node runs it.

A local pool has no volume.
"""

import fcntl
import os
import sys
import threading
import time
from pathlib import Path

from waitress.server import create_server

from condor_mesos import logs
from condor_mesos.errors import CondorMesosError, StateError
from condor_mesos.ledger.server import create_app
from condor_mesos.ledger.service import Ledger
from condor_mesos.ledger.volume import Volume
from condor_mesos.scheduler.leadership.reload import LiveSettings

MAX_BODY_BYTES = 64 * 1024**2


def run(file: Path, folder: Path, homes: Path, volume: Volume | None) -> None:
    settings = LiveSettings(file, {})
    logs.configure(settings.current.log_level, settings.current.log_format)
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StateError(f"Another process keeps the ledger in {folder}.") from None
    ledger = Ledger(lambda: settings.current, folder, homes, volume)
    server = create_server(
        create_app(ledger), listen=settings.current.ledger_address, threads=6, max_request_body_size=MAX_BODY_BYTES
    )
    threading.Thread(target=server.run, daemon=True).start()
    of_volume = (ledger.limit_users, ledger.warn_submitters) if volume else ()
    for work in (ledger.take_records, ledger.follow_queue, ledger.send_messages, *of_volume):
        threading.Thread(target=ledger.repeat, args=[work], daemon=True).start()
    while True:
        time.sleep(1)
        if settings.changed():
            settings.reload()


def main(file: str, folder: str, homes: str, volume: str = "", home_quota: str = "0") -> None:
    watched = Volume(Path(volume), Path(homes), int(home_quota) * 2**20) if volume else None
    run(Path(file), Path(folder), Path(homes), watched)


if __name__ == "__main__":
    os.umask(0o077)
    try:
        main(*sys.argv[1:])
    except (CondorMesosError, OSError) as error:
        sys.exit(str(error))
