"""The released planner's classes, put together by hand as the release's own `plan` did, on a pool that scales."""

from dataclasses import replace

from condor_mesos.planner.fleet import Fleet
from condor_mesos.planner.growth import Growth
from condor_mesos.planner.machines import Machines
from condor_mesos.planner.spare import Spare

from condor_mesos.planner import drains, planning
from condor_mesos.planner.actions import Plan
from condor_mesos.planner.profile import profiles_of
from condor_mesos.planner.resources import SMALLEST_JOB
from tests.unit.fake_cloud import World


def write(folder):
    """The world is made anew by each reader."""


def decisions(plan):
    return {
        "launches": [(one.agent.id, one.size, one.reason) for one in plan.launches],
        "waiting": [(one.jobs, one.code, one.reason) for one in plan.waiting],
        "idle_since": plan.watch.idle_since,
        **{name: getattr(plan, name) for name in ("orders", "retirements", "cordons", "probes", "removals", "memory")},
    }


def whole_pass(snapshot, settings, now):
    fleet = Fleet(snapshot, snapshot.cloud, settings, now, Plan())
    drains.review(fleet)
    closed = fleet.closed()
    snapshot = replace(snapshot, levers=replace(snapshot.levers, drained=frozenset(closed)))
    return planning.CloudPass(snapshot, fleet, closed).run()


def single_parts(snapshot, settings, now):
    fleet = Fleet(snapshot, snapshot.cloud, settings, now, plan := Plan())
    spare, profiles = Spare(fleet, growth := Growth(fleet)), profiles_of(snapshot.agents, settings)
    machines = Machines(snapshot, profiles, settings, now, plan)
    for profile in profiles.values():
        plan.launches += machines.launches(profile, SMALLEST_JOB, None, "by hand", standing=False)
    spare.top_up(growth.rooms(), {one.profile.key: one.profile for one in growth.prospects.values()})
    drains.idle(fleet, profiles, spare, ())
    fleet.finish()
    return decisions(plan) | {"obstacles": [growth.obstacle(one) for one in fleet.prospects.values()]}


def read(folder):
    world, found = World({"a": {"flavor": "c4", "min": 1, "max": 3}}, spare_cores=2, tick=15), []
    world.submit(14, seconds=200)
    for _ in range(70):
        world.step()
        arguments = world.snapshot, world.settings, world.now
        fixed = planning.Pass(*arguments).run()
        found.append([decisions(whole_pass(*arguments)), single_parts(*arguments), decisions(fixed)])
    assert [name for name in ("orders", "launches", "cordons") if not any(whole[name] for whole, *_ in found)] == []
    return found
