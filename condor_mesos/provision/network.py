"""A node's name, its Consul agent, DNS through it, and the firewall."""

import json
import re
from pathlib import Path

from condor_mesos.node import consul, ports
from condor_mesos.node.document import Document
from condor_mesos.node.templating import render
from condor_mesos.provision import host, software, systemd
from condor_mesos.provision.systemd import Service

RESOLVER, RESOLVED = Path("/etc/resolv.conf"), Path("/run/systemd/resolve/resolv.conf")
FIREWALL = "condor-mesos-firewall"
BEHIND_FIREWALL = {"Requires": f"{FIREWALL}.service", "After": f"network-online.target {FIREWALL}.service"}


def name_itself(document: Document) -> None:
    hosts, line = Path("/etc/hosts"), f"{host.address(document)} {host.name()}\n"
    if line not in (text := hosts.read_text()):
        hosts.write_text(line + text)


def start_consul(document: Document) -> None:
    host.system_account("consul")
    program = software.program("consul")
    version = tuple(map(int, re.findall(r"\d+", host.run(program, "version"))[:2]))
    data = host.folder("/var/lib/consul", "consul", 0o700)
    config = consul.node_config(document, data, host.name(), host.address(document), version)
    file = host.write_secret(host.ETC / "consul.json", json.dumps(config), "consul")
    systemd.start(Service("consul", [program, "agent", f"-config-file={file}"], [file], service={"User": "consul"}))


def start_dns(_: Document) -> None:
    """Every lookup goes through dnsmasq, since Debian's own bypass systemd-resolved and its rules for domains."""
    if not (original := host.ETC / "resolv.conf.original").exists():
        host.write(original, RESOLVER.read_text() if RESOLVER.exists() else "")
    config = render("dnsmasq.conf", upstream=RESOLVED if RESOLVED.exists() else original, ports=ports)
    file = host.write(host.ETC / "dnsmasq.conf", config)
    command = [software.program("dnsmasq"), "--keep-in-foreground", "--pid-file", f"--conf-file={file}"]
    systemd.start(Service("condor-mesos-dns", command, [file]))
    search = re.findall(r"^search .*\n", original.read_text(), re.MULTILINE)
    host.write(RESOLVER, "".join(["nameserver 127.0.0.1\n", *search]))


def raise_firewall(document: Document) -> None:
    own = ("consul", "zookeeper", "mesos") if document.role == "master" else ("consul",)
    for name in own:
        host.system_account(name)
    services = [name for name in (*own, "dnsmasq", "haproxy") if host.has_account(name)]
    rules = render("firewall.nft", network=document.network, services=services, ports=ports)
    file, nft = host.write(host.ETC / "firewall.nft", rules), software.program("nft")
    once = {"Type": "oneshot", "RemainAfterExit": "yes", "Restart": "on-failure", "ExecReload": f"{nft} -f {file}"}
    before = {"Before": "systemd-user-sessions.service cron.service squid.service"}
    systemd.start(Service(FIREWALL, [nft, "-f", file], [file], reloads=True, unit=before, service=once))
