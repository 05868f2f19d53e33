"""The kernel's quotas on the data volume, through the quota tools.

They are kept in files, and not by ext4's own `quota` feature, which can be turned on only while it is unmounted.
"""

import csv
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from condor_mesos.errors import UnavailableError

KIB = 1024
MODULE = "quota_v2"
NO_MODULE = (
    f"the schedd node's kernel lacks the module {MODULE}. On Ubuntu, add linux-modules-extra-{os.uname().release} to "
    "`packages`"
)

Kind = Literal["user", "group"]


class Amount(NamedTuple):
    """As a limit, 0 means none."""

    bytes: int = 0
    files: int = 0


class Quota(NamedTuple):
    used: Amount = Amount()
    limit: Amount = Amount()


def attempt(*command: str | Path, given: str = "") -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"LC_ALL": "C", "PATH": f"/usr/sbin:/sbin:{os.environ.get('PATH', '')}"}
    try:
        return subprocess.run(command, env=environment, input=given, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        return subprocess.CompletedProcess(command, 127, "", "it is not installed")


def run(*command: str | Path, given: str = "") -> str:
    if (result := attempt(*command, given=given)).returncode:
        raise UnavailableError(f"{command[0]} fails: {' '.join(result.stderr.split())[-300:].rstrip('.')}")
    return result.stdout


def supported() -> bool:
    return not attempt("modprobe", MODULE).returncode


def are_on(volume: Path) -> bool:
    return attempt("quotaon", "--print-state", "--user", "--group", volume).stdout.count(" is on") == 2


def turn_on(volume: Path) -> None:
    """Counts every file afresh, which also mends what a crash has left. The volume stays mounted and writable."""
    attempt("quotaoff", "--user", "--group", volume)  # One of the two may be on.
    run("mount", "--options=remount,usrquota,grpquota", volume)
    run("sync", "--file-system", volume)  # The count misses what has no place on the disk yet.
    run("quotacheck", "--user", "--group", "--create-files", "--no-remount", "--format=vfsv1", volume)
    run("quotaon", "--user", "--group", "--format=vfsv1", volume)


def read(volume: Path, kind: Kind) -> dict[int, Quota]:
    """By uid or gid."""
    return parse(run("repquota", f"--{kind}", "--verbose", "--no-names", "--output=csv", volume))


def parse(report: str) -> dict[int, Quota]:
    return {
        int(next(iter(row.values())).removeprefix("#")): Quota(
            Amount(int(row["BlockUsed"]) * KIB, int(row["FileUsed"])),
            Amount(int(row["BlockHardLimit"]) * KIB, int(row["FileHardLimit"])),
        )
        for row in csv.DictReader(line for line in report.splitlines() if "," in line)
    }


def limit(volume: Path, kind: Kind, limits: Mapping[int, Amount]) -> None:
    if lines := "".join(f"{number} 0 {one.bytes // KIB} 0 {one.files}\n" for number, one in limits.items()):
        run("setquota", f"--{kind}", "--batch", volume, given=lines)
