"""The vendors' repositories, as signed mocks, resolved by real apt against Debian's real index.

apt and dpkg work in a folder of their own, and apt only simulates each install. No cloud is needed.
"""

import contextlib
import hashlib
import lzma
import platform
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

from condor_mesos.errors import SetupError
from condor_mesos.node.sources import Software
from condor_mesos.provision import apt, gpu, host, software
from condor_mesos.software import debian, download

VENDORS = yaml.safe_load(Path(__file__).with_name("vendors.yaml").read_text())
FOLDERS = ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "etc/apt/sources.list.d", "var/lib/apt/lists/partial")
CONFIG = """Dir "{root}/";
Dir::State::status "{root}/var/lib/dpkg/status";
APT::Get::Simulate "true";
APT::Sandbox::User "root";
Acquire::Languages "none";
"""
INSTALLED = (
    "Package: {}\nStatus: install ok installed\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n\n"
)
KERNEL = "6.0.0-cloud-amd64"
MOCK = "mock"
ASKED_FOR = ("libsasl2-modules", "libcurl4", "libcurl4t64")  # By the product itself, beside the vendors' packages.
NAMES = re.compile(r"(?:^|[,|])\s*([a-z0-9][a-z0-9.+-]+)")


def debian_index(codename):
    """Debian's entries for all that the mocks can lead to. apt would take seconds to read the rest, at each update."""
    url = f"{debian.mirror()}/dists/{codename}/main/binary-amd64/Packages.xz"
    entries = defaultdict(list)
    for entry in lzma.decompress(download.read(url)).decode().strip().split("\n\n"):
        provided = entry.partition("\nProvides:")[2].partition("\n")[0]
        for name in (entry.split(maxsplit=2)[1], *NAMES.findall(provided)):
            entries[name].append(entry)
    mocks = [item for vendor in VENDORS.values() for packages in vendor.values() for item in packages.items()]
    waiting = [*ASKED_FOR, *(name for own, facts in mocks for name in (own, *NAMES.findall(facts.get("depends", ""))))]
    kept = set()
    while waiting:
        for entry in entries.pop(waiting.pop(), ()):
            kept.add(entry)
            waiting += NAMES.findall(",".join(re.findall(r"\n(?:Pre-)?Depends:(.*)", entry)))
    return "".join(f"{entry}\n\n" for entry in sorted(kept))


@pytest.fixture(scope="module")
def gpg():
    """Runs gpg with the repositories' key. The folder has a short name, since it holds the agent's socket."""
    with tempfile.TemporaryDirectory() as home:

        def run(*arguments):
            command = ["gpg", f"--homedir={home}", "--batch", "--passphrase=", *arguments]
            return subprocess.run(command, check=True, capture_output=True, text=True).stdout

        try:
            run("--quick-generate-key", "vendor", "ed25519", "sign", "never")
            yield run
        finally:
            subprocess.run(["gpgconf", f"--homedir={home}", "--kill", "all"], check=True)


class Node:
    """A machine with nothing installed but gpg and its kernel's headers."""

    def __init__(self, root, codename, gpg):
        self.root, self.codename, self.gpg, self.output = root, codename, gpg, ""
        for folder in (*FOLDERS, "var/cache/apt/archives/partial", "var/lib/dpkg/updates"):
            (root / folder).mkdir(parents=True)
        (root / "apt.conf").write_text(CONFIG.format(root=root))
        (root / "var/lib/dpkg/status").write_text("".join(map(INSTALLED.format, ("gpg", f"linux-headers-{KERNEL}"))))
        # Debian and the vendors have the same host here, which is none, as they would behind one mirror.
        folder = self.repository(debian_index(codename), f"Origin: Debian\nCodename: {codename}")
        (root / "etc/apt/sources.list").write_text(f"deb [signed-by={folder}/key.asc] file:{folder} ./\n")

    def repository(self, index, identity):
        (folder := Path(tempfile.mkdtemp(dir=self.root))).joinpath("Packages").write_bytes(content := index.encode())
        checksum = f"SHA256:\n {hashlib.sha256(content).hexdigest()} {len(content)} Packages"
        (folder / "Release").write_text(f"{identity}\nDate: Thu, 01 Jan 2026 00:00:00 UTC\n{checksum}\n")
        self.gpg("--clearsign", f"--output={folder}/InRelease", folder / "Release")
        self.gpg("--armor", f"--output={folder}/key.asc", "--export")
        return folder

    def write(self, path, content, *_):
        (path := self.root / Path(path).relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def publish(self, name, packages=None):
        """Makes the vendor's repository, and returns its entry for `package_sources`."""
        packages = packages or VENDORS[name]["all"] | VENDORS[name].get(self.codename, {})
        index = "".join(
            f"Package: {package}\nVersion: {version}\nArchitecture: amd64\nFilename: {package}_{version}.deb\nSize: 1\n"
            + (f"Depends: {facts['depends'].replace('VERSION', version)}\n\n" if "depends" in facts else "\n")
            for package, facts in packages.items()
            for version in facts["versions"]
        )
        folder = self.repository(index, f"Label: {MOCK}")
        return {"repository": f"file:{folder} ./", "key_url": f"file://{folder}/key.asc"}

    def from_vendors(self):
        """The versions that apt would have installed from the mocks."""
        return dict(re.findall(rf"^Inst (\S+) \((\S+) {MOCK}\b", self.output, re.MULTILINE))

    def vendor_files(self):
        return [*self.root.glob("etc/apt/sources.list.d/*"), *self.root.glob("etc/apt/preferences.d/*")]


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, gpg):
    """They are shared, so that each system's index is downloaded once."""
    return {codename: Node(tmp_path_factory.mktemp(codename), codename, gpg) for codename in ("bookworm", "trixie")}


@pytest.fixture(params=["bookworm", "trixie"])
def node(request, nodes, monkeypatch):
    node, attempt = nodes[request.param], host.attempt

    def recorded(*command):
        result = attempt(*command)
        if command[: len(apt.APT)] == apt.APT:
            node.output += result.stdout
        return result

    release = {"ID": "debian", "VERSION_CODENAME": node.codename, "PRETTY_NAME": node.codename}
    monkeypatch.setenv("APT_CONFIG", str(node.root / "apt.conf"))
    monkeypatch.setenv("DPKG_ADMINDIR", str(node.root / "var/lib/dpkg"))
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: release)
    monkeypatch.setattr(platform, "release", lambda: KERNEL)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setattr(apt, "services_held", contextlib.nullcontext)
    monkeypatch.setattr(host, "attempt", recorded)
    monkeypatch.setattr(host, "write", lambda path, *rest: node.write(str(path).removeprefix(str(node.root)), *rest))
    monkeypatch.setattr(gpu, "ROOT", node.root)
    monkeypatch.setattr(gpu, "INSTALLING", node.root / "installing")
    yield node
    node.output = ""
    apt.update_once.cache_clear()
    for file in node.vendor_files():
        file.unlink()


on_debian_12 = pytest.mark.parametrize("node", ["bookworm"], indirect=True)


def vendors(**sources):
    return Software(
        mesos_source="clusterd", condor_source="htcondor", consul_source="hashicorp", package_sources=sources
    )


def test_clusterd_installs_from_a_repository_that_the_user_names(node):
    software.install_mesos(vendors(clusterd=node.publish("clusterd")))
    version = {"bookworm": "1.11.0-0.9.0.debian12", "trixie": "1.11.0-0.9.0.debian13"}[node.codename]
    assert node.from_vendors() == {"aventer-mesos": version}


def test_htcondor_gets_its_own_pelican_and_not_debians_blog_generator(node):
    software.install_condor(vendors(htcondor=node.publish("htcondor")))
    version = {"bookworm": "25.0.13-1+deb12", "trixie": "25.0.13-1+deb13"}[node.codename]
    assert node.from_vendors() == {"condor": version, "pelican": "7.26.0-1", "pelican-osdf-compat": "7.26.0-1"}


def test_consul_is_of_the_pinned_series(node):
    software.install_consul(vendors(hashicorp=node.publish("hashicorp")))
    assert node.from_vendors() == {"consul": "2.0.2-1"}


def test_cvmfs_gets_the_libraries_of_its_own_version(node):
    software.install_cvmfs(vendors(cvmfs=node.publish("cvmfs")))
    assert node.from_vendors() == {"cvmfs": "2.13.3", "cvmfs-libs": "2.13.3", "cvmfs-config-default": "2.2-1"}


def test_the_gpu_driver_gets_nvidias_dkms_only_where_debians_is_too_old(node):
    software.install_gpu_support(vendors(cuda=node.publish("cuda"), nvidia=node.publish("nvidia")))
    version, dkms = {"bookworm": ("580.95.05-1", {"dkms": "3.4.3-1"}), "trixie": ("595.91.07-1", {})}[node.codename]
    driver = dict.fromkeys(VENDORS["cuda"][node.codename], version)
    toolkit = dict.fromkeys((name for name in VENDORS["nvidia"]["all"] if "nvidia" in name), "1.20.1-1")
    assert node.from_vendors() == driver | dkms | toolkit


@on_debian_12
@pytest.mark.parametrize(
    ("consul", "message"),
    [
        ({"versions": ["1.9.0-1", "1.22.0-1"]}, r"no consul of version 2\.0\.\*\. Its newest is 1\.22\.0-1"),
        ({"versions": ["2.0.2-1"], "depends": "libc6 (>= 99)"}, r"consul : Depends: libc6 \(>= 99\)"),
    ],
    ids=["version", "dependency"],
)
def test_a_repository_that_cannot_serve_is_explained_and_taken_out_again(node, consul, message):
    with pytest.raises(SetupError, match=rf"(?s){message}.*consul_source: legacy"):
        software.install_consul(vendors(hashicorp=node.publish("hashicorp", {"consul": consul})))
    assert node.vendor_files() == []
