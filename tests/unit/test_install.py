"""The installer, against a loopback server that plays Debian's mirror and HashiCorp's."""

import hashlib
import io
import lzma
import os
import platform
import signal
import subprocess
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from condor_mesos.errors import InstallError
from condor_mesos.local import install
from condor_mesos.software import archive, consul, debian, image, progress
from condor_mesos.software.cache import Component, ensure
from condor_mesos.software.download import download
from condor_mesos.software.parallel import in_parallel

DEADLINE_SECONDS = 30


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def member(name, kind=tarfile.REGTYPE, **attributes):
    info = tarfile.TarInfo(name)
    info.type = kind
    for key, value in attributes.items():
        setattr(info, key, value)
    return info


def symlink(name, target):
    return member(name, tarfile.SYMTYPE, linkname=str(target))


def tar_of(*members, content=b"data"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for info in members:
            info.size = len(content) if info.isfile() else 0
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def deb_of(data):
    parts = {"debian-binary": b"2.0\n", "control.tar.gz": b"odd", "data.tar.gz": data}
    return b"!<arch>\n" + b"".join(
        f"{name:48}{len(part):<10}`\n".encode() + part + b"\n" * (len(part) % 2) for name, part in parts.items()
    )


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        content = self.server.files.get(self.path)
        if content is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:1] if len(self.server.asked) <= self.server.answers_to_cut else content)

    def log_message(self, *_):
        pass


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.asked, self.answers_to_cut = {}, [], 0

    def serve(self, path, content):
        self.files[f"/{path}"] = content
        return f"{self.url}/{path}"

    def publish(self, name, version, *members):
        """By default the package has one file, which holds its version."""
        deb = deb_of(tar_of(*members or [member(f"./usr/bin/{name}")], content=version.encode()))
        package = debian.Package("trixie", name, version, f"pool/{name}_{version}.deb", sha256(deb))
        self.serve(package.path, deb)
        stanza = f"Package: {name}\nVersion: {version}\nFilename: {package.path}\nSHA256: {package.sha256}\n\n"
        self.serve("dists/trixie/main/binary-amd64/Packages.xz", lzma.compress(stanza.encode(), preset=0))
        return package

    def withdrawn(self, name, version):
        package = self.publish(name, version)
        del self.files[f"/{package.path}"]
        return package


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CONDOR_MESOS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        monkeypatch.setenv("CONDOR_MESOS_DEBIAN_MIRROR", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()
    debian._read_index.cache_clear()


def component(pin="1", build=lambda folder: (folder / "whole").touch()):
    return Component("thing", [pin], build)


def never(_):
    pytest.fail("built again")


class TestCache:
    def test_location(self, cache, tmp_path, monkeypatch):
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
        assert install.cache_dir() == cache
        monkeypatch.delenv("CONDOR_MESOS_CACHE")
        assert install.cache_dir() == tmp_path / "xdg/condor-mesos"
        monkeypatch.delenv("XDG_CACHE_HOME")
        assert install.cache_dir() == tmp_path / ".cache/condor-mesos"

    def test_second_install_is_silent_and_builds_nothing(self, capsys):
        ensure(component())
        assert "Installed thing" in capsys.readouterr().err
        ensure(component(build=never))
        assert capsys.readouterr() == ("", "")

    def test_new_pin_leaves_the_old_folder_to_running_pools(self):
        ensure(component("1"))
        assert not component("2").is_installed()
        ensure(component("2"))
        assert component("1").is_installed()

    def test_moved_cache_is_not_trusted(self, cache, monkeypatch):
        ensure(component())
        monkeypatch.setenv("CONDOR_MESOS_CACHE", str(cache.rename(cache.with_name("moved"))))
        assert not component().is_installed()

    @pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
    def test_interrupted_install_ends_at_once_and_is_done_again(self, interruption):
        script = """if True:
            import platform, signal, threading
            from condor_mesos.software.cache import Component, ensure
            def build(folder):
                (folder / "half").touch()
                print("building", flush=True)
                threading.Event().wait()
            signal.signal(signal.SIGINT, signal.default_int_handler)
            platform.machine = lambda: "x86_64"
            ensure(Component("thing", ["1"], build))
        """
        with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
            try:
                assert child.stdout.readline() == b"building\n"
                child.send_signal(interruption)
                child.wait(DEADLINE_SECONDS)
            finally:
                child.kill()
        assert (component().folder / "half").exists()
        ensure(component())
        assert names_in(component().folder) == {".installed", "whole"}

    def test_rivals_wait_for_one_build(self, monkeypatch):
        rival_waits, builds = threading.Event(), []
        monkeypatch.setattr(progress, "say", lambda line: line.startswith("Waiting") and rival_waits.set())
        slow = component(build=lambda _: builds.append(rival_waits.wait(DEADLINE_SECONDS)))
        with ThreadPoolExecutor() as threads:
            list(threads.map(ensure, [slow, slow]))
        assert builds == [True]

    @pytest.mark.parametrize("name", ["file/cache", "with:colon"])
    def test_unusable_folder(self, name, tmp_path, monkeypatch):
        (tmp_path / "file").touch()
        monkeypatch.setenv("CONDOR_MESOS_CACHE", str(tmp_path / name))
        with pytest.raises(InstallError, match="Set CONDOR_MESOS_CACHE"):
            ensure(component(build=never))

    def test_other_architecture(self, monkeypatch):
        monkeypatch.setattr(platform, "machine", lambda: "aarch64")
        with pytest.raises(InstallError, match="only for x86_64 Linux, not aarch64"):
            ensure(component(build=never))


def test_parallel_keeps_order_and_passes_errors_on():
    assert in_parallel(str, range(20)) == list(map(str, range(20)))
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda number: 1 / number, range(-10, 10))


class TestDownload:
    def test_bad_checksum_keeps_nothing(self, mirror, cache):
        with pytest.raises(InstallError, match=f"{sha256(b'altered')}, not the pinned"):
            download(mirror.serve("file", b"altered"), sha256(b"genuine"))
        assert not list((cache / "downloads").iterdir())

    def test_fetched_again_only_if_damaged(self, mirror):
        pin = mirror.serve("file", b"genuine"), sha256(b"genuine")
        download(*pin)
        download(*pin).write_bytes(b"gen")
        assert len(mirror.asked) == 1
        assert download(*pin).read_bytes() == b"genuine"

    def test_broken_connection_is_tried_again(self, mirror):
        mirror.answers_to_cut = 2
        assert download(mirror.serve("file", b"genuine"), sha256(b"genuine")).read_bytes() == b"genuine"

    def test_gives_up_and_names_the_url(self, mirror):
        mirror.answers_to_cut = 100
        with pytest.raises(InstallError, match=f"Cannot download {mirror.url}/file"):
            download(mirror.serve("file", b"genuine"), sha256(b"genuine"))


class TestExtract:
    @staticmethod
    def extract(root, *members):
        with tarfile.open(fileobj=io.BytesIO(tar_of(*members))) as tar:
            archive.extract(tar, root, bool)

    @pytest.mark.parametrize(
        "unsafe",
        [
            member("../outside"),
            member("usr/../../outside"),
            member("{tmp}/outside"),
            symlink("up", ".."),
            member("pipe", tarfile.FIFOTYPE),
        ],
        ids=lambda info: info.name,
    )
    def test_unsafe_member(self, unsafe, tmp_path):
        with pytest.raises(InstallError, match="Refusing to unpack"):
            self.extract(
                tmp_path / "root", member(unsafe.name.format(tmp=tmp_path), unsafe.type, linkname=unsafe.linkname)
            )
        assert names_in(tmp_path) <= {"root"}

    def test_no_writing_through_a_link_that_leads_out(self, tmp_path):
        (tmp_path / "root").mkdir()
        (tmp_path / "root/up").symlink_to("..")
        with pytest.raises(InstallError, match="Refusing to unpack"):
            self.extract(tmp_path / "root", member("up/outside"))
        assert not (tmp_path / "outside").exists()

    def test_links_stay_below_the_root(self, tmp_path):
        hard = member("usr/hard", tarfile.LNKTYPE, linkname="etc/conf")
        self.extract(tmp_path, symlink("usr/soft", "/etc/conf"), member("etc/conf"), hard)
        assert (tmp_path / "usr/soft").resolve() == tmp_path / "etc/conf"
        assert (tmp_path / "usr/hard").read_bytes() == b"data"

    def test_set_id_bits_are_dropped(self, tmp_path):
        self.extract(tmp_path, member("tool", mode=0o6777))
        assert (tmp_path / "tool").stat().st_mode & 0o7777 == 0o755


class TestDebian:
    def test_documentation_is_left_out(self, mirror, tmp_path):
        debian.unpack([mirror.publish("a", "1", member("./usr/bin/a"), member("./usr/share/doc/a"))], tmp_path)
        assert names_in(tmp_path / "usr") == {"bin"}

    @pytest.mark.parametrize(
        ("name", "old", "new"),
        [("condor", "23.9.6+dfsg-2.1", "1:23.9.6+dfsg1-2.1+deb13u1"), ("libssl3t64", "3.5.1-1", "3.5.4-1~deb13u1")],
    )
    def test_withdrawn_package_is_replaced(self, name, old, new, mirror, tmp_path, capsys):
        pinned = mirror.withdrawn(name, old)
        mirror.publish(name, new)
        debian.unpack([pinned], tmp_path)
        assert (tmp_path / "usr/bin" / name).read_text() == new
        assert f"withdrawn {name} {old}: taking {new}" in capsys.readouterr().err

    def test_htcondor_is_not_replaced_by_another_release(self, mirror):
        pinned = mirror.withdrawn("condor", "23.9.6+dfsg-2")
        mirror.publish("condor", "23.9.7+dfsg-1")
        with pytest.raises(InstallError, match="another upstream release"):
            debian.fetch(pinned)

    def test_replacement_must_match_the_index(self, mirror):
        pinned = mirror.withdrawn("libc6", "2.41-1")
        mirror.serve(mirror.publish("libc6", "2.41-2").path, b"altered")
        with pytest.raises(InstallError, match="not the pinned"):
            debian.fetch(pinned)

    def test_no_replacement(self, mirror):
        pinned = mirror.withdrawn("libc6", "2.41-1")
        mirror.publish("other", "1")
        with pytest.raises(InstallError, match="nor a replacement"):
            debian.fetch(pinned)

    def test_index_is_not_trusted_over_plain_http(self, mirror, monkeypatch):
        monkeypatch.setattr(debian, "LOOPBACK", ())
        pinned = mirror.withdrawn("libc6", "2.41-1")
        mirror.publish("libc6", "2.41-2")
        with pytest.raises(InstallError, match="only over HTTPS"):
            debian.fetch(pinned)

    @pytest.mark.parametrize("group", ["compiler", "condor", "image", "java", "mesos", "patchelf"])
    def test_locked_groups_bring_their_own_libc(self, group):
        assert "libc6" in [package.name for package in debian.group(group)]


def test_image_is_owned_by_root_and_keeps_modes(mirror, monkeypatch):
    package = mirror.publish(
        "base",
        "1",
        member("./tmp", tarfile.DIRTYPE, mode=0o1777),
        member("./usr/sbin/condor_startd", uid=1000),
        member("./usr/sbin/condor_schedd"),
        member("./usr/share/man/page"),
        symlink("./bin", "usr/bin"),
    )
    monkeypatch.setattr(debian, "group", lambda _: [package])
    tag, path = install.install_image()
    with tarfile.open(path) as tar:
        members = {info.name: info for info in tar}
        assert b"\ncondor:" in tar.extractfile("etc/passwd").read()
    assert tag == f"condor-mesos-worker:{image.component().key}"
    assert {(info.uid, info.gid) for info in members.values()} == {(0, 0)}
    assert (members["tmp"].mode, members["bin"].linkname) == (0o1777, "usr/bin")
    assert "usr/sbin/condor_startd" in members
    assert not members.keys() & {"usr/sbin/condor_schedd", "usr/share/man/page"}


class TestConsul:
    MICROMAMBA = f"""
        prefix, packages = (Path(sys.argv[sys.argv.index(flag) + 1]) for flag in ("--prefix", "--file"))
        assert "#{consul.CONDA_SHA256}" in packages.read_text()
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin/consul").write_text("conda-forge")
    """

    @pytest.fixture(autouse=True)
    def release(self, mirror, monkeypatch):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as release:
            release.writestr("consul", "hashicorp")
        monkeypatch.setattr(consul, "RELEASE_URL", mirror.serve("consul.zip", buffer.getvalue()))
        monkeypatch.setattr(consul, "RELEASE_SHA256", sha256(buffer.getvalue()))

    @pytest.fixture(autouse=True)
    def put_on_path(self, tmp_path, monkeypatch):
        monkeypatch.setenv("PATH", str(tmp_path))

        def put(name, code="pass"):
            (tmp_path / name).write_text(f"#!{sys.executable}\nimport sys\nfrom pathlib import Path\nif True: {code}")
            (tmp_path / name).chmod(0o755)

        return put

    @staticmethod
    def installed() -> Path:
        program = consul.program()
        ensure(*program.needs)
        return program.path

    def test_path_comes_first(self, put_on_path, tmp_path, cache):
        put_on_path("consul")
        put_on_path("micromamba", self.MICROMAMBA)
        assert self.installed() == tmp_path / "consul"
        assert not cache.exists()

    def test_then_micromamba(self, put_on_path, mirror):
        put_on_path("micromamba", self.MICROMAMBA)
        assert self.installed().read_text() == "conda-forge"
        assert not mirror.asked

    def test_then_hashicorp(self):
        assert self.installed().read_text() == "hashicorp"
        assert os.access(self.installed(), os.X_OK)

    def test_failing_micromamba_is_reported_and_passed_over(self, put_on_path, capsys):
        put_on_path("micromamba", "sys.exit('no channel')")
        assert self.installed().read_text() == "hashicorp"
        assert "no channel" in capsys.readouterr().err

    def test_no_source(self, mirror):
        mirror.files.clear()
        with pytest.raises(InstallError, match="put `consul` or `micromamba` on PATH"):
            self.installed()
