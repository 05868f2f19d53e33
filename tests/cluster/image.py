"""The nodes' image: the product's own install steps, run on a bare Debian as the guide says to prebuild one.

Their downloads fill a mirror, from which a stock image can later install with no route out.
CERN's repository is out of reach, so CVMFS comes from a signed repository made here, whose package stands in for it.
"""

import contextlib
import datetime
import hashlib
import json
import subprocess
import tempfile
from pathlib import Path

from condor_mesos.deploy import folder, package
from tests.cluster.rig import cloud, engine, images, mirror

INSTALLING = ("heat/templates/bootstrap.py", "heat/requirements.lock", "node/sources.py", "software/*.*")
INSTALLING += ("provision/apt.py", "provision/software.py", "provision/restarts.py", "provision/worker_image.py")
INSTALLING += ("provision/dependencies.py",)
FOR_TESTS = ("libgsl-dev", "needrestart")  # The mirror has these too, for `packages`.
MIRROR = "mirror"  # Its folder is beside the layer.
PREBUILD = f"""
python3 /mnt/bootstrap.py --image --mirror "$MIRROR" --cephfs --package-sources "$(cat /mnt/sources.json)"
apt-get --yes install --download-only --no-install-recommends {" ".join(FOR_TESTS)}
apt-get clean
curl -fsSo /dev/null "$MIRROR/deb.debian.org/debian/dists/trixie/InRelease"  # Needed once a pinned file is withdrawn.
rm /etc/apt/sources.list.d/condor-mesos-cvmfs.list*
DOCKER_HOST=unix:///media/docker.sock condor-mesos node make-image
"""
# It mounts nothing, but makes each configured repository's folder as autofs would.
CVMFS_CONFIG = """#!/bin/sh
. /etc/cvmfs/default.local
for name in $(echo "$CVMFS_REPOSITORIES" | tr , ' '); do
    mkdir -p "/cvmfs/$name" && echo "$CVMFS_HTTP_PROXY" >"/cvmfs/$name/proxy"
done
"""


def shell(script, cwd):
    return subprocess.run(["sh", "-ec", script], cwd=cwd, check=True, capture_output=True, text=True).stdout


def stand_in_repository(root):
    """It has a newer version than the pinned one too. Returns its key's fingerprint."""
    index = ""
    for version in ("2.1", "3.0"):
        control = f"Package: cvmfs\nVersion: {version}\nArchitecture: all\nMaintainer: tests\nDescription: A stand-in\n"
        images.write(root, {"build/DEBIAN/control": control, "build/usr/bin/cvmfs_config": CVMFS_CONFIG})
        shell(f"chmod -R 755 build; dpkg-deb --build build {version}.deb; rm -r build", root)
        content = (root / f"{version}.deb").read_bytes()
        index += f"{control}Filename: {version}.deb\nSize: {len(content)}\nSHA256: {sha256(content)}\n\n"
    release = f"Date: Thu, 01 Jan 2026 00:00:00 UTC\nSHA256:\n {sha256(index.encode())} {len(index)} Packages\n"
    images.write(root, {"Packages": index, "Release": release})
    script = """export GNUPGHOME=$(mktemp -d); trap 'gpgconf --kill all; rm -r $GNUPGHOME' EXIT
        gpg --batch --passphrase '' --quick-generate-key tests ed25519 sign never
        gpg --clearsign --output InRelease Release; gpg --armor --output key.asc --export
        gpg --list-keys --with-colons | awk -F: '$1 == "fpr" {print $10}'"""
    return shell(script, root).strip()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@contextlib.contextmanager
def mirror_and_docker(layer_folder):
    with mirror.Filling(layer_folder / MIRROR).serving() as filling, engine.for_prebuild(layer_folder) as socket:
        yield {socket: "/media/docker.sock"}, {"MIRROR": filling.url}


def prebuilt():
    """It is made anew every few days, since apt refuses an index of security updates that is a week old."""
    cloud.prepare()
    files = [Path(__file__), *(file for pattern in INSTALLING for file in sorted(package.ROOT.glob(pattern)))]
    with tempfile.TemporaryDirectory() as temporary:
        (given := Path(temporary)).chmod(0o755)
        folder.write(given, "minimal", {})
        fingerprint = stand_in_repository(given / "apt")
        source = {"repository": "file:/mnt/apt ./", "key_url": "file:///mnt/apt/key.asc", "fingerprint": fingerprint}
        (given / "sources.json").write_text(json.dumps({"cvmfs": source}))
        key = sha256(b"".join(map(Path.read_bytes, files))), datetime.date.today().toordinal() // 3
        return images.derive("node", key, PREBUILD, {given: "/mnt"}, beside=mirror_and_docker)


if __name__ == "__main__":
    print(prebuilt())
