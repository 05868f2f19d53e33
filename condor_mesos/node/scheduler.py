"""The settings of a cluster's schedulers, and of the commands on its schedd node."""

from collections.abc import Mapping
from typing import Any

from condor_mesos.errors import SettingsError
from condor_mesos.node import cvmfs, ports, storage
from condor_mesos.node.document import FILE, Document
from condor_mesos.settings import Settings
from condor_mesos.settings import file as settings_file

SIGNING_KEY = "/etc/condor-mesos/POOL"
EXECUTOR = "/opt/condor-mesos/venv/bin/condor-mesos-executor"
WIRING = (
    "zookeeper_",
    "mesos_",
    "condor_",
    "consul_",
    "api_",
    "cluster_",
    "ledger_",
    "marathon_",
    "scheduler_name",
    "executor_command",
    "shared_folders",
    "homes_folder",
    "vm_provider",
)


def chosen(parameters: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """What the user set: in parameters of their own, or else in the parameter `settings`."""
    if wired := [key for key in more if key.startswith(WIRING)]:
        raise SettingsError(f"The stack sets {wired[0]} itself. Remove it from the parameter `settings`.")
    if twice := [key for key in more if key in parameters]:
        raise SettingsError(f"{twice[0]} is a parameter of its own. Move it out of the parameter `settings`.")
    return {**more, **{key: value for key, value in parameters.items() if value not in (None, "")}}


def shared_values(document: Document) -> dict[str, Any]:
    """Docker would start no worker that had two volumes at /project, so the operator's own wins."""
    values = document.shares.settings()
    if document.has_project and document.shares.shared_homes:
        own = {key: value for key, value in document.more_settings.items() if key == "worker_volumes"}
        if not storage.volumes_take_project(settings_file.validate(own).worker_volumes):
            values["shared_folders"].append(storage.PROJECT_IN_WORKERS)
    return values


def schedd_values(document: Document) -> dict[str, Any]:
    """While a cluster is upgraded, its templates may name settings that this release lacks."""
    known = {key: value for key, value in document.settings.items() if key in Settings.model_fields}
    return chosen(known, document.more_settings) | {
        **shared_values(document),
        "condor_collector": f"{document.network.schedd}:{ports.CONDOR}",
        "condor_signing_key_file": SIGNING_KEY,
        "api_urls": [f"http://{master}:{ports.API}" for master in document.network.masters],
        "api_public_url": f"https://{document.network.public}:{ports.DASHBOARD}",
        "ledger_address": f"{document.network.schedd}:{ports.LEDGER}",
    }


def master_values(document: Document, address: str) -> dict[str, Any]:
    values = schedd_values(document) | ({"vm_provider": document.stack.provider} if document.stack else {})
    if document.automatic_updates:
        values["cluster_updates"] = document.network.names()
    volumes = settings_file.validate(values).worker_volumes
    return values | {
        "api_host": address,
        "cluster_document": str(FILE),
        "zookeeper_hosts": [f"{master}:{ports.ZOOKEEPER}" for master in document.network.masters],
        "zookeeper_password": document.secret("zookeeper"),
        "mesos_masters": [f"{master}:{ports.MESOS_MASTER}" for master in document.network.masters],
        "mesos_secret": document.secret("framework"),
        "consul_token": document.token("consul_member", "workers"),
        "executor_command": EXECUTOR,
        "worker_volumes": [*volumes, *([cvmfs.MOUNT] if document.cvmfs.repositories else [])],
    }
