"""Where things are inside a cloud. Each has its own network and mount namespaces, so these never differ."""

from pathlib import Path

HOME = Path("/run/cloud")
"""The cloud's folder, as its own processes see it."""
ADDRESS = "192.0.2.1"
FLOATING_GATEWAY, FLOATING_CIDR = "203.0.113.1", "203.0.113.0/24"
PORTS = {
    "db": 3306,
    "keystone": 5000,
    "heat": 8004,
    "cfn": 8000,
    "nova": 8774,
    "neutron": 9696,
    "glance": 9292,
    "placement": 8778,
    "cinder": 8776,
}
URLS = {name: f"http://{ADDRESS}:{port}" for name, port in PORTS.items()}
AUTH_URL = URLS["keystone"] + "/v3"
SERVICES = ("neutron", "keystone", "nova", "heat", "cinder", "glance", "placement")
HOSTS = ("host1", "host2", "host3")
SCHEDULER_HELD = "scheduler-held"  # While the cloud's folder has this file, Nova finds no server a host.
IMAGE_PROPERTY = "boots"


def login(user):
    return {
        "auth_url": AUTH_URL,
        "username": user,
        "password": user,
        "project_name": "admin" if user == "admin" else "demo",
        "user_domain_id": "default",
        "project_domain_id": "default",
    }
