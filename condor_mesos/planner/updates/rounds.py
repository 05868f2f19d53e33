"""The next move of a round of system updates. Each decision makes at most one change to the round."""

from dataclasses import replace

from condor_mesos.planner.updates.nodes import FIXED_AGENT, Nodes
from condor_mesos.planner.updates.records import Decision, Outcome, Round, Step
from condor_mesos.settings.units import DAY, format_duration
from condor_mesos.settings.window import parse_window

# A node does not report while it carries out an order. After so many seconds of that, it is taken for lost.
MAY_TAKE = {Step.DOWNLOAD: 3600, Step.INSTALL: 3600, Step.REBOOT: 900}
HEALTHY_WITHIN, HEALTHY_FOR = 300, 20
DOING = {
    Step.DOWNLOAD: "looks for updates",
    Step.DRAIN: "is drained for its updates",
    Step.INSTALL: "installs its updates",
    Step.REBOOT: "reboots",
    Step.VERIFY: "has its updates, and must show that it is healthy",
}


def decide(current: Round | None, nodes: Nodes) -> Decision:
    if not current or current.ended_at is not None:
        return between_rounds(current, nodes)
    left = tuple(name for name in nodes.in_order() if name not in current.done)
    if current.fault:
        decision = Decision(current, current.fault)
    elif not current.node:
        decision = next_turn(current, left, nodes)
    elif current.node not in left and current.step in (Step.DOWNLOAD, Step.DRAIN):
        decision = Decision(replace(current, node=""), f"{current.node} is left out, since the operator has drained it")
    elif current.step is Step.DRAIN:
        decision = draining(current, nodes)
    elif current.step is Step.VERIFY:
        decision = verifying(current, nodes)
    else:
        decision = ordering(current, nodes)
    return replace(decision, left=left)


def resumed(current: Round | None, nodes: Nodes) -> Round:
    """The round after the operator has asked for one. A node at which it had stopped tries again, healthy or not."""
    if not current or current.ended_at is not None:
        return Round(nodes.now)
    if not current.fault:
        return current
    node = current.node if current.node in nodes.in_order() else ""
    step = Step.DRAIN if current.drained else Step.DOWNLOAD
    return replace(current, began_at=nodes.now, node=node, step=step, since=nodes.now, fault="")


def closed(nodes: Nodes, emptied: bool = False) -> str:
    """What keeps every node waiting. An agent that has been emptied need not stand idle until the next window."""
    window = nodes.settings.maintenance_window
    if nodes.snapshot.levers.paused:
        return "the pool is paused"
    if nodes.snapshot.levers.stopping:
        return "the cluster is being stopped"
    if window and not emptied and not parse_window(window).holds(nodes.now):
        return f"the maintenance window ({window}) is closed"
    return ""


def between_rounds(last: Round | None, nodes: Nodes) -> Decision:
    if last and nodes.now < last.began_at + DAY:
        return Decision(last, "the next round is due a day after the last one began")
    if reason := closed(nodes):
        return Decision(last, f"a round is due, but {reason}")
    return Decision(Round(nodes.now), "A round of system updates begins")


def next_turn(current: Round, left: tuple[str, ...], nodes: Nodes) -> Decision:
    if not left:
        return Decision(replace(current, ended_at=nodes.now), "The round of system updates is complete")
    if reason := closed(nodes):
        return Decision(current, f"{left[0]} is next, but {reason}")
    if trouble := nodes.trouble(left[0]) or nodes.trouble_beside(left[0]):
        return Decision(current, f"{left[0]} is next, but {trouble}", troubled=True)
    return move(replace(current, node=left[0]), Step.DOWNLOAD, nodes)


def draining(current: Round, nodes: Nodes) -> Decision:
    if nodes.is_empty(current.node):
        return move(current, Step.INSTALL, nodes)
    return Decision(current, f"{current.node} takes no new job, and is updated once its jobs have ended")


def ordering(current: Round, nodes: Nodes) -> Decision:
    """In the steps that the node carries out. The order is withdrawn whenever something speaks against it."""
    name, step, heard = current.node, current.step, nodes.heard.get(current.node)
    report = heard.report if heard and heard.report.order == current.order else None
    if report and report.outcome is Outcome.FAILED:
        return stop(current, f"{name} could not {step}: {report.detail}")
    if report and report.outcome in (Outcome.DONE, Outcome.MORE):
        return following(current, report.outcome is Outcome.MORE, nodes)
    if nodes.now - max(current.since, heard.at if heard else nodes.listening_since) > MAY_TAKE[step]:
        return stop(current, f"{name} was to {step}, and has not reported for {format_duration(MAY_TAKE[step])}")
    if reason := closed(nodes, emptied=bool(current.drained and FIXED_AGENT.fullmatch(name))):
        return Decision(current, f"{name} is to {step}, but {reason}")
    if trouble := nodes.trouble_beside(name, current.since if step is Step.REBOOT else 0):
        return Decision(current, f"{name} is to {step}, but {trouble}", troubled=True)
    if report:
        blocked = report.outcome is Outcome.BLOCKED
        return Decision(current, f"{name} is to {step}, but {report.detail}", current.order, blocked)
    return Decision(current, f"{name} {DOING[step]}", current.order)


def following(current: Round, more: bool, nodes: Nodes) -> Decision:
    """After the node has carried out its order."""
    name = current.node
    if current.step is not Step.DOWNLOAD:
        return move(current, Step.REBOOT if more and current.step is Step.INSTALL else Step.VERIFY, nodes)
    if not more:
        return finish(current, f"{name} needs no update")
    if reason := closed(nodes):
        return Decision(current, f"{name} has updates to install, but {reason}")
    return move(current, Step.DRAIN if FIXED_AGENT.fullmatch(name) else Step.INSTALL, nodes)


def verifying(current: Round, nodes: Nodes) -> Decision:
    """A service that crashes soon after its start looks well for a moment, so one good report is not enough."""
    name, heard = current.node, nodes.heard.get(current.node)
    trouble = nodes.trouble(name)
    if heard and not trouble and heard.at - max(heard.steady_since, current.since) >= HEALTHY_FOR:
        return finish(current, f"{name} is updated and healthy")
    if trouble and nodes.now - max(current.since, nodes.listening_since) > HEALTHY_WITHIN:
        return stop(current, f"{format_duration(HEALTHY_WITHIN)} after its update, {trouble}")
    return Decision(current, f"{name} {DOING[Step.VERIFY]}")


def move(current: Round, step: Step, nodes: Nodes) -> Decision:
    doing = "is to reboot" if step is Step.REBOOT else DOING[step]
    return Decision(replace(current, step=step, since=nodes.now), f"{current.node} {doing}")


def finish(current: Round, reason: str) -> Decision:
    return Decision(replace(current, node="", done=(*current.done, current.node)), reason)


def stop(current: Round, cause: str) -> Decision:
    fault = f"System updates have stopped at {current.node}: {cause}"
    return Decision(replace(current, fault=fault), fault)
