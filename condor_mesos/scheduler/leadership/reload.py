"""Settings that follow their file."""

import math
import time
from collections.abc import Mapping
from pathlib import Path

import structlog

from condor_mesos.errors import SettingsError, UncheckedError
from condor_mesos.settings import Settings
from condor_mesos.settings import file as settings_file

RECHECK_AFTER = 300  # Seconds. A check that hangs holds up the leader's passes, so it is not repeated sooner.

log = structlog.get_logger()


def needing_restart(old: Settings, new: Settings) -> list[str]:
    return [
        key for key in Settings.model_fields if Settings.needs_restart(key) and getattr(old, key) != getattr(new, key)
    ]


class LiveSettings:
    def __init__(self, file: Path | None, flags: Mapping[str, str]) -> None:
        self._file, self._flags = file, flags
        self.read_at = time.time()
        self._read = self._seen = self._stamp()
        self.current = settings_file.load(file, flags)
        self.problem = ""
        self._recheck_at = math.inf

    def changed(self) -> bool:
        """Whether the file has changed and then stood still between two calls, as one half written does not."""
        before, self._seen = self._seen, self._stamp()
        return self._read != self._seen == before or time.time() >= self._recheck_at

    def reload(self) -> None:
        self._read, began, self._recheck_at = self._stamp(), time.time(), math.inf
        try:
            settings = settings_file.load(self._file, self._flags)
            if changed := needing_restart(self.current, settings):
                raise SettingsError(f"Restart the scheduler to change {', '.join(changed)}.")
        except SettingsError as error:
            self.problem = f"The old settings stay in force. {error}"
            log.error(self.problem)
            if isinstance(error, UncheckedError):
                self._recheck_at = time.time() + RECHECK_AFTER
        else:
            self.current, self.problem = settings, ""
            log.info("Reloaded the settings")
        self.read_at = began

    def _stamp(self) -> tuple[int, int] | None:
        try:
            return ((status := self._file.stat()).st_mtime_ns, status.st_size) if self._file else None
        except OSError:
            return None
