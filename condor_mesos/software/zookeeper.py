"""ZooKeeper from Debian's jars, and a Java runtime for hosts that have none."""

import re
import shutil
from pathlib import Path

from . import debian
from .cache import Component, Program
from .sysroot import Sysroot, run

REVISION = "1"
JAVA_HOME = "usr/lib/jvm/java-21-openjdk-amd64"
JAVA_FILES = re.compile(r"etc/java-|usr/bin/patchelf|usr/lib/jvm/|usr/lib/x86_64-linux-gnu/[^/]+$")

# zookeeper.jar comes last: its manifest names jars in the host's /usr/share/java, which must not win over these.
JARS = [
    "commons-io",
    "metrics-core",
    "slf4j-api",
    "slf4j-simple",
    "snappy-java",
    "zookeeper-jute",
    "zookeeper",
]


def component() -> Component:
    return Component("zookeeper", [REVISION, *JARS, *debian.pins(debian.group("zookeeper"))], _build)


def java() -> Program:
    if found := shutil.which("java"):
        return Program(Path(found).absolute())
    runtime = Component("java", [REVISION, *debian.pins(debian.group("java"))], _build_java)
    return Program(runtime.folder / JAVA_HOME / "bin/java", [runtime])


def command(java: Path, folder: Path) -> list[str]:
    return [
        str(java),
        *("-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
        "-Dzookeeper.admin.enableServer=false",
        *("-cp", ":".join(f"{folder}/usr/share/java/{jar}.jar" for jar in JARS)),
        "org.apache.zookeeper.server.quorum.QuorumPeerMain",
    ]


def _build(folder: Path) -> None:
    wanted = re.compile(rf"usr/share/java/({'|'.join(JARS)})(-[\d.]+)?\.jar")
    debian.unpack(debian.group("zookeeper"), folder, wanted.fullmatch)


def _build_java(folder: Path) -> None:
    debian.unpack(debian.group("java"), folder, JAVA_FILES.match)
    home = folder / JAVA_HOME
    Sysroot(folder).adopt([home / "bin/java", home / "lib/jspawnhelper"], home / "lib")
    run(home / "bin/java", "-XX:-UsePerfData", "-version")
