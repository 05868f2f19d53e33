"""Settings that follow their file."""

from collections.abc import Mapping
from pathlib import Path

import structlog

from condor_mesos import settings_file
from condor_mesos.errors import SettingsError
from condor_mesos.settings import Settings

# Connections are made with these, or running workers are found by them.
AT_START_ONLY = ("cluster_name", "scheduler_name", "zookeeper_", "mesos_", "condor_", "api_host", "api_port")
WORKERS_FOUND_BY = ("worker_dir", "worker_runtime")

log = structlog.get_logger()


class LiveSettings:
    def __init__(self, file: Path | None, flags: Mapping[str, str]) -> None:
        self._file, self._flags = file, flags
        self._read = self._seen = self._stamp()
        self.current = settings_file.load(file, flags)
        self.problem = ""

    def changed(self) -> bool:
        """Whether the file has changed and then stood still between two calls, as one half written does not."""
        before, self._seen = self._seen, self._stamp()
        return self._read != self._seen == before

    def reload(self) -> None:
        self._read = self._stamp()
        try:
            settings = settings_file.load(self._file, self._flags)
            self._check_fixed(settings)
        except SettingsError as error:
            self.problem = f"The old settings stay in force. {error}"
            log.error(self.problem)
        else:
            self.current, self.problem = settings, ""
            log.info("Reloaded the settings")

    def _check_fixed(self, settings: Settings) -> None:
        fixed = [key for key in Settings.model_fields if key.startswith(AT_START_ONLY + WORKERS_FOUND_BY)]
        if changed := [key for key in fixed if getattr(settings, key) != getattr(self.current, key)]:
            raise SettingsError(f"Restart the scheduler to change {', '.join(changed)}.")

    def _stamp(self) -> tuple[int, int] | None:
        try:
            return ((status := self._file.stat()).st_mtime_ns, status.st_size) if self._file else None
        except OSError:
            return None
