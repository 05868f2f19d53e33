"""The worker image's root file system, copied from package to tar file so that an ordinary user can build it."""

import io
import re
import tarfile
from pathlib import Path

from . import archive, debian
from .cache import Component
from .parallel import in_parallel

REVISION = "1"
FILE_NAME = "rootfs.tar"

LEFT_OUT = re.compile(
    r"""
      usr/lib/x86_64-linux-gnu/gconv | usr/share/common-licenses
    | usr/lib/python3/dist-packages/ | usr/lib/libpyclassad | usr/libexec/condor/\w+_python  # HTCondor's bindings
    | .*blah | usr/sbin/\w*(gahp|GAHP)                                                       # Grid gateways
    | usr/s?bin/condor_(schedd|shadow|gridmanager|dagman|negotiator|collector|job_router)$   # The head node's daemons
    """,
    re.VERBOSE,
)
CERTIFICATES = "usr/share/ca-certificates/"
CERTIFICATE_BUNDLE = "etc/ssl/certs/ca-certificates.crt"

# What maintainer scripts, and packages that are left out, would have made.
LINKS = {
    "usr/bin/awk": "mawk",
    "usr/bin/which": "which.debianutils",
    "usr/lib/ssl/cert.pem": f"/{CERTIFICATE_BUNDLE}",
    "var/run": "../run",
}
FILES = {
    "etc/passwd": (
        "root:x:0:0:root:/root:/bin/bash\n"
        "condor:x:100:101:HTCondor:/var/lib/condor:/bin/false\n"
        "slot1_1:x:1000:1000:As in HTCondor's own image:/nonexistent:/bin/false\n"
        "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"
    ),
    "etc/group": "root:x:0:\ncondor:x:101:\nnogroup:x:65534:\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nprotocols: files\nservices: files\n",
}

Entry = tuple[tarfile.TarInfo, bytes]


def component() -> Component:
    recipe = [REVISION, LEFT_OUT.pattern, repr(LINKS), repr(FILES)]
    return Component("worker-image", [*recipe, *debian.pins(debian.group("image"))], _build)


def _build(folder: Path) -> None:
    entries = {entry[0].name: entry for package in in_parallel(_read, debian.group("image")) for entry in package}
    bundle = b"".join(content for name, (_, content) in entries.items() if name.startswith(CERTIFICATES))
    additions = [
        _file(CERTIFICATE_BUNDLE, bundle),
        *(_file(name, text.encode()) for name, text in FILES.items()),
        *(link(name, target) for name, target in LINKS.items()),
    ]
    entries |= {entry[0].name: entry for entry in additions}
    with tarfile.open(folder / FILE_NAME, "w", format=tarfile.GNU_FORMAT) as tar:
        for member, content in entries.values():
            member.uid = member.gid = 0
            member.uname = member.gname = "root"
            tar.addfile(member, io.BytesIO(content))


def _read(package: debian.Package) -> list[Entry]:
    entries = []
    with archive.open_deb(debian.fetch(package)) as tar:
        for member in tar:
            member.name = archive.inside(member.name)
            if not (LEFT_OUT.match(member.name) or debian.DOCUMENTATION.match(member.name)):
                content = tar.extractfile(member) if member.isfile() else None
                entries.append((member, content.read() if content else b""))
    return entries


def _file(name: str, content: bytes) -> Entry:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    return member, content


def link(name: str, target: str) -> Entry:
    member = tarfile.TarInfo(name)
    member.type, member.linkname = tarfile.SYMTYPE, target
    return member, b""
