"""A leader's whole state, stored in a real ZooKeeper behind a login. Every field has a value other than its default."""

import os

from condor_mesos.scheduler.state import TYPES, Ending, Entry, Failure, Sample, State, Usage

from condor_mesos.executor import tails
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Backoff, Drain, Levers, Memory, Note, Worker
from condor_mesos.planner.snapshot import State as WorkerState
from condor_mesos.scheduler.store import Store
from condor_mesos.settings import Settings
from tests.compat import probes


def store():
    return Store(Settings(zookeeper_hosts=os.environ[probes.ZOOKEEPER_VARIABLE], zookeeper_password="secret"))


def worker(number, state):
    return Worker(
        *(f"wn-{number}", f"agent-id-{number}", f"agent-{number}", "gpu", "profile-key", "kind-key"),
        size=Resources(4, 8192, 20480, 2),
        reserved=Resources(3.96, 8000.5, 20000, 1),
        launched_at=1700000100.5 + number,
        changed_at=1700000900.25,
        state=state,
        gpu_ids=("GPU-0", "GPU-1"),
        standing=True,
        joined=True,
        retiring=True,
        sweeps=2,
        kept_for=Resources(2, 4096, 100, 1),
    )


def sample():
    return State(
        framework_id="condor-mesos-3f0c1b52",
        levers=Levers(True, frozenset({"agent-1", "agent-2"}), frozenset({"agent-2"}), True),
        workers={f"wn-{number}": worker(number, state) for number, state in enumerate(WorkerState)},
        ads={"kind-key": '[ OpSys = "LINUX"; Site = "Tromsø" ]'},
        memory=Memory(
            {f"cpu-{drain}": Note("agent-id-9", drain, True, "It has no job.", True) for drain in Drain},
            {"spec-key": Resources(8, 15000, 70000, 1)},
            {"spec-key": Backoff(3, 1700001000.5, "No valid host was found")},
        ),
        departed={"cpu-gone": "agent-id-8"},
        failures=(Failure("cpu-late", "It never joined.", "cloud-init failed\n"),),
        events=(Entry(7, 1700000001.5, "launch", "wn-0", "It starts."), Entry(8, 1700000002, "pause", "", "Paused.")),
        usage=Usage(1690000000.5, {"gpu": {"ada": 12.5, "(others)": 1}}, {"gpu": 3.25}),
        history=(Sample(1700000000, 5, 4, 3, 16.5, 8.5), Sample(1700000060, 1, 2, 6, 32, 9)),
        boots={"cpu": (61.5, 75)},
        endings=(Ending("wn-old", "agent-3", 1699999999.5, "It failed.", True, tails.pack("wn-old", {"Log": "é\n"})),),
    )


def write(folder):
    state = sample()
    assert {path.partition("/")[0] for path in state.records()} == TYPES.keys()
    with store() as first:
        assert first.leads()
        first.save(state)
    with store() as second:
        assert second.load() == state


def read(folder):
    with store() as successor:
        state = successor.load()
    return {"state": state, "logs": {one.name: tails.unpack(one.logs) for one in state.endings}}
