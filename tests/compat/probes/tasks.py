"""What Mesos holds across an upgrade, and the hashes by which a leader knows a stored worker or VM as current."""

from condor_mesos.planner.pools import spec_of

from condor_mesos.executor.spec import Spec
from condor_mesos.planner.profile import profile_of
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Hardware
from condor_mesos.settings import Settings

PLAIN = {"worker_image": "worker:1", "pools": {"cpu": {"flavor": "m1.large"}}}
FULL = PLAIN | {
    "cpu_x_wn": 2,
    "docker_cpu_x_wn": 1.98,
    "worker_attributes": {"Site": "north"},
    "worker_volumes": ["/data:/data:ro"],
    "worker_environment": {"CACHE": "/data"},
    "homes_folder": "/home",
    "container_jobs": True,
    "pools": {"cpu": {"flavor": "m1.large", "image": "noble", "root_volume_size": "40 GB", "takes": "gpu", "gpus": 1}},
}


def write(folder):
    spec = Spec(
        *("wn-1", "physics", "/var/workers", "docker", "127.0.0.1:8500", "consul-token", "condor-worker"),
        *(True, 4, 8192, ("GPU-0",), "START = true", "condor-token", "worker:1", "always", ("robot", "secret")),
        *(("/a:/a",), (("CACHE", "/data"),), ("/srv/shared/home:/home",), "/home/.accounts", True),
    )
    assert all(getattr(spec, name) != default for name, default in Spec._field_defaults.items())
    (folder / "task").write_text(spec.encode())


def hashes(values):
    """If one changes, an upgrade replaces every worker or every VM."""
    settings, size = Settings(**values), Resources(8, 16384, 80000, 1)
    profile = profile_of("cpu", size, settings)
    return {"profile": profile.key, "kind": profile.kind, "vm": spec_of(settings, "cpu", Hardware(size, "revision"))}


def read(folder):
    return {"task": Spec.decode((folder / "task").read_text()), "plain": hashes(PLAIN), "full": hashes(FULL)}
