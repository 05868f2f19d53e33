"""The part of this installation that nodes run, as a wheel that rides in the stack. No release on PyPI is needed.

It is written here because the same code must give the same bytes, and they must be few. The `wheel` library stamps its
record with the time of day, and `distlib` compresses each file, which makes the packed wheel half as large again.
"""

import base64
import functools
import hashlib
import io
import lzma
import os
import re
import tokenize
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path

import condor_mesos

ROOT = Path(condor_mesos.__file__).parent
WHEEL = "Wheel-Version: 1.0\nGenerator: condor-mesos\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
LOCK = ROOT / "heat/requirements.lock"
# These are patterns for paths below ROOT. A file goes to the nodes unless it matches LEFT_OUT and not KEPT.
LEFT_OUT = (
    *("cli/local.py", "cli/simulate.py", "cli/stack.py", "cli/terraform.py"),
    *("cloud/data_volume.py", "cloud/nova/leftovers.py"),
    *("deploy/*", "heat/*", "local/*", "simulate/*", "terraform/*"),
)
KEPT = ("heat/requirements.lock", "heat/templates/bootstrap.py")
# These are shipped as they are: users read their docstrings, or they are handed on as files.
WHOLE = ("cli/*", "heat/*", "report/models.py")
# Text has no alignment for the compressor to use, so `pb` is 0.
COMPRESSION = [{"id": lzma.FILTER_LZMA2, "preset": 6 | lzma.PRESET_EXTREME, "pb": 0}]


def installed_files() -> Iterator[Path]:
    """Every file of this installation. In a checkout, two of the folders are links."""
    for folder, _, names in sorted(os.walk(ROOT, followlinks=True)):
        if Path(folder).name != "__pycache__":
            yield from (Path(folder, name) for name in sorted(names))


def is_shipped(file: Path) -> bool:
    name = file.relative_to(ROOT).as_posix()
    return any(fnmatchcase(name, kept) for kept in KEPT) or not any(fnmatchcase(name, left) for left in LEFT_OUT)


@functools.cache
def without_prose(source: bytes) -> bytes:
    """Comments and docstrings would fill a fifth of the one-file template. Every line keeps its number."""
    lines, begins_statement = source.decode().split("\n"), True
    for kind, text, (first, column), (last, end), _ in tokenize.tokenize(io.BytesIO(source).readline):
        if kind == tokenize.COMMENT:
            lines[first - 1] = lines[first - 1][: len(lines[first - 1]) - len(text)].rstrip()
        elif begins_statement and text.startswith('"""') and not lines[last - 1][end:]:
            lines[first - 1 : last] = [lines[first - 1][:column] + '""', *[""] * (last - first)]
        if kind not in (tokenize.COMMENT, tokenize.NL):
            begins_statement = kind in (tokenize.ENCODING, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)
    return "\n".join(lines).encode()


def sources() -> Iterator[tuple[str, bytes]]:
    """The name in the wheel and the content of each file that nodes get."""
    for file in filter(is_shipped, installed_files()):
        whole = file.suffix != ".py" or any(fnmatchcase(file.relative_to(ROOT).as_posix(), name) for name in WHOLE)
        yield file.relative_to(ROOT.parent).as_posix(), file.read_bytes() if whole else without_prose(file.read_bytes())


def library_name(requirement: str) -> str:
    """The name at the start of a requirement or a pin, in the form in which pip compares names."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def requirements() -> list[str]:
    """Nodes install only those of our libraries that their lock file names."""
    locked = set(map(library_name, LOCK.read_text().splitlines()))
    declared = metadata.requires("condor-mesos") or []
    return [line for line in declared if "extra ==" not in line and library_name(line) in locked]


def wheel() -> tuple[str, bytes]:
    """Its name and content, which is the same for the same code."""
    own = metadata.distribution("condor-mesos")
    stem = f"condor_mesos-{own.version}"
    heading = f"Metadata-Version: 2.1\nName: condor-mesos\nVersion: {own.version}\n"
    needs = "".join(f"Requires-Dist: {line}\n" for line in requirements())
    scripts = "".join(f"{point.name} = {point.value}\n" for point in own.entry_points)
    files = dict(sources()) | {
        f"{stem}.dist-info/METADATA": (heading + needs).encode(),
        f"{stem}.dist-info/WHEEL": WHEEL.encode(),
        f"{stem}.dist-info/entry_points.txt": f"[console_scripts]\n{scripts}".encode(),
    }
    record = "".join(f"{name},sha256={digest(content)},{len(content)}\n" for name, content in files.items())
    files[f"{stem}.dist-info/RECORD"] = f"{record}{stem}.dist-info/RECORD,,\n".encode()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(zipfile.ZipInfo(name), content)
    return f"{stem}-py3-none-any.whl", archive.getvalue()


def digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def text() -> str:
    """The content of package.txt. xz over the whole wheel takes half the room of zip's own compression."""
    name, content = wheel()
    return f"{name}\n{base64.b64encode(lzma.compress(content, filters=COMPRESSION)).decode()}\n"
