"""What is wrong with the pool, each with what the operator can do."""

import time
from collections import Counter
from collections.abc import Iterator

from condor_mesos.planner import reasons
from condor_mesos.planner.phases import WorkerPhase
from condor_mesos.planner.problems import Problem
from condor_mesos.planner.problems import ProblemCode as Code
from condor_mesos.planner.snapshot import VmNote
from condor_mesos.report import budget, updates, volume
from condor_mesos.report.records import Report
from condor_mesos.settings.units import count

NEGOTIATOR_SILENCE = 20
CREDENTIAL_NOTICE = 14 * 86400
NOT_SUBSCRIBED = (
    "Not subscribed to Mesos. That is normal while a master restarts. "
    "If it lasts for minutes, check mesos_masters and mesos_secret"
)


def problems(report: Report) -> Iterator[Problem]:
    yield from of_services(report)
    yield from report.plan.problems
    yield from of_agents(report)
    yield from of_machines(report)
    yield from of_setups(report)
    yield from of_credential(report)
    yield from of_accounts(report)
    yield from volume.problems(report)
    yield from updates.problems(report)


def of_services(report: Report) -> Iterator[Problem]:
    snapshot, errors = report.snapshot, report.errors
    if report.at > snapshot.condor.fresh_until:
        cause = errors.get("condor", "HTCondor has not answered")
        yield Problem(
            Code.STALE, f"The view of the queue is stale, so no worker is removed or started for jobs. {cause}"
        )
    elif snapshot.condor.taken_at - snapshot.condor.negotiated_at > NEGOTIATOR_SILENCE:
        yield Problem(
            Code.NEGOTIATOR, "HTCondor's negotiator is not matching jobs. Check that it runs on the head node"
        )
    if not report.subscribed:
        yield Problem(Code.MESOS, errors.get("mesos", NOT_SUBSCRIBED))
    if "agents" in errors:
        yield Problem(Code.AGENTS, f"The list of agents is stale. {errors['agents']}")
    elif not (snapshot.agents or report.settings.elastic_pools):
        yield Problem(Code.NO_AGENTS, "Mesos has no agent, so no worker can start")
    elif missing := report.plan.missing_standing:
        message = f"No agent has room for {missing} of the workers that number_of_wn_instances asks for"
        yield Problem(Code.MINIMUM, f"{message}. Check cpu_x_wn and ram_x_wn")


def of_agents(report: Report) -> Iterator[Problem]:
    snapshot = report.snapshot
    for backoff in snapshot.backoffs.values():
        wait = f"; the next try is in {backoff.until - report.at:.0f} s" if backoff.until > report.at else ""
        yield Problem(Code.BACKOFF, f"{backoff.error} ({count(backoff.failures, 'failure')} in a row{wait})")
    for host in sorted(snapshot.levers.set_aside):
        message = f"{host} is set aside: jobs fail there at once, and run elsewhere. Repair and undrain it"
        yield Problem(Code.BLACK_HOLE, message)
    slots = [(one.hostname, slot) for one in snapshot.workers if (slot := snapshot.condor.slots.get(one.name))]
    for host in sorted({host for host, slot in slots if slot.disk_full}):
        message = f"The scratch disk of {host} is full, so it takes no new job. Free some room there"
        yield Problem(Code.DISK_FULL, message)
    if hosts := sorted({host for host, slot in slots if slot.shared_limits}):
        yield Problem(
            Code.NO_CGROUPS,
            f"Jobs on {', '.join(hosts[:5])} have no cgroups of their own, so one can take its neighbours' memory, CPU "
            "and disk. The executor must be root (mesos_user); if it is, its log in the Mesos sandbox has the cause",
        )
    for host, lost in Counter(one.hostname for one in snapshot.workers if one.phase is WorkerPhase.UNREACHABLE).items():
        message = f"{host} is unreachable, with {count(lost, 'worker')}. Their jobs wait out job_lease"
        yield Problem(Code.UNREACHABLE, message)


def of_machines(report: Report) -> Iterator[Problem]:
    """A machine that was drained is expected to go, and one with unreachable workers has that problem already."""
    snapshot = report.snapshot
    told = {one.hostname for one in snapshot.workers if one.phase is WorkerPhase.UNREACHABLE}
    leaving = snapshot.levers.drained | {name for name, note in snapshot.memory.notes.items() if note.reason}
    alive = {one.hostname for one in snapshot.agents if one.active or one.deactivated}
    if down := sorted({*report.missing, *(one.hostname for one in snapshot.agents)} - alive - leaving - told):
        others = f" and {count(len(down) - 5, 'other')}" if down[5:] else ""
        yield Problem(
            Code.AGENT_DOWN,
            f"Mesos has lost touch with {', '.join(down[:5])}{others}. Check the machine and its Mesos agent. "
            "If it is gone for good, say so with `condor-mesos drain NAME`",
        )
    drained = sum(one.jobs for one in report.plan.waiting if one.code == reasons.AgentDrained.code)
    current = report.updates and report.updates.round
    updating = current and any(one.hostname in current.drained for one in snapshot.agents)
    if drained and alive <= snapshot.levers.drained and not updating:
        message = f"Every machine is drained, and {count(drained, 'job')} cannot start. Run `condor-mesos undrain NAME`"
        yield Problem(Code.ALL_DRAINED, message)


def of_accounts(report: Report) -> Iterator[Problem]:
    if (figures := budget.describe(report)) and figures["exhausted"]:
        levers = report.snapshot.levers
        paused = levers.paused or levers.scale_down_paused
        fate = "stay and go on costing until `condor-mesos resume`" if paused else "go once their running jobs end"
        yield Problem(Code.BUDGET, f"{figures['summary']} None is ordered, and any that are up {fate}")
    if (
        Code.LEDGER in report.errors and report.at <= report.snapshot.condor.fresh_until
    ):  # Else the schedd is the cause.
        yield Problem(Code.LEDGER, report.errors[Code.LEDGER])
    yield from (Problem(code, report.errors[code]) for code in (Code.NOTIFY, Code.BACKUP) if code in report.errors)


def of_setups(report: Report) -> Iterator[Problem]:
    """One for all, since a mistake in the stack fails every VM alike."""
    faults, notes = report.snapshot.cloud.faults if report.snapshot.cloud else {}, report.snapshot.memory.notes
    if names := [name for name in faults if not notes.get(name, VmNote()).removed]:
        others = f" and of {count(len(names) - 1, 'other VM')}" if names[1:] else ""
        yield Problem(Code.SETUP, f"The set-up of {names[0]}{others} fails: {faults[names[0]].summary}")


def of_credential(report: Report) -> Iterator[Problem]:
    if (cloud := report.snapshot.cloud) and (lapse := cloud.credential_lapse) and lapse < report.at + CREDENTIAL_NOTICE:
        yield Problem(
            Code.CREDENTIAL,
            f"The masters' application credential is good until {time.strftime('%F %R UTC', time.gmtime(lapse))}, and "
            "after that no VM is made or deleted. `condor-mesos credential rotate` gives them a new one",
        )
