"""The one model of every setting, whether it comes from a file, the environment or a flag."""

import difflib
import re
import socket
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from condor_mesos import setting_types as t
from condor_mesos.units import format_duration

DEFAULT_POOL = "default"
ORPHAN_GRACE = 600


def setting(default: Any, description: str, example: Any = None) -> Any:
    return Field(default, description=description, examples=None if example is None else [example])


class WorkerShape(BaseModel):
    """The settings that a named pool may override."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    cpu_x_wn: t.Cores | None = setting(None, "Cores of one worker. With ram_x_wn unset too, it fills its agent.", 2)
    ram_x_wn: t.Size | None = setting(None, "Memory of one worker. Unset, its share of the agent's.", "4 GB")
    disk_x_wn: t.Size | None = setting(None, "Scratch disk of one worker. Unset, its share of the agent's.", "20 GB")
    gpu_x_wn: t.Count | None = setting(None, "GPUs of one worker. Unset, its share of the agent's.", 1)
    worker_attributes: t.Attributes = setting(
        {}, "ClassAd attributes that workers advertise. A quoted value is text.", {"Site": "north", "HasData": True}
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys_with_values(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        if unknown := [key for key in given if key not in cls.model_fields]:
            raise ValueError("\n".join(cls.explain_unknown(str(key)) for key in unknown))
        tidied = {key: value if cls.is_secret(key) else t.tidy(value) for key, value in given.items()}
        return {key: value for key, value in tidied.items() if value is not None and str(value).strip()}

    @classmethod
    def is_secret(cls, key: str) -> bool:
        return bool(cls.model_fields[key].annotation == t.Secret)

    @classmethod
    def explain_unknown(cls, key: str) -> str:
        key = re.split(r"(?<=\w)\s*[:=]", key[:100])[0]  # What follows is a value, and may be a secret.
        if key in Settings.model_fields.keys() - cls.model_fields.keys():
            return f"{key} is the same for all pools; move it to the top level"
        nearest = difflib.get_close_matches(key.lower().replace("-", "_"), cls.model_fields, n=1, cutoff=0.5)
        advice = f"did you mean {nearest[0]}?" if nearest else "`condor-mesos config sample` lists the settings"
        return f"unknown setting {key!r}; {advice}"


class Settings(WorkerShape):
    docker_cpu_x_wn: float | None = Field(
        default=None,
        ge=0.01,
        le=4096,
        description="Cores that Mesos reserves for a worker. Unset, cpu_x_wn.",
        examples=[1.98],
    )
    docker_ram_x_wn: t.ExactSize | None = setting(
        None, "Memory that Mesos reserves for a worker. Unset, ram_x_wn.", 4000
    )
    pools: dict[t.Word, WorkerShape] = setting(
        {},
        "Worker sizes and attributes for the agents whose Mesos attribute `pool` has that name.",
        {"bigmem": {"ram_x_wn": "64 GB"}},
    )

    number_of_wn_instances: t.Count = setting(0, "Workers that stay up on an empty queue.")
    max_workers: t.Count = setting(5000, "The most workers at one time, retiring ones included.")
    worker_idle_timeout: t.Duration = setting(120.0, "A worker with no job for this long retires.")
    worker_orphan_timeout: t.Duration | None = setting(
        None, "A worker with no job for this long retires by itself. Unset, worker_idle_timeout plus 10m.", "30m"
    )
    worker_start_timeout: t.Duration = setting(900.0, "The time for a worker to join, its image pull included.")
    max_worker_age: t.Duration = setting(7 * 86400.0, "An older worker finishes its jobs and is replaced.")
    disruption_budget: t.Budget = setting("10%", "Busy workers that may retire for replacement at one time.")
    claim_timeout: t.Duration = setting(20.0, "Jobs that leave a fitting slot free for this long get no more workers.")
    job_lease: t.Duration = setting(1200.0, "How long a job outlives a silent schedd or agent.")

    worker_runtime: t.Runtime = setting("docker", "docker, or process for workers with no isolation and no limits.")
    worker_image: t.Image = setting("htcondor/execute:25.13.2-el9", "Any image that has HTCondor and a shell.")
    worker_image_pull: t.PullPolicy = setting("missing", "When to pull the image: missing, always or never.")
    registry_username: t.Text | None = setting(None, "The login at the image's registry.", "robot")
    registry_password: t.Secret = setting(None, "Its password or token.", "change-me")
    worker_volumes: t.Volumes = setting((), "Folders of the agent to mount in workers.", ["/data:/data:ro"])
    worker_environment: t.Environment = setting(
        {}, "Variables for workers and their jobs.", {"SITE_CACHE": "/data/cache"}
    )
    gpu_driver: t.GpuDriver = setting("nvidia", "nvidia passes GPUs through; none only hands out their names.")
    worker_dir: t.AbsolutePath = setting("/var/lib/condor-mesos/workers", "Where agents keep their workers' files.")
    executor_command: t.Text = setting("condor-mesos-executor", "The shell command that starts the executor on agents.")

    cluster_name: t.Word = setting("condor-mesos", "Names the framework, its ZooKeeper path and its containers.")
    scheduler_name: t.Word = Field(
        default_factory=socket.gethostname, description="Unset, this host's name.", examples=["master-1"]
    )
    zookeeper_hosts: t.Addresses = setting(("127.0.0.1:2181",), "The ZooKeeper servers.")
    zookeeper_username: t.Word = setting("condor-mesos", "The digest login at ZooKeeper.")
    zookeeper_password: t.Secret = setting(
        None, "Its password. Unset, our nodes are open to every client.", "change-me"
    )
    zookeeper_session_timeout: t.Duration = setting(10.0, "A silent leader loses its lock after this long.")
    mesos_masters: t.Addresses = setting(("127.0.0.1:5050",), "The Mesos masters.")
    mesos_principal: t.Word = setting("condor-mesos", "The login at Mesos.")
    mesos_secret: t.Secret = setting(None, "Its secret. Unset, we do not log in.", "change-me")
    mesos_role: t.Word = setting("condor", "The Mesos role, which no other framework should use.")
    mesos_user: t.Word = setting("root", "The account on agents that runs the executor and may use Docker.")
    mesos_failover_timeout: t.Duration = setting(
        365 * 86400.0, "Mesos ends the workers after this long with no leader."
    )
    condor_collector: t.Address = setting("127.0.0.1:9618", "The HTCondor collector.")
    condor_trust_domain: t.Word = setting("pool", "The pool's TRUST_DOMAIN.")
    condor_signing_key_file: t.AbsolutePath = setting("/etc/condor/passwords.d/POOL", "The key that signs tokens.")
    consul_address: t.Address = setting("127.0.0.1:8500", "The Consul agent, as each Mesos agent reaches it.")
    consul_token: t.Secret = setting(None, "A token that may write the workers' service.", "change-me")
    consul_service: t.Word = setting("condor-worker", "The name under which workers register.")

    api_host: t.Word = setting("127.0.0.1", "The address on which the HTTP API listens.")
    api_port: t.Port = setting(8080, "Its port.")
    api_urls: t.Urls = setting((), "Where commands look for the leader. Unset, api_host.", ["http://10.0.0.5:8080"])
    marathon_username: t.Word = setting("admin", "The login at the API.")
    marathon_password: t.Secret = setting(None, "Its password. Unset, anyone may read and nobody change.", "change-me")
    log_level: t.LogLevel = setting("info", "debug, info, warning or error.")
    log_format: t.LogFormat = setting("text", "text or json.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        faults = [
            f"{short} ({format_duration(getattr(self, short))}) must be shorter than "
            f"{long} ({format_duration(getattr(self, long))}), or {otherwise}"
            for short, long, otherwise in (
                ("worker_idle_timeout", "worker_orphan_timeout", "workers would leave while they are still wanted"),
                ("zookeeper_session_timeout", "job_lease", "jobs would be given up before a new leader takes over"),
                ("job_lease", "mesos_failover_timeout", "Mesos would end workers whose jobs can still be saved"),
            )
            if getattr(self, long) is not None and getattr(self, short) >= getattr(self, long)
        ]
        faults += [
            f"{key} needs {other}; set that too"
            for key, other in (
                ("docker_cpu_x_wn", "cpu_x_wn"),
                ("docker_ram_x_wn", "ram_x_wn"),
                ("registry_username", "registry_password"),
                ("registry_password", "registry_username"),
            )
            if getattr(self, key) and not getattr(self, other)
        ]
        if self.number_of_wn_instances > self.max_workers:
            faults.append("number_of_wn_instances exceeds max_workers; lower the first or raise the second")
        if faults:
            raise ValueError("\n".join(faults))
        return self

    @property
    def orphan_timeout(self) -> float:
        return self.worker_orphan_timeout or self.worker_idle_timeout + ORPHAN_GRACE

    @property
    def mesos_login(self) -> tuple[str, str] | None:
        return (self.mesos_principal, self.mesos_secret.get_secret_value()) if self.mesos_secret else None

    @property
    def api_login(self) -> tuple[str, str] | None:
        return (self.marathon_username, self.marathon_password.get_secret_value()) if self.marathon_password else None

    def shape_of(self, pool: str) -> WorkerShape:
        """The pool's own values over the general ones."""
        own = self.pools.get(pool, WorkerShape())
        values = {key: getattr(own if key in own.model_fields_set else self, key) for key in WorkerShape.model_fields}
        attributes = self.worker_attributes | own.worker_attributes
        return WorkerShape.model_validate(values | {"worker_attributes": attributes})
