"""Everything that can happen to a leader."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Literal

from condor_mesos.cloud.provider import StandingServer
from condor_mesos.condor.messages import Reading, Silence
from condor_mesos.mesos.drivers import SchedulerCalls
from condor_mesos.mesos.subscription import Json
from condor_mesos.planner.snapshot import Agent, AgentReport, Cloud
from condor_mesos.planner.updates.records import NodeReport
from condor_mesos.report.records import VolumeUse
from condor_mesos.scheduler.accounting.rows import Delivery, Receipt
from condor_mesos.settings import Pool, Settings


@dataclass(frozen=True)
class Subscribed:
    driver: SchedulerCalls


@dataclass(frozen=True)
class Disconnected:
    pass


@dataclass(frozen=True)
class Refused:
    """Mesos ended the subscription with an error."""

    message: str


@dataclass(frozen=True)
class Offered:
    offers: Sequence[Json]


@dataclass(frozen=True)
class Rescinded:
    offer_id: str


@dataclass(frozen=True)
class Updated:
    status: Json


@dataclass(frozen=True)
class AgentsListed:
    agents: Sequence[Agent]


@dataclass(frozen=True)
class AgentsUnknown:
    error: str


@dataclass(frozen=True)
class ImagesKept:
    pools: Mapping[str, Pool] = field(default_factory=dict)  # Whose VMs build or try an image just now.
    in_use: Mapping[str, str] = field(default_factory=dict)  # By pool, the name of the image that its new VMs get.
    errors: tuple[str, ...] = ()


@dataclass(frozen=True)
class VmsListed:
    cloud: Cloud
    settled: frozenset[str] = frozenset()  # Orders that need no more sending. Those that stand are in `cloud`.
    addresses: Mapping[str, str] = field(default_factory=dict)
    consoles: Mapping[str, str] = field(default_factory=dict)  # Of VMs that are removed without having joined.
    busy: bool = False
    server_ids: Mapping[str, str] = field(default_factory=dict)
    images: ImagesKept = ImagesKept()
    standing: Sequence[StandingServer] = ()


@dataclass(frozen=True)
class NoCredential:
    """The masters cannot ask the cloud."""


@dataclass(frozen=True)
class Built:
    """An image's builder has finished."""

    name: str
    fault: str


@dataclass(frozen=True)
class VmsUnknown:
    error: str


@dataclass(frozen=True)
class Probed:
    name: str
    report: AgentReport


@dataclass(frozen=True)
class SetupReported:
    """A VM has said what keeps its set-up from ending, or with no text that nothing does any more."""

    name: str
    fault: str


@dataclass(frozen=True)
class NodeReported:
    """A standing node has said how it is, and what came of its last order about system updates."""

    name: str
    report: NodeReport


@dataclass(frozen=True)
class Forgotten:
    """Mesos and Consul have been told that this VM is gone."""

    name: str


@dataclass(frozen=True)
class Reloaded:
    settings: Settings
    problem: str = ""  # With one, these are the old settings.


@dataclass(frozen=True)
class Request:
    """An operator pulls a lever. `answer` is set once the change is stored."""

    lever: Literal["drain", "undrain", "pause", "pause-scale-down", "resume", "stop", "start", "update-nodes"]
    name: str = ""
    answer: Future[str] = field(default_factory=Future)


@dataclass(frozen=True)
class LogsAsked:
    worker: str
    answer: Future[str] = field(default_factory=Future)


@dataclass(frozen=True)
class LogsSent:
    worker: str
    packed: str


@dataclass(frozen=True)
class Delivered:
    delivery: Delivery
    receipt: Receipt


@dataclass(frozen=True)
class Undelivered:
    error: str


@dataclass(frozen=True)
class VolumeMeasured:
    volume: VolumeUse


@dataclass(frozen=True)
class Told:
    """These messages have reached the operator. `fault` says why any other has not."""

    keys: tuple[str, ...]
    fault: str = ""


@dataclass(frozen=True)
class BackupsChecked:
    fault: str


VmEvent = VmsListed | VmsUnknown | Probed | Forgotten | Built
Event = (
    VmEvent
    | SetupReported
    | NodeReported
    | Subscribed
    | Disconnected
    | Refused
    | Offered
    | Rescinded
    | Updated
    | AgentsListed
    | AgentsUnknown
    | Reading
    | Silence
    | Reloaded
    | Request
    | LogsAsked
    | LogsSent
    | NoCredential
    | Delivered
    | Undelivered
    | VolumeMeasured
    | Told
    | BackupsChecked
)
