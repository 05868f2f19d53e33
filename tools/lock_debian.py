"""Pins the local pool's Debian packages to their current versions: `python tools/lock_debian.py`."""

from collections import defaultdict
from dataclasses import dataclass

from condor_mesos.software import debian


@dataclass(frozen=True)
class Group:
    """Packages, with all that they depend on. The search stops at the names in `without`."""

    packages: str
    without: str = ""


# Only maintainer scripts use these, and none is run.
SETUP_ONLY = "adduser debconf dpkg gcc-12-base gcc-14-base init-system-helpers openssl"

# For HTCondor's Python bindings, Perl scripts and web pages.
CONDOR_EXTRAS = (
    "condor-upgrade-checks libboost-python1.83.0 libboost-python1.83.0-py313 libdate-manip-perl libjs-bootstrap "
    "libjs-jquery libpython3.13 libsasl2-modules-db net-tools perl python3-cryptography python3-requests"
)

SUITES = {
    "trixie": {
        "compiler": Group(
            "g++-14-x86-64-linux-gnu binutils-x86-64-linux-gnu",
            without="binutils-common gcc-14-x86-64-linux-gnu libasan8 libatomic1 libc-dev-bin libcrypt-dev libgomp1 "
            "libhwasan0 libitm1 liblsan0 libquadmath0 libtsan2 libubsan1 rpcsvc-proto",
        ),
        "condor": Group("condor patchelf", without=f"{CONDOR_EXTRAS} python3"),
        "image": Group(
            "base-files bash ca-certificates condor coreutils dash findutils grep gzip hostname mawk procps python3 "
            "openssh-server sed tar util-linux",
            without=f"{CONDOR_EXTRAS} awk libpam-modules libpam-runtime lsb-base passwd runit-helper systemd "
            "tzdata ucf",
        ),
        "java": Group(
            "openjdk-21-jre-headless patchelf",
            without="ca-certificates-java java-common libjpeg62-turbo liblcms2-2 libnss3 libpcsclite1 util-linux",
        ),
        "mesos": Group(
            "libsasl2-2 libsasl2-modules libstdc++6 zlib1g", without="libsasl2-modules-db openssl-provider-legacy"
        ),
        "patchelf": Group("patchelf"),
        "zookeeper": Group(
            "libzookeeper-java",
            without="junit4 libcommons-cli-java libcommons-parent-java libfindbugs-annotations-java libguava-java "
            "libjackson2-annotations-java libjackson2-core-java libjackson2-databind-java libjetty9-extra-java "
            "libjetty9-java liblog4j1.2-java libnetty-java libnetty-tcnative-java libsnappy-jni",
        ),
    },
    "bookworm": {
        "docker": Group("docker.io", without="dmsetup iptables libc6 libgcc-s1 lsb-base"),
    },
}


def dependencies(stanza: debian.Stanza) -> list[str]:
    """The first choice of each dependency, without its version or architecture."""
    clauses = f"{stanza.get('Pre-Depends', '')},{stanza.get('Depends', '')}".split(",")
    return [clause.split()[0].partition(":")[0] for clause in clauses if clause.strip()]


def closure(group: Group, index: dict[str, debian.Stanza]) -> set[str]:
    skipped = {*SETUP_ONLY.split(), *group.without.split()}
    found: set[str] = set()
    pending = group.packages.split()
    while pending:
        name = pending.pop()
        if name not in index:
            raise SystemExit(f"{name} is virtual or gone: list it under `without`, and add what provides it.")
        found.add(name)
        pending += set(dependencies(index[name])) - found - skipped
    return found


def lock(suite: str, groups: dict[str, Group]) -> str:
    index = debian.index(suite)
    membership = defaultdict(list)
    for label, group in groups.items():
        for name in closure(group, index):
            membership[name].append(label)
    lines = ["# Written by tools/lock_debian.py. Columns: name, version, pool path, sha256, groups."]
    for name, labels in sorted(membership.items()):
        package = debian.Package.from_stanza(suite, index[name])
        lines.append(f"{name} {package.version} {package.path} {package.sha256} {','.join(labels)}")
    return "\n".join(lines) + "\n"


def main() -> None:
    for suite, groups in SUITES.items():
        (debian.LOCK_FOLDER / f"{suite}.lock").write_text(lock(suite, groups))


if __name__ == "__main__":
    main()
