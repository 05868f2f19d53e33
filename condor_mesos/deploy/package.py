"""The part of this installation that nodes run, as a wheel that rides in the stack. No release on PyPI is needed.

It is written here because the same code must give the same bytes, and they must be few. The `wheel` library stamps its
record with the time of day, and `distlib` compresses each file, which makes the packed wheel half as large again.
"""

import ast
import base64
import functools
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
    *("cli/care.py", "cli/local.py", "cli/simulate.py", "cli/stack.py", "cli/terraform.py"),
    *("cloud/data_volume.py", "cloud/nova/leftovers.py", "cloud/power.py"),
    *("deploy/*", "heat/*", "local/*", "simulate/*", "terraform/*"),
)
KEPT = ("heat/requirements.lock", "heat/templates/bootstrap.py")
# These keep their prose, since users read their docstrings.
WHOLE = ("cli/*", "report/models.py")
# The Debian packages that only the local pool's worker image holds.
LOCAL_PINS = re.compile(rb"(?m)^.* image\n")
# By a file's suffix, the lines that hold only a comment.
REMARKS = dict.fromkeys((".sh", ".conf"), rb"(?m)^ *#( .*)?\n") | {".js": rb"(?m)^ *// .*\n"}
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


@functools.cache
def without_signature_types(source: bytes) -> bytes:
    """Only a decorator could read the types of a function's arguments and result, so the other functions lose them."""
    lines, cuts = source.split(b"\n"), []
    for function in ast.walk(ast.parse(source)):
        if isinstance(function, ast.FunctionDef) and not function.decorator_list:
            arguments = (one for one in ast.walk(function.args) if isinstance(one, ast.arg))
            for lead, kind in [*((b": ", one.annotation) for one in arguments), (b" -> ", function.returns)]:
                if kind and kind.lineno == kind.end_lineno and lines[kind.lineno - 1][: kind.col_offset].endswith(lead):
                    cuts.append((kind.lineno - 1, kind.col_offset - len(lead), kind.end_col_offset))
    for line, start, end in sorted(cuts, reverse=True):
        lines[line] = lines[line][:start] + lines[line][end:]
    return b"\n".join(lines)


@functools.cache
def narrowed(source: bytes) -> bytes:
    """One space stands for each level of indentation, except within a string."""
    strings = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant | ast.JoinedStr))
    within = {line for string in strings for line in range(string.lineno, string.end_lineno or 0)}
    return b"\n".join(
        line if number in within else re.sub(rb"^(    )+", lambda indent: indent[0][::4], line)
        for number, line in enumerate(source.split(b"\n"))
    )


def compact(source: bytes) -> bytes:
    return narrowed(without_signature_types(without_prose(source)))


def shortened(file: Path) -> bytes:
    content, name = file.read_bytes(), file.relative_to(ROOT).as_posix()
    if name in KEPT:  # Nodes hand these on as files.
        return content
    if file.suffix == ".py":
        return narrowed(content) if any(fnmatchcase(name, whole) for whole in WHOLE) else compact(content)
    if file.suffix in REMARKS:
        return re.sub(REMARKS[file.suffix], b"", content)
    return LOCAL_PINS.sub(b"", content) if file.suffix == ".lock" else content


def sources() -> Iterator[tuple[str, bytes]]:
    """The name in the wheel and the content of each file that nodes get. Files of one kind compress better together."""
    for file in sorted(filter(is_shipped, installed_files()), key=lambda file: file.suffix):
        yield file.relative_to(ROOT.parent).as_posix(), shortened(file)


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
    # pip lists each file that it installs by itself, and xz checks the whole wheel, so the record can be bare.
    record = f"{stem}.dist-info/RECORD"
    files[record] = f"{record},,\n".encode()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(zipfile.ZipInfo(name), content)
    return f"{stem}-py3-none-any.whl", archive.getvalue()


def text() -> str:
    """The content of package.txt. xz over the whole wheel takes half the room of zip's own compression."""
    name, content = wheel()
    return f"{name}\n{base64.b64encode(lzma.compress(content, filters=COMPRESSION)).decode()}\n"
