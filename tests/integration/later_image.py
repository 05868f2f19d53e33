"""A worker image as unlike the local pool's as HTCondor's own is: release 25, in EL9's folders, with bash as `sh`."""

import io
import re
import tarfile

from condor_mesos.errors import InstallError
from condor_mesos.software import archive, cache, debian, image

REVISION = "1"
# The rest of what it needs is in the local image. No registry that the tests can reach has the daemons for EL9.
PACKAGES = [
    debian.Package(
        "forky",
        "condor",
        "25.14.1+dfsg-1",
        "pool/main/c/condor/condor_25.14.1+dfsg-1_amd64.deb",
        "019eed5c5ced8a95baf852353c35a0430d505142e48c5ca0c5168054f6a8901d",
    ),
    debian.Package(
        "forky",
        "libpcre2-8-0",
        "10.48-3.1",
        "pool/main/p/pcre2/libpcre2-8-0_10.48-3.1_amd64.deb",
        "4f717024358d04c0b9ad7583f470fc639b1c4fd92d34b5ec4355c307cd5b37de",
    ),
]
REPLACED = re.compile(r".*(condor|libclassad|libpcre2-8)|usr/bin/sh$")


def root_file_system():
    """A tar file for `docker import`."""
    component = cache.Component("worker-image-25", [REVISION, image.component().key, *debian.pins(PACKAGES)], build)
    cache.ensure(image.component())
    cache.ensure(component)
    return component.folder / image.FILE_NAME


def fetch(package):
    """Debian's testing suite keeps only its latest release, and any of those will do."""
    try:
        return debian.fetch(package)
    except InstallError:
        return debian.fetch(debian.Package.from_stanza(package.suite, debian.index(package.suite)[package.name]))


def build(folder):
    with tarfile.open(image.component().folder / image.FILE_NAME) as base:
        entries = {member.name: (member, content(base, member)) for member in base if not REPLACED.match(member.name)}
    for package in PACKAGES:
        with archive.open_deb(fetch(package)) as files:
            for member in files:
                member.name = re.sub(r"^usr/lib/condor\b", "usr/lib64/condor", archive.inside(member.name))
                if not (image.LEFT_OUT.match(member.name) or debian.DOCUMENTATION.match(member.name)):
                    entries[member.name] = member, content(files, member)
    with tarfile.open(folder / image.FILE_NAME, "w", format=tarfile.GNU_FORMAT) as result:
        for member, data in (*entries.values(), image.link("usr/bin/sh", "bash")):
            result.addfile(member, io.BytesIO(data))


def content(tar, member):
    return tar.extractfile(member).read() if member.isfile() else b""
