"""How the data volume's room is divided between the queue and the users, and among the users."""

from condor_mesos.ledger.quotas import KIB, Amount, Quota

MIB, GIB = 2**20, 2**30
KEPT = 0.05  # The share that is kept for the queue and the ledger, and the share that the users get in equal parts.
SLACK = MIB  # A write fails a little short of a limit.


def reserve(size: Amount) -> Amount:
    """What no user may take, of a volume of this size."""
    return Amount(min(max(int(KEPT * size.bytes), 256 * MIB), 10 * GIB), int(KEPT * size.files))


def limit(quota: Quota, room: Amount, free: Amount, users: int) -> Amount:
    """A user's limits until the next look. `room` is what all users together may have, and `free` what is left of it.

    ext4 itself keeps the reserve of bytes. It has none of files, so what the users may add of those never sums to more
    than is free.
    """
    in_bytes = _limit(quota.used.bytes, quota.limit.bytes, room.bytes, free.bytes, users, rivals=1)
    in_files = _limit(quota.used.files, quota.limit.files, room.files, free.files, users, rivals=users)
    return Amount(max(in_bytes // KIB, 1) * KIB, max(in_files, 1))


def _limit(used: int, before: int, room: int, free: int, users: int, rivals: int) -> int:
    """Once only the last part is free, no limit rises. So whoever has filled the rest leaves the others their parts."""
    last = int(KEPT * room)
    if free > last:
        return used + (free - last) // rivals + last // users
    return min(before or used + free // users, used + last // users)


def is_reached(quota: Quota) -> bool:
    used, most = quota
    return 0 < most.bytes <= used.bytes + SLACK or 0 < most.files <= used.files
