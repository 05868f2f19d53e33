"""Horizon with heat-dashboard, from PyPI, in front of a test cloud."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

from condor_mesos.software.cache import Component, ensure, scratch
from tests import browser

from . import software, system
from .plane.control import RigError
from .plane.layout import AUTH_URL

LOCK, SERVER = (Path(__file__).with_name(name) for name in ("horizon.lock", "horizon_server.py"))
ENVIRONMENT = {"LANG": "C.UTF-8", "DJANGO_SETTINGS_MODULE": "openstack_dashboard.settings"}
# The server is one process, so its sessions need no memcached. Styles are compiled once, and for only one theme.
SETTINGS = f"""
DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1"]
SECRET_KEY = "only for tests"
OPENSTACK_KEYSTONE_URL = {AUTH_URL!r}
CACHES = {{"default": {{"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}}}
COMPRESS_OFFLINE = True
AVAILABLE_THEMES = [("default", "Default", "themes/default")]
"""


def prepare():
    """Installs Horizon and a browser. Call it before entering a cloud's hub, which has no route out."""
    install()
    browser.program()


def install():
    """The virtual environment's Python."""
    ensure(component := Component("rig-horizon", [sys.version, sys.base_prefix, LOCK.read_text(), SETTINGS], _build))
    return component.folder / "venv/bin/python"


def _build(folder):
    log, python = folder / "build.log", folder / "venv/bin/python"
    system.run_logged(log, sys.executable, "-m", "venv", folder / "venv")
    with scratch(folder) as work:
        system.run_logged(log, python, "-m", "pip", "install", f"--target={work}", software.UV)
        options = ("--native-tls", "--no-config", "--no-deps", f"--cache-dir={work / 'cache'}", f"--python={python}")
        system.run_logged(log, *system.WITH_PARENT, work / "bin/uv", "pip", "install", *options, "-r", LOCK)
    (libraries,) = folder.glob("venv/lib/*/site-packages")
    plugin, local = libraries / "heat_dashboard", libraries / "openstack_dashboard/local"
    for file in (*plugin.glob("enabled/_1*.py"), *plugin.glob("local_settings.d/_1*.py")):
        (local / file.relative_to(plugin)).symlink_to(file)
    shutil.copytree(plugin / "conf", local.with_name("conf"), dirs_exist_ok=True)
    (local / "local_settings.d/_9999_test_cloud.py").write_text(SETTINGS)
    for command in (("collectstatic", "--noinput", "--link"), ("compress",)):
        system.run_logged(log, *system.WITH_PARENT, python, "-m", "django", *command, env=ENVIRONMENT)


@contextlib.contextmanager
def serving(cloud):
    """Yields its address, which is on the loopback of the cloud's hub."""
    log = cloud.folder / "log/horizon.log"
    command = [*system.WITH_PARENT, install(), "-P", SERVER]
    with cloud.enter(), log.open("w") as file:
        process = subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=file, text=True)
    with process:
        try:
            if not (port := process.stdout.readline().strip()):
                raise RigError(f"Horizon did not start. {system.tail(log)}")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
