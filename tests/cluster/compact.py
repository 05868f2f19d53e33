"""What must hold on a compact node, whichever way it was made."""

from condor_mesos.node import ports
from tests.cluster.site import output

TRY_PORTS = """for port in {ports}; do (: >/dev/tcp/{address}/$port) 2>/dev/null && echo $port; done; true"""
SECRET_FILES = "/etc/condor-mesos /run/cloud-init /var/lib/cloud /var/log /opt/condor-mesos/*.* /proc/[0-9]*/cmdline"


def users_and_jobs_reach_neither_the_control_ports_nor_the_credential(site):
    ada, node = site.add_user("ada"), site.node("schedd")
    listening = (ports.ZOOKEEPER, ports.MESOS_MASTER, ports.API, ports.CONSUL_SERVER, ports.CONDOR)
    script = TRY_PORTS.format(ports=" ".join(map(str, listening)), address=node.address)
    assert output(node.run("bash", "-c", script)).split() == [*map(str, listening)]
    site.submit("far", script, **ada)
    site.submit("near", script, "universe = local", **ada)
    reached = [output(site.ssh(script, **ada)), site.result("near", **ada), site.result("far", 300, **ada)]
    assert reached == [str(ports.CONDOR)] * 3

    # Nothing listens on this one of the masters' ports, as on any of them while its service restarts.
    squat = f"timeout 20 python3 -m http.server {ports.ZOOKEEPER_PEER} >/dev/null 2>&1 &"
    output(site.ssh(f"{squat} until ss -ltn | grep -q :{ports.ZOOKEEPER_PEER}; do sleep 0.1; done", **ada))
    timed_out = 28
    assert node.run("curl", "--max-time", "2", f"http://{node.address}:{ports.ZOOKEEPER_PEER}").returncode == timed_out

    read = "import json; print(json.load(open('/etc/condor-mesos/node.json'))['credential']['secret'])"
    search = f"echo '{output(node.run('python3', '-c', read))}' | grep -rlsFf - {SECRET_FILES} || true"
    assert "node.json" in output(node.run("bash", input=search))
    assert output(site.ssh(search, **ada)) == ""
