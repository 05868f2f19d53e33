"""The documents of a released stack: the release's template, filled in as Heat would with made-up resources."""

import functools

import yaml
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from condor_mesos.deploy import folder, parameters

ROLES = ("master", "agent", "schedd", "balancer")
ID = "997263da-7d89-41b5-9695-5ffe6e48193a"
KEY = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32)).public_key()
LEAST = {"ssh_key_name": "laptop", "server_image": "noble"}
MOST = LEAST | {
    "admin_user": "operator",
    "marathon_username": "ops",
    "marathon_password": "pä:ss",
    "subnet": "inner",
    "floating_ip": True,
    "root_only_addresses": ["192.0.2.0/24", "2001:db8::/32"],
    "availability_zone": "north",
    "tags": ["physics"],
    "data_volume_id": ID,
    "cpu_x_wn": "2",
    "ram_x_wn": "4 GB",
    "docker_cpu_x_wn": "1.98",
    "docker_ram_x_wn": "4000",
    "number_of_wn_instances": 3,
    "max_workers": "100",
    "worker_idle_timeout": "5m",
    "job_lease": "30m",
    "worker_image": "registry.example.org/worker:1",
    "settings": {"worker_attributes": {"Site": "north", "Rack": 7}, "log_level": "debug"},
    "shared_mounts": {"/data": "nfs.example.org:/data", "/ceph": {"type": "ceph", "source": "m:/", "secret": "QQ=="}},
    "container_jobs": True,
    "max_cores_per_user": "64",
    "max_job_runtime": "3d",
    "extra_schedd_config": "MAX_JOBS_PER_OWNER = 5000",
    "extra_worker_config": "ENABLE_SSH_TO_JOB = false",
    "pools": {"cpu": {"flavor": "m1.large", "max": 20, "bootstrap": "echo é"}},
    "application_credential_id": "credential-id",
    "application_credential_secret": "credential-secret",
    "cvmfs_repositories": ["sft.cern.ch"],
    "ams_default_squid": "squid.example.org",
    "ams_default_squid_port": "3129",
    "ams_use_local_squid": True,
    "ams_repo_repository_name": "own.example.org",
    "ams_repo_server_url": "http://cvmfs.example.org/@fqrn@",
    "ams_repo_http_proxy": "DIRECT",
    "ams_repo_public_key_path": "/etc/cvmfs/keys/own.pub",
    "ams_repo_public_key": KEY.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode(),
    "ams_repo_public_key_url": "https://cvmfs.example.org/own.pub",
    "mesos_source": "apache",
    "condor_source": "debian",
    "consul_source": "legacy",
    "package_sources": {"cvmfs": {"repository": "https://m.example.org/apt noble main", "version": "2.13.*"}},
    "package_url": f"https://m.example.org/condor_mesos-0.1.0-py3-none-any.whl#sha256={'0' * 64}",
    "pip_index_url": "https://m.example.org/simple",
}
LOGIN = {"auth_url": "https://cloud.invalid/v3", "user_id": "user", "password": "secret", "project_id": "project"}
ATTRIBUTES = {
    "code": {"os_collect_config": {"heat": LOGIN | {"stack_id": f"pool/{ID}", "resource_name": "code"}}},
    "reports": {"signal": '{"user_id": "reporter", "password": "another secret"}'},
    "addresses": {
        "value": {
            "cidr": ["10.42.0.0/22"],
            "schedd": ["10.42.0.9"],
            "masters": ["10.42.0.1", "10.42.0.2", "10.42.0.3"],
            "balancers": ["10.42.0.7", "10.42.0.8"],
        }
    },
    "virtual_address": {"value": "10.42.0.6"},
    "public_ip": {"floating_ip_address": "192.0.2.1"},
    "schedd-port": {"network_id": "network-id"},
}


@functools.cache
def template():
    return yaml.load((folder.TEMPLATES / folder.ROOT_TEMPLATE).read_text(), yaml.CSafeLoader)


def evaluate(node, values):
    """Only the functions that the release's documents and their conditions use."""
    match node:
        case {"get_param": name}:
            return values[name]
        case {"get_resource": name}:
            return f"{name}-id"
        case {"get_attr": [name, "value"]} if name.endswith("_secret"):
            return f"value-of-{name}"
        case {"get_attr": path}:
            return functools.reduce(lambda found, key: found[key], path, ATTRIBUTES)
        case {"if": [condition, yes, no]}:
            return evaluate(yes if evaluate(template()["conditions"][condition], values) else no, values)
        case {"equals": [left, right]}:
            return evaluate(left, values) == evaluate(right, values)
        case {"not": condition}:
            return not evaluate(condition, values)
        case dict():
            return {key: evaluate(item, values) for key, item in node.items()}
        case list():
            return [evaluate(item, values) for item in node]
    return node


def document(role, given):
    assert given.keys() <= template()["parameters"].keys()
    values = parameters.with_defaults(given, template()["parameters"]) | {"OS::stack_name": "pool", "OS::stack_id": ID}
    return evaluate(template()["resources"][f"{role}_document"]["metadata"], values)
