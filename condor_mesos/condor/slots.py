"""Our workers as the collector lists them."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import classad2
import htcondor2
from classad2 import ClassAd, ExprTree

from condor_mesos.condor import new_worker
from condor_mesos.condor.ads import source, text, value
from condor_mesos.condor.messages import ad_key, hardware_key
from condor_mesos.planner.resources import NOTHING, Resources
from condor_mesos.planner.snapshot import Slot

WORKER = "CondorMesosWorker"
SIZE = ("Cpus", "Memory", "Disk", "GPUs")
ACTIVITY = ("NumDynamicSlots", "JobStarts")
CLAIMS = ("CondorMesosPool", "ChildRemoteUser", "ChildCpus", "ChildAccountingGroup")
CONDITION = ("CondorMesosReusesClaims", "CondorMesosDiskFull", "CondorMesosLimits")
HEARD_WITHIN = 45  # Seconds. Workers report every 10.
RELEARN_AFTER = 3600  # An image's tag may come to mean another image.
PERSONAL = (*new_worker.NAMES, *new_worker.ADDRESSES)


def claims_in(ads: Iterable[ClassAd]) -> dict[tuple[str, str], float]:
    """The claimed cores by pool and user, as fair share names them. A partitionable slot lists those of its parts."""
    claims: defaultdict[tuple[str, str], float] = defaultdict(float)
    for ad in ads:
        pool, owners, cores, groups = (value(ad, name) for name in CLAIMS)
        if isinstance(owners, list) and isinstance(cores, list):
            for owner, claimed, group in itertools.zip_longest(owners, cores, groups if type(groups) is list else ()):
                user = group if isinstance(group, str) and group else owner
                if isinstance(user, str) and user and type(claimed) in (int, float):
                    claims[str(pool), user.rpartition("@")[0] or user] += claimed
    return dict(claims)


def as_partitionable(ad: ClassAd) -> None:
    """A gang's worker has one slot, which is not divided. Once that is claimed, it counts as holding one job."""
    ad["PartitionableSlot"] = True
    if "RemoteUser" in ad:
        ad.update({"NumDynamicSlots": 1, "ChildRemoteUser": [ad["RemoteUser"]], "ChildCpus": [ad["Cpus"]]})
        ad.update(dict.fromkeys(SIZE, 0))


class Slots:
    def __init__(self, collector: Any, cluster: str) -> None:
        self._collector = collector
        self._ours = f"CondorMesosCluster =?= {classad2.quote(cluster)}"
        self._activity: dict[str, tuple[object, float]] = {}
        self._learned_at: dict[str, float] = {}
        self._samples: dict[str, str] = {}  # For each ad that can be learned, a worker that has it.
        self._hardware_samples: dict[str, str] = {}
        self.claims: dict[tuple[str, str], float] = {}  # As of the last `read`.

    def read(self, now: float) -> dict[str, Slot]:
        """A claimed slot that is between jobs counts as free: the next job is idle in the queue, but has its place."""
        constraint = f'time() - LastHeardFrom < {HEARD_WITHIN} && (DynamicSlot =!= true || Activity == "Idle")'
        wanted = [WORKER, "CondorMesosKind", "PartitionableSlot", "TotalGPUs", *SIZE, *ACTIVITY, *CLAIMS, *CONDITION]
        ads = self._query(constraint, [*wanted, "Machine", "Preemptible", "DedicatedScheduler", "RemoteUser"])
        for ad in ads:
            if "DedicatedScheduler" in ad:
                as_partitionable(ad)
        self.claims = claims_in(ads)
        free: dict[str, Resources] = {}
        for ad in ads:
            cpus, memory, disk, gpus = (ad.get(name, 0) for name in SIZE)
            free[ad[WORKER]] = free.get(ad[WORKER], NOTHING).plus(Resources(cpus, memory, disk // 1024, gpus))
        slots, previous, self._activity, self._samples, self._hardware_samples = {}, self._activity, {}, {}, {}
        for ad in ads:
            if ad.get("PartitionableSlot") is True:
                name, activity = ad[WORKER], (free[ad[WORKER]], *map(ad.get, ACTIVITY))
                before, since = previous.get(name, (None, now))
                self._activity[name] = activity, since if activity == before else now
                reuses, full, limits = map(ad.get, CONDITION)
                jobs, changed_at = ad.get("NumDynamicSlots", 0), self._activity[name][1]
                slots[name] = Slot(free[name], jobs, changed_at, reuses, full is True, limits == "worker")
                if "DedicatedScheduler" not in ad:  # A gang's worker would refuse every other job.
                    self._offer_as_sample(name, ad)
        return slots

    def _offer_as_sample(self, name: str, ad: ClassAd) -> None:
        self._samples[ad_key(ad["CondorMesosKind"], ad.get("TotalGPUs", 0))] = name
        if "Preemptible" not in ad:  # Only elastic VMs advertise that, and those of one pool are alike.
            self._hardware_samples[hardware_key(ad["CondorMesosKind"], ad["Machine"])] = name

    def learn(self, now: float, is_lacking: Callable[[str], bool] = lambda key: False) -> dict[str, str]:
        """The ads that the workers of the last `read` can show, and that the leader lacks or that have grown old."""

        def due(samples: Mapping[str, str]) -> dict[str, str]:
            old = now - RELEARN_AFTER
            return {key: name for key, name in samples.items() if self._learned_at.get(key, 0) < old or is_lacking(key)}

        learned = self._whole_ads(due(self._samples)) | self._hardware_ads(due(self._hardware_samples))
        self._learned_at |= dict.fromkeys(learned, now)
        return learned

    def _whole_ads(self, samples: Mapping[str, str]) -> dict[str, str]:
        learned = {}
        for key, name in samples.items():
            for ad in self._query(f"{WORKER} == {classad2.quote(name)} && PartitionableSlot =?= true", []):
                if str(ad.lookup("Requirements")) != "false":  # As it is on a retiring worker.
                    names = {one: text(ad, one).replace(name, new_worker.NEW_WORKER) for one in new_worker.NAMES}
                    for attribute in [one for one in ad if one in PERSONAL or one.startswith("Child")]:
                        del ad[attribute]
                    ad.update({one: renamed for one, renamed in names.items() if renamed})
                    learned[key] = source(ad)
        return learned

    def _hardware_ads(self, samples: Mapping[str, str]) -> dict[str, str]:
        keys = {name: key for key, name in samples.items()}
        wanted = f"stringListMember({WORKER}, {classad2.quote(','.join(keys))}) && PartitionableSlot =?= true"
        return {
            keys[ad[WORKER]]: source(ClassAd({name: ad[name] for name in new_worker.HARDWARE if name in ad}))
            for ad in (self._query(wanted, [WORKER, *new_worker.HARDWARE]) if keys else ())
        }

    def with_master(self) -> set[str]:
        """Every worker whose master has an ad.

        A master sends its first ad 5 s after its start. If it ends in that moment, the ad stays, with no other.
        """
        return {ad[WORKER] for ad in self._collector.query(htcondor2.AdType.Master, self._ours, [WORKER])}

    def advertised(self) -> set[str]:
        """Every worker that has any ad, however old."""
        return {ad[WORKER] for ad in self._collector.query(htcondor2.AdType.Any, self._ours, [WORKER])}

    def remove(self, workers: Collection[str]) -> None:
        """A killed worker's ads would stay for 15 minutes, and the negotiator would keep matching jobs to them."""
        dead = f"{self._ours} && stringListMember({WORKER}, {classad2.quote(','.join(workers))})"
        for ad in self._collector.query(htcondor2.AdType.Any, dead, ["MyType", "Name", "MyAddress"]):
            command = "INVALIDATE_MASTER_ADS" if ad["MyType"] == "DaemonMaster" else "INVALIDATE_STARTD_ADS"
            ad.update({"TargetType": ad["MyType"], "MyType": "Query", "Requirements": ExprTree(dead)})
            self._collector.advertise([ad], command)

    def _query(self, constraint: str, projection: list[str]) -> list[ClassAd]:
        return list(self._collector.query(htcondor2.AdType.Startd, f"{self._ours} && {constraint}", projection))
