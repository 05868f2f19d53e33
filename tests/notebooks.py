"""A notebook as its user meets it: the printed ssh line, and a tab. A local pool's test and a cluster's share it."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import requests

from condor_mesos.software import cache, conda
from condor_mesos.software.download import download
from condor_mesos.software.parallel import in_parallel
from tests.cluster.rig.mirror import Mirror
from tests.harness import wait_for

EXAMPLE = Path(__file__).parents[1] / "examples/notebook"
PINS = conda.pins(Path(__file__).with_name("jupyterlab.lock"))
PATIENCE = 120_000


def channel():
    """A folder with as much of conda-forge as the pins name, so that the default installation finds only those."""

    def build(folder):
        def fetch(pin):
            url, _, sha256 = pin.partition("#")
            (file := folder / urlsplit(url).path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(download(url, sha256), file)
            return f"{file.as_uri()}#{sha256}"

        conda.create(prefix := folder / "env", [*in_parallel(fetch, PINS)], "--offline", "--no-pyc")
        records = [json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json")]
        keys = ("name", "version", "build", "build_number", "depends", "noarch", "sha256", "size", "subdir")
        for subdir in folder.glob("conda-forge/*"):
            index = {"info": {"subdir": subdir.name}, "packages": {}, "packages.conda": {}}
            for record in (one for one in records if (subdir / one["fn"]).exists()):
                kind = "packages.conda" if record["fn"].endswith(".conda") else "packages"
                index[kind][record["fn"]] = {key: record[key] for key in keys if key in record}
            (subdir / "repodata.json").write_text(json.dumps(index))
        shutil.rmtree(prefix)

    cache.ensure(component := cache.Component("jupyterlab-channel", PINS, build))
    return component.folder


@contextlib.contextmanager
def mirror(folder, address="127.0.0.1"):
    """Yields the line for a .condarc. A stack's `mirror` reaches micromamba through the same setting."""
    with Mirror(folder, address).serving() as server:
        yield f"channel_alias: {server.url}\n"


def lines(printed):
    """The ssh line's words, and the address."""
    return shlex.split(re.search(r"(?m)^  (ssh .*)$", printed)[1]), re.search(r"(?m)^  (http://.*)$", printed)[1]


def call(url, path, method="GET", token=None, **options):
    """Unless it is given another token, it sends that of the address."""
    base, _, own = url.partition("/lab?token=")
    with requests.Session() as http:
        http.trust_env, http.headers["Authorization"] = False, f"token {own if token is None else token}"
        return http.request(method, f"{base}/{path}", timeout=60, **options)


@contextlib.contextmanager
def tunnel(command, url):
    def is_open():
        assert ssh.poll() is None, ssh.stderr.read()
        with contextlib.suppress(requests.ConnectionError):
            return call(url, "api").ok

    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as ssh:
        try:
            wait_for(is_open)
            yield
        finally:
            ssh.kill()


def run_example(browser, url):
    """Opens the address, and from there the example in the user's home. Returns the tab, and what the cell printed."""
    tab = browser.new_page()
    tab.set_default_timeout(PATIENCE)
    tab.goto(url)
    for name in ("notebook", "where.ipynb"):
        tab.locator(".jp-DirListing-itemText").get_by_text(name, exact=True).dblclick()
    tab.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
    tab.locator(".jp-CodeCell .cm-content").click()
    tab.keyboard.press("Shift+Enter")
    return tab, tab.locator(".jp-OutputArea-output").inner_text().strip()
