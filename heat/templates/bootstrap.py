"""A node's first program: it reads the node's document, installs condor-mesos, runs `node setup` and reports.

    bootstrap.py --start             from user data: run now, and every minute from now on
    bootstrap.py                     one such run, which does nothing if the document is the one last applied
    bootstrap.py --upgrade [URL]     change to the stack's code, or to that wheel; go back if its set-up fails
    bootstrap.py --tell              tell the leader the fault on standard input, or with none that it has passed
    bootstrap.py --build             on the leader's builder: install what an agent needs, and get ready for a snapshot
    bootstrap.py --image [FLAG...]   prebuild an image: install everything from the folder of `condor-mesos init`

It runs on a stock image, so it uses only the standard library.
"""

import argparse
import base64
import contextlib
import hashlib
import hmac
import http.client
import json
import lzma
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

ETC, VENV = Path("/etc/condor-mesos"), Path("/opt/condor-mesos/venv")  # A link to the release in use.
FIRST, CHECKSUM = VENV.with_name("release-first"), "wheel.sha256"
DOCUMENT, APPLIED, INSTALLED = ETC / "node.json", ETC / "applied.json", ETC / "installed"
GIVEN, PROGRAM = ETC / "given.json", VENV / "bin/condor-mesos"
# With no Heat, `tofu apply` writes the first two through ssh, and reads the third.
HANDED, PACKAGE, REPORT = ETC / "handed.json", ETC / "package.txt", ETC / "report.json"
JOIN_TOKEN, TOLD = ETC / "join-token", ETC / "told"  # The second exists while the leader may know of a fault.
UNITS = {
    "service": "[Unit]\nDescription=Apply this node's document\nAfter=network-online.target\n"
    f"[Service]\nType=oneshot\nExecStart=/usr/bin/python3 -u {Path(__file__).resolve()}\n"
    "StandardOutput=journal+console\nEnvironment=HOME=/root\n",
    "timer": "[Timer]\nOnActiveSec=0\nOnUnitInactiveSec=60\nAccuracySec=1\n[Install]\nWantedBy=timers.target\n",
}
TRIES, PAUSE, TIMEOUT = 5, 5, 60
TAIL = 1500
TOLD_HEAD, TOLD_TAIL = 500, 3000  # Bytes. The API takes 4 KiB.
API_PORT = 8080
ORIGINAL = ".direct.bak"  # The suffix of an apt source as it was without the mirror. apt passes over such files.

Json = dict[str, Any]
Result = TypeVar("Result")
Wheel = tuple[str, bytes]
DIRECTLY: Json = {}  # The part `software` of a document that names no mirror and no proxy.


class StepError(Exception):
    """Its text names the step and gives that step's last output."""


class NetworkError(StepError):
    """It may pass."""


def ask_masters(document: Json, path: str, headers: dict[str, str], body: bytes | None = None) -> Iterator[bytes]:
    """The answer of each master that gives one."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for master in document["network"]["masters"]:
        request = urllib.request.Request(f"http://{master}:{API_PORT}{path}", body, headers)
        try:
            with opener.open(request, timeout=PAUSE) as response:
                answer = response.read()
        except (OSError, http.client.HTTPException):
            continue
        yield answer


def node_name() -> str:
    return socket.gethostname().partition(".")[0]


def shortened(fault: str) -> bytes:
    body = fault.encode(errors="replace")
    return body if len(body) <= TOLD_HEAD + TOLD_TAIL else body[:TOLD_HEAD] + b" ... " + body[-TOLD_TAIL:]


def tell(fault: str) -> None:
    """An elastic VM tells the leader what keeps its set-up from ending, or with no text that nothing does any more.

    It never fails the set-up. A fault is told again at each try, and its end until a leader has heard it.
    """
    with contextlib.suppress(OSError):
        if not (JOIN_TOKEN.exists() and (fault or TOLD.exists())):
            return
        with contextlib.suppress(OSError):  # The fault may be a full disk.
            TOLD.touch()
        headers = {"Authorization": f"Bearer {JOIN_TOKEN.read_text()}", "Content-Type": "text/plain"}
        answers = ask_masters(json.loads(GIVEN.read_text()), f"/join/{node_name()}", headers, shortened(fault))
        if next(answers, None) is not None and not fault:
            TOLD.unlink()


def persist(software: Json, action: Callable[[], Result]) -> Result:
    """Tries again through a third of boot_timeout, which leaves time to tell Heat what went wrong."""
    deadline = time.monotonic() + software.get("boot_timeout", 1800) / 3
    fault = ""
    while True:
        try:
            result = action()
        except NetworkError as error:
            fault = f"{error}\nCheck the network, and the parameters mirror, proxy and pip_index_url"
            if time.monotonic() > deadline:
                raise StepError(fault) from None
            print(f"{error}\nTrying again")
            tell(fault)
            time.sleep(PAUSE)
        else:
            if fault:
                tell("")
            return result


def fetch(url: str, body: Json | None = None, token: str = "", proxy: str = "") -> tuple[bytes, str]:
    """The answer, and the token that came with it."""
    context = ssl.create_default_context()
    if (ca := ETC / "cloud-ca.pem").exists() and ca.read_text().strip():
        context.load_verify_locations(ca)
    headers = {"Content-Type": "application/json", "Accept": "application/json", "X-Auth-Token": token}
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(url, data, {name: value for name, value in headers.items() if value})
    proxies = urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else None)
    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=context), proxies)
    for attempt in range(TRIES):
        time.sleep(PAUSE * attempt)
        try:
            with opener.open(request, timeout=TIMEOUT) as response:
                return response.read(), response.headers.get("X-Subject-Token", "")
        except (OSError, http.client.HTTPException) as error:
            failure = error
    kind = StepError if isinstance(failure, urllib.error.HTTPError) and failure.code == 404 else NetworkError
    raise kind(f"cannot reach {url}: {failure}. Check the router, DNS and cloud_ca_certificate")


def ask_heat(login: Json, path: str, body: Json | None = None) -> Any:
    """`login` is one that Heat made for a resource of the stack."""
    identity = {"methods": ["password"], "password": {"user": {"id": login["user_id"], "password": login["password"]}}}
    keystone = login["auth_url"].rstrip("/").removesuffix("/v3")
    answer, token = fetch(
        f"{keystone}/v3/auth/tokens",
        {"auth": {"identity": identity, "scope": {"project": {"id": login["project_id"]}}}},
    )
    heat = next(
        endpoint["url"]
        for service in json.loads(answer)["token"]["catalog"]
        for endpoint in service["endpoints"]
        if (service["type"], endpoint["interface"]) == ("orchestration", "public")
        and login.get("region_name") in (None, endpoint["region"])
    )
    return json.loads(fetch(f"{heat}/stacks/{login['stack_id']}/resources/{path}", body, token)[0] or "null")


def read(login: Json) -> Json:
    metadata: Json = ask_heat(login, f"{login['resource_name']}/metadata")["metadata"]
    return {key: value for key, value in metadata.items() if key not in ("deployments", "os-collect-config")}


def ask_as_agent(document: Json, path: str) -> Iterator[bytes]:
    token = hmac.new(document["secrets"]["agent"].encode(), b"document", "sha256").hexdigest()
    return ask_masters(document, path, {"X-Auth-Token": token})


def follow() -> Json:
    """An elastic agent's document, from the first master that answers. If none does, it is the last one known."""
    known: Json = json.loads(GIVEN.read_text())
    for answer in ask_as_agent(known, "/document"):
        with contextlib.suppress(OSError, ValueError):
            latest: Json = known | json.loads(answer)
            if latest != known:
                (draft := GIVEN.with_suffix(".new")).touch(0o600)
                draft.write_text(json.dumps(latest))
                os.sync()
                draft.replace(GIVEN)
            return latest
    return known


def run(step: str, *command: str | Path, tries: int = 1, failure: type[StepError] = StepError) -> None:
    print(f"==> {step}")
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
    for attempt in range(tries):
        time.sleep(PAUSE * attempt)
        result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if not result.returncode:
            return
    raise failure(f"step '{step}' failed: {result.stdout[-TAIL:].decode(errors='replace').strip()}")


def mirrored(text: str, software: Json) -> str:
    """A mirror holds https://HOST/PATH as HOST/PATH."""
    mirror = software.get("mirror", "").rstrip("/")
    return re.sub(r"\bhttps?://", f"{mirror}/", text) if mirror else text


def route_apt(software: Json, apt: Path = Path("/etc/apt")) -> None:
    """Sends apt, and so the system's own upgrades too, through the mirror and the proxy, or back to where it went."""
    for pattern in ("sources.list", "sources.list.d/*.list", "sources.list.d/*.sources", "mirrors/*.list"):
        for file in apt.glob(pattern):
            direct = file.with_name(file.name + ORIGINAL)
            if software.get("mirror"):
                if not direct.exists():
                    shutil.copy(file, direct)
                file.write_text(mirrored(direct.read_text(), software))
            elif direct.exists():
                direct.replace(file)
    (settings := apt / "apt.conf.d/90condor-mesos-proxy").unlink(missing_ok=True)
    if proxy := software.get("proxy"):
        settings.write_text(f'Acquire::http::Proxy "{proxy}";\nAcquire::https::Proxy "{proxy}";\n')


def pip_options(index: str | None, software: Json) -> list[str]:
    """pip ignores an index on plain HTTP unless it is told to trust that host."""
    index = index or (software.get("mirror") and mirrored("https://pypi.org/simple", software))
    host = index and index.startswith("http:") and urllib.parse.urlsplit(index).hostname
    options = {"index-url": index, "trusted-host": host, "proxy": software.get("proxy")}
    return [f"--{name}={value}" for name, value in options.items() if value]


def download(url: str, proxy: str = "") -> Wheel:
    address, checksum = urllib.parse.urldefrag(url)
    content = fetch(address, proxy=proxy)[0]
    if f"sha256={hashlib.sha256(content).hexdigest()}" != checksum:
        raise StepError(f"{address} does not have the checksum that package_url gives")
    return address.rpartition("/")[2], content


def unpack(package: str) -> Wheel | None:
    """package.txt holds the name of a wheel and then its bytes, through xz and base64, or only a comment."""
    name, _, encoded = package.partition("\n")
    return None if name.startswith("#") else (name.strip(), lzma.decompress(base64.b64decode(encoded)))


def code(document: Json, url: str) -> Wheel | None:
    """The wheel at this URL, or else the cluster's own."""
    if url:
        return download(url, document["software"].get("proxy", ""))
    if "password" in document["code"]:
        return unpack(read(document["code"])["package"])
    if HANDED.exists():
        return unpack(PACKAGE.read_text())
    for answer in ask_as_agent(document, "/document/package"):
        return unpack(answer.decode())
    raise NetworkError("no master gives out the code")


def holds(release: Path, wheel: Wheel) -> bool:
    return (release / CHECKSUM).exists() and (release / CHECKSUM).read_text() == hashlib.sha256(wheel[1]).hexdigest()


def install(release: Path, wheel: Wheel, index: str | None, software: Json = DIRECTLY) -> None:
    (release / CHECKSUM).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, wheel[0])).write_bytes(wheel[1])
        lock = zipfile.ZipFile(file).extract("condor_mesos/heat/requirements.lock", folder)
        pip = (release / "bin/python", "-Pm", "pip", "install", "-q", "--no-cache-dir", "--disable-pip-version-check")
        run("install condor-mesos", *pip, "--force-reinstall", "--no-deps", "--no-compile", file)
        options = (*pip_options(index, software), f"--constraint={lock}")
        persist(software, lambda: run("install its libraries", *pip, *options, file, failure=NetworkError))
    os.sync()
    (release / CHECKSUM).write_text(hashlib.sha256(wheel[1]).hexdigest())


def use(release: Path) -> None:
    (draft := VENV.with_name(".venv")).unlink(missing_ok=True)
    draft.symlink_to(release)
    draft.replace(VENV)


def install_python() -> None:
    """apt must not try again by itself, since it can hang for good in the pause between two tries."""
    apt = ("apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600", "-o", "Acquire::Retries=0")
    run("list the system's packages", *apt, "update", "--error-on=any", failure=NetworkError)
    run("install Python", *apt, "install", "--no-install-recommends", "python3-venv", failure=NetworkError)


def install_first(wheel: Wheel | None, index: str | None, software: Json = DIRECTLY) -> None:
    if not wheel:
        if PROGRAM.exists():
            return
        raise StepError("the templates carry no code. Use the folder that `condor-mesos init` writes, or package_url")
    if not (FIRST / "bin/pip").exists():
        persist(software, install_python)
        run("make a Python environment", sys.executable, "-m", "venv", FIRST)
    if not holds(FIRST, wheel):
        install(FIRST, wheel, index, software)
    use(FIRST)


def upgrade(url: str = "") -> None:
    """Each release has a folder that stays, so running programs keep their files and going back needs no network."""
    document, before = json.loads(DOCUMENT.read_text()), VENV.resolve()
    if not (wheel := code(document, url)):
        raise StepError("the stack carries no code. Deploy the folder that `condor-mesos init` writes")
    release = next((folder for folder in VENV.parent.glob("release-*") if holds(folder, wheel)), None)
    if not release:
        release = VENV.with_name(f"release-{hashlib.sha256(wheel[1]).hexdigest()[:12]}")
        run("make a Python environment", sys.executable, "-m", "venv", "--clear", "--without-pip", release)
        shutil.copytree(before / "lib", release / "lib", copy_function=os.link, dirs_exist_ok=True)
        install(release, wheel, document["software"]["pip_index_url"], document["software"])
    use(release)
    try:
        node("setup", document["role"])
    except StepError as error:
        use(before)
        node("setup", document["role"])
        raise StepError(f"{error}\nThe node went back to the code that it had") from None
    (own,) = release.glob("lib/*/site-packages/condor_mesos/heat/templates/bootstrap.py")
    Path(shutil.copy(own, VENV.with_name(".bootstrap.py"))).replace(__file__)
    print(f"{'already runs' if release == before else 'now runs'} {wheel[0].removesuffix('-py3-none-any.whl')}")


def node(*arguments: str) -> None:
    result = subprocess.run([PROGRAM, "node", *arguments], stderr=subprocess.PIPE, text=True, errors="replace")
    if result.returncode:
        raise StepError(result.stderr.strip().removeprefix("Error: ")[-2 * TAIL :])


def apply(document: Json) -> None:
    """A node keeps the code that it was born with, until it is upgraded."""
    route_apt(software := document["software"])
    if not INSTALLED.exists():
        wheel = persist(software, lambda: code(document, software["package_url"]))
        install_first(wheel, software["pip_index_url"], software)
        os.sync()
        INSTALLED.touch()
    DOCUMENT.touch(0o600)
    DOCUMENT.write_text(json.dumps(document))
    node("setup", document["role"])


def refresh() -> None:
    """A node reports to where its document comes from: the masters, `tofu apply` or Heat."""
    name, elastic, handed = node_name(), GIVEN.exists(), HANDED.exists()
    login = {} if elastic or handed else json.loads((ETC / "login.json").read_text())
    document = follow() if elastic else json.loads(HANDED.read_text()) if handed else read(login)
    if APPLIED.exists() and APPLIED.read_text() == json.dumps(document):
        tell("")
        return

    def report(status: str, reason: str) -> None:
        signal = {"id": name, "status": status, "reason": f"{name}: {reason}"}
        if elastic:
            tell(reason if status == "FAILURE" else "")
        elif handed:
            REPORT.touch(0o600)
            REPORT.write_text(json.dumps(signal | {"update_id": document["update_id"]}))
        else:
            keystone = {key: login.get(key) for key in ("auth_url", "region_name")}
            ask_heat(login | json.loads(document["reports"]) | keystone, "reports/signal", signal)

    APPLIED.unlink(missing_ok=True)
    try:
        apply(document)
    except (StepError, OSError) as error:
        report("FAILURE", str(error))
        raise
    os.sync()
    report("SUCCESS", "ready")
    APPLIED.touch(0o600)
    APPLIED.write_text(json.dumps(document))


def prebuild(*flags: str) -> None:
    """The flags are those of `node install`."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--mirror", "--proxy", "--pip-index-url"):
        parser.add_argument(flag, default="")
    route_apt(software := vars(parser.parse_known_args(flags)[0]))
    install_first(unpack(Path(__file__).with_name("package.txt").read_text()), software["pip_index_url"], software)
    node("install", *flags)


def build() -> None:
    """It ends by telling the leader how it went, again and again, until the leader has deleted this VM."""
    document, fault = json.loads(GIVEN.read_text()), ""
    headers = {"Authorization": f"Bearer {JOIN_TOKEN.read_text()}", "Content-Type": "text/plain"}
    try:
        route_apt(software := document["software"])
        install_first(unpack(PACKAGE.read_text()), software["pip_index_url"], software)
        shutil.copy(GIVEN, DOCUMENT)
        node("build")
        route_apt(DIRECTLY)
        os.sync()
    except (StepError, OSError) as error:
        print(fault := str(error))
    while True:
        next(ask_masters(document, f"/join/{node_name()}/built", headers, shortened(fault)), None)
        time.sleep(PAUSE)


def main(mode: str = "", *flags: str) -> None:
    if os.geteuid():
        raise StepError("only root can set up a node. Use sudo")
    os.umask(0o022)
    if mode == "--start":
        for kind, text in UNITS.items():
            Path(f"/etc/systemd/system/condor-mesos-node.{kind}").write_text(text)
        run("start the node's set-up", "systemctl", "enable", "--now", "--no-block", "condor-mesos-node.timer")
    elif mode == "--upgrade":
        upgrade(*flags)
    elif mode == "--tell":
        tell(sys.stdin.buffer.read().decode(errors="replace"))
    elif mode == "--build":
        build()
    elif mode == "--image":
        prebuild(*flags)
    elif mode:
        sys.exit(__doc__)
    else:
        refresh()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (StepError, OSError) as error:
        sys.exit(f"condor-mesos: {error}")
