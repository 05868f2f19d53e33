"""A worker as a Mesos task."""

from collections.abc import Mapping

from condor_mesos.condor.tokens import Signer
from condor_mesos.executor.spec import NODE_IMAGE, Spec
from condor_mesos.mesos import resources
from condor_mesos.mesos.subscription import Json
from condor_mesos.node.condor import ACCOUNTS, worker_config
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Worker
from condor_mesos.scheduler.workers.offers import Offers
from condor_mesos.settings import Settings

SHUTDOWN_GRACE = {"nanoseconds": 30 * 10**9}  # When Mesos ends an executor, an idle worker is removed within this.


def launch(
    worker: Worker,
    offers: Offers,
    settings: Settings,
    signer: Signer,
    attributes: Mapping[str, object] | None = None,
    reuses_claims: bool = False,
) -> Json:
    username, password = settings.registry_username, settings.registry_password
    spec = common_spec(worker, settings)._replace(
        cpus=int(worker.size.cpus),
        memory=int(worker.size.memory),
        disk=int(worker.size.disk),
        reuses_claims=reuses_claims,
        devices=worker.gpu_ids if settings.gpu_driver == "nvidia" else (),
        config=worker_config(settings, worker, offers.address(worker.agent_id), attributes),
        token=signer.for_worker(worker.name),
        image=settings.worker_image,
        pull="never" if settings.worker_image == NODE_IMAGE else settings.worker_image_pull,
        registry_login=(username, password.get_secret_value()) if username and password else None,
        volumes=settings.worker_volumes,
        shared=tuple(settings.shared_volumes),
        accounts=f"{settings.shared_paths[0]}/{ACCOUNTS}" if settings.shares_files else "",
        containers=settings.container_jobs,
        gang_address=offers.address(worker.agent_id) if worker.gang else "",
        infiniband=worker.pool in settings.pools and settings.pools[worker.pool].vnic_type != "normal",
        environment=tuple(settings.worker_environment.items()),
    )
    named = worker.gpu_ids if offers.named_gpus(worker.agent_id) else ()
    return task(worker, resources.request(worker.reserved, named), spec)


def sweep(worker: Worker, reserved: Resources, settings: Settings) -> Json:
    return task(worker, resources.request(reserved), common_spec(worker, settings)._replace(sweep=True))


def common_spec(worker: Worker, settings: Settings) -> Spec:
    return Spec(
        name=worker.name,
        cluster=settings.cluster_name,
        worker_dir=settings.worker_dir,
        runtime=settings.worker_runtime,
        consul_address=settings.consul_address,
        consul_token=settings.consul_token.get_secret_value() if settings.consul_token else None,
        consul_service=settings.consul_service,
    )


def task(worker: Worker, reserved: list[Json], spec: Spec) -> Json:
    return {
        "name": worker.name,
        "task_id": {"value": worker.task_id},
        "agent_id": {"value": worker.agent_id},
        "resources": reserved,
        "data": spec.encode(),
    }


def under_one_executor(tasks: list[Json], settings: Settings) -> list[Json]:
    """Starting an executor costs half as much CPU time as starting a worker, so those that start together share one."""
    executor = {
        "executor_id": tasks[0]["task_id"],
        "command": {"value": f"exec {settings.executor_command}"},
        "shutdown_grace_period": SHUTDOWN_GRACE,
    }
    return [task | {"executor": executor} for task in tasks]
