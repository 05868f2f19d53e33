"""Makes the test cloud, for a while, as restrictive as some research clouds are."""

import contextlib

from tests.cluster.rig.plane import config
from tests.cluster.rig.plane.layout import HOSTS, PORTS


@contextlib.contextmanager
def no_heat(cloud):
    keystone = cloud.connect("admin").identity
    keystone.update_service(service := keystone.find_service("orchestration"), is_enabled=False)
    try:
        yield
    finally:
        keystone.update_service(service.id, is_enabled=True)


@contextlib.contextmanager
def no_router(cloud):
    neutron, project = cloud.connect("admin").network, cloud.connect().current_project_id
    before = neutron.get_quota(project).routers
    neutron.update_quota(project, routers=0, force=True)
    try:
        yield
    finally:
        neutron.update_quota(project, routers=before)


@contextlib.contextmanager
def compute_quota(cloud, **limits):
    nova, path = cloud.connect("admin").compute, f"/os-quota-sets/{cloud.connect().current_project_id}"
    before = nova.get(path).json()["quota_set"]
    nova.put(path, json={"quota_set": limits}, raise_exc=True)
    try:
        yield
    finally:
        nova.put(path, json={"quota_set": {name: before[name] for name in limits}})


@contextlib.contextmanager
def zones(cloud):
    """No host is left in the zone in which Cinder makes a volume that names none."""
    nova = cloud.connect("admin").compute
    with contextlib.ExitStack() as undo:
        for zone, hosts in zip(config.ZONES, (HOSTS[:1], HOSTS[1:]), strict=True):
            undo.callback(nova.delete_aggregate, aggregate := nova.create_aggregate(name=zone, availability_zone=zone))
            for host in hosts:
                nova.add_host_to_aggregate(aggregate, host)
                undo.callback(nova.remove_host_from_aggregate, aggregate, host)
        yield


def secured(url):
    for port in PORTS.values():
        url = url.replace(f":{port}", f":{port + config.TLS_OFFSET}")
    return url.replace("http:", "https:")


@contextlib.contextmanager
def tls(cloud):
    """The public endpoints get TLS. Yields a login's variables. Heat still names Keystone's plain address to nodes."""
    keystone = cloud.connect("admin").identity
    with contextlib.ExitStack() as undo:
        for endpoint in [*keystone.endpoints(interface="public")]:
            undo.callback(keystone.update_endpoint, endpoint.id, url=endpoint.url)
            keystone.update_endpoint(endpoint.id, url=secured(endpoint.url))
        yield {"OS_AUTH_URL": secured(config.AUTH_URL), "OS_CACERT": str(cloud.folder / config.AUTHORITY)}
