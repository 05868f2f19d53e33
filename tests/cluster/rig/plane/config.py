"""The services' configuration. Policies and limits are OpenStack's defaults."""

import subprocess

from .layout import ADDRESS, AUTH_URL, HOME, HOSTS, PORTS, SERVICES, URLS

DATABASES = (*SERVICES, "nova_api", "nova_cell0")
LOGIN = {
    "auth_type": "password",
    "auth_url": AUTH_URL,
    "username": "admin",
    "password": "admin",
    "user_domain_id": "default",
}
SERVICE = LOGIN | {"project_name": "admin", "project_domain_id": "default"}
FOLDERS = {"volume_driver": "plane.cinder_driver.FolderDriver", "target_helper": "fake"}
NOVA_POLICY = "etc/nova-policy.yaml"  # In the cloud's folder. Nova reads it again whenever it is newer.
REQUESTS = "log/requests"  # It gets a byte for each request to a service, from another service too.
ZONES = ("north", "south")  # Cinder has these beside `nova`. A test that wants them in Nova makes aggregates.
# Each service also listens with TLS, this far above its port. The catalog has those addresses only if a test says so.
TLS_OFFSET, AUTHORITY, CERTIFICATE = 10_000, "etc/authority.pem", "etc/services.pem"
HOST_COUNT = "state/hosts"  # In the cloud's folder, if it is to have other than the usual number.
NEVER = 2_000_000
# No service dies alone here, so heartbeats and audits would only use the processor.
QUIET = {"report_interval": 3600, "service_down_time": NEVER}
MAKE_CERTIFICATES = f"""
new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
$new -subj /CN=authority -addext keyUsage=keyCertSign -keyout etc/authority.key -out {AUTHORITY}
$new -subj /CN=services -addext subjectAltName=IP:{ADDRESS} -addext basicConstraints=CA:FALSE \\
    -CA {AUTHORITY} -CAkey etc/authority.key -keyout - >{CERTIFICATE}
"""


def hosts():
    file = HOME / HOST_COUNT
    return [f"host{number + 1}" for number in range(int(file.read_text()))] if file.exists() else HOSTS


def database(name):
    return f"mysql+pymysql://root@127.0.0.1:{PORTS['db']}/{name}"


def path(name):
    return HOME / f"etc/{name}.conf"


def write(venv):
    (HOME / "etc").mkdir(exist_ok=True)
    for name, own in _own_sections(venv / "etc").items():
        common = {
            "DEFAULT": {"transport_url": "fake:/", "host": name, "state_path": HOME / "state"},
            "database": {"connection": database(name), "max_pool_size": 50},
            "oslo_concurrency": {"lock_path": HOME / "lock"},
            "keystone_authtoken": SERVICE
            | {"www_authenticate_uri": AUTH_URL, "interface": "public", "service_token_roles": "admin"},
        }
        lines = []
        for section in common | own:
            options = common.get(section, {}) | own.get(section, {})
            lines += [f"[{section}]", *(f"{key} = {value}" for key, value in options.items())]
        path(name).write_text("\n".join(lines) + "\n")
    (HOME / "etc/glance-api.conf").write_text(path("glance").read_text())
    subprocess.run(["sh", "-ec", MAKE_CERTIFICATES], cwd=HOME, check=True, capture_output=True)
    (HOME / NOVA_POLICY).write_text("{}")
    (HOME / "etc/init.sql").write_text(
        "".join(f"CREATE DATABASE IF NOT EXISTS {name} CHARACTER SET utf8;\n" for name in DATABASES)
    )


def _own_sections(etc):
    return {
        "keystone": {
            "identity": {"password_hash_rounds": 4},
            "cache": {"enabled": True, "backend": "dogpile.cache.memory_pickle"},
            "token": {"expiration": 86400},
            "fernet_tokens": {"key_repository": HOME / "state/fernet"},
            "fernet_receipts": {"key_repository": HOME / "state/fernet"},
            "credential": {"key_repository": HOME / "state/credential"},
        },
        "heat": {
            "DEFAULT": {
                "auth_encryption_key": "k" * 32,
                "stack_user_domain_name": "heat",
                "stack_domain_admin": "heat",
                "stack_domain_admin_password": "heat",
                "heat_metadata_server_url": URLS["cfn"],
                "heat_waitcondition_server_url": URLS["cfn"] + "/v1/waitcondition",
                "environment_dir": etc / "heat/environment.d",
                "template_dir": etc / "heat/templates",
            },
            "paste_deploy": {"api_paste_config": etc / "heat/api-paste.ini"},
            "trustee": LOGIN,
            "clients_keystone": {"auth_uri": URLS["keystone"]},
            "ec2authtoken": SERVICE | {"endpoint_override": URLS["keystone"]},
        },
        "nova": {
            "DEFAULT": QUIET
            | {
                "compute_driver": "fake.NodeDriver",
                "my_ip": ADDRESS,
                "cpu_allocation_ratio": 1,
                "update_resources_interval": 3600,
                "heal_instance_info_cache_interval": -1,
                "sync_power_state_interval": -1,
                "block_device_allocate_retries_interval": 1,
                "block_device_allocate_retries": 180,
            },
            "api_database": {"connection": database("nova_api"), "max_pool_size": 50},
            "oslo_policy": {"policy_file": HOME / NOVA_POLICY},
            "vnc": {"enabled": False},
            **dict.fromkeys(("placement", "neutron"), SERVICE),
            "cinder": SERVICE | {"cross_az_attach": False},
            "service_user": SERVICE | {"send_service_user_token": True},
        },
        "neutron": {
            "DEFAULT": {
                "core_plugin": "ml2",
                "service_plugins": "router",
                "api_paste_config": etc / "neutron/api-paste.ini",
                "notify_nova_on_port_status_changes": False,
                "notify_nova_on_port_data_changes": False,
                "dhcp_agent_notification": False,
                "rpc_workers": 0,
                "agent_down_time": NEVER,
            },
            "ml2": {
                "type_drivers": "flat,vxlan",
                "project_network_types": "vxlan",
                "mechanism_drivers": "openvswitch",
                "extension_drivers": "port_security",
            },
            "ml2_type_vxlan": {"vni_ranges": "1:100"},
        },
        "glance": {
            "DEFAULT": {"enabled_backends": "file:file"},
            "paste_deploy": {"flavor": "keystone", "config_file": etc / "glance/glance-api-paste.ini"},
            "glance_store": {"default_backend": "file"},
            "file": {"filesystem_store_datadir": HOME / "state/images"},
            "os_glance_staging_store": {"filesystem_store_datadir": HOME / "state/staging"},
            "os_glance_tasks_store": {"filesystem_store_datadir": HOME / "state/tasks"},
        },
        "placement": {"placement_database": {"connection": database("placement")}},
        "cinder": {
            "DEFAULT": QUIET
            | {
                "api_paste_config": etc / "cinder/api-paste.ini",
                "my_ip": ADDRESS,
                "enabled_backends": ",".join(("folders", *ZONES)),
                "scheduler_driver_init_wait_time": 1,
            },
            "folders": FOLDERS,
            **{zone: FOLDERS | {"backend_availability_zone": zone} for zone in ZONES},
            "nova": SERVICE,
        },
    }
