"""Headless Chromium and a server for it to visit. The integration tests and the benchmarks share them."""

import base64
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from waitress.server import create_server

from condor_mesos.software.cache import locked

PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
# Browsers trust loopback, and tell it more. By this name it is an ordinary server on plain HTTP.
PLAIN_HOST = "pool.test"
FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def program():
    """The one on PATH, or for root Debian's. Debian keeps only its newest, so it cannot be pinned."""
    with locked("chromium"):
        if not any(map(shutil.which, PROGRAMS)) and os.geteuid() == 0 and shutil.which("apt-get"):
            apt = ("apt-get", "-qq", "--option=DPkg::Lock::Timeout=300")
            packages = ("--no-install-recommends", "chromium-headless-shell", "fonts-liberation")
            subprocess.run([*apt, "update"], check=True)
            subprocess.run(
                [*apt, "install", *packages], check=True, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            )
    return next(filter(None, map(shutil.which, PROGRAMS)), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program(), args=FLAGS) as browser:
        yield browser


def logged_in(browser, login, **options):
    """A tab that sends this login with every request, and so sees no login page."""
    basic = base64.b64encode(":".join(login).encode()).decode()
    return browser.new_page(extra_http_headers={"Authorization": f"Basic {basic}"}, **options)


@contextmanager
def serving(app):
    """Yields its address."""
    server = create_server(app, host="127.0.0.1", port=0, threads=8, asyncore_loop_timeout=0.1)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.effective_port}"
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: server.asyncore.close_all(server._map))
        thread.join()


if __name__ == "__main__":
    program()
