"""How full the data volume is, and what is to be done about it."""

from collections.abc import Iterator, Sequence

from condor_mesos.planner.problems import Problem
from condor_mesos.planner.problems import ProblemCode as Code
from condor_mesos.report import models
from condor_mesos.report.records import Report, VolumeUse

LOW, NEAR_QUOTA = 0.85, 0.9
FRESH_SECONDS = 60
MOST_NAMES = 5
ADVICE = "Have files deleted, or raise data_volume_size and deploy. `condor-mesos user list` shows who uses what"


def size(amount: float) -> str:
    unit, scale = next((one for one in (("TB", 2**40), ("GB", 2**30)) if amount >= one[1]), ("MB", 2**20))
    return f"{amount / scale:,.1f}".removesuffix(".0") + f" {unit}"


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_NAMES]) + (f" and {len(names) - MOST_NAMES} more" if names[MOST_NAMES:] else "")


def shares(use: VolumeUse) -> tuple[float, float]:
    """Of the bytes and of the files that users may have, the part that is taken."""
    return use.used / max(1, use.used + use.free), use.files / max(1, use.files + use.free_files)


def fullness(use: VolumeUse) -> str:
    of_bytes, of_files = shares(use)
    text = f"The data volume is {int(100 * of_bytes)}% full, with {size(use.free)} free"
    if of_files >= LOW:
        text += f", and holds {int(100 * of_files)}% of the files that it can, with room for {use.free_files:,} more"
    return text


def describe(report: Report) -> models.Volume | None:
    if not (use := report.volume):
        return None
    stale, sentences = report.at - report.volume_at > FRESH_SECONDS, [fullness(use)]
    if near := [one.name for one in use.users or () if 0 < NEAR_QUOTA * use.home_quota <= one.home]:
        sentences.append(f"At {NEAR_QUOTA:.0%} or more of home_quota: {listed(near)}")
    if not use.has_quotas:
        sentences.append("Its kernel has no quotas, so one user can take all the room that users have")
    elif use.users is None and not use.quota_fault:
        sentences.append("Users' files are being counted, and their limits hold once that is done")
    if stale:
        sentences.insert(0, "The data volume's state is unknown, and these are its last figures")
    return {
        "used_bytes": use.used,
        "free_bytes": use.free,
        "used_files": use.files,
        "free_files": use.free_files,
        "stale": stale,
        "summary": " ".join(f"{sentence}." for sentence in sentences),
    }


def problems(report: Report) -> Iterator[Problem]:
    """Stale figures keep their problems, since nothing says that those are over."""
    if not (use := report.volume):
        return
    users, (of_bytes, of_files) = use.users or (), shares(use)
    if max(of_bytes, of_files) >= LOW:
        largest = max(users, key=lambda one: one.used if of_bytes >= of_files else one.files, default=None)
        most = f" {largest.name} has the most: {size(largest.used)} in {largest.files:,} files." if largest else ""
        yield Problem(Code.VOLUME_LOW, f"{fullness(use)}.{most} {ADVICE}")
    if use.critical:
        message = "The room that is kept for the queue and the ledger is nearly gone, so the schedd takes no new job"
        yield Problem(Code.VOLUME_FULL, f"{message}. Free some room on the data volume at once")
    elif of_bytes >= 0.9999 or not use.free_files:
        yield Problem(Code.VOLUME_FULL, "No user can write to the data volume, so jobs that write there fail")
    elif stopped := [one.name for one in users if one.stopped]:
        message = f"The data volume has no more room for {listed(stopped)}, whose jobs fail if they write there"
        yield Problem(Code.VOLUME_FULL, f"{message}. What is left is kept for the other users")
    if full := [one.name for one in users if one.home_full]:
        message = f"At the home_quota of {size(use.home_quota)}: {listed(full)}. Their jobs cannot write to their homes"
        yield Problem(Code.HOME_FULL, f"{message}. They can delete files, or you can raise it and deploy")
    if use.quota_fault and (use.has_quotas or use.home_quota):
        yield Problem(Code.VOLUME_LIMITS, f"Users' limits on the data volume are not kept: {use.quota_fault}")
