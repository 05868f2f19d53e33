"""Watching the data volume: it keeps each user's limits in step with the free room, and says how full it is."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from condor_mesos.errors import UnavailableError
from condor_mesos.ledger import quotas, room
from condor_mesos.ledger.homes import Numbers, numbers
from condor_mesos.ledger.quotas import Amount, Quota
from condor_mesos.report.records import UserFiles, VolumeUse

RULES = "volume-rules.conf"  # In the ledger's folder. The schedd reads it.
RETRY_SECONDS = 300  # Turning quotas on reads every file's entry.
CRITICAL = 0.25  # With less than this share of the reserve left, the schedd takes no new job.


class Volume:
    def __init__(self, path: Path, homes: Path, home_quota: int) -> None:
        """`home_quota` is in bytes, or 0."""
        self._path, self._homes, self._home_quota = path, homes, home_quota
        self._users: tuple[UserFiles, ...] | None = None
        self._fault, self._supported, self._retry_at = "", True, 0.0

    def measure(self) -> VolumeUse:
        disk = os.statvfs(self._path)
        used = Amount((disk.f_blocks - disk.f_bfree) * disk.f_frsize, disk.f_files - disk.f_ffree)
        reserve = room.reserve(Amount(disk.f_blocks * disk.f_frsize, disk.f_files))
        return VolumeUse(
            used=used.bytes,
            free=disk.f_bavail * disk.f_frsize,
            files=used.files,
            free_files=max(0, disk.f_ffree - reserve.files),
            critical=disk.f_bfree * disk.f_frsize < CRITICAL * reserve.bytes or disk.f_ffree < CRITICAL * reserve.files,
            home_quota=self._home_quota,
            users=self._users,
            quota_fault=self._fault,
            has_quotas=self._supported,
        )

    def set_limits(self) -> None:
        if time.monotonic() < self._retry_at:
            return
        try:
            if not quotas.are_on(self._path):  # While they are off, setquota succeeds and nothing holds.
                self._turn_on()
            self._users, self._fault = self._follow(numbers(self._homes)), ""
        except UnavailableError as error:
            self._users, self._fault = None, str(error)

    def _turn_on(self) -> None:
        self._users = None
        self._retry_at, self._supported = time.monotonic() + RETRY_SECONDS, quotas.supported()
        if not self._supported:
            raise UnavailableError(quotas.NO_MODULE)
        quotas.turn_on(self._path)
        self._retry_at = 0

    def _follow(self, accounts: Mapping[str, Numbers]) -> tuple[UserFiles, ...]:
        """A home's quota is that of its user's own group, since the files of /project have the common one."""
        owned, homes = quotas.read(self._path, "user"), quotas.read(self._path, "group")
        now = self.measure()  # After the users' figures, so that what is written in between is not given out again.
        whole, free = Amount(now.used + now.free, now.files + now.free_files), Amount(now.free, now.free_files)
        of_users, of_homes, found = {}, {}, []
        for name, (uid, gid) in accounts.items():
            own, home = owned.get(uid, Quota()), homes.get(gid, Quota())
            limit, home_limit = room.limit(own, whole, free, len(accounts)), Amount(self._home_quota)
            if limit != own.limit:
                of_users[uid] = limit
            if home_limit != home.limit:
                of_homes[gid] = home_limit
            stopped = room.is_reached(Quota(own.used, limit)) or free.bytes < room.SLACK
            home_full = room.is_reached(Quota(home.used, home_limit))
            found.append(UserFiles(name, own.used.bytes, own.used.files, home.used.bytes, home_full, stopped))
        quotas.limit(self._path, "user", of_users)
        quotas.limit(self._path, "group", of_homes)
        return tuple(found)


def submit_rules(use: VolumeUse) -> str:
    """What condor_submit tells those whose jobs could not write. It has no figures, so that it seldom changes."""
    users, advice = use.users or (), "Delete some files, or ask the operator to raise"
    rules = []
    if names := [one.name for one in users if one.home_full]:
        reason = f"Your home is at its quota, so jobs cannot write there, not even their logs. {advice} home_quota."
        rules.append(_rule("HomeFull", _none_of(names), f"{reason} `quota -gs` shows your use."))
    names = [one.name for one in users if one.stopped]
    if names or use.free < room.SLACK:
        reason = f"The data volume has no more room for you, so jobs cannot write to it. {advice} data_volume_size."
        rules.append(_rule("VolumeFull", _none_of(names) if names else "false", reason))
    if use.critical:
        reason = f"The data volume is so full that the queue takes no new job. {advice} data_volume_size."
        rules.append(_rule("QueueFull", "false", reason, warning=False))
    return "".join(rules)


def _none_of(names: list[str]) -> str:
    return " && ".join(f'Owner =!= "{name}"' for name in names)


def _rule(name: str, requirement: str, reason: str, warning: bool = True) -> str:
    return (
        f"SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) {name}\n"
        f"SUBMIT_REQUIREMENT_{name} = {requirement}\n"
        f'SUBMIT_REQUIREMENT_{name}_REASON = "{reason}"\n'
        f"SUBMIT_REQUIREMENT_{name}_IS_WARNING = {str(warning).lower()}\n"
    )
