"""Apache Mesos 1.11.0.

No distribution packages Mesos any more, but Apache's Python bindings on PyPI carry a library with the whole master
and agent in it. launcher.cpp supplies the missing main().
"""

import re
import tarfile
from collections import defaultdict
from pathlib import Path

from . import archive, debian, progress
from .cache import Component, scratch
from .compiler import Compiler
from .download import download, sha256_of
from .parallel import in_parallel
from .sysroot import Sysroot, run

REVISION = "1"
URL = (
    "https://files.pythonhosted.org/packages/95/df/63f5260be552ee9cc5b6ba34d86aba9af5a2ce66ae29bf0f5185a8bc2432/"
    "mesos.scheduler-1.11.0.linux-x86_64.tar.gz"
)
SHA256 = "1d376f20bca6d05ee8b90c1c123a452b28753497ccc2f1c80ea3ac94c12e8f6e"
LIBRARY = "usr/local/lib/python2.7/dist-packages/mesos/scheduler/_scheduler.so"
SOURCES = [Path(__file__).parent / name for name in ("launcher.cpp", "abi.h")]

RUNTIME_FILES = re.compile(r"usr/lib/x86_64-linux-gnu/([^/]+$|sasl2/libcrammd5)")
ABSENT_SYMBOLS = re.compile(r"@(OPENSSL|CURL)|^(_?Py|svn_|apr_)")
ABSENT_LIBRARIES = [
    "libapr-1.so.0",
    "libcrypto.so.1.0.0",
    "libcurl.so.4",
    "libssl.so.1.0.0",
    "libsvn_delta-1.so.1",
    "libsvn_subr-1.so.1",
]


def component() -> Component:
    packages = debian.group("mesos") + debian.group("compiler")
    return Component("mesos", [REVISION, SHA256, *map(sha256_of, SOURCES), *debian.pins(packages)], _build)


def environment(folder: Path) -> dict[str, str]:
    """Agents log in by CRAM-MD5, which is a SASL plug-in."""
    return {"SASL_PATH": str(Sysroot(folder).libraries / "sasl2")}


def _build(folder: Path) -> None:
    runtime = Sysroot(folder)
    library = runtime.libraries / "libmesos.so"
    with scratch(folder) as work:
        parts = [
            lambda: debian.unpack(debian.group("compiler"), work),
            lambda: debian.unpack(debian.group("mesos"), folder, RUNTIME_FILES.match),
            lambda: _unpack_library(work),
        ]
        in_parallel(lambda part: part(), parts)
        (work / LIBRARY).rename(library)
        with progress.row("  Compiling the Mesos launcher"):
            compiler = Compiler(Sysroot(work))
            _stand_in_for_absent_libraries(compiler, library, work)
            _build_launcher(compiler, runtime, work)
    run(folder / "bin/mesos-master", "--version")


def _unpack_library(work: Path) -> None:
    with tarfile.open(download(URL, SHA256)) as tar:
        archive.extract(tar, work, lambda name: name == LIBRARY)


def _stand_in_for_absent_libraries(compiler: Compiler, library: Path, work: Path) -> None:
    """The library also links Python 2, OpenSSL 1.0, curl, APR and Subversion, which plain-HTTP Mesos never calls.

    One generated library takes their place. Each of its functions prints its own name and aborts.
    """
    lines = ["#include <stdio.h>", "#include <stdlib.h>"]
    versions = defaultdict[str, str](str)
    for symbol in filter(ABSENT_SYMBOLS.search, compiler.undefined_symbols(library)):
        name, _, version = symbol.partition("@")
        lines.append(f'extern "C" void {name}() {{ fputs("mesos: {name} is not available\\n", stderr); abort(); }}')
        versions[version] += f"{name};"
    source, script = work / "absent.cpp", work / "absent.map"
    source.write_text("\n".join(lines))
    script.write_text("".join(f"{version} {{{names}}};\n" for version, names in versions.items() if version))
    compiler.link_library(library.with_name("libabsent.so"), compiler.compile(source), "--version-script", script)
    for name in ABSENT_LIBRARIES:
        library.with_name(name).symlink_to("libabsent.so")


def _build_launcher(compiler: Compiler, runtime: Sysroot, work: Path) -> None:
    script = work / "private.map"
    script.write_text("{ local: *; };")  # Exported, the launcher's inline functions would replace the library's.
    launcher = runtime.root / "bin/mesos-containerizer"
    launcher.parent.mkdir()
    compiler.link_program(launcher, runtime, compiler.compile(SOURCES[0]), "-lmesos", "--version-script", script)
    for name in ("mesos-master", "mesos-agent"):
        launcher.with_name(name).symlink_to(launcher.name)
