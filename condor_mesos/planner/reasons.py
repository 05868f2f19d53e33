"""Why jobs wait. Each reason is a class, with its code, its fields and its wording.

The status, `why`, the metrics and the dashboard take all that they show from here. So a new reason needs a class in
this file, and the rule that gives it.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, Self, SupportsIndex, dataclass_transform

from condor_mesos.planner.problems import ProblemCode

TELL = "Tell the operator if this lasts; `condor-mesos status` shows the problem"


class Outlook(StrEnum):
    SOON = "soon"  # The jobs are about to run.
    NO_ROOM = "no_room"  # Only the end of another job makes room for them.
    BLOCKED = "blocked"  # Something else must pass or be mended.
    LATER = "later"  # They have asked to start at a later time.
    NEVER = "never"  # No worker would run them as they are.


@dataclass_transform(kw_only_default=True)
class Reason(str):
    """Its annotated attributes are its fields, which fill its templates. As text, it is what the status shows."""

    code = ""
    outlook = Outlook.BLOCKED
    says = ""  # The cause, which completes "They wait because".
    adds = ""  # What the status shows after the cause.
    advises = ""  # What `why` tells the jobs' owner to do. `{job}` names the jobs.
    plural = False  # The cause speaks of the jobs as "they", so it cannot follow "Job 1.0 waits because".
    blocked_by: ProblemCode | None = None  # While the pool has this problem, the wait does not end.
    cause: str

    def __new__(cls, **fields: object) -> Self:
        cause = cls.says.format_map(fields)
        reason = super().__new__(cls, cause + cls.adds.format_map(fields))
        vars(reason).update(fields, cause=cause)
        return reason

    @classmethod
    def worded(cls, text: str) -> Self:
        """This kind of reason, for a caller that has only its text."""
        reason = super().__new__(cls, text)
        reason.cause = text
        return reason

    def advice(self, job: str) -> str:
        return self.advises.format(**vars(self), job=job)

    def __reduce_ex__(self, _: SupportsIndex) -> str | tuple[Any, ...]:
        return super().__reduce_ex__(1)  # Later protocols of pickle would pass the text to `__new__`.


def are_waiting(ids: str, jobs: int) -> str:
    """The cause of a launch or an order."""
    return f"job {ids} is waiting" if jobs == 1 else f"jobs {ids} are waiting"


def as_reason(text: str, kind: type[Reason]) -> Reason:
    return text if isinstance(text, Reason) else kind.worded(text)


def joined(reasons: Sequence[Reason]) -> Reason:
    """All of them, under the code and the advice of the first."""
    whole = type(reasons[0]).worded("; ".join(dict.fromkeys(reasons)))
    vars(whole).update(vars(reasons[0]), cause="; ".join(dict.fromkeys(one.cause for one in reasons)))
    return whole


class Soon(Reason):
    outlook, plural = Outlook.SOON, True


class SlotFits(Soon):
    code, blocked_by = "matching", ProblemCode.NEGOTIATOR
    says = "a free slot fits; HTCondor is about to match them"
    advises = "Just wait: that takes a few seconds"


class NotJudgedYet(SlotFits):
    says = "they are being matched"


class Starting(Soon):
    code = "starting"
    says = "workers are starting for them"
    advises = "Just wait: that takes seconds, or longer when a machine must first pull the worker image"


class AwaitingOffers(Soon):
    code, blocked_by, plural = "offers", ProblemCode.MESOS, False
    says = "room is being freed, or Mesos is about to offer it"
    advises = "Just wait: a worker starts as soon as Mesos offers the room"


class Booting(Soon):
    code, blocked_by = "booting", ProblemCode.MESOS
    says = "VMs are starting for them"


class SetupFailing(Booting):
    """The VM may yet join, so the jobs count as served."""

    code, plural = "setup", False
    says = "the set-up of the new VM {host} fails: {error}"
    advises = "That VM keeps trying, and is given up {limit} after its order; if this lasts, show it to the operator"
    host: str
    error: str
    limit: str


class Learning(Soon):
    code, plural = "learning", False
    advises = "Ask again once a worker has started to find out"


class UnseenAttribute(Learning):
    says = "no worker has shown yet whether it meets {clause}"
    clause: str


class BarelyFits(Learning):
    says, plural = "they barely fit the flavor of {pool}, and one VM will show whether they do", True
    pool: str


class QuotaUnknown(Soon):
    code, plural = "quota_unknown", False
    says, advises = "the project's quota cannot be read, so VMs are ordered one at a time", TELL


class NoRoom(Reason):
    outlook = Outlook.NO_ROOM


class Full(NoRoom):
    code, plural = "full", True
    says = "every agent that fits them is full"
    advises = "Wait for running jobs to end, or ask the operator for more machines"


class MaxWorkers(NoRoom):
    code = "max_workers"
    says, adds = "the pool is at its limit", "; raise max_workers ({limit}) for more"
    advises = "Wait for running jobs to end, or ask the operator to raise max_workers ({limit})"
    limit: int


class VmLimit(NoRoom):
    """No more VMs may be ordered."""


class MaxMachines(VmLimit):
    code = "max_machines"
    advises = "Wait for running jobs to end, or ask the operator to raise the pool's max"


class PoolAtMax(MaxMachines):
    says = "pool {pool} is at its max of {vms}"
    pool: str
    vms: str


class StackFull(MaxMachines):
    says = "the stack is full at {vms} VMs, until some have drained"
    vms: int


class SharedLimit(VmLimit):
    """The VMs of all pools count against it."""


class MaxCores(SharedLimit):
    code = "max_cores"
    says = "another VM of {pool} would exceed max_cores ({limit})"
    advises = "Wait for running jobs to end, or ask the operator to raise max_cores"
    pool: str
    limit: int


class QuotaUsedUp(SharedLimit):
    code = "quota"
    says = "the project's quota of {lacking} has no room for another VM of {pool}"
    advises = "Wait for running jobs to end, or ask the operator to free or raise the project's quota"
    pool: str
    lacking: str


class VmOverMaxCores(MaxCores):
    advises = "Ask the operator to raise max_cores: it allows no VM of {pool}, even with all others gone"


class VmOverQuota(QuotaUsedUp):
    advises = (
        "Ask the operator to free or raise the project's quota: it allows no VM of {pool}, even with all others gone"
    )


class OthersFirst(Reason):
    code, plural = "fair_share", True
    says = "room that frees goes first to {user}, who has used less of the pool lately, and {shortage}"
    advises = "Wait for your turn, which comes as their use catches up; `condor_userprio` shows the order"
    user: str
    shortage: str


class MakingRoom(Reason):
    code, plural = "making_room", True
    says = "{host} is being emptied for them"
    advises = "Just wait: they start there once its running jobs have ended"
    host: str


class MakingWay(Reason):
    code, plural = MakingRoom.code, True
    says = "other VMs are draining, so that pool {pool} can get one for them"
    advises = "Just wait: that VM is ordered once the jobs on the others have ended"
    pool: str


class MakingRoomForGang(Reason):
    code = MakingRoom.code
    says = "machines are being emptied, so that pool {pool} can hold all the members at once"
    advises = "Just wait: the parallel job starts once the jobs on those machines have ended"
    pool: str


class GangLacksRoom(NoRoom):
    code = "gang"
    says = "all {members} members must start at once, in one pool and zone, and {shortage}"
    advises = "Wait: machines are emptied for a parallel job that others have kept out for {limit} (starvation_timeout)"
    members: int
    shortage: str
    limit: str


class GangBehind(Reason):
    code = GangLacksRoom.code
    says = "the parallel job {other} gets its machines first"
    advises = "Wait until that one has started; `condor-mesos why {other}` says what it waits for"
    other: str


class GangReleased(Reason):
    code = "gang_released"
    says = "the workers were released after {limit}, when {ready} of {members} were ready: {lack}"
    advises = "It is tried again after {pause}; if that keeps failing, show this to the operator"
    limit: str
    ready: int
    members: int
    lack: str
    pause: str


class Limit(Reason):
    code = "limit"
    says = "the concurrency limit {name} ({limit:g}) is reached"
    advises = "Wait for the jobs that hold it to end, or ask the operator to raise it"
    name: str
    limit: float


class UserLimit(Reason):
    code, plural = "user_limit", True
    says = "their owner has reached max_cores_per_user ({limit:g})"
    advises = "Wait for that user's other jobs to end, or ask the operator to raise max_cores_per_user"
    limit: float


class UserBudget(Reason):
    code = "user_budget"
    says = "{user} has used up their user_budget"
    advises = "Ask the operator to raise it in user_budgets; `condor-mesos usage` shows what each user has had"
    user: str


class Budget(Reason):
    code = "budget"


class BudgetSpent(Budget):
    says = "the budget has nothing left for another VM of {pool}"
    advises = "Ask the operator to raise the budget, or to bring budget_until forward; running jobs go on"
    pool: str


class SpendingUnknown(Budget):
    says, advises = "the ledger has not said yet how much of the budget is spent", TELL


class Unclaimed(Reason):
    code, plural = "unclaimed", True
    says, adds = "a slot that fits stayed unclaimed, so HTCondor holds them back", "; see `condor_q -better-analyze`"
    advises = "`condor_q -better-analyze {job}` shows what HTCondor objects to"


class NoAgents(Reason):
    code = "no_agents"
    says = "Mesos has no agent"
    advises = "Ask the operator to add an agent or an elastic pool"


class AgentFailing(Reason):
    code = "backoff"
    says = "no healthy agent has room; on {host}, {error}"
    advises = "It is tried again by itself; the operator finds that worker's logs with `condor-mesos logs`"
    host: str
    error: str


class AgentDrained(Reason):
    code = "drained"
    says, adds = "no other agent has room, and {host} is drained", "; see `condor-mesos undrain`"
    advises = "Wait for room elsewhere, or ask the operator to run `condor-mesos undrain`"
    host: str


class AgentInactive(Reason):
    code = "inactive"
    says = "no other agent has room, and {host} is not active in Mesos"
    advises = "Wait for room elsewhere, or ask the operator to check the Mesos agent on that machine"
    host: str


class VmDraining(Reason):
    code = "draining"
    says = "{host} takes no new job: {because}"
    advises = "Wait until that VM is open again, or another has taken its place"
    host: str
    because: str


class PoolFailing(Reason):
    code = "pool_backoff"
    says = "pool {pool} is backing off after {error}"
    advises = "It is tried again by itself; if that keeps failing, show this error to the operator"
    pool: str
    error: str


class CloudTrouble(Reason):
    code, advises = "cloud", TELL


class CannotOrder(CloudTrouble):
    says = "no VM can be ordered: {error}"
    error: str


class Paused(Reason):
    code = "paused"
    says, adds = "scaling is paused", "; `condor-mesos resume` ends that"
    advises = "Ask the operator to run `condor-mesos resume`"


class Stale(Reason):
    code = "stale"
    says = "HTCondor does not answer, so the queue is not known"
    advises = "Ask again in a minute, and if this lasts tell the operator to check HTCondor on the schedd node"


class NoMatch(Reason):
    """Without advice of its own, `why` names the largest worker, or what the pools offer."""

    code, outlook = "no_match", Outlook.NEVER


class Unmet(NoMatch):
    says = "no worker meets {clause}"
    clause: str


class Curable(NoMatch):
    says, adds, advises = "{fault}", "; {remedy}", "{remedy}"
    fault: str
    remedy: str


class BadRequest(Curable):
    plural = True


class TooLarge(NoMatch):
    says, adds, plural = "they ask for {asked}, and an agent holds {held}", ": {clause}", True
    asked: str
    held: str
    clause: str


class WorkerTooLarge(NoMatch):
    says = "the configured worker size exceeds what {holder}"
    advises = "Ask the operator to lower cpu_x_wn or ram_x_wn"
    holder: str


class GangTooLarge(NoMatch):
    says = "machine_count is {members}, and the pool can run no more than {most} such members in one pool and zone"
    advises = "Lower machine_count or the requests, or ask the operator to raise the pool's limits"
    members: int
    most: int


class TooEarly(NoMatch):
    code, outlook, plural = "deferred", Outlook.LATER, True
    says = "it is not their time to start, which is {time}"
    advises = "Just wait: a worker starts shortly before then"
    time: str


class NotNow(NoMatch):
    says = "{clause} does not hold at this time"
    advises = "A worker starts once it does; if that time has passed, change the requirements with condor_qedit"
    clause: str


class PoolRule(NoMatch):
    says = "pool {pool} takes only jobs that meet {rule}"
    pool: str
    rule: str
