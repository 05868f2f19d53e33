"""Reads Debian packages, and unpacks tar files without letting them write outside their folder."""

import io
import os
import posixpath
import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path

from condor_mesos.errors import InstallError

Filter = Callable[[str], object]
"""Takes a member's name, such as usr/bin/env, and says whether it is wanted."""

AR_MAGIC = b"!<arch>\n"
AR_HEADER_SIZE = 60


def open_deb(path: Path) -> tarfile.TarFile:
    """The files of a package, to be read in order. A .deb is an ar archive with a data.tar among its members."""
    with path.open("rb") as file:
        if file.read(len(AR_MAGIC)) == AR_MAGIC:
            while header := file.read(AR_HEADER_SIZE):
                size = int(header[48:58])
                if header.startswith(b"data.tar"):
                    return tarfile.open(fileobj=io.BytesIO(file.read(size)))
                file.seek(size + size % 2, os.SEEK_CUR)
    raise InstallError(f"{path} is not a Debian package. Check CONDOR_MESOS_DEBIAN_MIRROR.")


def inside(name: str) -> str:
    """A member's name in its shortest form, provided that it stays inside the archive."""
    short = posixpath.normpath(name)
    if short.startswith("/") or short.split("/")[0] == "..":
        raise _unsafe(name)
    return short


def extract(tar: tarfile.TarFile, root: Path, wanted: Filter) -> None:
    """Unpacks files and links, without owners or set-id bits. Absolute links are made to point below `root`."""
    root = root.resolve()
    for member in tar:
        name = inside(member.name)
        if member.isdir() or not wanted(name):
            continue
        path = _resolve(root, (root / name).parent, name) / posixpath.basename(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if member.issym():
            start = root if member.linkname.startswith("/") else path.parent
            target = _resolve(root, start / member.linkname.lstrip("/"), name)
            path.symlink_to(os.path.relpath(target, path.parent))
        elif (member.isfile() or member.islnk()) and (content := tar.extractfile(member)):
            with path.open("wb") as file:
                shutil.copyfileobj(content, file, 1 << 20)
            path.chmod(0o755 if member.mode & 0o100 else 0o644)
        else:
            raise _unsafe(name)


def _resolve(root: Path, path: Path, name: str) -> Path:
    if not (resolved := path.resolve()).is_relative_to(root):
        raise _unsafe(name)
    return resolved


def _unsafe(name: str) -> InstallError:
    return InstallError(f"Refusing to unpack {name}: it is a device, or leads out of its folder. Check your mirror.")
