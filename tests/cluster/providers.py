"""The real core, reconciler and providers on the real control plane, with a restricted credential.

The servers boot nothing: the unit tests' stand-ins play Mesos and HTCondor on them, on a clock of their own.
"""

from condor_mesos.cloud import login, marks
from condor_mesos.cloud.heat.provider import HeatProvider
from condor_mesos.cloud.nova.provider import NovaProvider
from condor_mesos.cloud.servers import ServerList
from condor_mesos.node.document import Document
from condor_mesos.settings import Settings
from tests.cluster.proxy import Proxied
from tests.cluster.site import BLANK, output
from tests.harness import wait_for

PROVIDERS = ("heat", "nova")
TIMERS = {"machine_idle_timeout": 2, "worker_idle_timeout": 1, "machine_join_timeout": "1h", "spare_cores": 0}


def deploy_blank(site, cidr):
    site.set(**BLANK, external_network="ext-net", network_cidr=cidr, number_of_loadbalancers=0, number_of_slaves=0)
    output(site.deploy(play=True))
    site.document = Document.parse(site.heat("GET", "resources/master_document/metadata").json()["metadata"])


class RecordedGroup:
    def __init__(self, group, cloud):
        self._group, self._cloud = group, cloud

    def __getattr__(self, name):
        return getattr(self._group, name)

    def write(self, state, add, drop):
        cloud = self._cloud
        cloud.writes += [([vm.name for vm in add], sorted(drop))] if add or drop else []
        key = self._group.write(state, add, drop)
        if add and (hitch := cloud.hitch):
            cloud.hitch = None
            hitch()
        return key


class RealCloud:
    """Gives each leader a provider of its own. `hitch` is called once, when the next order has been sent."""

    def __init__(self, site, kind, proxy=None):
        self.kind, self._document, self._proxy, self.writes, self.hitch = kind, site.document, proxy, [], None
        session = login.as_master(site.document, None)
        self._servers, self.onlooker = ServerList(session), self._provider(session, lambda: None)

    def _provider(self, session, check_lock):
        if self.kind == "nova":
            return NovaProvider(session, self._document, check_lock)
        return HeatProvider(session, self._document)

    def connect(self, check_lock):
        session = login.as_master(self._document, None, self._proxy and Proxied(self._proxy))
        provider = self._provider(session, check_lock)
        groups = provider.groups
        provider.groups = lambda: {name: RecordedGroup(group, self) for name, group in groups().items()}
        return provider

    def running(self):
        active = (one for one in self._servers.read(()).values() if one.status == "ACTIVE")
        return {vm.name: vm for one in active if (vm := marks.read(one.marks, self._document.stack.id))}

    def states(self):
        return [group.read() for group in self.onlooker.groups().values()]

    def members(self):
        states = self.states()
        return (
            set(self.onlooker.instances(states))
            if self.kind == "nova"
            else {name for one in states for name in one.vms}
        )


def until(pool, condition, seconds=1, timeout=400):
    wait_for(lambda: pool.tick(seconds) or condition(), timeout, interval=1)


def settled(pool):
    return not any(state.busy or state.failed for state in pool.cloud.states())


def grow(pool, vms, timeout=400):
    pool.submit(vms, cpus=4)
    until(pool, lambda: not pool.idle and settled(pool), timeout=timeout)
    return sorted(pool.vms, key=lambda name: pool.vms[name].ordered_at)


def shrink(pool, timeout=400):
    pool.idle = []
    pool.configure(Settings(**TIMERS))
    until(
        pool, lambda: pool.finish_on(*pool.vms) or (settled(pool) and not pool.leader.status()["vms"]), timeout=timeout
    )


def holdings(site):
    return site.inventory() | {("Volume", volume.id) for volume in site.sdk.block_storage.volumes()}
