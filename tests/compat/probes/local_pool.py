"""The folder of a stopped local pool, opened as `local up` opens it. No service starts."""

import re
from pathlib import Path
from types import SimpleNamespace

from condor_mesos import settings_file
from condor_mesos.local import lifecycle, services
from condor_mesos.local.pool import Pool, Size

SOFTWARE = SimpleNamespace(condor=Path("/opt/condor"))
SERVICES = ("zookeeper", "condor", "consul", "mesos-master", "mesos-master-2", "mesos-master-3")
OVERRIDES = {"cpu_x_wn": "2", "worker_idle_timeout": "90s", "pools": {"big": {"ram_x_wn": "6 GB"}}}


def write(folder):
    pool = Pool.create(folder / "pool")
    pool.size = Size(agents=3, agent_cpus=6, agent_memory=9000, agent_disk=500, agent_gpus=1, schedulers=2, masters=3)
    pool.ports = {name: 20000 + number for number, name in enumerate((*SERVICES, *pool.schedulers))}
    values = lifecycle.choose_settings(pool, OVERRIDES, running=False)
    pool.docker_host, pool.paths = f"unix://{folder}/docker.sock", ["/opt/condor/bin"]
    pool.found = {"worker_runtime": "process"}
    settings = settings_file.validate(values := pool.found | values)
    pool.make_home()
    services.condor_head(pool, SOFTWARE, settings)
    lifecycle.store_settings(pool, values, settings)
    pool.save()
    (pool.home / "result.txt").write_text("a user's file")
    (pool.folder("condor") / "spool/job_queue.log").write_text("HTCondor's queue")


def read(folder):
    record, pool = Pool.open(folder / "pool"), Pool.open(folder / "pool")
    values = lifecycle.choose_settings(pool, {}, running=False)
    settings = settings_file.validate(values)
    lifecycle.forget(pool)
    pool.make_home()
    services.condor_head(pool, SOFTWARE, settings)
    knobs = dict(re.findall(r"^(\w+) = (.*)", pool.condor_config.read_text(), re.MULTILINE))
    return {
        "record": {name: value for name, value in record if name != "format"},
        "settings": {name: getattr(settings, name) for name in values},
        "signing key": Path(settings.condor_signing_key_file).read_bytes().hex(),
        "queue's place": knobs.get("SPOOL", "$(LOCAL_DIR)/spool").replace("$(LOCAL_DIR)", knobs["LOCAL_DIR"]),
        "queue": (pool.folder("condor") / "spool/job_queue.log").read_text(),
        "home": (pool.home / "result.txt").read_text(),
    }
