"""Consul's configuration, and the token that workers register with."""

from pathlib import Path

from consul import Consul


def server_config(
    data: Path, name: str, address: str, ports: dict[str, int], admin_token: str, gossip_key: str
) -> object:
    return {
        "server": True,
        "bootstrap_expect": 1,
        "node_name": name,
        "data_dir": str(data),
        "bind_addr": address,
        "client_addr": address,
        "ports": {"dns": -1, "serf_wan": -1, "grpc": -1, **ports},
        "encrypt": gossip_key,
        "disable_update_check": True,
        "disable_host_node_id": True,
        "performance": {"raft_multiplier": 1},
        # Later releases call `master` `initial_management`, and still accept this name.
        "acl": {"enabled": True, "default_policy": "deny", "tokens": {"master": admin_token, "agent": admin_token}},
    }


def grant_workers(admin: Consul, service: str, token: str) -> None:
    """Make `token` good for the workers' service and nothing else."""
    name = "condor-mesos-workers"
    if any(known["Description"] == name for known in admin.acl.token.list()):
        return
    rules = {"service": {service: {"policy": "write"}}, "node_prefix": {"": {"policy": "read"}}}
    policies = [policy for policy in admin.acl.policy.list() if policy["Name"] == name]
    policy = policies[0] if policies else admin.acl.policy.create(name, rules=rules)
    admin.acl.token.create(secret_id=token, policies_id=[policy["ID"]], description=name)
