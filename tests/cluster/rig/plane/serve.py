"""Runs one real OpenStack service, API and back end together: `python -m plane.serve NAME`.

RPC uses oslo.messaging's in-process transport, so no message broker is needed.
"""

import ast
import gc
import os
import sys
import threading
import traceback
from importlib import import_module

from cheroot.ssl.builtin import BuiltinSSLAdapter
from cheroot.wsgi import Server

from . import config, launch
from .layout import ADDRESS, HOME, PORTS


def serialize_parsing():
    """`ast.parse` is not thread-safe in Python 3.11: "AST constructor recursion depth mismatch"."""
    parse, lock = ast.parse, threading.RLock()

    def parse_alone(*arguments, **options):
        with lock:
            return parse(*arguments, **options)

    ast.parse = parse_alone


def use_threads():
    from oslo_service import backend

    backend.init_backend(backend.BackendType.THREADING)


def listen(app, name):
    """The time-out is long, since closing an idle connection races with the client's next request."""
    tally = os.open(HOME / config.REQUESTS, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def counting(*request):
        os.write(tally, b".")
        return app(*request)

    secure = Server((ADDRESS, PORTS[name] + config.TLS_OFFSET), counting, request_queue_size=512, timeout=1800)
    secure.ssl_adapter = BuiltinSSLAdapter(str(HOME / config.CERTIFICATE), None)
    threading.Thread(target=secure.start, daemon=True).start()
    Server((ADDRESS, PORTS[name]), counting, numthreads=48, request_queue_size=512, timeout=1800).start()


def keystone():
    os.environ["OS_KEYSTONE_CONFIG_FILES"] = str(config.path("keystone"))
    return import_module("keystone.wsgi.api").application


def placement():
    os.environ["OS_PLACEMENT_CONFIG_DIR"] = str(HOME / "etc")
    return import_module("placement.wsgi.api").application


def glance():
    os.environ["OS_GLANCE_CONFIG_DIR"] = str(HOME / "etc")
    sys.argv[1:] = []
    return import_module("glance.wsgi.api").application


def heat():
    use_threads()
    app = import_module("heat.api.openstack.wsgi").init_application()
    import_module("heat.engine.service").EngineService("heat", "engine").start()
    cfn = import_module("heat.common.config").load_paste_app("heat-api-cfn")
    threading.Thread(target=listen, args=(cfn, "cfn"), daemon=True).start()
    return app


def neutron():
    use_threads()
    os.environ["OS_NEUTRON_CONFIG_FILES"] = str(config.path("neutron"))
    app = import_module("neutron.wsgi.api").application
    from neutron_lib import context
    from neutron_lib.plugins import directory

    # An agent's row is all that the openvswitch driver needs to bind a port.
    for host in config.hosts():
        agent = {
            "agent_type": "Open vSwitch agent",
            "binary": "neutron-openvswitch-agent",
            "host": host,
            "topic": "N/A",
            "configurations": {"tunnel_types": ["vxlan"], "bridge_mappings": {}},
        }
        directory.get_plugin().create_or_update_agent(context.get_admin_context(), agent)
    return app


def nova():
    os.environ["OS_NOVA_CONFIG_FILES"] = f"{sys.prefix}/etc/nova/api-paste.ini;{config.path('nova')}"
    app = import_module("nova.wsgi.osapi_compute").application
    from nova import context, service
    from nova.objects import host_mapping

    from . import nova_driver

    nova_driver.install()
    (HOME / "state/compute_id").write_text("00000000-0000-4000-8000-000000000000")  # Nova restarts only with one.
    launch.wait_until(lambda: launch.listens("keystone") and launch.listens("placement"), "Keystone or Placement")
    service.Service.create(binary="nova-conductor", topic="conductor").start()
    for host in config.hosts():
        service.Service.create(host=host, binary="nova-compute", topic="compute", topic_alt="compute-alt").start()
    host_mapping.discover_hosts(context.get_admin_context())
    service.Service.create(binary="nova-scheduler", topic="scheduler").start()
    return app


def cinder():
    os.environ["OS_CINDER_DISABLE_EVENTLET_PATCHING"] = "1"
    import_module("cinder.monkey_patch").patch()
    app = import_module("cinder.wsgi.wsgi").initialize_application()
    from cinder import service

    service.Service.create(binary="cinder-scheduler").start()
    for backend in ("folders", *config.ZONES):
        service.Service.create(host=f"cinder@{backend}", service_name=backend, binary="cinder-volume").start()
    return app


def main(name):
    sys.argv = [name, "--config-file", str(config.path(name))]
    os.environ["REQUESTS_CA_BUNDLE"] = str(HOME / config.AUTHORITY)
    serialize_parsing()
    # What a service loads at its start stays for good, and the collector need not look through it.
    gc.disable()
    app = {load.__name__: load for load in (keystone, placement, glance, heat, neutron, nova, cinder)}[name]()
    gc.freeze()
    gc.enable()
    listen(app, name)


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except BaseException:
        traceback.print_exc()
        os._exit(1)  # The service's threads would keep a failed start alive.
