"""The one model of every setting, whether it comes from a file, the environment or a flag."""

import difflib
import re
import socket
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from condor_mesos import notify
from condor_mesos.settings import types as t
from condor_mesos.settings.endpoint import Certificates, Endpoint
from condor_mesos.settings.units import DAY, format_duration, start_of

DEFAULT_POOL = "default"
ORPHAN_GRACE = 600
USUAL_EAGERNESS = 5
GPU_JOBS = "TARGET.RequestGPUs > 0"
USER_LIMIT = "user_cores"  # The group of HTCondor's concurrency limits that max_cores_per_user sets.
MAX_MACHINES = 300  # Heat's defaults allow a stack 1,000 resources, and a template 512 KiB.
MAX_NOVA_MACHINES = 1000
NEEDS_RESTART: dict[str, Any] = {"needs_restart": True}


def setting(default: Any, description: str, example: Any = None) -> Any:
    return Field(default, description=description, examples=None if example is None else [example])


def at_start(default: Any, description: str, example: Any = None) -> Any:
    """A setting that connections are made with or running workers are found by, so that a change needs a restart."""
    examples = None if example is None else [example]
    return Field(default, description=description, examples=examples, json_schema_extra=NEEDS_RESTART)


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
        if type(given) is WorkerShape:
            given = given.model_dump(exclude_unset=True)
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
    def needs_restart(cls, key: str) -> bool:
        return cls.model_fields[key].json_schema_extra == NEEDS_RESTART

    @classmethod
    def explain_unknown(cls, key: str) -> str:
        key = re.split(r"(?<=\w)\s*[:=]", key[:100])[0]  # What follows is a value, and may be a secret.
        if key in Settings.model_fields.keys() - cls.model_fields.keys():
            return f"{key} is the same for all pools; move it to the top level"
        if key in Pool.model_fields.keys() - cls.model_fields.keys():
            return f"{key} belongs to one pool; move it under that pool's name in pools"
        if key == "parameters":
            return "this is a stack's environment file; put its pools and settings in a file of their own"
        nearest = difflib.get_close_matches(key.lower().replace("-", "_"), cls.model_fields, n=1, cutoff=0.5)
        advice = f"did you mean {nearest[0]}?" if nearest else "`condor-mesos config sample` lists the settings"
        return f"unknown setting {key!r}; {advice}"


class Pool(WorkerShape):
    """With a flavor, a pool is elastic: the leader makes and removes its VMs."""

    flavor: t.CloudName | None = setting(None, "The flavor of its VMs. Unset, it has only the agents that join it.")
    image: t.CloudName | None = setting(None, "Their image. Unset, the stack's.")
    min: t.Count = setting(0, "VMs that stay up on an empty queue.")
    max: t.Count = setting(10, "The most VMs at one time. With 0, the pool drains.")
    root_volume_size: t.VolumeSize | None = setting(None, "Boot from a volume of this size. Unset, the flavor's disk.")
    scratch_volume_size: t.VolumeSize | None = setting(
        None, "A volume for the jobs' files. Unset, the flavor's ephemeral or root disk."
    )
    cost: t.Price | None = setting(None, "The price of one VM for an hour. Unset, its number of cores.")
    zones: t.Zones = setting((), "Availability zones to spread its VMs over. Unset, the stack's.")
    tags: t.Tags = setting((), "Nova tags for its VMs.")
    bootstrap: t.Script = setting("", "A script that each VM runs as root before it joins.")
    vnic_type: t.VnicType = setting("normal", "The type of each VM's port: direct for SR-IOV or InfiniBand.")
    preemptible: bool = setting(False, "The cloud may take its VMs back. Workers advertise this as Preemptible.")
    takes: t.JobRule | None = setting(None, "all, gpu or a ClassAd expression. Unset, gpu if it has GPUs, else all.")
    cpus: t.Cores | None = setting(None, "The cores that a VM offers, until one has shown it. Unset, the flavor's.")
    memory: t.Size | None = setting(None, "The memory that a VM offers, until one has shown it. Unset, the flavor's.")
    gpus: t.Count | None = setting(None, "The GPUs of a VM. Unset, the flavor's.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if not self.flavor and (given := sorted(self.model_fields_set - WorkerShape.model_fields.keys())):
            raise ValueError(f"{given[0]} needs flavor; set that too")
        if self.min > self.max > 0:
            raise ValueError(f"min ({self.min}) exceeds max ({self.max}); lower the first or raise the second")
        return self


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
    pools: dict[t.Word, Pool] = setting(
        {},
        "Worker sizes and attributes for the agents whose Mesos attribute `pool` has that name. "
        "A pool with a flavor grows and shrinks with the queue.",
        {"bigmem": {"ram_x_wn": "64 GB"}, "cloud": {"flavor": "m1.large", "max": 20}},
    )
    max_cores: t.Count | None = setting(None, "The most cores in all elastic VMs. Unset, the project's quota.", 400)
    eagerness: t.Eagerness = setting(USUAL_EAGERNESS, "From 0, for the least cost, to 10, for the shortest wait.")
    billing_period: t.Duration | None = setting(
        None, "If the cloud bills whole periods, an idle VM stays for the one that is paid. Unset, it does not.", "1h"
    )
    spare_cores: t.Count | None = setting(
        None, "Free cores to keep ready while jobs keep arriving. Unset, it follows eagerness and the load.", 4
    )
    machine_idle_timeout: t.Duration | None = setting(
        None, "A VM with no job for this long goes. Unset, it follows eagerness and the boot time.", "10m"
    )
    scale_down_delay: t.Pause = setting(0.0, "After a pool has grown, it keeps its idle VMs for this long.")
    machine_join_timeout: t.Duration = setting(900.0, "A VM that has not joined this long after its order is deleted.")
    max_machine_age: t.Duration = setting(30 * 86400.0, "An older VM finishes its jobs and is replaced.")
    build_images: bool = setting(True, "Make an image for each elastic pool, so that its VMs need not install at boot.")
    maintenance_window: t.Weekly | None = setting(
        None, "When VMs are renewed and nodes updated, in UTC. Unset, at any time.", "Sat,Sun 02:00-06:00"
    )
    backup_every: t.Duration | None = setting(None, "The time between snapshots of the data volume. Unset, none.", "1d")
    backups_to_keep: t.Limit = setting(7, "How many of the snapshots that backup_every has made are kept.")

    budget: t.Amount | None = setting(
        None, "What all servers may cost, in core-hours unless pools have a cost. Unset, any amount.", 250000
    )
    budget_from: t.Day | None = setting(
        None, "The first day that counts against the budgets. Unset, all that is recorded counts.", "2027-01-01"
    )
    budget_until: t.Day | None = setting(
        None, "The budget must keep the standing servers up to the end of this day. Unset, it need not.", "2027-12-31"
    )
    standing_cost: t.Price = setting(1.0, "The price of one core of a master, schedd node or fixed agent for an hour.")
    user_budget: t.Amount | None = setting(
        None, "A user whose jobs have had so many core-hours starts no more. Unset, there is no limit.", 20000
    )
    user_budgets: t.Amounts = setting({}, "Another user_budget for the users whom it names.", {"ada": 50000})
    notify: t.Secret = setting(
        None,
        "The URLs of a mail server, of chat webhooks, or of both. Unset, no message is sent.",
        "smtp://mail.example.org?from=pool@example.org&to=operator@example.org",
    )
    notify_after: t.Duration = setting(900.0, "The operator is told of a problem once it has lasted for this long.")

    number_of_wn_instances: t.Count = setting(0, "Workers that stay up on an empty queue.")
    max_workers: t.Count = setting(5000, "The most workers at one time, retiring ones included.")
    worker_idle_timeout: t.Duration = setting(120.0, "A worker with no job for this long retires.")
    worker_orphan_timeout: t.Duration | None = setting(
        None, "A worker with no job for this long retires by itself. Unset, worker_idle_timeout plus 10m.", "30m"
    )
    worker_start_timeout: t.Duration = setting(900.0, "The time for a worker to join, its image pull included.")
    max_worker_age: t.Duration = setting(
        7 * 86400.0, "An older worker finishes its jobs and is replaced; on an elastic VM, only an idle one."
    )
    disruption_budget: t.Budget = setting("10%", "Busy workers, and VMs, that may retire for replacement at one time.")
    claim_timeout: t.Duration = setting(20.0, "Jobs that leave a fitting slot free for this long get no more workers.")
    job_lease: t.Duration = setting(1200.0, "How long a job outlives a silent schedd or agent.")
    starvation_timeout: t.Duration = setting(
        900.0, "In a full pool, a machine is emptied for large jobs that small ones have kept out for this long."
    )
    default_memory: t.Size | None = setting(
        None, "Memory for each core of a job that asks for none. Unset, a core's share of the smallest worker.", "2 GB"
    )
    max_cores_per_user: t.Limit | None = setting(None, "The most cores that one user's jobs hold. Unset, any.", 64)
    max_job_runtime: t.Duration | None = setting(None, "A job that runs for longer is held. Unset, none is.", "3d")

    shared_homes: bool = setting(True, "Whether workers mount homes_folder, and run each job as its owner.")
    homes_folder: t.SharedFolder | None = setting(
        None, "The users' homes, with their passwd lines in .accounts. A cluster and a local pool set it.", "/home"
    )
    shared_folders: t.SharedFolders = setting((), "Other folders that the schedd and every agent share.", ["/data"])
    container_jobs: bool = setting(False, "Run container jobs with Apptainer. It lifts the workers' seccomp filter.")
    object_storage: Endpoint | None = setting(None, "The S3 endpoint for jobs' s3:// URLs.", "https://s3.example.org")
    object_storage_region: t.Word = setting("us-east-1", "The region for which requests to it are signed.")
    object_storage_ca_certificate: Certificates | None = setting(None, "Its CA as PEM, if workers do not trust it.")
    extra_schedd_config: t.Knobs = setting("", "HTCondor configuration for the head node.", "MAX_JOBS_PER_OWNER = 5000")
    extra_worker_config: t.Knobs = setting("", "HTCondor configuration for workers.", "ENABLE_SSH_TO_JOB = false")

    worker_runtime: t.Runtime = at_start("docker", "docker, or process for workers with no isolation and no limits.")
    worker_image: t.Image = setting("htcondor/execute:25.13.2-el9", "Any image that has HTCondor and a shell.")
    packages: t.Packages = setting(
        (), "More packages for a stack's schedd node, and for the worker image that its agents make.", ["libgsl-dev"]
    )
    worker_image_pull: t.PullPolicy = setting("missing", "When to pull the image: missing, always or never.")
    registry_username: t.Text | None = setting(None, "The login at the image's registry.", "robot")
    registry_password: t.Secret = setting(None, "Its password or token.", "change-me")
    worker_volumes: t.Volumes = setting((), "Folders of the agent to mount in workers.", ["/data:/data:ro"])
    worker_environment: t.Environment = setting(
        {}, "Variables for workers and their jobs.", {"SITE_CACHE": "/data/cache"}
    )
    gpu_driver: t.GpuDriver = setting("nvidia", "nvidia passes GPUs through; none only hands out their names.")
    worker_dir: t.AbsolutePath = at_start("/var/lib/condor-mesos/workers", "Where agents keep their workers' files.")
    executor_command: t.Text = setting("condor-mesos-executor", "The shell command that starts the executor on agents.")

    cluster_name: t.Word = at_start("condor-mesos", "Names the framework, its ZooKeeper path and its containers.")
    cluster_document: t.AbsolutePath | None = at_start(
        None, "Where a master keeps what its stack tells it. Elastic pools need it.", "/etc/condor-mesos/node.json"
    )
    cluster_updates: dict[t.Word, t.Word] = setting(
        {}, "The nodes but for the agents. A stack with automatic_updates sets it.", {"schedd": "10.0.0.4"}
    )
    vm_provider: Literal["heat", "nova"] = at_start(
        "heat", "What makes the elastic VMs. A stack uses Heat, and a cluster with no stack uses Nova directly."
    )
    scheduler_name: t.Word = Field(
        default_factory=socket.gethostname,
        description="Unset, this host's name.",
        examples=["master-1"],
        json_schema_extra=NEEDS_RESTART,
    )
    zookeeper_hosts: t.Addresses = at_start(("127.0.0.1:2181",), "The ZooKeeper servers.")
    zookeeper_username: t.Word = at_start("condor-mesos", "The digest login at ZooKeeper.")
    zookeeper_password: t.Secret = at_start(
        None, "Its password. Unset, our nodes are open to every client.", "change-me"
    )
    zookeeper_session_timeout: t.Duration = at_start(10.0, "A silent leader loses its lock after this long.")
    mesos_masters: t.Addresses = at_start(("127.0.0.1:5050",), "The Mesos masters.")
    mesos_principal: t.Word = at_start("condor-mesos", "The login at Mesos.")
    mesos_secret: t.Secret = at_start(None, "Its secret. Unset, we do not log in.", "change-me")
    mesos_role: t.Word = at_start("condor", "The Mesos role, which no other framework should use.")
    mesos_user: t.Word = at_start("root", "The account on agents that runs the executor and may use Docker.")
    mesos_failover_timeout: t.Duration = at_start(
        365 * 86400.0, "Mesos ends the workers after this long with no leader."
    )
    condor_collector: t.Address = at_start("127.0.0.1:9618", "The HTCondor collector.")
    condor_trust_domain: t.Word = at_start("pool", "The pool's TRUST_DOMAIN.")
    condor_signing_key_file: t.AbsolutePath = at_start("/etc/condor/passwords.d/POOL", "The key that signs tokens.")
    consul_address: t.Address = setting("127.0.0.1:8500", "The Consul agent, as each Mesos agent reaches it.")
    consul_token: t.Secret = setting(None, "A token that may write the workers' service.", "change-me")
    consul_service: t.Word = setting("condor-worker", "The name under which workers register.")

    api_host: t.Word = at_start("127.0.0.1", "The address on which the HTTP API listens.")
    api_port: t.Port = at_start(8080, "Its port.")
    api_urls: t.Urls = setting((), "Where commands look for the leader. Unset, api_host.", ["http://10.0.0.5:8080"])
    api_public_url: t.Url | None = setting(
        None, "Where users' browsers reach the dashboard. Unset, the first of api_urls.", "https://192.0.2.7:8443"
    )
    ledger_address: t.Address | None = setting(
        None, "Where the schedd node's ledger listens. A cluster and a local pool set it.", "10.0.0.4:31043"
    )
    marathon_username: t.Word = setting("admin", "The login at the API.")
    marathon_password: t.Secret = setting(None, "Its password. Unset, anyone may read and nobody change.", "change-me")
    log_level: t.LogLevel = setting("info", "debug, info, warning or error.")
    log_format: t.LogFormat = setting("text", "text or json.")

    @field_validator("notify", mode="before")
    @classmethod
    def _can_be_sent_to(cls, given: Any) -> Any:
        urls = " ".join(map(str, given)) if isinstance(given, list) else given
        for url in urls.split() if isinstance(urls, str) else ():
            notify.channel(url)
        return urls or None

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
        if self.budget_until and self.budget is None:
            faults.append("budget_until needs budget; set that too")
        if self.budget_until and self.budget_from and self.budget_until < self.budget_from:
            faults.append("budget_until is before budget_from; correct one of them")
        if self.number_of_wn_instances > self.max_workers:
            faults.append("number_of_wn_instances exceeds max_workers; lower the first or raise the second")
        faults += [
            f"the pool {name} has a flavor, so its name must start with a letter"
            for name in self.elastic_pools
            if not name[0].isalpha()
        ]
        if (most := sum(pool.max for pool in self.elastic_pools.values())) > self.most_vms:
            holder = "stack" if self.vm_provider == "heat" else "cluster"
            faults.append(
                f"the pools' max add up to {most:,} VMs, and one {holder} holds {self.most_vms:,}; "
                "lower them, and use larger flavors for more cores"
            )
        if faults:
            raise ValueError("\n".join(faults))
        return self

    @property
    def most_vms(self) -> int:
        return MAX_MACHINES if self.vm_provider == "heat" else MAX_NOVA_MACHINES

    @property
    def elastic_pools(self) -> dict[str, Pool]:
        return {name: pool for name, pool in self.pools.items() if pool.flavor}

    @property
    def budget_start(self) -> float:
        return start_of(self.budget_from) if self.budget_from else 0

    @property
    def budget_end(self) -> float | None:
        return start_of(self.budget_until) + DAY if self.budget_until else None

    @property
    def notify_urls(self) -> tuple[str, ...]:
        return tuple(self.notify.get_secret_value().split()) if self.notify else ()

    @property
    def idle_factor(self) -> float:
        """By how much `eagerness` lengthens the time for which an empty VM is kept."""
        steps = self.eagerness - USUAL_EAGERNESS
        return float((1.8 if steps > 0 else 2) ** steps)

    @property
    def spare_factor(self) -> float:
        """By how much it enlarges the spare. That grows more slowly, since it orders VMs that no job needs yet."""
        return float(1.2 ** (self.eagerness - USUAL_EAGERNESS))

    @property
    def shares_files(self) -> bool:
        return self.shared_homes and bool(self.homes_folder)

    @property
    def shared_volumes(self) -> list[str]:
        """Each shared folder as `path on the agent:path everywhere else`."""
        folders = [*([self.homes_folder] if self.shared_homes and self.homes_folder else []), *self.shared_folders]
        return [folder if ":" in folder else f"{folder}:{folder}" for folder in folders]

    @property
    def shared_paths(self) -> list[str]:
        return [volume.partition(":")[2] for volume in self.shared_volumes]

    @property
    def orphan_timeout(self) -> float:
        return self.worker_orphan_timeout or self.worker_idle_timeout + ORPHAN_GRACE

    @property
    def mesos_login(self) -> tuple[str, str] | None:
        return (self.mesos_principal, self.mesos_secret.get_secret_value()) if self.mesos_secret else None

    @property
    def api_login(self) -> tuple[str, str] | None:
        return (self.marathon_username, self.marathon_password.get_secret_value()) if self.marathon_password else None

    def job_rule(self, pool: str, gpus: float) -> str:
        """What a job must meet to run in this pool, on a machine with so many GPUs. Empty if any job may."""
        own = self.pools.get(pool)
        takes = own.takes or ("gpu" if gpus else "all") if own and own.flavor else "all"
        return {"all": "", "gpu": GPU_JOBS}.get(takes, takes)

    def shape_of(self, pool: str) -> WorkerShape:
        """The pool's own values over the general ones."""
        own = self.pools.get(pool, Pool())
        values = {key: getattr(own if key in own.model_fields_set else self, key) for key in WorkerShape.model_fields}
        attributes = self.worker_attributes | own.worker_attributes
        if own.flavor:
            attributes["Preemptible"] = own.preemptible
        return WorkerShape.model_validate(values | {"worker_attributes": attributes})
